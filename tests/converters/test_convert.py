"""convert and lower on whole models: bodies, functions, options, and everything that must stay as it is."""

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort
import pytest
from model_tools import Trial, ascend_ops, floats, ints, op_types, parse, session
from onnx import TensorProto, helper, numpy_helper
from onnx_ir.passes import common
from onnxruntime.capi import onnxruntime_pybind11_state as errors

import ascend_onnx
from ascend_onnx.graph import walk
from ascend_onnx.graph.limits import MAX_NESTING

GATHER = '(float[2, 5] x, int64[K] i) => (float[2, K] y) { ["pick"] y = Gather<axis=1>(x, i) }'
FEEDS = {"x": floats(2, 5), "i": ints(4, -1, 0)}
FILL = (
    "t = Transpose({0}) u = Unsqueeze(i, last) s = Shape(t) k = Shape(i) rest = Gather(s, second) "
    "size = Concat<axis=0>(k, rest) v = Expand(half, size) filled = ScatterND(t, u, v) {1} = Transpose(filled)"
)
CONSTANTS = {"last": [-1], "second": [1], "half": np.float32(0.5)}


def test_if_branches_see_outer_values_and_constants():
    text = f"""(float[B, 5] x, int64[K] i, bool c) => (float[] y) {{ y = If(c) <
        then_branch = a () => (float[] p) {{ {FILL.format("x", "p")} }},
        else_branch = b () => (float[] q) {{ q = Gather<axis=1>(x, i) }}> }}"""
    trial = Trial(parse(text, **CONSTANTS))
    for condition in (True, False):
        trial.agrees(**FEEDS, c=np.array(condition))
    assert op_types(trial.model).count("Transpose") == 0
    assert trial.ops == ["GatherV2", "IndexFill"]
    assert not trial.model.graph.initializer


LOOP = """(float[B, 5] x, int64[K] i, int64 n) => (float[] y) {{ y = Loop(n, "", x) <body = b
    (int64 step, bool go, float[] state) => (bool more, float[] next) {{ more = Identity(go) {} }}> }}"""


def test_a_loop_body_is_rewritten():
    trial = Trial(parse(LOOP.format(FILL.format("state", "r") + " next = Add(r, state)"), **CONSTANTS))
    assert trial.agrees(**FEEDS, n=np.array(3)).ops == ["IndexFill"]


def test_a_loop_whose_state_grows_is_not_taken_at_its_first_shape():
    body = "g = GatherElements<axis=1>(state, picks) next = Concat<axis=0>(state, g)"
    model = parse(LOOP.format(body).replace("[B, 5]", "[2, 5]"), picks=[[4, 3, 2, 1, 0]] * 2)
    assert not Trial(model).agrees(**FEEDS, n=np.array(3)).ops


def test_a_scan_body_is_rewritten():
    text = f"""(float[T, B, 5] xs, int64[K] i) => (float[] ys) {{ ys = Scan(xs) <num_scan_inputs = 1,
        body = b (float[B, 5] x) => (float[B, 5] y) {{ {FILL.format("x", "y")} }}> }}"""
    assert Trial(parse(text, **CONSTANTS)).agrees(xs=floats(3, 2, 5), i=ints(0, -1)).ops == ["IndexFill"]


def with_function(calls, function, inputs="float[2, 5] x, float[B, 5] z, int64[K] i"):
    header = '<domain: "local", opset_import: ["": 20]>'
    text = f"({inputs}) => (float[] y, float[] w) {{ {calls} }} {header} {function}"
    return parse(text, imports=', "local": 1')


def test_a_local_function_is_rewritten_once_for_all_its_calls():
    constants = (
        "last = Constant<value_ints=[-1]>() second = Constant<value_ints=[1]>() half = Constant<value_float=0.5>()"
    )
    function = f"Fill (x, i) => (y) {{ {constants} {FILL.format('x', 'y')} }}"
    trial = Trial(with_function("y = local.Fill(x, i) w = local.Fill(z, i)", function))
    assert trial.agrees(**FEEDS, z=floats(7, 5)).ops == ["IndexFill"]
    assert op_types(trial.model).count("Fill") == 2


