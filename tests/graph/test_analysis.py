"""Sizes and views that the analysis could get wrong, each seen through a rewrite that relies on it."""

import itertools

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from model_tools import Trial, floats, ints, parse, session
from op_cases import newest_opset

import ascend_onnx
from ascend_onnx.graph.analysis.forward import analyse
from ascend_onnx.graph.analysis.sizes import Symbols
from ascend_onnx.graph.analysis.views import Iota


def gather_shaped_like(body, inputs, opset=20, **initializers):
    """Its index takes the shape of `r`, which a rewrite recomputes from what the analysis says of `r`."""
    text = f"({inputs}, int64 k) => (float[] y) {{ {body} s = Shape(r) i = Expand(k, s) y = Gather<axis=1>(x, i) }}"
    trial = Trial(parse(text, opset=opset, x=floats(3, 6), **initializers))
    assert trial.ops == ["GatherV2"]
    return lambda **feeds: trial.agrees(k=np.array(1), **feeds)


@pytest.mark.parametrize("opset", [13, 19, min(22, newest_opset())])
@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
def test_a_pool_may_drop_a_last_window_that_starts_in_the_padding(pool, opset):
    body = f"r = {pool}<kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1>(p)"
    gather_shaped_like(body, "float[1, 1, 5] p", opset)(p=floats(1, 1, 5))


def test_a_dilated_pool_with_same_padding_shrinks():
    body = 'r = MaxPool<kernel_shape=[3], dilations=[2], auto_pad="SAME_UPPER">(p)'
    gather_shaped_like(body, "float[1, 1, 5] p")(p=floats(1, 1, 5))


@pytest.mark.parametrize(("size", "scale"), [(10, 0.7), (10, 0.9), (100, 0.29), (10, 2), (7, 0.5)])
@pytest.mark.parametrize(("attributes", "unscaled"), [("", [1, 1]), ("<axes=[2]>", [])])
def test_resize_scales_in_float32(size, scale, attributes, unscaled):
    body, scales = f'r = Resize{attributes}(p, "", scales)', np.float32([*unscaled, scale])
    gather_shaped_like(body, f"float[1, 1, {size}] p", scales=scales)(p=floats(1, 1, size))


@pytest.mark.parametrize("first", ["A, P", "1, P", "1, 0"])
def test_concat_ignores_the_shape_of_an_empty_input(first):
    agrees = gather_shaped_like("r = Concat<axis=1>(p, q)", f"float[{first}] p, float[B, Q] q")
    agrees(p=floats(1, 0), q=floats(3, 2))
    agrees(p=floats(1, 0), q=floats(1, 2))


@pytest.mark.parametrize("rows", [0, 3])
def test_a_run_time_zero_in_a_reshape_copies_the_old_size(rows):
    body = "n = Shape<end=1>(p) wanted = Concat<axis=0>(rest, n) r = Reshape(p, wanted)"
    gather_shaped_like(body, "float[N, 4] p", rest=[-1])(p=floats(rows, 4))


def test_an_index_keeps_an_axis_that_only_a_filled_constant_gives_it():
    text = "(float[6, 4] x, int64 k) => (float[] y) { e = Expand(k, s) i = Add(e, ones) y = GatherElements(x, i) }"
    trial = Trial(parse(text, s=[5, 4], ones=np.ones((5, 1), np.int64)))
    assert trial.agrees(x=floats(6, 4), k=np.array(2)).ops == ["GatherV2"]


def test_a_compared_index_keeps_such_an_axis_too():
    text = "(int64[3] k) => (bool[] y) { e = Expand(k, s) i = Add(e, ones) y = Equal(i, classes) }"
    model = parse(text, s=[2, 5, 3], ones=np.ones((5, 1), np.int64), classes=np.arange(2).reshape(2, 1, 1))
    assert Trial(model).agrees(k=ints(0, -1, 3)).ops == ["OneHot"]


