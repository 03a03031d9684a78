"""Names and shapes as onnxruntime sees them: hidden by a body, inferred for a Loop, stale, or written as -1."""

import numpy as np
import onnx
import pytest
from model_tools import Trial, floats, ints, parse, session
from op_cases import assert_same_bits

import ascend_onnx

X, INDEX = floats(4, 5), ints(3, 0, 1)


def optimised_ways(model):
    converted = ascend_onnx.convert(model).model
    lowered = ascend_onnx.lower(converted)
    return session(converted, True, True), session(converted, False, True), session(lowered, False, True)


def assert_agree_optimised(model, **feeds):
    expected = session(model).run(None, feeds)
    for opened in optimised_ways(model):
        for pair in zip(opened.run(None, feeds), expected, strict=True):
            assert_same_bits(*pair)


@pytest.mark.parametrize(
    "owner",
    [
        """s, y = Loop(two, "", z) <body = b (int64 t, bool c, float[4, 5] x) => (bool d, float[4, 5] n, float[4, 3] r)
            { d = Identity(c) n = Neg(x) r = Gather<axis=1>(a, j) }>""",
        """s, y = Loop(two, "", z) <body = b (int64 i, bool c, float[4, 5] v) => (bool d, float[4, 5] n, float[4, 3] r)
            { d = Identity(c) n = Neg(v) r = Gather<axis=1>(a, j) }>""",
        "y = Scan(z) <num_scan_inputs = 1, body = b (float[5] x) => (float[4, 3] r) { r = Gather<axis=1>(a, j) }>",
        """y = If(yes) <then_branch = b () => (float[] r) <float x = {9}> { g = Gather<axis=1>(a, j) r = Add(g, x) },
            else_branch = e () => (float[] n) { n = Neg(z) }>""",
    ],
    ids=["loop's state", "loop's counter", "scan's slice", "branch's weight"],
)
def test_a_rewrite_captures_no_hidden_name(owner):
    text = f"(float[4, 5] x, float[4, 5] z, int64[3] i) => (float[] y) {{ a = Identity(x) j = Identity(i) {owner} }}"
    model, feeds = parse(text, two=2, yes=True), {"x": X, "z": X + 1, "i": INDEX}
    assert Trial(model).agrees(**feeds).ops == ["GatherV2"]
    assert_agree_optimised(model, **feeds)


def looping(before, body, output, x="[4, 5]"):
    return parse(
        f"""(float{x} x, int64[3] i, int64 n) => (float[] y) {{ {before} y = Loop(n, "") <body = b (int64 t, bool c)
        => (bool d, float{output} r) {{ d = Identity(c) {body} }}> }}"""
    )


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (looping("", "r = Gather<axis=1>(x, i)", "[?, ?]"), (0, 4, 3)),
        (looping("", "r = Gather<axis=1>(x, i)", "[]"), (0, 4, 3)),
        (looping("", "g = Gather<axis=1>(x, i) r = Relu(g)", "[]", "[B, 5]"), (0, 0, 3)),
        (looping("g = Gather<axis=1>(x, i)", "r = Relu(g)", "[]"), (0, 4, 3)),
    ],
)
def test_a_loop_that_never_runs_keeps_its_shape(model, shape):
    trial = Trial(model).agrees(x=X, i=INDEX, n=np.array(2))
    assert trial.ops == (["GatherV2"] if shape[1] else ["Fused"])  # an open size makes a region pay
    assert trial.check({"x": X, "i": INDEX, "n": np.array(0)})[0].shape == shape
    assert_agree_optimised(model, x=X, i=INDEX, n=np.array(0))


def test_a_rewrite_that_would_reveal_a_stacked_size_is_declined():
    body = "s = Shape(x) m = Max(s, s) v = Reshape(x, m) r = Gather<axis=1>(v, i)"
    trial = Trial(looping("", body, "[]")).agrees(x=X, i=INDEX, n=np.array(0))
    assert not trial.ops
    assert "after zero iterations" in trial.reasons


def test_a_scan_still_knows_its_outputs_rank():
    text = """(float[T, 4, 5] xs, int64[3] i) => (float[] y) {
        y = Scan(xs) <num_scan_inputs = 1, body = b (float[] x) => (float[] r) { r = Gather<axis=1>(x, i) }> }"""
    assert Trial(parse(text)).agrees(xs=floats(2, 4, 5), i=INDEX).ops == ["GatherV2"]


@pytest.mark.parametrize("opened", ["input", "input and output"])
@pytest.mark.parametrize(
    "body",
    [
        "h = Relu(x) y = Gather<axis=1>(h, i)",
        "h = Relu(x) g = Gather<axis=1>(h, i) y = Reshape(g, same)",
        "h = com.microsoft.Inverse(x) r = Reshape(h, same) y = Gather<axis=1>(r, i)",
        "h = Relu(x) t = Transpose<perm=[1, 0, 2]>(h) g = Gather(t, i) u = Transpose<perm=[1, 0, 2]>(g) y = Neg(u)",
    ],
)
def test_a_batch_made_dynamic_after_export(body, opened):
    text = f"(float[1, 4, 4] x, int64[4] i) => (float[1, 4, 4] y) <float[1, 4, 4] h> {{ {body} }}"
    model = onnx.shape_inference.infer_shapes(parse(text, imports=', "com.microsoft": 1', same=[-1, 4, 4]))
    for value in (model.graph.input[0], *(model.graph.output if "output" in opened else ())):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    assert ascend_onnx.convert(model).changed
    assert_agree_optimised(model, x=floats(3, 4, 4), i=ints(3, 0, 1, 1))


@pytest.mark.parametrize(
    "body",
    [
        "y = Gather<axis=1>(x, i)",
        "y = OneHot(i, depth, levels)",
        "u = Unsqueeze(i, last) y = ScatterND(x, u, x)",
        'm = Gather(x, i) u = Unsqueeze(i, last) y = ScatterND<reduction="add">(x, u, m)',
    ],
)
def test_sizes_written_as_minus_one_pass_the_full_checker(body):
    text = f"(float[B, C] x, int64[B] i) => (float[B, C] y) {{ {body} }}"
    model = parse(text, depth=5, levels=np.float32([0, 1]), last=[-1])
    for value in model.graph.input:
        for size in value.type.tensor_type.shape.dim:
            size.dim_value = -1
    onnx.checker.check_model(model, full_check=True)
    trial = Trial(model).agrees(x=X, i=ints(3, 0, 1, 2))
    assert trial.ops
    onnx.checker.check_model(trial.model, full_check=True)
    onnx.checker.check_model(ascend_onnx.lower(trial.model), full_check=True)
