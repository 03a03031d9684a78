"""What each rule produces, and where it must hold back. Most cases are traps in what the standard operators do."""

import numpy as np
import pytest
from model_tools import UNFUSED, Trial, ascend_ops, floats, ints, op_types, parse, session
from old_faults import FLOAT16_BESIDE_A_LIBRARY
from onnxruntime.capi import onnxruntime_pybind11_state as errors
from op_cases import NODE_ERRORS, assert_same_bits, newest_opset

import ascend_onnx

RANGE = np.arange(5)
EQUAL_ONE_HOT = "u = Unsqueeze(i, last) e = Equal(u, classes) h = Cast<to=1>(e)"


def one_hot_model(body, output="float[] y", inputs="", **initializers):
    text = f"(int64[N] i {inputs}) => ({output}) {{ {EQUAL_ONE_HOT} {body} }}"
    return parse(text, last=[-1], classes=RANGE, **initializers)


def test_casts_transposes_and_scalar_arithmetic_are_absorbed():
    model = one_hot_model("t = Transpose(h) m = Mul(t, a) y = Sub(b, m)", a=np.float32(0.9), b=np.float32(0.3))
    assert op_types(Trial(model).agrees(i=ints(0, 4, -1, 5, 2**32 + 1)).model) == ["OneHot"]


def test_standard_one_hot_wraps_negative_indices_and_equal_does_not():
    standard = parse("(int64[N] i) => (float[] y) { y = OneHot(i, depth, values) }", depth=5, values=np.float32([0, 1]))
    for model, row in ((standard, [0, 0, 0, 0, 1]), (one_hot_model("y = Identity(h)"), [0] * 5)):
        trial = Trial(model)
        assert trial.ops == ["OneHot"]
        assert trial.check({"i": ints(-1)})[0].tolist() == [row]


@pytest.mark.parametrize("axis", [-3, -2, -1, 0, 1, 2])
def test_standard_one_hot_takes_any_axis(axis):
    text = f"(int64[2, N] i) => (float[] y) {{ y = OneHot<axis={axis}>(i, depth, values) }}"
    trial = Trial(parse(text, depth=5, values=np.float32([-1, 2])))
    assert trial.agrees(i=ints([0, 1, -1], [4, 5, -6])).ops == ["OneHot"]


def test_float_indices_are_left_alone():
    text = "(float[N] i) => (float[] y) { y = OneHot(i, depth, values) }"
    trial = Trial(parse(text, depth=np.float32(5), values=np.float32([0, 1])))
    assert not trial.agrees(i=np.float32([-0.5, 1.7])).ops
    assert "not known to be integers" in trial.reasons


def test_a_rewrite_can_make_a_model_run_that_did_not():
    model = parse("(int64 i) => (double[] y) { y = OneHot(i, depth, values) }", depth=3, values=np.float64([0, 1]))
    with pytest.raises(errors.Fail, match=r"OneHot.*must have rank"):
        session(model)
    result = session(ascend_onnx.convert(model).model, kernels=True).run(None, {"i": np.array(1)})
    assert_same_bits(result[0], np.float64([0, 1, 0]))


def test_a_range_that_starts_elsewhere_is_one_hot_too():
    model = parse(f"(int64[N] i) => (float[] h) {{ {EQUAL_ONE_HOT} }}", last=[-1], classes=RANGE + 3)
    assert Trial(model).agrees(i=ints(2, 3, 7, 8, -(2**63))).ops == ["OneHot"]


def test_one_hot_times_a_finite_table_is_a_gather_with_no_negative_zero():
    table = -np.abs(floats(5, 3))
    table[2, 1] = -0.0
    trial = Trial(one_hot_model("y = MatMul(h, table)", table=table))
    for index in (ints(2), ints(2, 7, -1, 0)):
        assert op_types(trial.agrees(i=index).model) == ["GatherV2"]


def test_one_hot_into_a_linear_layer_is_a_gather_and_its_bias():
    model = one_hot_model("y = Gemm<transB=1>(h, table, bias)", table=floats(3, 5), bias=floats(3))
    assert op_types(Trial(model).agrees(i=ints(4, 9, 0)).model) == ["GatherV2", "Add"]


