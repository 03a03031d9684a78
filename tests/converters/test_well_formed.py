"""A pass that builds a broken model raises. Each test plants a fault in the engine, and expects to hear of it."""

import importlib

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from model_tools import ascend_ops, parse

import ascend_onnx
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.graph.errors import BrokenResult

TEXT = "(float[B,64] x, int64[K] i) => (float[B,K] y) { t = Neg(x) g = Gather<axis=1>(t, i) y = Sin(g) }"


def lose_the_node(node):
    for at in range(len(node.inputs)):
        node.replace_input_with(at, None)
    node.graph.remove(node)


def lose_the_last_node(node):
    lose_the_node(node.graph[-1])


def reuse_a_name(node):
    node.outputs[0].name = "t"


def move_to_the_front(node):
    node.graph[0].prepend(node)


def rename_the_output(node):
    node.graph.outputs[0].name = "other"


def add_an_unknown_attribute(node):
    node.append(ir.node("Neg", [node.outputs[0]], {"bogus": 1}, outputs=[ir.Value(name="odd")]))


def add_a_node_of_a_later_opset(node):
    node.append(ir.node("RMSNormalization", [node.outputs[0]] * 2, outputs=[ir.Value(name="later")]))


def add_a_node_of_another_domain(node):
    node.append(ir.node("Op", [], domain="elsewhere", outputs=[ir.Value(name="foreign")]))


FAULTS = {
    lose_the_node: "the value 'g' is read but never defined",
    lose_the_last_node: "no node of its graph computes the output 'y'",
    reuse_a_name: "the name 't' is defined twice",
    move_to_the_front: "the value 't' is read before it is computed",
    rename_the_output: "the inputs or outputs of the graph 'g' have changed",
    add_an_unknown_attribute: "Neg with the attribute 'bogus'",
    add_a_node_of_a_later_opset: "RMSNormalization, which opset 20 lacks",
    add_a_node_of_another_domain: "does not import the domain 'elsewhere'",
}


@pytest.fixture
def plant(monkeypatch):
    """Spoils the last node that the editor has written, just before the pass ends."""

    def plant(spoil, module, last_step):
        written, replace = [], Editor.replace
        module = importlib.import_module(f"ascend_onnx.converters.{module}")
        step = getattr(module, last_step)

        def recording(editor, target, result):
            written.append(target)
            return replace(editor, target, result)

        def spoiling(*arguments):
            step(*arguments)
            spoil(written[-1])

        monkeypatch.setattr(Editor, "replace", recording)
        monkeypatch.setattr(module, last_step, spoiling)

    return plant


@pytest.mark.parametrize("spoil", FAULTS, ids=lambda each: each.__name__)
@pytest.mark.parametrize("as_pass", [False, True], ids=["function", "pass"])
def test_converting_raises(plant, spoil, as_pass):
    plant(spoil, "convert", "correct_declared_shapes")
    with pytest.raises(BrokenResult, match=FAULTS[spoil]):
        ascend_onnx.ConvertPass()(ir.from_proto(parse(TEXT))) if as_pass else ascend_onnx.convert(parse(TEXT))


@pytest.mark.parametrize("spoil", FAULTS, ids=lambda each: each.__name__)
@pytest.mark.parametrize("as_pass", [False, True], ids=["function", "pass"])
def test_lowering_raises(plant, spoil, as_pass):
    converted = ascend_onnx.convert(parse(TEXT)).model
    plant(spoil, "lower", "remove_dead_nodes")
    with pytest.raises(BrokenResult, match=FAULTS[spoil]):
        ascend_onnx.LowerPass()(ir.from_proto(converted)) if as_pass else ascend_onnx.lower(converted)


def test_the_message_names_the_rewrite_and_a_flag_that_avoids_it(plant):
    plant(lose_the_node, "convert", "correct_declared_shapes")
    with pytest.raises(BrokenResult, match=r"rewrite of node 'g' to GatherV2 .* --exclude-nodes g "):
        ascend_onnx.convert(parse(TEXT))
    assert not ascend_onnx.convert(parse(TEXT), exclude_nodes="g").changed


def test_a_fault_inside_a_branch_is_found(plant):
    text = """(float[B,64] x, int64[K] i, bool go) => (float[?,?] y) { y = If(go) <
        then_branch = a () => (float[B,K] g) { g = Gather<axis=1>(x, i) },
        else_branch = b () => (float[B,64] e) { e = Neg(x) }> }"""
    plant(lose_the_node, "convert", "correct_declared_shapes")
    with pytest.raises(BrokenResult, match=r"computes the output 'g'.* --exclude-nodes g "):
        ascend_onnx.convert(parse(text))


@pytest.mark.parametrize("node", ["u = Neg(nowhere)", "u = other.Op(x)", "u = Neg<bogus=1>(x)", "u = Unheard(x)"])
def test_the_originals_own_faults_are_not_ours(node):
    converted = ascend_onnx.convert(parse(TEXT.replace("t = Neg(x)", f"t = Neg(x) {node}"))).model
    assert ascend_ops(converted) == ["GatherV2"]
    assert ascend_ops(ascend_onnx.lower(converted)) == []


def test_initializers_may_leave_the_inputs_of_an_old_model():
    model = parse(TEXT.replace("Neg(x)", "Mul(x, w)"), ir_version=3, w=np.ones(64, np.float32))
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [64]))
    assert [each.name for each in ascend_onnx.convert(model).model.graph.input] == ["x", "i"]
