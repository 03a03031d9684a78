"""A random model for every rule, with inputs: the idioms, the graph layers, and the rules that neither reaches."""

import random
from dataclasses import dataclass, field

import numpy as np
import onnx
from model_tools import parse
from random_edges import Layer
from random_idioms import IDIOMS, Sketch
from random_moves import MOVING
from random_products import picked_matrices
from random_regions import Region
from random_samples import attended_levels, pooled_boxes, warped_image


@dataclass(frozen=True)
class Subject:
    model: onnx.ModelProto
    feeds: list  # the first is an ordinary run; the others have other sizes, or an index out of range
    options: dict = field(default_factory=dict)  # for `convert`


def _sketched(idiom):
    def draw(seed, opset):
        rng, choices = np.random.default_rng(seed), random.Random(seed)
        sketch = Sketch(seed, near_miss=choices.random() < 0.15, links=choices.choice([0, 0, 2]))
        sketch.opset = opset
        if choices.random() < 0.5:  # some rules, and some of onnxruntime's faults, start at a size
            sketch.sizes |= {"A": 300 if choices.random() < 0.3 else 40, "N": 20, "K": 18}
        model = idiom(sketch)
        return Subject(model, [sketch.feeds(rng, **each) for each in ({}, {"resized": True}, {"stray": True})])

    return draw


def graph_layer(seed, opset):
    layer = Layer(seed)
    model = layer.model()
    model.opset_import[0].version = max(opset, 18)
    return Subject(model, [layer.feeds(7, 40), layer.feeds(3, 0), layer.feeds(7, 20, strays=True)])


def fused_region(seed, opset):
    region = Region(seed, opset)
    return Subject(region.model(), [region.feeds(9), region.feeds(1), region.feeds(5, stray=True)])


def _whole(rng, *shape):
    """Floats whose sums are exact in any order."""
    return rng.integers(1, 9, shape).astype(np.float32)


def _written(text, opset, feeds, *, imports="", reorder_sums=False, **constants):
    """`feeds(length)` makes inputs whose free sizes follow the length."""
    read = {name: each for name, each in constants.items() if name in text}
    options = {"reorder_sums": True} if reorder_sums else {}
    return Subject(parse(text, opset, imports=imports, **read), [feeds(40), feeds(1)], options)


def scattered_mean(seed, opset):
    rng = np.random.default_rng(seed)
    text = """(float[N, 8] x, float[N, 1] counts, int64[E] i, float[E, 8] rows) => (float[N, 8] y) {
        column = Unsqueeze(i, one) size = Shape(rows) targets = Expand(column, size)
        sums = ScatterElements<reduction="add">(x, targets, rows)
        whole = Shape(sums) spread = Expand(counts, whole) y = Div(sums, spread) }"""

    def feeds(n):
        return {
            "x": _whole(rng, 5, 8),
            "counts": _whole(rng, 5, 1),
            "i": rng.integers(-5, 5, n),
            "rows": _whole(rng, n, 8),
        }

    return _written(text, max(opset, 16), feeds, one=[1])


def link_scores(seed, opset):
    rng = np.random.default_rng(seed)
    text = """(float[N, 16] x, int64[E] i, int64[E] j) => (float[E] y) {
        a = Gather(x, i) b = Gather(x, j) p = Mul(a, b) y = ReduceSum<keepdims=0>(p, one) }"""

    def feeds(n):
        return {"x": _whole(rng, 5, 16), "i": rng.integers(-5, 5, n), "j": rng.integers(-5, 5, n)}

    return _written(text, opset, feeds, reorder_sums=True, one=[1])