@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_one_hot_times_a_table_that_is_not_finite_stays_a_product(special):
    table = floats(5, 3)
    table[2, 1] = special
    assert op_types(Trial(one_hot_model("y = MatMul(h, t)", t=table)).agrees(i=ints(0, 2)).model) == [
        "OneHot",
        "MatMul",
    ]


def test_an_initializer_that_is_also_an_input_is_no_constant():
    trial = Trial(one_hot_model("y = MatMul(h, t)", inputs=", float[5, 3] t", t=floats(5, 3)))
    assert "MatMul" in op_types(trial.agrees(i=ints(0, 2), t=np.full((5, 3), np.inf, np.float32)).model)
    assert [each.name for each in trial.model.graph.input] == ["i", "t"]


def test_an_intermediate_with_another_reader_survives():
    trial = Trial(one_hot_model("y = Mul(h, h) z = Not(e)", "float[] y, bool[] z, float[] h"))
    assert trial.agrees(i=ints(0, 9)).ops == ["OneHot"]


def test_a_narrowing_cast_of_the_index_stays():
    text = "(float[2, 5] x, int64[K] i) => (float[] y) { n = Cast<to=6>(i) w = Cast<to=7>(n) y = Gather<axis=1>(x, w) }"
    for ops, expected in ((UNFUSED, "GatherV2"), (None, "Fused")):
        assert Trial(parse(text), ops=ops).agrees(x=floats(2, 5), i=ints(2**32 + 1, 3)).ops == [expected]


PADDED = """(float[5, {width}] table, int64[K] i) => (float[] y) {{
    low = GreaterOrEqual(i, zero) high = Less(i, five) valid = And(low, high) mask = Unsqueeze(valid, last)
    safe = Clip(i, zero, four) rows = Gather(table, safe) {masking}
}}"""
SPECIAL_TABLE = np.float32([[-0.0, np.inf], [np.nan, -1], [1, 2], [3, 4], [-5, -np.inf]])


def padded(masking, width=2, ops=None):
    text = PADDED.format(width=width, masking=masking)
    return Trial(parse(text, zero=0, four=4, five=5, last=[-1], nothing=np.float32(0)), ops=ops)


def test_clamp_and_mask_is_one_node():
    trial = padded("y = Where(mask, rows, nothing)").agrees(table=SPECIAL_TABLE, i=ints(-1, 0, 1, 4, 5, -(2**63)))
    assert op_types(trial.model) == ["GatherV2"]


def test_times_a_mask_is_not_where():
    trial = padded("m = Cast<to=1>(mask) y = Mul(rows, m)").agrees(table=SPECIAL_TABLE, i=ints(-1, 5, 1))
    assert trial.ops == ["Fused"]


def test_a_where_that_drops_the_sign_of_zero_stays():
    masking, feeds = "y = Where(mask, rows, nothing)", {"table": SPECIAL_TABLE[:, :1], "i": ints(0, 0, 9)}
    assert padded(masking, width=1).agrees(**feeds).ops == ["Fused"]
    trial = padded(masking, width=1, ops=UNFUSED).agrees(**feeds)
    assert not trial.ops
    assert "-0.0" in trial.reasons


@pytest.mark.parametrize("op", ["GatherElements<axis=1>(x, i)", "ScatterElements<axis=1>(x, i, u)"])
@pytest.mark.parametrize(("rows", "reason"), [("2", "are smaller"), ("M", "may be smaller")])
def test_indices_smaller_than_the_data_move_no_whole_slices(op, rows, reason):
    model = parse(f"(float[3, 4] x, int64[{rows}, 1] i, float[{rows}, 1] u) => (float[] y) {{ y = {op} }}")
    feeds = {"x": floats(3, 4), "i": ints([1], [3]), "u": floats(2, 1)}
    Trial(model).agrees(**feeds)
    trial = Trial(model, ops=UNFUSED)
    assert not trial.agrees(**feeds).ops
    assert reason in trial.reasons


