"""Models in which an index can move: layers on tokens before a pick, and layers on edges after a gather."""

import random

import numpy as np
from model_tools import parse

WIDTH = 128
_CONSTANTS = {
    **{"first": [0], "second": [1], "third": [2], "last": [-1], "most": [2**63 - 1], "nought": 0, "unit": 1},
    **{"back": -1, "ends": [0, -1], "square": [[0, -1], [-1, 0]], "width": [WIDTH], "flat": [-1, WIDTH]},
    **{"heads": [0, 0, 4, WIDTH // 4], "merged": [0, 0, WIDTH], "pair": [5, 900], "fifth": 5, "halves": [64, 64]},
    **{"half": np.float32(0.5), "two": np.float32(2), "zero": np.float32(0)},
}
# Each takes `<` to `>`, both of the shape [B, T, WIDTH]. `#` keeps the names of two copies apart.
LAYERS = {
    "linear": "p# = MatMul(<, w) > = Add(p#, b)",
    "folded": "s# = Shape(<) f# = Reshape(<, flat) g# = Gemm<transB=1>(f#, w, b) > = Reshape(g#, s#)",
    "tied": "t# = Transpose(w) > = MatMul(<, t#)",
    "residual": "p# = MatMul(<, w) t# = Tanh(p#) > = Add(t#, <)",
    "gelu": "d# = Div(<, two) e# = Erf(d#) a# = Add(e#, two) m# = Mul(<, a#) > = Mul(m#, half)",
    "norm": "s# = Mul(<, <) m# = ReduceSum(s#, last) a# = Add(m#, half) r# = Sqrt(a#) > = Div(<, r#)",
    "gate": "l#, r# = Split<axis=2>(<, halves) s# = Sigmoid(l#) m# = Mul(s#, r#) > = Concat<axis=2>(m#, l#)",
    "masked": "u# = Unsqueeze(mask, last) > = Where(u#, zero, <)",
    "running": "> = CumSum(<, unit)",
    "attention": """q# = MatMul(<, w) r# = Reshape(q#, heads) h# = Transpose<perm=[0, 2, 1, 3]>(r#)
        s# = Reshape(<, heads) k# = Transpose<perm=[0, 2, 3, 1]>(s#) v# = Transpose<perm=[0, 2, 1, 3]>(s#)
        a# = MatMul(h#, k#) p# = Softmax<axis=3>(a#) c# = MatMul(p#, v#) t# = Transpose<perm=[0, 2, 1, 3]>(c#)
        > = Reshape(t#, merged)""",
}
_BATCH = "size = Shape(h) count = Gather(size, nought) all = Range(nought, count, unit) "
# Each takes `h` to `y`, with the rank of that.
PICKS = {
    "first": ("y = Gather<axis=1>(h, nought)", 2),
    "last": ("y = Gather<axis=1>(h, back)", 2),
    "ends": ("y = Gather<axis=1>(h, ends)", 3),
    "square": ("y = Gather<axis=1>(h, square)", 4),
    "tail": ("y = Slice(h, last, most, second)", 3),
    "second on": ("y = Slice(h, second, third, second)", 3),
    "both": ("l = Gather<axis=1>(h, nought) r = Gather<axis=1>(h, back) y = Sub(l, r)", 2),
    "given": ("y = Gather<axis=1>(h, place)", 2),
    "by coordinates": (
        _BATCH + "l = Unsqueeze(all, last) r = Unsqueeze(places, last) c = Concat<axis=1>(l, r) y = GatherND(h, c)",
        2,
    ),
    "by batch": ("c = Unsqueeze(places, last) y = GatherND<batch_dims=1>(h, c)", 2),
    "by elements": (
        "c = Unsqueeze(places, last) u = Unsqueeze(c, last) e = Expand(u, width) y = GatherElements<axis=1>(h, e)",
        3,
    ),
    "columns": ("z = MatMul(h, head) t = Gather<axis=1>(z, back) y = Gather<axis=1>(t, pair)", 2),
    "one column": ("z = MatMul(h, head) y = Gather<axis=2>(z, fifth)", 2),
}


def _model(text, opset, **weights):
    words = set(text.replace(",", " ").replace("(", " ").replace(")", " ").split())
    return parse(text, opset, **{name: each for name, each in (_CONSTANTS | weights).items() if name in words})


def token_model(layers, pick, opset=18, seed=0):
    rng, names = np.random.default_rng(seed), ["x", *(f"h{at}" for at in range(len(layers) - 1)), "h"]
    nodes = " ".join(
        LAYERS[layer]
        .replace("(<", f"({before}")
        .replace(" <)", f" {before})")
        .replace("> = ", f"{after} = ")
        .replace("#", f"_{at}")
        for at, (layer, before, after) in enumerate(zip(layers, names, names[1:], strict=False))
    )
    ending, rank = PICKS[pick]
    inputs = f"float[B, T, {WIDTH}] x, bool[B, T] mask, int64 place, int64[B] places"
    text = f"({inputs}) => (float[{', '.join('?' * rank)}] y) {{ {nodes} {ending} }}"
    shapes = {"w": (WIDTH, WIDTH), "b": (WIDTH,), "head": (WIDTH, 1000)}
    return _model(text, opset, **{name: rng.standard_normal(shape, np.float32) / 8 for name, shape in shapes.items()})


def token_feeds(batch, tokens, seed=0, stray=0):
    rng = np.random.default_rng(seed)
    return {
        "x": rng.standard_normal((batch, tokens, WIDTH), np.float32),
        "mask": rng.random((batch, tokens)) < 0.3,
        "place": np.array(rng.integers(-tokens, tokens) + stray),
        "places": rng.integers(-tokens, tokens, batch) + stray,
    }


def picked_tokens(seed, opset):
    choices = random.Random(seed)
    layers = choices.sample([*choices.choices(list(LAYERS), k=2), "linear"], 3)
    feeds = [token_feeds(3, 37), token_feeds(1, 1), token_feeds(1, 2), token_feeds(2, 1), token_feeds(2, 5, stray=10)]
    return token_model(layers, choices.choice(list(PICKS)), opset, seed), feeds, {}


def _whole(rng, *shape):
    """Floats whose sums are exact in any order."""
    return rng.integers(1, 5, shape).astype(np.float32)


def widened_table(seed, opset):
    rng = np.random.default_rng(seed)
    table, scales = rng.integers(-128, 128, (1000, 64)).astype(np.int8), rng.random(1000, np.float32)
    widening, weights = [
        ("DequantizeLinear<axis=0>(table, scales)", {"table": table, "scales": scales}),
        ("DequantizeLinear(table, half)", {"table": table}),
        ("Cast<to=1>(table)", {"table": table.astype(np.float16) / 7}),
        ("Cast<to=1>(table) wide = Mul(cast, scales)", {"table": table, "scales": scales[:, None]}),
    ][seed % 4]
    first = "cast" if "wide" in widening else "wide"
    text = f"(int64[B, T] ids) => (float[B, T, 64] y) {{ {first} = {widening} y = Gather(wide, ids) }}"
    ids = [
        rng.integers(-1000, 1000, (3, 7)),
        np.zeros((0, 2), np.int64),
        np.zeros((2, 0), np.int64),
        np.array([[1000]]),
    ]
    return _model(text, opset, **weights), [{"ids": each} for each in ids], {}


def _edge_feeds(rng, numbers):
    def feeds(nodes, edges, stray=0):
        ends = {name: rng.integers(-nodes, nodes, edges) + stray for name in "ij"}
        return {"x": numbers(nodes, 64), "e": numbers(edges, 64), **ends}

    return [feeds(30, 300), feeds(30, 7), feeds(1, 5), feeds(5, 1), feeds(5, 0), feeds(5, 9, stray=10)]


_EDGES = "(float[N, 64] x, float[E, 64] e, int64[E] i, int64[E] j) => (float[E, 64] y)"


def layers_on_edges(seed, opset):
    rng = np.random.default_rng(seed)
    layers = (
        "p = MatMul(g, w) y = Add(p, b)",
        "p = Gemm(g, w, b) r = Relu(p) q = MatMul(r, w) s = Add(q, g) y = Mul(s, e)",
    )
    weights = {"w": rng.standard_normal((64, 64), np.float32), "b": rng.random(64, np.float32)}
    model = _model(f"{_EDGES} {{ g = Gather(x, i) {layers[seed % 2]} }}", opset, **weights)
    return model, _edge_feeds(rng, lambda *shape: rng.standard_normal(shape, np.float32)), {}


def joined_edges(seed, opset):
    rng = np.random.default_rng(seed)
    parts = ("l, r, e", "l, r", "e, l, e")[seed % 3]
    product = "Gemm(c, w, b)" if seed % 2 else "MatMul(c, w)"
    text = f"{_EDGES} {{ l = Gather(x, i) r = Gather(x, j) c = Concat<axis=1>({parts}) y = {product} }}"
    model = _model(text, opset, w=_whole(rng, 64 * len(parts.split()), 64), b=_whole(rng, 64))
    return model, _edge_feeds(rng, lambda *shape: _whole(rng, *shape)), {"reorder_sums": True}


def repeated_heads(seed, opset):
    rng = np.random.default_rng(seed)
    text = """(float[B, 8, Q, 64] q, float[B, 2, T, 64] k) => (float[B, 8, Q, T] y) {
        u = Unsqueeze(k, third) e = Expand(u, group) size = Shape(k) batch = Slice(size, first, second)
        rest = Slice(size, third, most) wanted = Concat<axis=0>(batch, eight, rest) r = Reshape(e, wanted)
        t = Transpose<perm=[0, 1, 3, 2]>(r) y = MatMul(q, t) }"""
    sizes = ((2, 3, 70), (1, 1, 1), (1, 1, 9))
    feeds = [
        {"q": _whole(rng, batch, 8, rows, 64), "k": _whole(rng, batch, 2, keys, 64)} for batch, rows, keys in sizes
    ]
    return _model(text, opset, group=[1, 1, 4, 1, 1], eight=[8]), feeds, {"reorder_sums": True}


def relative_distances(seed, opset):
    rng = np.random.default_rng(seed)
    text = """(float[B, 2, L, 32] q, int64[L, R] distances) => (float[B, 2, L, R] y) {
        rows = Gather(table, distances) y = Einsum<equation="bhld,lrd->bhlr">(q, rows) }"""

    def feeds(batch, queries, keys, stray=0):
        distances = rng.integers(-9, 9, (queries, keys)) + stray
        return {"q": rng.standard_normal((batch, 2, queries, 32), np.float32), "distances": distances}

    runs = [feeds(2, 30, 40), feeds(1, 1, 1), feeds(1, 1, 19), feeds(1, 5, 1), feeds(1, 3, 30, stray=9)]
    return _model(text, opset, table=rng.standard_normal((9, 32), np.float32)), runs, {}


# Each takes a seed and an opset, and gives a model, its inputs and the options of `convert`.
MOVING = (picked_tokens, widened_table, layers_on_edges, joined_edges, repeated_heads, relative_distances)
