"""InferenceSession, verify, generated inputs and shape inference."""

import subprocess
import sys
import tracemalloc

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from model_tools import Trial, floats, ints, parse
from old_faults import NESTED_IFS
from onnx import TensorProto, helper
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, InvalidProtobuf
from structures import BAD_CALLS, BAD_STRUCTURES, branch, call_chain, nested, with_functions

import ascend_onnx
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.limits import MAX_CALL_DEPTH, MAX_NESTING
from ascend_onnx.graph.verify.generate import candidate_feeds

ASCEND = ', "ascend": 1'
PICK = parse("(float[2, 5] x, int64[K] i) => (float[2, K] y) { y = ascend.GatherV2<axis=1>(x, i) }", imports=ASCEND)
X = floats(2, 5)


@pytest.mark.parametrize("form", ["proto", "bytes", "path", "text"])
def test_a_session_takes_what_onnxruntimes_takes(tmp_path, form):
    onnx.save(PICK, path := tmp_path / "m.onnx")
    model = {"proto": PICK, "bytes": PICK.SerializeToString(), "path": path, "text": str(path)}[form]
    session = ascend_onnx.InferenceSession(model, providers=["CPUExecutionProvider"])
    assert isinstance(session, ort.InferenceSession)
    assert session.run(None, {"x": X, "i": ints(4, 9)})[0].tolist() == [[X[0, 4], 0], [X[1, 4], 0]]


@pytest.mark.parametrize("form", ["proto", "bytes"])
def test_a_session_refuses_a_misspelt_attribute(form):
    text = "(float[4, 4] x, bool[4] m) => (float[?, ?] y) { y = ascend.MaskedSelect<dim=1>(x, m) }"
    model = parse(text, imports=ASCEND)
    with pytest.raises(ValueError, match=r"node 'y' \(ascend.MaskedSelect\) has no attribute 'dim': it takes axis"):
        ascend_onnx.InferenceSession(model if form == "proto" else model.SerializeToString())


def test_registering_twice_is_harmless():
    options = ort.SessionOptions()
    options.register_custom_ops_library(ascend_onnx.library_path())
    for _ in range(2):
        assert ascend_onnx.InferenceSession(PICK, options).run(None, {"x": X, "i": ints(1)})[0][0, 0] == X[0, 1]


def test_with_the_library_the_kernel_runs_and_not_the_function():
    session = ascend_onnx.InferenceSession(ascend_onnx.convert(PICK).model)
    assert session.get_providers() == ["CPUExecutionProvider"]
    strict = parse("(float[5] x, int64 i) => (float y) { y = ascend.GatherV2<axis=0, strict=1>(x, i) }", imports=ASCEND)
    with pytest.raises(InvalidArgument, match=r"index 7 is out of range \[-5, 5\)"):
        ascend_onnx.InferenceSession(ascend_onnx.convert(strict).model).run(None, {"x": X[0], "i": np.array(7)})


def test_an_extensions_op_feeds_an_ascend_op():
    pytest.importorskip("onnxruntime_extensions")
    text = """(string[N] words) => (float[N, 4] y) {
        n = ai.onnx.contrib.StringLength(words) y = ascend.OneHot(n, four, on, off) }"""
    model = parse(text, imports=ASCEND + ', "ai.onnx.contrib": 1', four=4, on=np.float32(1), off=np.float32(0))
    options = ort.SessionOptions()
    for each in (model, ascend_onnx.convert(model).model):
        result = ascend_onnx.InferenceSession(each, options).run(None, {"words": np.array(["a", "abc"], object)})
        assert result[0].tolist() == [[0, 1, 0, 0], [0, 0, 0, 1]]


def test_running_imports_neither_the_converters_nor_the_analysis(tmp_path):
    onnx.save(PICK, tmp_path / "m.onnx")
    code = "import sys, ascend_onnx; ascend_onnx.InferenceSession('m.onnx'); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert "ascend_onnx.graph.runtime.session" in loaded.split()
    assert not {"onnx_ir", "ascend_onnx.converters", "ascend_onnx.graph.analysis"} & set(loaded.split())


def test_symbolic_dimensions_pass_through_shape_inference():
    text = """(float[B, T, 8] x, int64[B, K] i, int64[J] j) => (float[] y) {
        g = ascend.GatherV2<axis=1, batch_dims=1>(x, i) f = ascend.IndexFill<dim=1>(g, j, one) r = Relu(f)
        y = ascend.OneHot<axis=1>(i, five, one, one) }"""
    model = parse(text, imports=ASCEND, one=np.float32(1), five=5)
    graph = ascend_onnx.infer_shapes(model).graph
    shapes = {
        each.name: [size.dim_param or size.dim_value for size in each.type.tensor_type.shape.dim]
        for each in (*graph.value_info, *graph.output)
    }
    assert shapes == {"g": ["B", "K", 8], "f": ["B", "K", 8], "r": ["B", "K", 8], "y": ["B", 5, "K"]}
    assert not model.graph.value_info