@pytest.mark.parametrize("unknown", ["?", -1, None])
def test_placeholder_dimensions_are_not_equal_to_each_other(unknown):
    model = parse("(float[A, 4] x, int64[A, 2] i) => (float[] y) { y = GatherElements<axis=1>(x, i) }")
    for value in model.graph.input:
        size = value.type.tensor_type.shape.dim[0]
        size.Clear()
        if unknown is not None:
            setattr(size, "dim_param" if unknown == "?" else "dim_value", unknown)
    assert Trial(model).agrees(x=floats(3, 4), i=ints([1, 2])).ops == ["Fused"]  # and not GatherV2


def test_dimensions_of_one_name_that_differ_give_an_error_and_never_other_values():
    text = """(float[3, T, 4] x, int64[T, K] i) => (float[] y) {
        u = Unsqueeze(i, first) e = Expand(u, heads) y = GatherElements<axis=2>(x, e) }"""
    trial = Trial(parse(text, first=[0], heads=[3, 1, 1])).agrees(x=floats(3, 2, 4), i=ints([1, 2], [0, 3]))
    assert trial.ops == ["GatherV2"]
    with pytest.raises(errors.InvalidArgument, match="dimensions that must be equal"):
        trial.ways["kernels"].run(None, {"x": floats(3, 2, 4), "i": ints([1, 2])})


SCATTER_ROWS = """(float[4, 3] x, int64[K] i) => (float[] y) {{
    u = Unsqueeze(i, last) k = Shape(i) s = Concat<axis=0>(k, three) v = Expand(value, s)
    y = ScatterND<reduction="{}">(x, u, v) }}"""


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_a_reduction_is_never_dropped(reduction):
    trial = Trial(parse(SCATTER_ROWS.format(reduction), last=[-1], three=[3], value=np.float32(0.5)))
    trial.agrees(x=floats(4, 3), i=ints(1, 1, -1)).agrees(x=floats(4, 3), i=ints()).rejects(x=floats(4, 3), i=ints(4))
    assert trial.ops == ["IndexFill" if reduction == "none" else "IndexReduce"]


def test_a_plain_scatter_into_zeros_keeps_the_last_repeat():
    text = """(float[3, 2] x, int64[K] i, float[K, 2] v) => (float[] y) { u = Unsqueeze(i, last) s = Shape(v)
        e = Expand(u, s) scattered = ScatterElements(zeros, e, v) y = Add(x, scattered) }"""
    trial = Trial(parse(text, last=[-1], zeros=np.zeros((3, 2), np.float32)))
    result = trial.check({"x": np.zeros((3, 2), np.float32), "i": ints(1, 1), "v": np.float32([[1, 2], [3, 4]])})
    assert (trial.ops, result[0].tolist()) == (["IndexCopy"], [[0, 0], [3, 4], [0, 0]])


def test_one_hot_written_as_an_assignment():
    text = """(int64[3] i) => (float[] y) {
        u = Unsqueeze(i, last) c = Concat<axis=1>(rows, u) y = ScatterND(zeros, c, ones) }"""
    model = parse(text, last=[-1], rows=[[0], [1], [2]], zeros=np.zeros((3, 5), "f"), ones=np.ones(3, "f"))
    assert op_types(Trial(model).agrees(i=ints(4, -1, 0)).rejects(i=ints(5, 0, 0)).model) == ["OneHot"]


def test_scatters_in_a_row_shed_the_transposes_around_them():
    text = """(float[2, 5] x) => (float[] y) { t = Transpose(x) a = ScatterND(t, first, ones)
        b = ScatterND(a, second, twos) y = Transpose(b) }"""
    model = parse(text, first=[[0], [3]], second=[[3], [4]], ones=np.ones((2, 2), "f"), twos=np.full((2, 2), 2, "f"))
    assert op_types(Trial(model).agrees(x=floats(2, 5)).model) == ["IndexFill", "IndexFill"]