@pytest.mark.parametrize("choice", ["Min(e, b)", "Min(b, e)", "Max(e, b)", "Max(b, e)", "Clip(e, b)"])
def test_a_choice_between_zeros_is_not_repeated_on_scalars(choice):
    text = f"""(float[6, 37] x, int64[2, 1] i, float a, float b) => (float[] y) {{
        e = Expand(a, s) u = {choice} y = ScatterND(x, i, u) }}"""
    trial = Trial(parse(text, s=[2, 37]))
    for a, b in itertools.permutations(np.float32([0.0, -0.0, np.nan]), 2):
        trial.agrees(x=floats(6, 37), i=ints([1], [2]), a=np.array(a), b=np.array(b))


def test_a_size_too_involved_to_recompute_is_not_read_from_itself():
    text = """(float[A, B, C, D] p) => (float[] y, int64 n) {
        s = Shape(p) grown = Add(s, one) i = Expand(one, grown) n = Size(i) y = Gather<axis=1>(x, i) }"""
    assert Trial(parse(text, one=1, x=floats(3, 4))).agrees(p=floats(1, 2, 1, 2)).ops == ["GatherV2"]


def test_a_long_broadcast_is_not_read_from_the_node_that_it_rewrites():
    inputs = ", ".join(f"int64[N, 1] a{at}" for at in range(8))
    sums = " ".join(f"b{at} = Add(b{at - 1}, a{at})" for at in range(1, 8))
    text = f"""({inputs}, float[M, 5] x) => (bool[] y) {{
        b0 = Identity(a0) {sums} s = Shape(x) e = Expand(classes, s) y = Equal(b7, e) }}"""
    feeds = {f"a{at}": ints([0], [at % 2]) for at in range(8)}
    Trial(parse(text, classes=np.arange(5))).agrees(x=floats(2, 5), **feeds)


@pytest.mark.parametrize(
    "equation", ["bij,bij->bij", "bij,bjk->bik", "...j,...j->...j", "...ij, ...jk", "b...,b...->...b", "bij,bjk"]
)
@pytest.mark.parametrize("batch", ["1", "M"])
def test_einsum_broadcasts(equation, batch):
    agrees = gather_shaped_like(f'r = Einsum<equation="{equation}">(p, q)', f"float[{batch}, 3, 3] p, float[N, 3, 3] q")
    agrees(p=floats(1, 3, 3), q=floats(2, 3, 3))


def test_prelu_broadcasts_both_ways():
    gather_shaped_like("r = PRelu(p, q)", "float[M, 3] p, float[N, 3] q")(p=floats(1, 3), q=floats(2, 3))


def test_a_transposed_convolution_with_same_padding_ignores_its_output_padding():
    body = 'r = ConvTranspose<strides=[2], output_padding=[1], auto_pad="SAME_UPPER">(p, w)'
    gather_shaped_like(body, "float[1, 1, 5] p", w=floats(1, 1, 3))(p=floats(1, 1, 5))


def test_nonzero_of_a_scalar_has_one_row():
    gather_shaped_like("r = NonZero(p)", "float p")(p=np.array(1, np.float32))


@pytest.mark.parametrize("bounds", [(0.1, 1.1, 0.1), (0.1, 0.4, 0.1), (0.2, 2.2, 0.4), (0, 7, 2)])
def test_a_float_range_is_as_long_as_onnxruntime_makes_it(bounds):
    start, limit, delta = np.float32(bounds)
    agrees = gather_shaped_like("r = Range(start, limit, delta)", "float p", start=start, limit=limit, delta=delta)
    agrees(p=np.array(1, np.float32))


def test_a_stack_ignores_the_shape_of_an_empty_part():
    agrees = gather_shaped_like("r = Concat<axis=1>(p, q)", "int64[A, 1] p, int64[B, 1] q")
    agrees(p=np.zeros((0, 1), np.int64), q=ints([1], [2]))


@pytest.mark.parametrize(
    "attributes",
    [
        "kernel_shape=[3], strides=[2], ceil_mode=1",
        'kernel_shape=[2], pads=[1, 1], auto_pad="SAME_UPPER"',
    ],
)
def test_an_unusual_pool_has_the_size_that_onnxruntime_gives_it(attributes):
    gather_shaped_like(f"r = MaxPool<{attributes}>(p)", "float[1, 1, 1] p")(p=floats(1, 1, 1))