@pytest.mark.parametrize(("second_axis", "ops"), [(1, ["GatherV2"]), (0, [])])
def test_a_function_attribute_counts_only_if_all_calls_agree(second_axis, ops):
    calls = f"y = local.Pick<axis=1>(x, i) w = local.Pick<axis={second_axis}>(z, i)"
    trial = Trial(with_function(calls, "Pick <axis> (x, i) => (y) { y = Gather<axis: int = @axis>(x, i) }"))
    assert trial.agrees(**FEEDS, z=floats(7, 5)).ops == ops
    assert bool(trial.reasons) != bool(ops)


def test_a_function_called_at_two_ranks_is_left_alone():
    function = "Pick (x, i) => (y) { y = Gather<axis=-1>(x, i) }"
    model = with_function(
        "y = local.Pick(x, i) w = local.Pick(z, i)", function, "float[2, 5] x, float[5] z, int64[K] i"
    )
    assert "rank" in Trial(model).agrees(**FEEDS, z=floats(5)).reasons


def test_a_function_that_calls_itself_is_an_error():
    with pytest.raises(ValueError, match="'Again' calls itself"):
        ascend_onnx.convert(with_function("y = local.Again(x) w = Neg(x)", "Again (x) => (y) { y = local.Again(x) }"))


def test_a_cycle_is_an_error():
    with pytest.raises(ValueError, match="cycle"):
        ascend_onnx.convert(parse("(float[2] x) => (float[2] y) { a = Add(x, y) y = Neg(a) }"))


def test_nodes_out_of_order_are_rewritten():
    model = parse("(float[2, 5] x, int64[K] i) => (float[] y) { y = Gather<axis=1>(n, i) n = Neg(x) }")
    assert Trial(model).agrees(**FEEDS).ops == ["GatherV2"]


def nested(depth):
    model = parse("(float[2, 5] x, int64[K] i, bool c) => (float[] y0) { }")
    graph = model.graph
    for level in range(depth):
        node = graph.node.add(op_type="If", input=["c"], output=[f"y{level}"])
        other = helper.make_graph([helper.make_node("Neg", ["x"], [f"n{level}"])], "else", [], [])
        other.output.append(helper.make_tensor_value_info(f"n{level}", TensorProto.FLOAT, None))
        node.attribute.append(helper.make_attribute("else_branch", other))
        graph = node.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.name = "then"
        graph.output.append(helper.make_tensor_value_info(f"y{level + 1}", TensorProto.FLOAT, None))
    graph.node.append(helper.make_node("Gather", ["x", "i"], [f"y{depth}"], axis=1))
    return model


def test_nesting_up_to_the_limit_converts_and_past_it_is_an_error():
    assert ascend_ops(ascend_onnx.convert(nested(MAX_NESTING)).model) == ["GatherV2"]
    for depth in (MAX_NESTING + 1, 2000):
        with pytest.raises(ValueError, match=f"nested more than {MAX_NESTING}"):
            ascend_onnx.convert(nested(depth))


def test_a_long_chain_overflows_no_stack():
    model, length = parse("(float[2, 5] x, int64[K] v0) => (float[] y) { }"), 5000
    model.graph.node.extend(helper.make_node("Identity", [f"v{at}"], [f"v{at + 1}"]) for at in range(length))
    model.graph.node.append(helper.make_node("Gather", ["x", f"v{length}"], ["y"], axis=1))
    assert op_types(ascend_onnx.convert(model).model) == ["GatherV2"]


def test_a_huge_filled_tensor_is_never_built():
    text = """(int64[K] i) => (float[] y) { z = ConstantOfShape(size) r = Range(zero, huge, one) shifted = Add(r, one)
        g = Gather<axis=1>(z, shifted) y = Gather<axis=1>(g, i) }"""
    result = ascend_onnx.convert(parse(text, size=[2**20, 2**40], zero=0, one=1, huge=2**39))
    assert [each.op for each in result.rewrites] == ["GatherV2"]


