"""Replaces `ascend` nodes with standard operators."""

from contextlib import suppress
from typing import Any

import onnx
import onnx_ir as ir

from ascend_onnx.converters.engine import bound_buffers, bundling
from ascend_onnx.converters.engine.cleanup import remove_dead_nodes
from ascend_onnx.converters.engine.context import Context, Declined, Names
from ascend_onnx.converters.engine.declared_shapes import correct_declared_shapes
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.emit import describe
from ascend_onnx.converters.engine.well_formed import Inspection
from ascend_onnx.converters.forms.plain import plain_form
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.forward import analyse
from ascend_onnx.graph.errors import BrokenResult, InputError
from ascend_onnx.graph.io import roundtrip
from ascend_onnx.graph.io.files import ModelLike, PathLike, StoredModel, load
from ascend_onnx.ops.domain.builder import Reference
from ascend_onnx.ops.domain.definition import DOMAIN
from ascend_onnx.ops.domain.registry import BY_NODE_TYPE


def _attributes(context: Context, node: ir.Node) -> dict[str, Any]:
    given = context.facts.attributes.get(node, node.attributes)
    values: dict[str, Any] = {each.name: each.default for each in BY_NODE_TYPE[node.op_type].attributes}
    for name, each in given.items():
        values[name] = Reference(each.ref_attr_name, int(each.type)) if each.ref_attr_name else each.value
    return values


def _lower_node(context: Context, node: ir.Node, *, delayed: bool) -> None:
    """`delayed` is for a node inside an If with a constant condition: see `Builder.delayed`."""
    attributes = _attributes(context, node)
    op = BY_NODE_TYPE[node.op_type].fitted(attributes)
    inputs, element = op.all_inputs(node.inputs), bundling.element_of(context.facts, node)
    editor, result = Editor(context, node, element, attributes), None
    if node in context.facts.attributes and not delayed:
        with suppress(Declined):  # the function body needs to know nothing
            result = plain_form(editor, op.name, attributes, inputs)
    if result is None:
        editor.discard()
        if context.opset < (needed := op.body_opset(element, attributes)):
            raise InputError(
                f"node {structure.label(node)!r}: standard operators can express this {op.name} only from opset "
                f"{needed} on, and the model has {context.opset}. Use the original model, or raise its opset."
            )
        editor = Editor(context, node, element, attributes)
        given = [editor.delayed(each) if delayed and each is not None else each for each in inputs]
        result = op.body(editor, attributes, *given)
        if op.has_many_outputs:
            result, *others = result
            for other in reversed(others):
                editor.hand_over(node, other)
        else:
            editor.keep_apart_from(result, (use.node.op_type for use in node.outputs[0].uses()))
    editor.replace(node, bound_buffers.copy_exposed_inputs(editor, node, result))
    describe(context, node)


def _lower_nodes(model: ir.Model, nodes: dict[ir.Graph, list[ir.Node]]) -> None:
    context = Context(model, analyse(model), Names(model))
    for node in (each for found in nodes.values() for each in found):
        bundling.check_node(context.facts, node)
    correct_declared_shapes(model, context.facts)
    opset = model.opset_imports.setdefault("", bundling.DEFAULT_OPSET)
    for root, found in nodes.items():
        for node in found:
            # By ONNX's rule, a function's nodes mean the same in the model's opset.
            root.opset_imports[""] = opset
            try:
                _lower_node(context, node, delayed=context.settled_depths[node.graph] > 0)
            except Declined as reason:
                raise InputError(
                    f"node {structure.label(node)!r}: standard operators cannot express this {node.op_type} here: "
                    f"{reason}. Use the original model."
                ) from None
    remove_dead_nodes(context)


class LowerPass(ir.passes.InPlacePass):
    """`lower` as an onnx-ir pass. After a `BrokenResult`, the model is of no further use."""

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        bundling.check_version(model)
        nodes = {root: bundling.ascend_nodes(root) for root in structure.roots(model)}
        functions = [key for key in model.functions if key[0] == DOMAIN]
        modified = any(found or DOMAIN in root.opset_imports for root, found in nodes.items()) or bool(functions)
        inspection = Inspection(model)
        if any(nodes.values()):
            _lower_nodes(model, nodes)
        for key in functions:
            del model.functions[key]
        bundling.drop_import(model, DOMAIN)
        # The editor has checked the new nodes' types, which spares a second analysis.
        if modified and (fault := inspection.new_fault(Facts())) is not None:
            raise BrokenResult(
                f"the lowered model would not be well formed, which is a fault of ascend-onnx: {fault.cause}. "
                "Use the original model."
            )
        return ir.passes.PassResult(model, modified)


def lower_stored(model: StoredModel) -> StoredModel:
    return roundtrip.apply(LowerPass(), model)[0]


def lower(model: ModelLike, *, base_dir: PathLike | None = None) -> onnx.ModelProto:
    """The model in standard operators only, with no `ascend` import. The argument is left untouched."""
    return lower_stored(load(model, base_dir)).for_caller()