def test_only_the_type_is_known_after_an_unchecked_operator():
    text = "(int64 n, int64[4] i) => (float[] y) { r = HannWindow(n) y = GatherElements(r, i) }"
    assert "rank of its data is not known" in Trial(parse(text)).reasons


def test_arithmetic_on_an_empty_slice_of_a_shape_can_be_read_as_one_value():
    text = """(float[2] p) => (float[] y) {
        s = Shape(p) none = Slice(s, zero, zero) i = Sub(none, none) y = GatherElements(p, i) }"""
    model = parse(text, zero=[0])
    Trial(model).agrees(p=floats(2))
    loaded = ir.from_proto(model)
    assert analyse(loaded).scalar(loaded.graph.node(-1).inputs[1]) == 0


def test_a_function_may_take_its_subgraphs_from_its_caller():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18, "local": 1]>
        g (bool c, float[4, 30, 64] x, int64[9] i) => (float y, float[4, 30, 9] z) {
            y = local.Choose<branch = two () => (float o) { o = Constant<value_float = 2.0>() }>(c)
            z = Gather<axis = 2>(x, i)
        }
        <domain: "local", opset_import: ["": 18]>
        Choose<branch>(c) => (y) { y = If<then_branch: graph = @branch, else_branch: graph = @branch>(c) }
    """)
    converted = ascend_onnx.convert(model)
    assert len(converted.rewrites) == 1
    feeds = {"c": np.array(True), "x": np.arange(7680, dtype=np.float32).reshape(4, 30, 64), "i": np.arange(9) * 7}
    for other in (converted.model, ascend_onnx.lower(converted.model)):
        assert ascend_onnx.verify(model, other, feeds).status == "same"


def test_sizes_that_agree_broadcast_to_one_that_agrees_with_them():
    symbols = Symbols()
    joint = symbols.broadcast(symbols.fresh(), symbols.fresh())
    twin = symbols.fresh(symbols.nominal(joint))
    assert symbols.agree(symbols.broadcast(joint, twin), joint)
    assert not symbols.agree(symbols.broadcast(joint, symbols.fresh()), joint)


@pytest.mark.parametrize(
    ("body", "start", "step"),
    [
        ("r = Range(two, n, one)", 2, 1),
        ("r = Range(n, two, minus)", "n", -3),
        ("w = Range(two, n, three) r = Slice(w, ones, far, zeros, twos)", 5, 6),
        ("w = Range(two, big, one) r = Slice(w, back, far)", 96, 1),
        ("w = Range(two, n, one) r = Slice(w, back, far)", None, None),
        ("w = Range(two, n, one) r = Slice(w, far, zeros, zeros, back)", None, None),
    ],
)
def test_a_range_has_a_start_and_a_step(body, start, step):
    numbers = {"one": 1, "two": 2, "three": 3, "minus": -3, "big": 100}
    lists = {"zeros": [0], "ones": [1], "twos": [2], "back": [-4], "far": [999]}
    proto = parse(f"(float[N] x) => (int64[] r) {{ n = Size(x) {body} }}", **numbers, **lists)
    model = ir.from_proto(proto)
    facts = analyse(model)
    source = facts.view(model.graph.outputs[0]).source
    if start is None:
        assert not isinstance(source, Iota)
        return
    assert (source.start, source.step) == (facts[model.graph.inputs[0]].shape[0] if start == "n" else start, step)
    first, second = session(proto).run(None, {"x": floats(20)})[0][:2]
    assert (first, second - first) == (20 if start == "n" else start, step)


@pytest.mark.parametrize("classes", ["r = Range(two, n, one)", "w = Range(zero, n, one) r = Slice(w, twos, far)"])
def test_classes_may_count_from_anywhere_to_a_run_time_end(classes):
    text = f"(int64[K, 1] i, float[N] x) => (bool[] y) {{ n = Size(x) {classes} y = Equal(i, r) }}"
    trial = Trial(parse(text, zero=0, one=1, two=2, twos=[2], far=[999]))
    for size in (0, 2, 3, 7):
        assert trial.agrees(i=ints([1], [2], [6], [7], [-1]), x=floats(size)).ops == ["OneHot"]