def padded_pooling(seed, opset):
    rng = np.random.default_rng(seed)
    mean = """column = Unsqueeze(mask, last) size = Shape(rows) spread = Expand(column, size) m = Cast<to=1>(spread)
        p = Mul(m, rows) t = ReduceSum<keepdims=0>(p, one) n = ReduceSum<keepdims=0>(m, one) y = Div(t, n)"""
    pooling = mean if seed % 3 else "y = ReduceSum<keepdims=0>(rows, one)"
    text = f"(int64[B, L] ids, int64[B, L] mask) => (float[B, 40] y) {{ rows = Gather(table, ids) {pooling} }}"

    def feeds(n):
        return {"ids": rng.integers(-11, 11, (n, 6)), "mask": rng.integers(0, 2, (n, 6))}

    return _written(text, opset, feeds, reorder_sums=True, table=_whole(rng, 11, 40), one=[1], last=[-1])


def encoded_columns(seed, opset):
    rng, first = np.random.default_rng(seed), (0, -20, 2**31 - 16)[seed % 3]
    encoder, weights = f"ai.onnx.ml.OneHotEncoder<cats_int64s={list(range(first, first + 32))}>", _whole(rng, 64, 1)
    regressor = f"ai.onnx.ml.LinearRegressor<coefficients={weights.ravel().tolist()}, intercepts=[1.0]>(hot)"
    product = regressor if seed % 2 else "MatMul(hot, weights)"
    text = f"""(int64[B, 2] x) => (float[B, 1] y) {{ a = Gather<axis=1>(x, left) b = Gather<axis=1>(x, right)
        c = {encoder}(a) d = {encoder}(b) hot = Concat<axis=1>(c, d) y = {product} }}"""

    def feeds(n):
        return {"x": first + rng.integers(-2, 34, (n, 2))}

    constants = {"left": 0, "right": 1, "weights": weights}
    return _written(text, opset, feeds, imports=', "ai.onnx.ml": 1', reorder_sums=True, **constants)


def listed_flags(seed, opset):
    rng = np.random.default_rng(seed)
    text = "(bool[N] flags) => (int64[1, ?] y) { y = NonZero(flags) }"
    return _written(text, opset, lambda n: {"flags": rng.random(20 * n) < 0.3})


def box_read_back(seed, opset):
    rng = np.random.default_rng(seed)
    text = """(float[12, N] x, float[4, N] rows) => (float[4, N] y) {
        written = ScatterND(x, places, rows) piece = Slice(written, start, stop) y = Neg(piece) }"""

    def feeds(n):
        return {"x": _whole(rng, 12, n), "rows": _whole(rng, 4, n)}

    return _written(text, opset, feeds, places=np.arange(2, 6)[:, None], start=[2], stop=[6])


def looked_up_by_product(seed, opset):
    rng = np.random.default_rng(seed)
    text = "(int64[N] i) => (float[N, 8] y) { hot = OneHot(i, depth, levels) y = MatMul(hot, table) }"
    constants = {"depth": 20, "levels": np.float32([0, 1]), "table": _whole(rng, 20, 8)}
    return _written(text, opset, lambda n: {"i": rng.integers(-22, 22, n)}, **constants)


def npu_one_hot(seed, opset):
    rng = np.random.default_rng(seed)
    text = "(int64[N] i) => (float[N, 20] y) { y = npu.NPUOneHot<depth=20>(i) }"
    return _written(text, opset, lambda n: {"i": rng.integers(0, 22, n)}, imports=', "npu": 1')


def _moving(draw):
    return lambda seed, opset: Subject(*draw(seed, opset))


_WRITTEN = (scattered_mean, link_scores, padded_pooling, encoded_columns, listed_flags, box_read_back)
# Each takes a seed and an opset from 13 on, which it may raise.
SUBJECTS = {
    **{name: _sketched(idiom) for name, idiom in IDIOMS.items()},
    **{each.__name__: each for each in (graph_layer, fused_region, *_WRITTEN, looked_up_by_product, npu_one_hot)},
    **{
        each.__name__: _moving(each) for each in (*MOVING, picked_matrices, warped_image, attended_levels, pooled_boxes)
    },
}