def test_stale_value_info_is_not_believed():
    text = """(float[3, 4] x, int64[2, 2] i) => (float[] y) <float[2, 4] n> {
        n = Neg(x) y = GatherElements<axis=1>(n, i) }"""
    assert not Trial(parse(text)).agrees(x=floats(3, 4), i=ints([0, 1], [2, 3])).ops


def test_onnxruntime_only_operators_in_the_default_domain():
    text = (
        "(float[2, 5] x, int64[K] i) => (float[] y) { n = SimplifiedLayerNormalization(x, w) y = Gather<axis=1>(n, i) }"
    )
    assert Trial(parse(text, w=floats(5))).agrees(**FEEDS).ops == ["GatherV2"]


def test_nothing_else_changes():
    text = """(float[2, 5] x, int64[K] i) => (float[2, K] y, float[5] extra) {
        unread = Neg(x) ["add"] a = Add(x, w)
        y = Gather<axis=1>(a, i) dense = Constant<value_float=0.0>() extra = Add(dense, sparse) }"""
    model = parse(text, w=floats(5), unused=floats(2))
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(floats(1), "sparse"), numpy_helper.from_array(ints(2)), [5]
    )
    model.graph.sparse_initializer.append(sparse)
    model.graph.node[3].attribute[0].CopyFrom(helper.make_attribute("sparse_value", sparse))
    model.producer_name, model.doc_string, model.model_version, model.graph.doc_string = "maker", "about", 7, "graph"
    helper.set_model_props(model, {"licence": "CC0"})
    for node in model.graph.node:
        node.ClearField("domain")  # absent and empty mean the same
    model.training_info.add().algorithm.name = "step"
    trial = Trial(model).agrees(**FEEDS)
    assert trial.ops == ["GatherV2"]

    restored = onnx.ModelProto.FromString(trial.model.SerializeToString())
    restored.graph.node[2].CopyFrom(model.graph.node[2])
    del restored.functions[:], restored.opset_import[1:]
    assert restored == model


def test_an_old_ir_version_is_raised_and_its_weights_stay_constant():
    text = "(float[2, 5] x, int64[K] i, float[5] w) => (float[2, K] y) { a = Add(x, w) y = Gather<axis=1>(a, i) }"
    trial = Trial(parse(text, 13, ir_version=3, w=floats(5))).agrees(**FEEDS)
    onnx.checker.check_model(trial.model)
    assert (trial.model.ir_version, [each.name for each in trial.model.graph.input]) == (8, ["x", "i"])


def test_new_nodes_carry_every_attribute_and_a_shape():
    text = f"""(float[B, 5] x, int64[K] i) => (float[B, K] y) {{
        n = Neg(x) {FILL.format("n", "f")} y = Gather<axis=1>(f, i) }}"""
    model = ascend_onnx.convert(parse(text, **CONSTANTS)).model
    onnx.checker.check_model(model, full_check=True)
    assert [len(node.attribute) for node in model.graph.node if node.domain] == [2, 6]
    shapes = {
        each.name: [size.dim_param or size.dim_value for size in each.type.tensor_type.shape.dim]
        for each in model.graph.value_info
    }
    assert shapes == {"n": ["B", 5], "f": ["B", 5]}
    assert sorted((each.name, each.overload, each.opset_import[0].version) for each in model.functions) == [
        ("GatherV2", "", 20),
        ("IndexFill", "", 20),
    ]


def test_the_report_names_nodes():
    text = (
        '(float[2, 5] x, int64[K] i) => (float[] y, float[] z) { ["pick"] y = Gather<axis=1>(x, i) z = Gather(x, i) }'
    )
    result = ascend_onnx.convert(parse(text))
    assert [(each.op, each.node) for each in result.rewrites] == [("GatherV2", "pick")]
    ((node, reason),) = result.skipped
    assert (node, "embedding" in reason) == ("z", True)


