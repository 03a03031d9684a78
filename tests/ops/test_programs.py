"""Nodes with a program, as users write them: Fused, and the older EdgeMap and EdgeReduce."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_tools import ascend_ops, examples, floats, ints, parse, session
from op_cases import Case, InvalidArgument, assert_same_bits, cases, run_model

import ascend_onnx
from ascend_onnx.graph.errors import InputError
from ascend_onnx.ops.domain.definition import Malformed

MATRIX, ROWS = floats(3, 4), ints(0, 2)


@pytest.mark.parametrize(
    ("program", "operands", "cause"),
    [
        ("", [MATRIX], "has no step|program is required"),
        ("Exp x0", [MATRIX], "step t0 of the program: 'Exp' is no operator"),
        ("Neg t0", [MATRIX], "'t0' is no earlier step"),
        ("Neg x0; Abs x0", [MATRIX], "must read every operand and step"),
        ("Add x0", [MATRIX], "arguments"),
        ("Neg x0; Gather t0 x1", [MATRIX, ROWS], "a table must be an operand"),
        ("Gather x0 x1", [MATRIX, ROWS[None]], "'x1' must have rank 1"),
        ("Gather x0 x1", [MATRIX, MATRIX[0]], "x1 (must hold integers|cannot have type float)"),
        ("Add x0 x1", [MATRIX, MATRIX[:2]], "do not fit"),
        ("Concat x0 x1 1", [MATRIX, MATRIX[:1]], "do not fit"),
        ("Slice x0 1 2 5", [MATRIX], "end 5 is outside"),
        ("Slice x0 0 0 1", [MATRIX], "axis 0 is outside"),
        ("Reshape x0 3", [MATRIX], "do not fit"),
        ("Reshape x0 2 2; ReduceSum t0 1", [MATRIX], "step t1 of the program: only the last axis"),
    ],
)
def test_a_faulty_edge_program_is_an_error_that_names_the_cause(program, operands, cause):
    feeds = {f"x{at}": each for at, each in enumerate(operands)}
    types = {"f": "float", "i": "int64"}
    inputs = ", ".join(f"{types[each.dtype.kind]}{list(each.shape)} {name}" for name, each in feeds.items())
    node = f'y = ascend.EdgeMap<program="{program}">({", ".join(feeds)})'
    model = parse(f"({inputs}) => (float[?, ?] y) {{ {node} }}", imports=', "ascend": 1')
    with pytest.raises(Malformed, match=cause):
        Case("EdgeMap", operands, {"program": program}).reference()
    with pytest.raises(InputError, match=cause):
        ascend_onnx.convert(model)
    with pytest.raises(InvalidArgument, match=cause):
        run_model(model, feeds, kernels=True)


def test_nodes_written_by_hand_get_a_function_for_each_program():
    nodes = 'a = ascend.EdgeMap7<program="Neg x0">(x) y = ascend.EdgeMap7<program="Gather x0 x1">(a, i)'
    model = parse(f"(float[3, 4] x, int64[2] i) => (float[2, 4] y) {{ {nodes} }}", imports=', "ascend": 1')
    converted = ascend_onnx.convert(model).model
    assert ascend_ops(converted) == ["Fused", "Fused2"]
    onnx.checker.check_model(converted, full_check=True)
    assert ascend_onnx.verify(ascend_onnx.lower(model), converted).status == "same"
    for opened in (ascend_onnx.InferenceSession(model), session(converted), session(ascend_onnx.lower(model))):
        assert_same_bits(opened.run(None, {"x": MATRIX, "i": ROWS})[0], -MATRIX[ROWS])


def test_the_order_of_a_sum_in_lanes_is_the_documented_one():
    terms = np.float32([[1e8, 1, 0, 0, -1e8, 0, 0, 0, 2]])
    old = Case("EdgeMap", [terms], {"program": "ReduceSum x0 1"})
    assert_same_bits(old.reference(), np.float32([3]))
    for case in (old, fused("SumInLanes x0 [1] keepdims=0; Return t0", terms)):
        assert_same_bits(run_model(case.model(), case.feeds, kernels=True)[0], np.float32([3]))


@pytest.mark.parametrize("op", ["EdgeMap", "EdgeReduce"])
@examples(100)
@given(data=st.data())
def test_converting_renews_an_edge_node_with_its_bits(op, data):
    case = data.draw(cases(op, np.dtype("float32")))
    converted = ascend_onnx.convert(case.model()).model
    assert ascend_ops(converted) == ["Fused"]
    try:
        expected = case.reference()
    except IndexError:
        with pytest.raises(InvalidArgument, match="out of range"):
            run_model(converted, case.feeds, kernels=True)
        return
    assert_same_bits(run_model(converted, case.feeds, kernels=True)[0], expected)


def fused(program, *operands, like="float32"):
    return Case("Fused", [np.zeros((), like), *operands], {"program": program})


def written(program, operands, outputs="y"):
    """With no check of the program, unlike a Case."""
    feeds = {"like": np.zeros((), "f")} | {f"x{at}": each for at, each in enumerate(operands)}
    types = {"f": "float", "i": "int64"}
    inputs = ", ".join(f"{types[each.dtype.kind]}{list(each.shape) or ''} {name}" for name, each in feeds.items())
    node = f'{outputs} = ascend.Fused<program="{program}">({", ".join(feeds)})'
    return parse(f"({inputs}) => (float[] y) {{ {node} }}", imports=', "ascend": 1'), feeds


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("Neg x0", "must end with Return"),
        ("Neg x0; Return", "must end with Return"),
        ("Neg x0; Return t1", "'t1' is no earlier step"),
        ("Neg x0; Return x0", "'x0' is no earlier step"),
        ("Neg t0; Return t0", "step t0 of the program: 't0' is no earlier step"),
        ("Neg x0; Sqrt t0; Return t1", "step t1 of the program: 'Sqrt' is no operator"),
        ("Add x0; Return t0", "Add has too few values"),
        ("Cast x0; Return t0", "'to' is missing"),
        ("Cast x0 to=float; Return t0", "'float' is no whole number"),
        ("ScatterND x0 x0 x0 reduction=sum; Return t0", "'sum' is no reduction"),
        ("DepthToSpace x0 mode=crd; Return t0", "'crd' is no mode"),
        ("ReduceSum x0 -1; Return t0", "'-1' must be an operand or a list"),
        ("Neg x0 axis=1; Return t0", "'axis' is no setting"),
        ("Reshape x0 [2,z]; Return t0", "'z' is no whole number"),
        ("Reshape x0 [99999999999999999999]; Return t0", "is no whole number"),
        ("Neg x0; Reshape x0 t0; Return t1", "'t0' must be an operand or a list"),
        ("Add x0 x1; Return t0", "more operands than the node has|takes the inputs like, x0, x1"),
        ("Neg x0; Abs x0; Return t0 t1", "Return lists 2 of the steps|has 2 outputs here"),
    ],
)
def test_a_damaged_program_is_refused_before_any_run(program, cause):
    model, _ = written(program, [MATRIX])
    with pytest.raises(InputError, match=cause):
        ascend_onnx.convert(model)
    options = ort.SessionOptions()
    options.register_custom_ops_library(ascend_onnx.library_path())
    with pytest.raises(Exception, match=cause):  # onnxruntime's releases wrap it in different classes
        ort.InferenceSession(model.SerializeToString(), options)


@pytest.mark.parametrize(
    ("program", "operands", "cause"),
    [
        ("Add x0 x1; Return t0", [MATRIX, MATRIX[:2]], "step t0 of the program: .*do not fit"),
        ("Add x0 x1; Return t0", [MATRIX[0, :2], ROWS], "it has float32 where it needs int64"),
        ("Gather x0 x0; Return t0", [MATRIX], "it has float32 where it needs int64"),
        ("Not x0; Return t0", [MATRIX], "cannot take float32"),
        ("Neg x0; Return t0", [ROWS], "every result must have the type of the input like"),
        ("Reshape x0 [5,-1]; Return t0", [MATRIX], r"\[3, 4\] and \[5, -1\] do not fit"),
        ("Transpose x0 perm=[1,1]; Return t0", [MATRIX], "perm must list each axis once"),
        ("Gather x0 x1 axis=2; Return t0", [MATRIX, ROWS], "axis 2 is outside"),
        ("Gather x0 x1; Return t0", [MATRIX, ints(0, 3)], r"index 3 is out of range \[-3, 3\)"),
        ("Gather x0 x1; Slice t0 [0] [1]; Return t1", [MATRIX, ints(0, -4)], "index -4 is out of range"),
        ("Expand x0 [99999999,99999999,3,4]; Return t0", [MATRIX], "is impossible"),
        ("Div x0 x0; Cast t0 to=1; Return t1", [ROWS], "integer division by zero"),
    ],
)
def test_a_program_that_does_not_fit_its_operands_is_an_error(program, operands, cause):
    with pytest.raises(InvalidArgument, match=cause):
        run_model(*written(program, operands), kernels=True)


def test_a_program_may_have_several_lines():
    case = fused("\n\tNeg x0;\r\n\tAbs t0;\n\tReturn t1\n", MATRIX)
    for kernels in (True, False):
        assert_same_bits(run_model(case.model(), case.feeds, kernels=kernels)[0], abs(MATRIX))


def test_a_node_needs_no_declared_types():
    """onnxruntime must infer them for each of the results."""
    text = """(int64 like, float[N, 4] x) => (y) {
        a, b = ascend.Fused<program="Cast x0 to=7; Neg t0; Return t0 t1">(like, x) y = Mul(a, b) }"""
    (y,) = run_model(parse(text, imports=', "ascend": 1'), {"like": np.array(0), "x": 9 * MATRIX}, kernels=True)
    assert_same_bits(y, -((9 * MATRIX).astype(np.int64) ** 2))


def test_one_session_serves_more_shapes_than_it_keeps_plans_for():
    case = fused("Gather x0 x1; Neg t0; Return t1", MATRIX, ROWS)
    opened = session(case.model(shapes="unknown"), kernels=True)
    for length in [*range(20), *range(20)]:
        rows = np.arange(length) % 3
        assert_same_bits(opened.run(None, case.feeds | {"x1": rows})[0], -MATRIX[rows])


def test_the_options_of_a_session_serve_a_model_with_more_names():
    """A session of ours registers only the names that its own model has."""
    model, feeds = written("Neg x0; Return t0", [MATRIX])
    options = ascend_onnx.InferenceSession(model).get_session_options()
    model.graph.node[0].op_type = "Fused512"
    assert_same_bits(ascend_onnx.InferenceSession(model, options).run(None, feeds)[0], -MATRIX)


@pytest.mark.parametrize(
    ("old", "wanted", "new"),
    [((0, 4, 6), "[0,8,-1]", (0, 8, 3)), ((3, 0, 6), "[-1,0]", (18, 0)), ((0, 0, 6), "[0,-1]", (0, 6))],
)
def test_a_reshape_with_allowzero_finds_its_open_size_beside_an_empty_axis(old, wanted, new):
    program = f"Reshape x0 {wanted} allowzero=1; Neg t0; Return t1"
    case = Case("Fused", [np.zeros((), np.float32), np.zeros(old, np.float32)], {"program": program})
    assert run_model(case.model(function=False, shapes="unknown"), case.feeds, kernels=True)[0].shape == new