def test_an_index_that_only_a_dead_node_checks_is_still_rejected():
    text = """(float[4, 3] x, int64[2] j) => (float[] y) {
        g = Gather(x, j) s = Shape(g) v = Expand(half, s) y = ScatterND(x, rows, v) }"""
    trial = Trial(parse(text, half=np.float32(0.5), rows=[[0], [2]]))
    assert trial.agrees(x=floats(4, 3), j=ints(0, 1)).rejects(x=floats(4, 3), j=ints(0, 4)).ops == ["IndexFill"]


MESSAGES = """(float[N, 2, 3] x, int64[2, E] edges, float[E, 2, 1] w) => (float[] y) {
    from = Gather(edges, zero) to = Gather(edges, one) g = Gather(x, from) m = Mul(w, g)
    column = Reshape(to, shape) s = Shape(m) e = Expand(column, s) n = Shape(x) z = ConstantOfShape(n)
    y = ScatterElements<reduction="add">(z, e, m) }"""


def test_message_passing_builds_nothing_per_edge():
    trial = Trial(parse(MESSAGES, zero=0, one=1, shape=[-1, 1, 1]))
    x, w = floats(4, 2, 3), floats(3, 2, 1)
    trial.agrees(x=x, edges=ints([0, 1, -1], [2, 2, 0]), w=w).rejects(x=x, edges=ints([0, 4, 1], [2, 2, 0]), w=w)
    assert trial.ops == ["GatherReduce"]
    assert "Mul" not in op_types(trial.model)
    assert not any(node.op_type == "Gather" and node.input[0] == "x" for node in trial.model.graph.node)


def test_an_if_on_a_known_rank_is_seen_through():
    text = """(int64[K] i, float[K, 3] v) => (float[] y) { z = ConstantOfShape(size) u = Unsqueeze(i, last)
        s = Shape(v) e = Expand(u, s) rank = Size(s) scalar = Equal(rank, zero)
        a, b = If(scalar) <then_branch = t () => (float[] p, int64[] q) { p = Neg(z) q = Neg(e) },
            else_branch = f () => (float[] r, int64[] w) { r = Identity(z) w = Identity(e) }>
        y = ScatterElements<reduction="max">(a, b, v) }"""
    trial = Trial(parse(text, size=[4, 3], last=[-1], zero=0)).agrees(i=ints(1, 1, -1), v=floats(3, 3))
    assert op_types(trial.model) == ["ConstantOfShape", "IndexReduce"]


def test_a_product_wraps_in_its_own_type():
    text = """(int64[2, 1] z, int32[2, 1] x, int64[2] i, int64[2, 1] to) => (int64[] y) { g = Gather(x, i) m = Mul(g, x)
        wide = Cast<to=7>(m) y = ScatterND<reduction="add">(z, to, wide) }"""
    feeds = {"z": ints([0], [0]), "x": np.int32([[2**20], [2**21]]), "i": ints(1, 0), "to": ints([0], [1])}
    assert Trial(parse(text)).agrees(**feeds).ops == ["IndexReduce"]


def test_a_gather_outside_a_branch_checks_its_index_whichever_branch_runs():
    text = """(float[2, 9] x, int64[2] i, int64[2, 1] to, bool c) => (float[] y) { g = Gather(x, i) y = If(c) <
        then_branch = t () => (float[] p) { p = ScatterND<reduction="add">(x, to, g) },
        else_branch = f () => (float[] q) { q = Neg(x) }> }"""
    trial = Trial(parse(text)).rejects(x=floats(2, 9), i=ints(0, 2), to=ints([0], [1]), c=np.array(False))
    assert trial.ops == ["IndexReduce"]