@pytest.mark.parametrize(
    ("options", "reason"), [({"ops": ["OneHot"]}, "not among"), ({"exclude_nodes": ["pick"]}, "excluded")]
)
def test_options_leave_nodes_alone(options, reason):
    result = ascend_onnx.convert(parse(GATHER), **options)
    assert result.model == parse(GATHER)
    assert reason in result.skipped[0].reason


def test_an_excluded_node_is_not_absorbed():
    model = parse(f"(float[2, 5] x, int64[K] i) => (float[] y) {{ {FILL.format('x', 'y')} }}", **CONSTANTS)
    trial = Trial(model, exclude_nodes=["t"]).agrees(**FEEDS)
    assert op_types(trial.model) == ["Transpose", "IndexFill", "Transpose"]


@pytest.mark.parametrize(
    ("options", "cause"), [({"ops": ["Onehot"]}, "'Onehot'"), ({"exclude_nodes": ["pik"]}, "'pik'")]
)
def test_a_misspelt_option_is_an_error(options, cause):
    with pytest.raises(ValueError, match=cause):
        ascend_onnx.convert(parse(GATHER), **options)


@pytest.mark.parametrize("call", [ascend_onnx.convert, ascend_onnx.lower, ascend_onnx.infer_shapes])
@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("Gather<axis=1>(x, i)", "no operator 'Gather'"),
        ("GatherV2(x, i)", "axis is required"),
        ("GatherV2<axis=1, mode=1>(x, i)", "no attribute 'mode'"),
        ("GatherV2<axis=1, strict=2>(x, i)", "strict is 2"),
        ("GatherV2<axis=1>(x)", "inputs"),
        ("GatherV2<axis=1>(x, x)", "indices cannot have type float"),
        ("GatherV2<axis=2>(x, i)", "axis 2"),
    ],
)
def test_a_malformed_ascend_node_is_an_error_that_names_it(call, node, cause):
    text = f'(float[2, 5] x, int64[K] i) => (float[] y) {{ ["mine"] y = ascend.{node} }}'
    with pytest.raises(ValueError, match=f"mine.*{cause}"):
        call(parse(text, imports=', "ascend": 1'))


def test_the_passes_run_in_a_pass_manager():
    model = ir.from_proto(parse(GATHER))
    rewrite = ascend_onnx.ConvertPass()
    result = ir.passes.PassManager([rewrite, common.RemoveUnusedNodesPass(), common.CheckerPass()])(model)
    assert (result.modified, result.model is model, ascend_ops(ir.to_proto(model))) == (True, True, ["GatherV2"])
    assert [each.node for each in rewrite.rewrites] == ["pick"]
    assert not ascend_onnx.ConvertPass()(model).modified

    assert ir.passes.PassManager([ascend_onnx.LowerPass(), common.CheckerPass()])(model).modified
    lowered = ir.to_proto(model)
    assert (op_types(lowered), len(lowered.functions), len(lowered.opset_import)) == (["Gather"], 0, 1)
    assert not ascend_onnx.LowerPass()(model).modified


def test_lowering_keeps_static_shapes_and_adds_no_if():
    text = """(float[2, 5] x, int64[2, 3] i, int64[3] j) => (float[] y) {
        g = ascend.GatherV2<axis=1, batch_dims=1>(x, i) f = ascend.IndexFill<dim=1>(g, j, one)
        c = ascend.IndexCopy<dim=1>(x, j, f) r = ascend.GatherReduce<dim=1, reduction="max">(c, j, x, j, half)
        h = ascend.OneHot<axis=0, strict=1>(j, classes, one, half) y = MatMul(r, h) }"""
    model = parse(text, imports=', "ascend": 1', one=np.float32(1), half=np.float32(0.5), classes=5)
    lowered = ascend_onnx.lower(model)
    assert "If" not in op_types(lowered)
    del lowered.graph.value_info[:]
    inferred = onnx.shape_inference.infer_shapes(lowered, strict_mode=True).graph.output[0].type.tensor_type.shape
    assert [size.dim_value for size in inferred.dim] == [2, 3]
    feeds = {"x": floats(2, 5), "i": ints([0, 9, -1], [1, 2, 3]), "j": ints(0, 0, 2)}
    assert session(lowered).run(None, feeds)[0].tobytes() == session(model, True).run(None, feeds)[0].tobytes()