def test_registered_schemas_teach_the_checker():
    for _ in range(2):
        ascend_onnx.register_schemas()
    onnx.checker.check_model(PICK, full_check=True)
    with pytest.raises(onnx.checker.ValidationError, match="axis"):
        onnx.checker.check_model(
            parse("(float[2] x, int64 i) => (float y) { y = ascend.GatherV2(x, i) }", imports=ASCEND)
        )


def unary(body, output="float[] y"):
    return parse(f"(float[N] x) => ({output}) {{ {body} }}", zero=np.float32(0))


def test_verify_counts_bits_but_not_those_of_a_nan():
    feeds = {"x": np.float32([1, np.nan, -0.0, -0.0])}
    assert ascend_onnx.verify(unary("y = Identity(x)"), unary("n = Neg(x) y = Neg(n)"), feeds).status == "same"
    result = ascend_onnx.verify(unary("y = Identity(x)"), unary("y = Add(x, zero)"), feeds)
    assert result.status == "different"
    (first,) = result.differences
    assert (first.output, first.index, first.expected, first.actual, first.count) == ("y", (2,), "-0.0", "0.0", 2)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (unary("y = Concat<axis=0>(x, x)"), r"float32 [8]"),
        (unary("y = Cast<to=11>(x)", "double[] y"), "float64"),
        (unary("z = Identity(x)", "float[] z"), "outputs"),
        (unary("y = Nonsense(x)"), "cannot load"),
        (unary("i = Size(x) y = Gather(x, i)"), "fails where the original runs"),
    ],
)
def test_verify_says_what_differs(other, cause):
    result = ascend_onnx.verify(unary("y = Identity(x)"), other)
    assert result.status == "different"
    assert cause in result.reason


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (unary("y = RandomNormalLike(x)"), "random"),
        (unary("y = RandomNormalLike<seed=1.0>(x)"), "random"),
        (unary("y = Nonsense(x)"), "cannot load the original"),
        (unary("i = Size(x) y = Gather(x, i)"), "does not run on the generated inputs"),
        (parse("(float[] x) => (float[] y) { y = Neg(x) }"), "declares no shape"),
        (parse("(float[100000, 100000] x) => (float[] y) { y = Neg(x) }"), "over the limit"),
        (parse(f"(float{[2**62] * 20} x) => (float[] y) {{ y = Neg(x) }}"), "over the limit"),
        (parse(f"(float{[1] * 65} x) => (float[] y) {{ y = Neg(x) }}"), "65 axes"),
    ],
)
def test_verify_never_reports_a_check_that_did_not_happen(model, cause):
    result = ascend_onnx.verify(model, model)
    assert result.status == "not-verified"
    assert cause in result.reason


EMPTY = "none = Constant<value_ints=[0]>() {} = Slice(x, none, none)"


@pytest.mark.parametrize(
    ("body", "outputs", "status"),
    [
        ("z = Sub(x, x) y = Div(z, z)", "float[] y", "not-verified"),
        (EMPTY.format("y"), "float[] y", "not-verified"),
        (EMPTY.format("y") + " z = Neg(y) w = Neg(x)", "float[] y, float[] z, float[] w", "not-verified"),
        (EMPTY.format("y") + " z = Neg(x)", "float[] y, float[] z", "same"),
        ("a = Log(x) n = Sub(x, x) b = Sqrt(x) y = Add(a, b)", "float[] y", "same"),
    ],
    ids=["NaN", "empty", "most empty", "one empty", "needs positive inputs"],
)
def test_outputs_that_are_mostly_blank_prove_nothing(body, outputs, status):
    result = ascend_onnx.verify(unary(body, outputs), unary(body, outputs), dims={"N": 99})
    assert (result.status, "mostly NaN or empty" in result.reason) == (status, status != "same")


def test_a_difference_among_nans_is_still_a_difference():
    feeds = {"x": np.float32([np.nan, np.nan, np.nan, 1])}
    assert ascend_onnx.verify(unary("y = Abs(x)"), unary("y = Neg(x)"), feeds).status == "different"


def test_running_out_of_memory_is_no_difference():
    greedy = unary(f"n = Constant<value_ints=[{2**50}]>() big = ConstantOfShape(n) s = ReduceSum(big) y = Add(x, s)")
    result = ascend_onnx.verify(unary("y = Identity(x)"), greedy)
    assert (result.status, "memory ran out" in result.reason) == ("not-verified", True)


