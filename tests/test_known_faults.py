"""Small models on which the product once went wrong, in sessions with default options. CI runs them on old releases."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from model_tools import ascend_ops, floats, ints, parse, session
from op_cases import NODE_ERRORS, assert_same_bits

import ascend_onnx

EDGES = "(float[N,16] x, int64[E] s, int64[E] d) => (float[E,16] y) { a = Gather(x, s) b = Gather(x, d) %s }"
SCALED = "m = Sub(a, b) n = Mul(m, c)"
SCALE_AND_WEIGHTS = {"c": np.float32(0.3), "w": floats(16, 16)}


def assert_agrees(model, feeds, **options):
    """Returns the operators that it became."""
    result, expected = ascend_onnx.convert(model, **options), session(model, optimize=True).run(None, feeds)
    sessions = [ascend_onnx.InferenceSession(result.model)]
    if not result.needs_library:
        sessions += [
            ort.InferenceSession(each.SerializeToString()) for each in (result.model, ascend_onnx.lower(result.model))
        ]
    for opened in sessions:
        for pair in zip(opened.run(None, feeds), expected, strict=True):
            assert_same_bits(*pair)
    return ascend_ops(result.model)


# A result that does not load or run


def test_only_the_indices_of_a_top_k_are_returned():
    model = parse("(float[B,300] x) => (int64[B,8] j) { v, j = TopK(x, k) }", k=[8])
    assert assert_agrees(model, {"x": floats(8, 300)}) == ["ArgTopK"]


def test_a_sorted_prefix_at_opset_10():
    text = "(float[B,N] x) => (float[B,?] y) { v, j = TopK(x, k) y = Slice(v, zero, end, one) }"
    assert assert_agrees(parse(text, 10, k=[300], zero=[0], end=[8], one=[1]), {"x": floats(4, 300)}) == []


def test_a_required_library_at_opset_10():
    model = parse("(bool[N] m) => (int64[1,?] y) { y = NonZero(m) }", 10)
    assert assert_agrees(model, {"m": floats(300) > 0}, require_library=True) == []


def test_a_new_node_that_a_branch_reshapes_by_its_own_shape():
    text = """(float[300,16] x, bool go) => (float[?,?] y) { y = If(go) <
        then_branch = a () => (float[?,?] r) { m = Less(x, c) h = Where(m, c, x)
            s = Shape(h) t = Slice(s, zero, one) u = Concat<axis=0>(t, rest) r = Reshape(h, u) },
        else_branch = b () => (float[?,?] e) { e = Identity(x) }> }"""
    model = parse(text, 18, c=np.float32(1), zero=[0], one=[1], rest=[-1])
    assert assert_agrees(model, {"x": floats(300, 16), "go": np.array(True)}) == ["Fused"]


def test_a_one_hot_of_fixed_sizes_without_the_library():
    text = "(int64[40] i) => (float[40,16] y) { u = Unsqueeze(i, one) e = Equal(u, r) y = Cast<to=1>(e) }"
    assert assert_agrees(parse(text, 18, one=[1], r=np.arange(16)), {"i": np.arange(40) % 16}) == ["OneHot"]


def test_messages_of_fixed_sizes_without_the_library():
    text = """(float[1401,757] x, int64[52] s, int64[52] d) => (float[1401,757] y) { u = Gather(x, s)
        column = Unsqueeze(d, one) size = Shape(u) t = Expand(column, size)
        y = ScatterElements<reduction="add">(x, t, u) }"""
    feeds = {"x": floats(1401, 757), "s": np.arange(52), "d": np.arange(52) % 7}
    assert assert_agrees(parse(text, 18, one=[1]), feeds) == ["GatherReduce"]


def test_a_long_run_of_reshapes():
    steps = " ".join(f"h{at + 1} = Reshape(h{at}, {'ba'[at % 2]})" for at in range(1200))
    text = (
        f"(float[N,16] x, int64[E] i) => (float[E,16] y) {{ g = Gather(x, i) h0 = Mul(g, g) {steps} y = Neg(h1200) }}"
    )
    assert assert_agrees(parse(text, 18, a=[0, 16], b=[0, 4, 4]), {"x": floats(6, 16), "i": ints(0, 5)}) == ["Fused"]


def test_a_node_with_no_body_is_not_put_into_a_function():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 11, "local": 1]>
        g (float[A,8] x, int64[K] i) => (float[?,?] z) { y = local.Pick(x, i) z = Neg(y) }
        <domain: "local", opset_import: ["": 11]> Pick (x, i) => (y) { y = Gather<axis=1>(x, i) }""")
    assert assert_agrees(model, {"x": floats(3, 8), "i": ints(5, 0)}, require_library=True) == []
    assert "only with a function body" in ascend_onnx.convert(model, require_library=True).skipped[0].reason