def test_lowering_a_function_whose_calls_differ():
    function = "Pick <axis> (x, i) => (y) { y = ascend.GatherV2<axis: int = @axis>(x, i) }"
    model = with_function("y = local.Pick<axis=1>(x, i) w = local.Pick<axis=0>(z, i)", function)
    converted, feeds = ascend_onnx.convert(model).model, {**FEEDS, "z": floats(3, 5)}
    expected = [FEEDS["x"][:, [4, 4, 0]], np.stack([np.zeros(5), feeds["z"][2], feeds["z"][0]])]
    for opened in (session(converted, kernels=True), session(converted), session(ascend_onnx.lower(model))):
        assert [each.tolist() for each in opened.run(None, feeds)] == [each.tolist() for each in expected]


def test_lowering_says_when_the_opset_is_too_old():
    text = '(float[3] x, int64[3] i) => (float[3] y) { y = ascend.IndexReduce<dim=0, reduction="max">(x, i, x) }'
    with pytest.raises(ValueError, match="opset 18"):
        ascend_onnx.lower(parse(text, 16, imports=', "ascend": 1'))


@pytest.mark.parametrize(
    "body",
    [
        "s = Concat<axis=0>(two, truth) e = Expand(two, s) y = Gather<axis=1>(x, e)",
        "u = Unsqueeze(i, last) e = Expand(u, two) m = Mod(e, nothing) y = GatherElements(x, m)",
        "s = Shape(i) e = Equal(s, truth) y = Gather<axis=1>(x, e)",
        "c = Cast<to=4611686018427387904>(x) s = Sin(c) y = Gather<axis=1>(s, i)",
    ],
    ids=["a bool in a shape", "an operand of no type", "a size against a bool", "a cast to no type"],
)
def test_ill_typed_nodes_are_left_for_the_runtime_to_reject(body):
    model = parse(
        f"(float[2, 2] x, int64[K] i) => (float[] y) {{ {body} }}", two=[2], truth=[True], last=[-1], nothing=1
    )
    model.graph.initializer[-1].data_type = TensorProto.UNDEFINED
    converted = ascend_onnx.convert(model).model
    with pytest.raises((errors.Fail, errors.InvalidArgument, errors.InvalidGraph), match=r"(?i)type|'to'"):
        session(converted, kernels=True)


def test_the_default_domain_under_its_other_name():
    model = parse(GATHER)
    model.opset_import[0].domain = "ai.onnx"
    assert Trial(model).agrees(**FEEDS).ops == ["GatherV2"]


def test_a_function_of_another_opset_is_left_alone():
    model = with_function(
        "y = local.Pick(x, i) w = local.Pick(z, i)", "Pick (x, i) => (y) { y = Gather<axis=1>(x, i) }"
    )
    model.functions[0].opset_import[0].version = 13
    assert "another opset" in Trial(model).reasons