def test_verify_takes_bfloat16_and_sequences():
    halves = parse("(bfloat16[2, 5] x, int64[K] i) => (bfloat16[] y) { y = Gather<axis=1>(x, i) }")
    assert ascend_onnx.verify(halves, ascend_onnx.convert(halves).model).status == "same"
    lists = [unary(f"n = {op}(x) y = SequenceConstruct(x, n)") for op in ("Neg", "Abs")]
    for each in lists:
        each.graph.output[0].CopyFrom(helper.make_tensor_sequence_value_info("y", TensorProto.FLOAT, None))
    assert [each.output for each in ascend_onnx.verify(*lists).differences] == ["y[1]"]


@pytest.mark.parametrize(
    ("body", "length"),
    [
        ("y = Gather<axis=1>(x, i)", 37),
        ("c = Cast<to=6>(i) r = Reshape(c, flat) y = Gather(x, r)", 11),
        ("a = Gather<axis=1>(x, i) b = Gather(x, i) y = ReduceSum(a)", 11),
        ("r = Reshape(i, column) y = GatherND(x, r)", 11),
        ("y = OneHot(i, depth, values)", 23),
        ("u = Reshape(i, column) e = Equal(u, classes) y = Cast<to=1>(e)", 19),
        ("y = ascend.GatherV2<axis=1>(x, i)", 37),
    ],
)
def test_generated_integers_cover_the_axis_that_they_index(body, length):
    constants = {"flat": [-1], "column": [-1, 1], "depth": 23, "values": np.float32([0, 1]), "classes": np.arange(19)}
    model = parse(f"(float[11, N] x, int64[K] i) => (float[] y) {{ {body} }}", imports=ASCEND, **constants)
    feeds = next(candidate_feeds(StoredModel(model), {}, {"N": 37, "K": 2000}))
    assert set(feeds["i"].tolist()) == set(range(length))


@pytest.mark.parametrize("element", ["float16", "double", "string"])
def test_generating_an_input_takes_little_more_than_its_size(element):
    model = StoredModel(parse(f"({element}[8000000] x) => (int64 y) {{ y = Size(x) }}"))
    tracemalloc.start()
    try:
        x = next(candidate_feeds(model, {}, {}))["x"]
        assert tracemalloc.get_traced_memory()[1] < 1.4 * x.nbytes
    finally:
        tracemalloc.stop()
    if element != "string":
        assert np.array_equal(x, np.random.default_rng(0).standard_normal(x.size, np.float32).astype(x.dtype))


ENTRY_POINTS = {
    "convert": lambda model: ascend_onnx.convert(model),
    "lower": lambda model: ascend_onnx.lower(model),
    "infer_shapes": lambda model: ascend_onnx.infer_shapes(model),
    "verify": lambda model: ascend_onnx.verify(model, model),
    "verify against": lambda model: ascend_onnx.verify(nested(1), model),
    "InferenceSession": lambda model: ascend_onnx.InferenceSession(model),
}


@pytest.mark.parametrize("entry", ENTRY_POINTS)
@pytest.mark.parametrize("fault", BAD_STRUCTURES)
def test_a_bad_structure_is_an_error_everywhere(entry, fault):
    model, cause = BAD_STRUCTURES[fault]
    with pytest.raises(ValueError, match=cause):
        ENTRY_POINTS[entry](model)


@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_structures_within_the_limits_pass_everywhere(entry):
    if entry in ("verify", "verify against", "InferenceSession"):  # these load it
        NESTED_IFS.skip_test()
    out_of_order = with_functions(branch("y", "a = Neg(n)", "a") + " n = Neg(x)")
    for model in (nested(MAX_NESTING), call_chain(MAX_CALL_DEPTH), out_of_order):
        ENTRY_POINTS[entry](model)


@pytest.mark.parametrize(("depth", "ops"), [(MAX_CALL_DEPTH - 1, ["GatherV2"]), (MAX_CALL_DEPTH, [])])
def test_a_rewrite_takes_no_call_past_the_limit(depth, ops):
    model = call_chain(depth, "i = Constant<value_ints=[1, 0]>() y = GatherElements(x, i)")
    trial = Trial(model).agrees(x=floats(2), c=np.array(True))
    assert (trial.ops, "would pass the limit" in trial.reasons) == (ops, not ops)


@pytest.mark.parametrize("fault", BAD_CALLS)
def test_a_session_checks_the_calls_in_a_file_or_bytes(tmp_path, fault):
    model, cause = BAD_CALLS[fault]
    onnx.save(model, path := tmp_path / "m.onnx")
    for source in (path, path.read_bytes()):
        with pytest.raises(ValueError, match=cause):
            ascend_onnx.InferenceSession(source)


def test_onnxruntime_says_what_is_wrong_with_damaged_bytes():
    for damaged in (bytes(99), b"\xff" * 99, call_chain(3).SerializeToString()[:-5]):
        with pytest.raises(InvalidProtobuf, match="protobuf parsing failed"):
            ascend_onnx.InferenceSession(damaged)