# A lost file


def test_a_random_model_replaces_its_original_only_when_verified(cli):
    text = "(float[B,300] x) => (int64[B,8] j) { r = RandomUniformLike(x) s = Add(x, r) v, j = TopK(s, k) }"
    onnx.save(parse(text, k=[8]), "m.onnx")
    status, printed = cli("convert m.onnx -o m.onnx --no-timing")
    assert (status, "Verified: the same bits" in printed) == (0, True)
    assert ascend_onnx.InferenceSession("m.onnx").run(None, {"x": floats(2, 300)})[0].shape == (2, 8)


# Changed results


def test_a_scale_that_onnxruntime_folds_into_the_next_product():
    model = parse(EDGES % f"{SCALED} y = MatMul(n, w)", **SCALE_AND_WEIGHTS)
    assert assert_agrees(model, {"x": floats(1000, 16), "s": np.arange(400), "d": np.arange(400) * 2}) == ["Fused"]


def test_a_quantization_that_would_magnify_another_rounding(cli):
    steps = f"{SCALED} p = MatMul(n, w) q, u, v = DynamicQuantizeLinear(p) y = DequantizeLinear(q, u, v)"
    onnx.save(parse(EDGES % steps, **SCALE_AND_WEIGHTS), "m.onnx")
    status, printed = cli("convert m.onnx -o o.onnx --no-timing --dim N=1000 --dim E=50000")
    assert (status, "last bits" in printed, Path("o.onnx").exists()) == (0, False, True)


def test_a_loop_output_with_no_declared_type():
    model = parse("""(float[A,16] x, int64[E] i, int64 n) => (float[] y) { y = Loop(n, "") <
        body = b (int64 t, bool go) => (bool on, r) { on = Identity(go) g = Gather(x, i) r = Mul(g, g) }> }""")
    assert assert_agrees(model, {"x": floats(6, 16), "i": ints(0, 1), "n": np.array(0)}) == ["Fused"]


def test_categories_around_2_to_the_31():
    encoder = f"ai.onnx.ml.OneHotEncoder<cats_int64s={list(range(2**31 - 16, 2**31 + 16))}>"
    text = f"""(int64[B,2] x) => (float[B,1] y) {{ a = Gather<axis=1>(x, p) b = Gather<axis=1>(x, q)
        e = {encoder}(a) g = {encoder}(b) f = Concat<axis=1>(e, g) y = MatMul(f, w) }}"""
    model = parse(text, imports=', "ai.onnx.ml": 1', p=0, q=1, w=np.arange(1, 65, dtype="float32")[:, None])
    assert "EmbeddingBag" in assert_agrees(model, {"x": 2**31 + np.array([[-3, -2], [3, 4]])}, reorder_sums=True)


