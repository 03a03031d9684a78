"""Which work on a graph's edges is fused, which is left, and why."""

import numpy as np
import onnx
import pytest
from model_tools import Trial, ascend_ops, floats, ints, op_types, parse, session
from op_cases import Case, InvalidArgument, assert_same_bits, run_model

import ascend_onnx
from ascend_onnx.graph.errors import InputError
from ascend_onnx.ops.domain.definition import Malformed

FEEDS = {"x": floats(5, 16), "e": floats(6, 16) + 1, "src": ints(0, 4, 4, -1, 2, 0), "dst": ints(1, 1, 2, 0, 1, -5)}
CONSTANTS = {"one": [1], "last": [-1], "w": floats(16, 16), "bias": floats(16), "unit": np.float32(1)}


def scatter(updates, result="y", reduction="add"):
    return f"""{result}_shape = Shape({updates}) {result}_column = Unsqueeze(dst, one)
        {result}_targets = Expand({result}_column, {result}_shape)
        {result} = ScatterElements<reduction="{reduction}">(x, {result}_targets, {updates})"""


def layer(text, outputs="float[N, 16] y", **constants):
    model = parse(f"(float[N, 16] x, float[E, 16] e, int64[E] src, int64[E] dst) => ({outputs}) {{ {text} }}")
    used = {name for node in model.graph.node for name in node.input}
    arrays = {name: np.asarray(each) for name, each in (CONSTANTS | constants).items() if name in used}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(each, name) for name, each in arrays.items())
    return model


def programs(model):
    return [each.s.decode() for node in model.graph.node for each in node.attribute if each.name == "program"]


GINE = f"g = Gather(x, src) a = Add(g, e) r = Relu(a) {scatter('r')}"
SCORES = "a = Gather(x, src) b = Gather(x, dst) p = Mul(a, b) y = ReduceSum<keepdims=0>(p, last)"


def test_a_layer_with_edge_features_becomes_one_node():
    trial = Trial(layer(GINE)).agrees(**FEEDS).rejects(**FEEDS | {"src": ints(0, 0, 0, 0, 0, 5)})
    assert programs(trial.model) == ["Gather x0 x1; Add t0 x2; Relu t1"]
    assert trial.ops == ["EdgeReduce"]
    assert not {"Relu", "Expand", "ScatterElements"} & set(op_types(trial.model))


def test_each_result_of_a_split_computes_only_its_part():
    text = """g = Gather(x, src) p = Mul(g, e) q = Add(p, bias) a, b = Split<axis=1, num_outputs=2>(q)
        n = Neg(a) y = Concat<axis=1>(n, n) z = Abs(b)"""
    trial = Trial(layer(text, "float[E, 16] y, float[E, 8] z")).agrees(**FEEDS)
    assert trial.ops == ["EdgeMap", "EdgeMap2"]
    assert programs(trial.model)[1] == "Slice x0 1 8 16; Gather t0 x1; Slice x2 1 8 16; Mul t1 t2; Add t3 x3; Abs t4"
    assert "Split" not in op_types(trial.model)


def test_a_value_that_others_need_is_built_once():
    trial = Trial(layer(GINE + " z = Exp(a)", "float[N, 16] y, float[E, 16] z")).agrees(**FEEDS)
    assert programs(trial.model) == ["Gather x0 x1; Add t0 x2", "Relu x0"]


def test_a_weighted_gather_stays_with_gather_reduce():
    assert Trial(layer(f"g = Gather(x, src) p = Mul(g, e) {scatter('p')}")).ops == ["GatherReduce"]


def test_what_onnxruntime_fuses_with_a_product_stays():
    text = f"m = MatMul(e, w) h = Add(m, bias) g = Gather(x, src) p = Sub(g, h) {scatter('p')}"
    assert programs(Trial(layer(text)).agrees(**FEEDS).model) == ["Gather x0 x1; Sub t0 x2"]


def test_a_sum_is_fused_only_on_request():
    model = layer(SCORES, "float[E] y")
    exact = Trial(model).agrees(**FEEDS)
    assert "ReduceSum" in op_types(exact.model)
    assert [each.op for each in exact.result.reorderable] == ["EdgeMap"]
    reordered = ascend_onnx.convert(model, reorder_sums=True)
    assert (op_types(reordered.model), len(reordered.reordered)) == (["EdgeMap"], 1)
    for kernels in (True, False):
        (actual,) = run_model(reordered.model, FEEDS, kernels=kernels)
        np.testing.assert_allclose(actual, exact.original.run(None, FEEDS)[0], rtol=1e-5)


def test_the_order_of_a_sum_is_the_documented_one():
    terms = np.float32([[1e8, 1, 0, 0, -1e8, 0, 0, 0, 2]])
    case = Case("EdgeMap", [terms], {"program": "ReduceSum x0 1"})
    for result in (case.reference(), run_model(case.model(), case.feeds, kernels=True)[0]):
        assert_same_bits(result, np.float32([3]))