def test_without_gather_reduce_the_scatter_is_still_rewritten():
    trial = Trial(parse(MESSAGES, zero=0, one=1, shape=[-1, 1, 1]), ops=["IndexReduce"])
    assert trial.agrees(x=floats(4, 2, 3), edges=ints([0, 1], [2, 2]), w=floats(2, 2, 1)).ops == ["IndexReduce"]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y = Gather(x, i)", "embedding look-up"),
        ("y = Gather<axis=1>(x, one)", "single slice"),
        ("s = Shape(x) g = Gather(s, swap) y = Reshape(x, g)", "arithmetic on shapes"),
        ("g = Gather<axis=1>(table, swap) y = MatMul(x, g)", "while loading"),
        ("n = Size(i) r = Range(one, n, one) y = Gather<axis=1>(x, r)", "Slice"),
    ],
)
def test_what_onnxruntime_does_well_comes_back_unchanged(body, reason):
    model = parse(f"(float[N, 4] x, int64[K] i) => (float[] y) {{ {body} }}", one=1, swap=[1, 0], table=floats(4, 4))
    result = ascend_onnx.convert(model)
    assert result.model == model
    assert not result.rewrites
    assert reason in result.skipped[0].reason


def test_a_quantized_table_stays_int8():
    text = "(int64[K] i) => (float[] y) { g = Gather<axis=1>(table, i) y = DequantizeLinear(g, scale) }"
    trial = Trial(parse(text, table=np.arange(12, dtype=np.int8).reshape(3, 4), scale=np.float32(0.5)))
    assert op_types(trial.agrees(i=ints(3, 0)).model) == ["GatherV2", "DequantizeLinear"]
    assert trial.model.graph.initializer[0].data_type == 3


def test_a_gather_between_quantization_nodes_is_left_to_onnxruntime():
    text = """(int8[3, 4] x, int64[K] i) => (uint8[] y) {
        d = DequantizeLinear(x, scale) g = Gather<axis=1>(d, i) y = QuantizeLinear(g, scale) }"""
    assert "quantization" in Trial(parse(text, scale=np.float32(0.5))).reasons


@pytest.mark.parametrize(
    "gather",
    [
        "g = Gather<axis=1>(p, i)",
        "t = Transpose(p) u = Unsqueeze(i, last) h = GatherND(t, u) g = Transpose(h)",
    ],
    ids=["not rounded", "rounded"],
)
def test_float16_is_rounded_where_the_original_rounds_it(gather):
    FLOAT16_BESIDE_A_LIBRARY.skip_test()
    text = f"(float16[9, 50] x, int64[50] i) => (float16[] y) {{ p = Mul(x, x) {gather} y = Add(g, x) }}"
    model, feeds = parse(text, last=[-1]), {"x": floats(9, 50, dtype=np.float16), "i": np.arange(50)}
    trial = Trial(model).agrees(**feeds)
    assert trial.ops == ["GatherV2"]
    optimised = [session(each, kernels=True, optimize=True).run(None, feeds)[0] for each in (trial.model, model)]
    assert_same_bits(*optimised)


def test_strings_are_left_alone():
    trial = Trial(parse("(string[2, 3] x, int64[K] i) => (string[] y) { y = Gather<axis=1>(x, i) }"))
    assert "does not take the type string" in trial.reasons


GATHER = "(float[2, 5] x, int64[K] i) => (float[2, K] y) { y = Gather<axis=1>(x, i) }"


@pytest.mark.parametrize("opset", range(13, newest_opset() + 1))
def test_every_opset_from_13(opset):
    trial = Trial(parse(GATHER, opset)).agrees(x=floats(2, 5), i=ints(4, -1)).rejects(x=floats(2, 5), i=ints(5, 0))
    assert (trial.ops, len(trial.ways), trial.model.opset_import[0].version) == (["GatherV2"], 3, opset)


@pytest.mark.parametrize("opset", [7, 9, 11, 12])
def test_older_opsets_need_the_library(opset):
    model = parse(GATHER, opset, ir_version=6)
    assert "require_library" in Trial(model).reasons
    trial = Trial(model, require_library=True).agrees(x=floats(2, 5), i=ints(4, -1))
    assert (trial.ops, trial.result.needs_library, trial.model.ir_version) == (["GatherV2"], True, 6)
    assert op_types(ascend_onnx.lower(trial.model)) == ["Gather"]


