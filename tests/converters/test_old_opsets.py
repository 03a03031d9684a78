"""A rewrite that would need what the model's opset lacks declines, and says so."""

import numpy as np
import old_faults
import onnx
import onnx_ir as ir
import pytest
from model_tools import Trial, ascend_ops, floats, ints, op_types, outcome, parse, session
from onnx import helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidGraph, NotImplemented
from op_cases import assert_same_bits
from random_idioms import IDIOMS, Sketch

import ascend_onnx
from ascend_onnx.converters.engine.context import Context, Declined, Names
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.graph import walk
from ascend_onnx.graph.analysis.forward import analyse
from ascend_onnx.graph.errors import InputError

# For each operator, the opset before which its later inputs were attributes, and their names.
ONCE_ATTRIBUTES = {
    **dict.fromkeys(("Squeeze", "Unsqueeze", "ReduceSum"), (13, ["axes"])),
    "Split": (13, ["split"]),
    "Slice": (10, ["starts", "ends", "axes"]),
}


def respelled(model, opset):
    """The model at an older opset. It is not valid unless that opset has all of its operators."""
    constants = {each.name: each for each in model.graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in walk.nodes(model) if node.op_type == "Constant"}
    for node in walk.nodes(model):
        since, names = ONCE_ATTRIBUTES.get(node.op_type, (0, []))
        given = [constants.get(name) for name in node.input[1:]]
        if opset < since and len(given) <= len(names) and all(each and each.data_type for each in given):
            numbers = (numpy_helper.to_array(each).ravel().tolist() for each in given)
            pairs = zip(names, numbers, strict=False)
            node.attribute.extend(helper.make_attribute(*pair, attr_type=onnx.AttributeProto.INTS) for pair in pairs)
            del node.input[1:]
        if node.op_type == "ScatterElements" and opset < 11:
            node.op_type = "Scatter"
    model.opset_import[0].version = opset
    return model


def check_at_old_opset(model, feeds):
    """Returns whether the original runs at all."""
    try:
        expected = outcome(session(model), feeds)
    except (Fail, InvalidGraph, NotImplemented):
        return False
    for require_library in (False, True) if expected else ():
        converted = ascend_onnx.convert(model, require_library=require_library).model
        sessions = [session(converted, kernels=True)]
        try:
            sessions.append(session(ascend_onnx.lower(converted)))
        except InputError as error:
            assert require_library and "opset" in str(error)
        for opened in sessions:
            for pair in zip(opened.run(None, feeds), expected, strict=True):
                assert_same_bits(*pair, f"opset {model.opset_import[0].version}")
    return bool(expected)


def check_idiom(idiom, seed, opset):
    sketch = Sketch(seed, near_miss=False)
    sketch.opset = 13
    model, feeds = respelled(IDIOMS[idiom](sketch), opset), sketch.feeds(np.random.default_rng(seed))
    is_safe = not old_faults.may_spoil(model, sketch.dtype) and not old_faults.may_crash(model, feeds)
    return is_safe and check_at_old_opset(model, feeds)


@pytest.mark.parametrize("opset", range(7, 14))
def test_random_idioms_stay_right(opset):
    assert sum(check_idiom(idiom, seed, opset) for idiom in IDIOMS for seed in range(5))


def sorted_prefix(opset, ends):
    slices = " ".join(f"s{end} = Slice(v, zero, end{end}, one)" for end in ends)
    joined = ", ".join(f"s{end}" for end in ends)
    text = f"(float[B,N] x) => (float[B,?] y) {{ v, j = TopK(x, k) {slices} y = Concat<axis=1>({joined}) }}"
    return parse(text, opset, k=ints(300), zero=ints(0), one=ints(1), **{f"end{end}": ints(end) for end in ends})


@pytest.mark.parametrize("require_library", [False, True])
@pytest.mark.parametrize("ends", [[8], [8, 5]])
def test_a_sort_is_shortened_at_opset_10(ends, require_library):
    trial = Trial(sorted_prefix(10, ends), require_library=require_library).agrees(x=floats(4, 300))
    assert [each.op for each in trial.result.rewrites] == ["TopK"]
    onnx.checker.check_model(trial.model, full_check=True)


def test_the_reason_names_what_the_opset_lacks():
    model = parse("(bool[N] m) => (int64[1,?] y) { y = NonZero(m) }", 10)
    trial = Trial(model, require_library=True).agrees(m=floats(300) > 0)
    assert trial.reasons == "it would need Range, which opset 10 lacks"


def test_whole_numbers_are_cast_before_constant_takes_them():
    text = "(int64[N] i) => (float[N,5] y) { y = npu.NPUOneHot<depth=5>(i) }"
    converted = ascend_onnx.convert(parse(text, 8, imports=', "npu": 1')).model
    assert op_types(converted) == ["Cast", "OneHot"]
    assert_same_bits(session(converted, kernels=True).run(None, {"i": ints(3)})[0], np.eye(5, dtype=np.float32)[3:4])


def test_lowering_names_what_the_opset_lacks():
    model = parse("(float[N,4] x, int64[K] i, float c) => (float[N,4] y) { y = ascend.IndexFill<dim=0>(x, i, c) }", 9)
    model.opset_import.append(helper.make_opsetid("ascend", 1))
    with pytest.raises(InputError, match=r"node 'y': standard operators .* opset"):
        ascend_onnx.lower(model)


@pytest.mark.parametrize(
    ("opset", "op_type", "inputs", "attributes", "reason"),
    [
        (10, "Range", "nnn", {}, "Range, which opset 10 lacks"),
        (11, "Scatter", "xnx", {}, "Scatter, which opset 11 lacks"),
        (9, "Slice", "xnn", {}, "Slice with 3 inputs, which opset 9 lacks"),
        (13, "Reshape", "xn", {"allowzero": 1}, "Reshape with the attribute 'allowzero', which opset 13 lacks"),
        (12, "Unsqueeze", "x", {}, "Unsqueeze without the attribute 'axes', which opset 12 lacks"),
        (11, "Max", "nn", {}, "Max of int64, which opset 11 lacks"),
        (12, "Cast", "x", {"to": 16}, "Cast of bfloat16, which opset 12 lacks"),
        (20, "Expand", "bn", {}, "Expand of bfloat16, which onnxruntime does not run"),
        (20, "Where", "mmm", {}, "Where of bool, which onnxruntime does not run"),
    ],
)
def test_the_editor_writes_no_node_that_would_not_load(opset, op_type, inputs, attributes, reason):
    text = "(float[4] x, int64[1] n, bfloat16[4] b, bool[4] m) => (float[4] y) { y = Neg(x) }"
    model = ir.from_proto(parse(text, opset))
    values = {value.name: value for value in model.graph.inputs}
    editor = Editor(Context(model, analyse(model), Names(model)), model.graph[0])
    with pytest.raises(Declined, match=f"it would need {reason}"):
        # Each input passes through a new node, whose type the editor must work out.
        editor.op(op_type, *(editor.op("Identity", values[name]) for name in inputs), **attributes)
    editor.discard()
    assert [len(value.uses()) for value in values.values()] == [1, 0, 0, 0]


def test_a_model_that_imports_no_standard_opset_gets_nodes_of_the_one_that_it_is_given():
    model = parse("(int16[N] i) => (float[N,5] y) { y = npu.NPUOneHot<depth=5>(i) }", imports=', "npu": 1')
    del model.opset_import[0]
    converted = ascend_onnx.convert(model).model
    assert ascend_ops(converted) == ["OneHot"]
    assert_same_bits(session(converted).run(None, {"i": np.int16([3])})[0], np.eye(5, dtype=np.float32)[3:4])