def test_an_empty_batch_that_a_repeat_rejects_stays_rejected():
    text = "(float[B,T] x) => (float[B,?] y) { u = Unsqueeze(x, two) t = Expand(u, times) y = Reshape(t, merged) }"
    model = parse(text, two=[2], times=[1, 1, 4], merged=[0, -1])
    assert assert_agrees(model, {"x": floats(3, 5)}) == ["RepeatInterleave"]
    for each in (model, ascend_onnx.convert(model).model):
        with pytest.raises(NODE_ERRORS, match="cannot be reshaped"):
            session(each, kernels=True).run(None, {"x": floats(0, 5)})


# A verdict that saw nothing


def test_a_mask_that_ordinary_inputs_never_set():
    head = "(float[N,8] x, int64[N] kind) => (float[N,8] y)"
    nodes = "{ m = Equal(kind, two) u = Unsqueeze(m, one) y = Where(u, c, x) }"
    masked, plain = parse(f"{head} {nodes}", two=2, one=[1], c=np.float32(0)), parse(f"{head} {{ y = Identity(x) }}")
    assert ascend_onnx.verify(masked, plain).status == "different"


def test_a_wrong_reduction_behind_a_cut_off():
    """The layer's messages are zeros unless a distance is small, which no standard normal input makes it."""
    text = """(float[N,8] x, float[E,64] offsets, int64[E] s, int64[E] d) => (float[N,8] y) {
        distance = ReduceL2(offsets, one) near = Less(distance, limit) gate = Cast<to=1>(near)
        g = Gather(x, s) u = Mul(g, gate) column = Unsqueeze(d, one) size = Shape(u) t = Expand(column, size)
        whole = Shape(x) zeros = ConstantOfShape(whole) y = ScatterElements<reduction="%s">(zeros, t, u) }"""
    adding, multiplying = (parse(text % each, one=[1], limit=np.float32(2)) for each in ("add", "mul"))
    assert ascend_onnx.verify(adding, multiplying, dims={"N": 60, "E": 1000}).status == "different"


def test_a_large_constant_in_a_branch_that_is_always_taken():
    """The new nodes would count the flags' positions, and onnxruntime 1.26 loses that constant with the If."""
    branch = "b () => (int64[1,?] r) { r = NonZero(flags) }"
    text = f"(bool[800] flags) => (int64[1,?] y) {{ y = If(yes) <then_branch = {branch}, else_branch = {branch}> }}"
    assert assert_agrees(parse(text, yes=True), {"flags": floats(800) > 0}) == []


def test_a_gather_of_dequantized_numbers_with_no_zero_point():
    """onnxruntime would repeat the quantization after a Reshape of the function body, as uint8."""
    text = "(int8[N, 64] q, int64[K] i) => (float[N, K] y) { x = DequantizeLinear(q, scale) y = Gather<axis=1>(x, i) }"
    feeds = {"q": np.full((5, 64), -3, np.int8), "i": ints(1, 7)}
    assert assert_agrees(parse(text, scale=np.float32(0.5)), feeds) == []


# A lost rewrite


@pytest.mark.parametrize("starts", [ints(0, 2, 4, 4, 6), ints()])
def test_a_bag_whose_constants_lie_outside_the_loop(starts):
    """As onnxslim leaves TorchScript's export."""
    text = """(float[50,16] table, int64[K] ids, int64[B] starts) => (float[?,?] y) {
        total = Shape(ids) edges = Concat<axis=0>(starts, total) ends = Slice(edges, second, most)
        size = Shape(ends) bags = Gather(size, nought)
        y = Loop(bags, yes) <body = b (int64 t, bool go) => (bool on, float[?] row) {
            s = Gather(edges, t) e = Gather(ends, t) low = Unsqueeze(s, first) high = Unsqueeze(e, first)
            some = Slice(ids, low, high, first) rows = Gather(table, some) row = ReduceSum<keepdims=0>(rows, first)
            on = Identity(yes) }> }"""
    model = parse(text, 18, nought=0, yes=True, first=[0], second=[1], most=[2**63 - 1])
    assert assert_agrees(model, {"table": floats(50, 16), "ids": np.arange(10), "starts": starts}) == ["EmbeddingBag"]