@pytest.mark.parametrize(
    ("signature", "body", "feeds"),
    [
        (
            "(float[2, 5] x, int64[3] i) => (seq(map(int64, float)) y)",
            "n = ai.onnx.ml.Scaler<offset=[1.0], scale=[2.0]>(x) g = Gather<axis=1>(n, i) "
            "y = ai.onnx.ml.ZipMap<classlabels_int64s=[0, 1, 2]>(g)",
            FEEDS,
        ),
        (
            "(map(string, float) m, float[2, 5] x, int64[3] i) => (float[] y, float[] v)",
            'v = ai.onnx.ml.DictVectorizer<string_vocabulary=["a", "b"]>(m) y = Gather<axis=1>(x, i)',
            FEEDS | {"m": {"b": 2.0}},
        ),
        (
            "(seq(float[2, 5]) s, float[2, 5] x, int64[3] i) => (seq(float[]) y)",
            "g = Gather<axis=1>(x, i) y = SequenceInsert(s, g)",
            FEEDS | {"s": [floats(2, 5)]},
        ),
    ],
    ids=["map output", "map input", "sequence"],
)
def test_maps_and_sequences_pass_through(signature, body, feeds):
    model = parse(f"{signature} {{ {body} }}", imports=', "ai.onnx.ml": 1')
    trial = Trial(model)
    assert (trial.ops, trial.model.graph.input, trial.model.graph.output) == (
        ["GatherV2"],
        model.graph.input,
        model.graph.output,
    )
    for opened in trial.ways.values():
        np.testing.assert_equal(opened.run(None, feeds), trial.original.run(None, feeds))
    assert ascend_onnx.verify(model, trial.model, feeds).status == "same"


@pytest.mark.parametrize("level", ["ORT_ENABLE_BASIC", "ORT_ENABLE_ALL"])
def test_a_model_that_onnxruntime_saved(tmp_path, level):
    text = "(float[2, 5] x, int64[K] i) => (float[] y) { m = Gemm(x, w) r = Relu(m) y = Gather<axis=1>(r, i) }"
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    ascend_onnx.InferenceSession(parse(text, w=floats(5, 5)), options)
    saved = onnx.load(tmp_path / "saved.onnx")
    assert helper.make_opsetid("ascend", 1000) in saved.opset_import
    trial = Trial(saved).agrees(**FEEDS)
    assert trial.ops == ["GatherV2"]
    assert helper.make_opsetid("ascend", 1) in trial.model.opset_import


def test_a_later_version_of_the_domain_is_refused():
    with pytest.raises(ValueError, match="imports version 2 of the ascend domain"):
        ascend_onnx.convert(parse(GATHER, imports=', "ascend": 2'))


def test_metadata_of_tensors_is_not_repeated():
    text = """(float[2, 5] x, int64[K] i) => (float[] y) {
        c = Constant<value=float {1}>() a = Sum(x, w, c) y = Gather<axis=1>(a, i) }"""
    model = parse(text, w=floats(5))
    for tensor in walk.tensors(model):
        tensor.metadata_props.add(key="k", value="v")
    assert [len(each.metadata_props) for each in walk.tensors(Trial(model).model)][:2] == [1, 1]


def test_a_pass_that_reports_no_change_makes_none():
    text = """(float[2] x, bool c) => (float[] y) { y = If(c) <
        then_branch = a () => (float[] p) { p = Neg(q) q = Neg(n) },
        else_branch = b () => (float[] r) { r = Abs(n) }> n = Neg(x) }"""
    proto = parse(text)
    proto.opset_import[0].domain = "ai.onnx"
    model = ir.from_proto(proto)
    before = ir.to_proto(model)
    assert not ascend_onnx.ConvertPass()(model).modified
    assert ir.to_proto(model) == before


def test_a_tensor_of_an_unknown_type_is_named():
    model = parse(GATHER, w=floats(2))
    model.graph.initializer[0].data_type = 99
    with pytest.raises(ValueError, match="tensor 'w' has the unknown type 99"):
        ascend_onnx.convert(model)


def test_converting_again_fits_the_functions_to_new_element_types():
    model = ascend_onnx.convert(
        parse("(float[2, 5] x, int64[K] i) => (float[2, K] y) { y = Gather<axis=1>(x, i) }")
    ).model
    for port in (model.graph.input[0], model.graph.output[0]):
        port.type.tensor_type.elem_type = onnx.TensorProto.INT32
    x = np.arange(10, dtype=np.int32).reshape(2, 5)
    assert session(ascend_onnx.convert(model).model).run(None, {"x": x, "i": ints(4)})[0].tolist() == [[4], [9]]