def test_a_type_whose_body_needs_a_later_opset():
    model = parse(GATHER.replace("float", "int16"), 13)
    assert "opset 15" in Trial(model).reasons
    assert Trial(model, require_library=True).agrees(x=np.ones((2, 5), np.int16), i=ints(1, 2)).result.needs_library


@pytest.mark.parametrize("opset", [11, 13, 20])
@pytest.mark.parametrize(("axis", "expected"), [(-1, [[5, 2, 2], [2, 2, 2]]), (0, [[5, 2], [2, 2], [2, 2]])])
def test_npu_one_hot_runs_on_a_cpu(opset, axis, expected):
    text = (
        f"(int64[N] i) => (float[] y) {{ y = npu.NPUOneHot<depth=3, on_value=5, off_value=2, num_classes={axis}>(i) }}"
    )
    converted = ascend_onnx.convert(parse(text, opset, 6, ', "npu": 1')).model
    assert ascend_ops(converted) == ["OneHot"]
    assert [each.domain for each in converted.opset_import] == ["", "ascend"]
    for opened in (session(converted, kernels=True), session(converted), session(ascend_onnx.lower(converted))):
        assert_same_bits(opened.run(None, {"i": ints(0, -1)})[0], np.float32(expected))


def test_the_shape_of_an_npu_one_hot_is_known():
    text = "(int64[N] i) => (float[] y) { h = npu.NPUOneHot<depth=3, num_classes=0>(i) y = Relu(h) }"
    (described,) = ascend_onnx.convert(parse(text, imports=', "npu": 1')).model.graph.value_info
    assert [size.dim_value or size.dim_param for size in described.type.tensor_type.shape.dim] == [3, "N"]


@pytest.mark.parametrize(("kind", "depth"), [("int64", 0), ("int64", -2), ("float", 0.5)])
def test_a_depth_that_onnxruntime_rejects_stays_rejected(kind, depth):
    text = f"(int64[N] i, {kind} depth) => (float[] y) {{ y = OneHot(i, depth, values) }}"
    dtype, index = np.float32 if kind == "float" else np.int64, ints(0, 1)
    trial = Trial(parse(text, values=np.float32([0, 1]))).agrees(i=index, depth=np.array(2, dtype))
    assert trial.ops == ["OneHot"]
    for opened in (trial.original, *trial.ways.values()):
        with pytest.raises(NODE_ERRORS, match=r"Depth is negative|must not be negative|out of data bounds"):
            opened.run(None, {"i": index, "depth": np.array(depth, dtype)})


def test_npu_one_hot_with_no_depth_is_an_error_that_names_it():
    with pytest.raises(ValueError, match=r"'y'.*depth"):
        ascend_onnx.convert(parse("(int64[N] i) => (float[] y) { y = npu.NPUOneHot(i) }", imports=', "npu": 1'))


@pytest.mark.parametrize("opset", [13, 20])
def test_no_clamp_brings_an_index_into_an_empty_table(opset):
    text = """(float[N, 4] x, int64[K] i) => (float[] y) {
        s = Shape(x) n = Gather(s, zero) last = Sub(n, one) c = Clip(i, zero, last) g = Gather(x, c)
        low = GreaterOrEqual(i, zero) high = Less(i, n) valid = And(low, high)
        mask = Unsqueeze(valid, axes) y = Where(mask, g, nothing) }"""
    trial = Trial(parse(text, opset=opset, zero=0, one=1, axes=[1], nothing=np.float32(0)))
    assert trial.ops == ["GatherV2"] and "Clip" not in op_types(trial.model)
    trial.agrees(x=floats(2, 4), i=ints(0, 5, -1)).agrees(x=floats(0, 4), i=ints())
    trial.rejects(x=floats(0, 4), i=ints(0, 5))


def test_an_identity_after_an_embedding_look_up_is_no_reason_to_rewrite_it():
    trial = Trial(parse("(int64[K] i) => (float[] y) { g = Gather(x, i) y = Identity(g) }", x=floats(9, 64)))
    assert not trial.ops and "embedding look-up" in trial.reasons
