"""Which regions are fused, which are left, and why."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from model_tools import UNFUSED, Trial, ascend_ops, floats, ints, op_types, parse
from op_cases import run_model

import ascend_onnx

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


def held(trial):
    return [each.holds for each in trial.result.rewrites if each.op == "Fused"]


GINE = f"g = Gather(x, src) a = Add(g, e) r = Relu(a) {scatter('r')}"
SCORES = "a = Gather(x, src) b = Gather(x, dst) p = Mul(a, b) y = ReduceSum<keepdims=0>(p, last)"


def test_a_layer_with_edge_features_becomes_one_node():
    trial = Trial(layer(GINE)).agrees(**FEEDS).rejects(**FEEDS | {"src": ints(0, 0, 0, 0, 0, 5)})
    assert trial.ops == ["Fused"]
    assert not {"Relu", "Expand", "ScatterElements"} & set(op_types(trial.model))


def test_the_report_names_the_users_nodes_and_what_the_region_holds(cli):
    (rewrite,) = ascend_onnx.convert(layer(GINE)).rewrites
    assert (rewrite.node, rewrite.absorbed) == ("y", ("g", "a", "r", "y_column", "y_targets"))
    assert rewrite.holds == "1 Gather, 1 Add, 1 Relu, 1 Unsqueeze, 1 Expand, 1 ScatterElements"
    onnx.save(layer(GINE), "m.onnx")
    assert "y: 1 Gather, 1 Add, 1 Relu" in cli("convert m.onnx -o o.onnx --no-verify")[1]


def test_the_parts_of_a_split_are_results_of_one_node():
    text = """g = Gather(x, src) p = Mul(g, e) q = Add(p, bias) a, b = Split<axis=1, num_outputs=2>(q)
        n = Neg(a) y = Concat<axis=1>(n, n) z = Abs(b)"""
    assert op_types(Trial(layer(text, "float[E, 16] y, float[E, 8] z")).agrees(**FEEDS).model) == ["Fused"]


def test_steps_with_many_readers_are_computed_once():
    ends = " ".join(f"y{at} = LeakyRelu<alpha={at}.5>(h)" for at in range(5))
    text = f"g = Gather(x, src) d = Div(g, e) h = Exp(d) {ends}"
    trial = Trial(layer(text, ", ".join(f"float[E, 16] y{at}" for at in range(5)))).agrees(**FEEDS)
    assert held(trial) == ["5 LeakyRelu, 1 Gather, 1 Div, 1 Exp"]


def test_steps_that_the_exporter_wrote_twice_are_computed_once():
    layer_of = "g{0} = Gather(x, src) d{0} = Div(g{0}, e) h{0} = Exp(d{0}) p{0} = Sub(h{0}, {1})".format
    trial = Trial(layer(f"{layer_of(1, 'e')} m = MatMul(p1, w) {layer_of(2, 'm')} {scatter('p2')}")).agrees(**FEEDS)
    assert sorted("1 Div" in each for each in held(trial)) == [False, True]
    assert "Exp" not in op_types(trial.model)
    trial.rejects(**FEEDS | {"src": ints(0, 0, 0, 0, 0, 5)})


def test_a_value_that_another_node_needs_splits_the_region_and_makes_no_cycle():
    text = f"g = Gather(x, src) a = Mul(g, e) m = MatMul(a, w) s = Sub(a, m) {scatter('s')}"
    trial = Trial(layer(text)).agrees(**FEEDS)
    assert [each for each in op_types(trial.model) if each.startswith(("Fused", "Mat"))] == [
        "Fused",
        "MatMul",
        "Fused2",
    ]
    assert " ".join(held(trial)).count("Mul") == 1


def test_a_gather_that_is_built_anyway_does_not_pay_for_a_region():
    model = layer("g = Gather(x, src) y = Sigmoid(g)", "float[E, 16] g, float[E, 16] y")
    assert not ascend_onnx.convert(model).changed


def test_a_reduction_that_the_opset_lacks_is_not_fused():
    text = """(float[3, 32] x, int64[3, 4000] i, float[3, 4000] u) => (float[3, 32] y) {
        y = ScatterElements<axis=1, reduction="max">(x, i, u) }"""
    assert [ascend_ops(ascend_onnx.convert(parse(text, opset)).model) for opset in (16, 18)] == [[], ["Fused"]]


def test_a_weighted_gather_stays_with_gather_reduce():
    assert Trial(layer(f"g = Gather(x, src) p = Mul(g, e) {scatter('p')}")).ops == ["GatherReduce"]


def test_a_weighted_gather_beside_a_region_stays_with_gather_reduce_too():
    text = f"g = Gather(x, src) p = Mul(g, e) {scatter('p', 'h')} m = MatMul(h, w) a = Gather(m, dst) y = Sub(a, e)"
    assert Trial(layer(text, "float[E, 16] y")).agrees(**FEEDS).ops == ["Fused", "GatherReduce"]


@pytest.mark.parametrize(("width", "ops"), [(8, ["Fused"]), (64, ["Fused", "GatherReduce"])])
def test_the_weights_of_wide_rows_get_a_region_of_their_own(width, ops):
    inputs = f"float[N, {width}] x, float[N, 1] d, int64[E] src, int64[E] dst"
    text = f"a = Gather(d, src) b = Gather(d, dst) w = Mul(a, b) g = Gather(x, src) p = Mul(g, w) {scatter('p')}"
    trial = Trial(parse(f"({inputs}) => (float[N, {width}] y) {{ {text} }}", one=[1]))
    assert trial.agrees(x=floats(5, width), d=floats(5, 1), src=FEEDS["src"], dst=FEEDS["dst"]).ops == ops


def test_what_onnxruntime_fuses_with_a_product_stays():
    text = f"m = MatMul(e, w) h = Add(m, bias) g = Gather(x, src) p = Sub(g, h) {scatter('p')}"
    trial = Trial(layer(text)).agrees(**FEEDS)
    assert trial.ops == ["Fused"]
    assert "Add" in op_types(trial.model)


def test_a_sum_keeps_its_bits_unless_reordering_is_allowed():
    model = layer(SCORES, "float[E] y")
    exact = Trial(model).agrees(**FEEDS)
    assert held(exact) == ["2 Gather, 1 Mul, 1 ReduceSum"]
    reordered = ascend_onnx.convert(model, reorder_sums=True)
    assert [each.holds for each in reordered.reordered] == ["2 Gather, 1 Mul, 1 SumInLanes"]
    for kernels in (True, False):
        (actual,) = run_model(reordered.model, FEEDS, kernels=kernels)
        np.testing.assert_allclose(actual, exact.original.run(None, FEEDS)[0], rtol=1e-5)


def test_a_sum_whose_order_depends_on_the_address_is_fused_only_on_request():
    text = "(float[N, 15] x, int64[E] src, int64[E] dst) => (float[E] y) { %s }"
    exact = Trial(parse(text % SCORES, last=[-1])).agrees(x=floats(5, 15), src=FEEDS["src"], dst=FEEDS["dst"])
    assert "ReduceSum" in op_types(exact.model)
    assert [each.op for each in exact.result.reorderable] == ["Fused"]


@pytest.mark.parametrize("options", [{"ops": ["IndexReduce"]}, {"exclude_nodes": ["r"]}], ids=str)
def test_the_scatter_is_still_rewritten_where_fusing_is_not_allowed(options):
    trial = Trial(layer(GINE), **options).agrees(**FEEDS)
    assert "IndexReduce" in trial.ops
    assert "Relu" in op_types(trial.model)


@pytest.mark.parametrize(("count", "fused"), [(300, 300), pytest.param(520, 512, marks=pytest.mark.slow)])
def test_a_model_holds_hundreds_of_different_regions(count, fused):
    steps = " ".join(f"g{at} = Gather(x, src) y{at} = LeakyRelu<alpha={at}.5>(g{at})" for at in range(count))
    model = layer(steps, ", ".join(f"float[E, 16] y{at}" for at in range(count)))
    converted = ascend_onnx.convert(model).model
    assert len(set(ascend_ops(converted))) == fused
    expected = run_model(model, FEEDS, kernels=False)
    np.testing.assert_array_equal(run_model(converted, FEEDS, kernels=True), expected)


@pytest.mark.parametrize(("element", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_a_gather_that_is_read_across_its_rows_keeps_its_bits(element, dtype):
    """DeBERTa adds the scores of each pair of tokens in both directions."""
    text = f"""({element}[B, T, 64] a, {element}[B, T, 64] b, int64[B, T, T] i) => ({element}[B, T, T] y) {{
        p = GatherElements<axis=2>(a, i) q = GatherElements<axis=2>(b, i) t = Transpose<perm=[0, 2, 1]>(q)
        y = Add(p, t) }}"""
    trial, rng = Trial(parse(text)), np.random.default_rng(0)
    assert trial.ops == ["Fused"]
    for batch, tokens in ((1, 1), (5, 7), (40, 9), (2, 100), (1, 300)):
        a, b = rng.standard_normal((2, batch, tokens, 64)).astype(dtype)
        trial.agrees(a=a, b=b, i=rng.integers(-64, 64, (batch, tokens, tokens)))


def test_a_long_chain_is_one_region():
    steps = " ".join(f"v{at + 1} = Sub(e, v{at})" for at in range(200))
    assert Trial(layer(f"v0 = Gather(x, src) {steps} {scatter('v200')}")).agrees(**FEEDS).ops == ["Fused"]


def test_a_mean_divides_by_one_count_for_all_layers():
    def mean(source, result):
        return f"""{result}_n = Shape<end=1>(x) {result}_zeros = ConstantOfShape({result}_n)
            {result}_e = Shape(dst) {result}_ones = Expand(unit, {result}_e)
            {result}_counts = ScatterElements<reduction="add">({result}_zeros, dst, {result}_ones)
            {result}_c = Unsqueeze({result}_counts, one) {result}_g = Gather({source}, src)
            {scatter(f"{result}_g", f"{result}_sums")} {result}_s = Shape({result}_sums)
            {result}_wide = Expand({result}_c, {result}_s) {result} = Div({result}_sums, {result}_wide)"""

    trial = Trial(layer(mean("x", "h") + " " + mean("h", "y"))).agrees(**FEEDS)
    assert trial.ops == ["Fused", "Fused", "GatherReduce", "GatherReduce", "IndexReduce"]
    assert op_types(trial.model).count("Expand") == 1


def test_without_the_library_onnxruntime_expands_the_index_once_for_all_layers(tmp_path):
    def passing(source, result):
        return f'{result}_g = Gather({source}, src) {result} = ScatterElements<reduction="add">(x, all, {result}_g)'

    targets = "size = Shape(e) column = Unsqueeze(dst, one) all = Expand(column, size)"
    converted = ascend_onnx.convert(layer(f"{targets} {passing('x', 'h')} {passing('h', 'y')}")).model
    assert ascend_ops(converted) == ["GatherReduce"] * 2
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    ort.InferenceSession(converted.SerializeToString(), options)
    assert op_types(onnx.load(options.optimized_model_filepath)).count("Expand") == 1


def test_scatters_share_a_check_of_sizes():
    text = "s = Shape(e) c = Unsqueeze(dst, one) t = Expand(c, s) a = Gather(x, src) m = Exp(a)"
    scatters = [f'y{at} = ScatterElements<reduction="{each}">(x, t, m)' for at, each in enumerate(("add", "max"))]
    model = layer(" ".join([text, *scatters]), "float[N, 16] y0, float[N, 16] y1")
    fused, lone = (Trial(model, ops=ops).agrees(**FEEDS) for ops in (None, UNFUSED))
    assert fused.ops == ["Fused"]
    assert len({node.input[1] for node in lone.model.graph.node if node.op_type == "IndexReduce"}) == 1
    for trial in (fused, lone):
        trial.check(FEEDS | {"e": floats(7, 16)})


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        ('["root"] r = Sqrt(g)', {}, "The Sqrt 'root' after it is not fused with it: no fused step is sure"),
        ("r = Relu(g)", {"exclude_nodes": ["r"]}, "The Relu 'r' after it is not fused with it: you excluded it"),
    ],
)
def test_a_gather_is_told_what_stood_in_the_way(text, options, reason):
    assert (
        reason in dict(ascend_onnx.convert(layer(f"g = Gather(x, src) {text} {scatter('r')}"), **options).skipped)["g"]
    )


@pytest.mark.parametrize(
    ("data", "index", "advice", "followed"),
    [
        ("N, D", "E, F", "give axis 1 of the input 'x' (now 'D') and axis 1 of the input 'm' (now 'F') one name", "D"),
        ("N, 16", "E, F", "if it is always 16, declare that size for axis 1 of the input 'm' (now 'F')", "16"),
    ],
)
def test_advice_names_the_dimensions_and_can_be_followed(data, index, advice, followed):
    text = f"(float[{data}] x, float[{index}] m, int64[E] dst) => (float[{data}] y) {{ {scatter('m')} }}"
    assert advice in Trial(parse(text, one=[1]), ops=UNFUSED).reasons
    assert Trial(parse(text.replace("F]", f"{followed}]"), one=[1])).ops == ["IndexReduce"]


def test_no_advice_is_given_about_a_size_that_the_model_computes():
    text = f"""(float[N, D] x, float[E, D] v, int64[E] dst) => (float[N, D] y) {{
        m = Slice(v, one, last, one) {scatter("m")} }}"""
    assert "the model computes one of the two sizes" in Trial(parse(text, one=[1], last=[-1]), ops=UNFUSED).reasons


IMAGE = {"k": floats(16, 16, 1, 1), "pads": [0, 0, 1, 1] * 2, "shift": np.float32(2)}
LEFT = {
    "plain arithmetic": "(float[N, 64] x, float[N, 64] z) => (float[] y) { a = Mul(x, z) b = Sub(a, x) y = Relu(b) }",
    "small tensors": "(float[9, 3] x, int64[9] i) => (float[] y) { g = Gather(x, i) y = Mul(g, x) }",
    "a lone gather by a widened index": """(float[B, T, 768] x, int32[B, T, 16] i) => (float[] y) {
        wide = Cast<to=7>(i) at = Unsqueeze(wide, last) y = GatherND<batch_dims=2>(x, at) }""",
    "one short slice": "(float[N, 4] x) => (float[] y) { y = Gather<axis=1>(x, unit) }",
    "heads": "(float[B, T, 12, 64] x) => (float[] y) { y = Transpose<perm=[0, 2, 1, 3]>(x) }",
    "a convolution's padding": "(float[N, 16, 4, 4] x) => (float[] y) { p = Pad(x, pads) y = Conv(p, k) }",
    "blocks of channels": """(float[N, 16, 2, 2] x) => (float[] y) {
        a = Conv(x, k) p = MaxPool<kernel_shape=[1, 1]>(a) c = Concat<axis=1>(p, p) y = Sigmoid(c) }""",
    "bounds that change in each run": """(float[N, 64, 2] x, int64[1] start) => (float[] y) {
        end = Add(start, one) s = Slice(x, start, end, last) y = Neg(s) }""",
    "sizes that change in each iteration": """(float[N, 3] x, int64[K] i, int64 n) => (float[] y) { y = Loop(n, "") <
        body = b (int64 t, bool go) => (bool on, float total) { on = Identity(go) end = Unsqueeze(t, last)
            some = Slice(i, none, end) g = Gather(x, some) p = Mul(g, g) total = ReduceSum<keepdims=0>(p) }> }""",
}


@pytest.mark.parametrize("name", LEFT)
def test_what_would_not_gain_is_left(name):
    model = parse(LEFT[name], unit=1, one=[1], last=[-1], none=[0], **IMAGE)
    assert "Fused" not in ascend_ops(ascend_onnx.convert(model).model)


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("(float[N, 7, 7, 1] x) => (float[] y) { a = Mul(x, shift) y = Sub(a, shift) }", {"x": (300, 7, 7, 1)}),
        ("(float[C, H, 2, W, 2] x) => (float[] y) { y = Transpose<perm=[0, 2, 4, 1, 3]>(x) }", {"x": (3, 5, 2, 33, 2)}),
        ("(float[N, 40] x) => (float[] y) { m = Less(x, shift) y = Where(m, shift, x) }", {"x": (300, 40)}),
        (
            "(float[N, 3] x, float[N, 1] s) => (float[] y) { a = Mul(x, s) b = Add(a, s) y = Div(b, s) }",
            {"x": (1001, 3), "s": (1001, 1)},
        ),
    ],
    ids=["scalars", "short inner axes", "Where", "short rows"],
)
def test_what_onnxruntime_is_slow_on_needs_no_gather(text, shapes):
    trial = Trial(parse(text, shift=np.float32(0.3))).agrees(**{name: floats(*each) for name, each in shapes.items()})
    assert op_types(trial.model) == ["Fused"]