@pytest.mark.parametrize("options", [{"ops": ["IndexReduce"]}, {"exclude_nodes": ["r"]}], ids=str)
def test_the_scatter_is_still_rewritten_where_fusing_is_not_allowed(options):
    trial = Trial(layer(GINE), **options).agrees(**FEEDS)
    assert "IndexReduce" in trial.ops
    assert "Relu" in op_types(trial.model)


def test_a_model_with_more_programs_than_names_fuses_the_first():
    steps = [f"g{at} = Gather(x, src) y{at} = LeakyRelu<alpha={at}.5>(g{at})" for at in range(34)]
    trial = Trial(layer(" ".join(steps), ", ".join(f"float[E, 16] y{at}" for at in range(34)))).agrees(**FEEDS)
    assert len(set(trial.ops)) == len(trial.model.functions) == 31


def test_a_long_chain_is_fused_in_pieces():
    steps = " ".join(f"v{at + 1} = Sub(e, v{at})" for at in range(200))
    Trial(layer(f"v0 = Gather(x, src) {steps} {scatter('v200')}")).agrees(**FEEDS)


def test_a_mean_divides_by_one_count_for_all_layers():
    def mean(source, result):
        return f"""{result}_n = Shape<end=1>(x) {result}_zeros = ConstantOfShape({result}_n)
            {result}_e = Shape(dst) {result}_ones = Expand(unit, {result}_e)
            {result}_counts = ScatterElements<reduction="add">({result}_zeros, dst, {result}_ones)
            {result}_c = Unsqueeze({result}_counts, one) {result}_g = Gather({source}, src)
            {scatter(f"{result}_g", f"{result}_sums")} {result}_s = Shape({result}_sums)
            {result}_wide = Expand({result}_c, {result}_s) {result} = Div({result}_sums, {result}_wide)"""

    trial = Trial(layer(mean("x", "h") + " " + mean("h", "y"))).agrees(**FEEDS)
    assert trial.ops == ["GatherReduce", "GatherReduce", "IndexReduce"]
    assert op_types(trial.model).count("Expand") == 1


def test_scatters_share_a_check_of_sizes():
    text = "s = Shape(e) c = Unsqueeze(dst, one) t = Expand(c, s) a = Gather(x, src) m = Exp(a)"
    scatters = [f'y{at} = ScatterElements<reduction="{each}">(x, t, m)' for at, each in enumerate(("add", "max"))]
    trial = Trial(layer(" ".join([text, *scatters]), "float[N, 16] y0, float[N, 16] y1")).agrees(**FEEDS)
    assert len({node.input[1] for node in trial.model.graph.node if node.op_type == "IndexReduce"}) == 1
    trial.check(FEEDS | {"e": floats(7, 16)})


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        (f'["dense"] r = MatMul(g, w) {scatter("r")}', {}, "the MatMul 'dense' stands between them"),
        (f"r = Exp(g) {scatter('r')}", {}, "the Exp 'r' stands between them, and no step"),
        (f"r = Relu(g) {scatter('r')}", {"exclude_nodes": ["r"]}, "you excluded it"),
        (f"r = Relu(g) {scatter('r')}", {"ops": ["IndexReduce"]}, "EdgeReduce is not among the operators"),
        (scatter("g", reduction="none"), {}, "the scatter overwrites"),
    ],
)
def test_a_gather_that_feeds_a_scatter_is_told_what_stood_in_the_way(text, options, reason):
    skipped = dict(ascend_onnx.convert(layer("g = Gather(x, src) " + text), **options).skipped)
    assert skipped["g"].startswith("it feeds a scatter, but is not fused with it")
    assert reason in skipped["g"]


@pytest.mark.parametrize(
    ("data", "index", "advice", "followed"),
    [
        ("N, D", "E, F", "give axis 1 of the input 'x' (now 'D') and axis 1 of the input 'm' (now 'F') one name", "D"),
        ("N, 16", "E, F", "if it is always 16, declare that size for axis 1 of the input 'm' (now 'F')", "16"),
    ],
)
def test_advice_names_the_dimensions_and_can_be_followed(data, index, advice, followed):
    text = f"(float[{data}] x, float[{index}] m, int64[E] dst) => (float[{data}] y) {{ {scatter('m')} }}"
    assert advice in Trial(parse(text, one=[1])).reasons
    assert Trial(parse(text.replace("F]", f"{followed}]"), one=[1])).ops == ["IndexReduce"]


def test_no_advice_is_given_about_a_size_that_the_model_computes():
    text = f"""(float[N, D] x, float[E, D] v, int64[E] dst) => (float[N, D] y) {{
        m = Slice(v, one, last, one) {scatter("m")} }}"""
    assert "the model computes one of the two sizes" in Trial(parse(text, one=[1], last=[-1])).reasons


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
def test_a_faulty_program_is_an_error_that_names_the_cause(program, operands, cause):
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
    assert ascend_ops(converted) == ["EdgeMap", "EdgeMap2"]
    onnx.checker.check_model(converted, full_check=True)
    assert ascend_onnx.verify(ascend_onnx.lower(model), converted).status == "same"
    for opened in (ascend_onnx.InferenceSession(model), session(converted), session(ascend_onnx.lower(model))):
        assert_same_bits(opened.run(None, {"x": MATRIX, "i": ROWS})[0], -MATRIX[ROWS])
