"""Puts a match into the graph."""

import onnx_ir as ir

from ascend_onnx.converters.engine import bound_buffers, bundling, float16
from ascend_onnx.converters.engine.cleanup import check_key, compute_from_sizes
from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import Fact
from ascend_onnx.graph.analysis.forward import dimension_name
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.graph.analysis.transfers.contrib import ML
from ascend_onnx.graph.limits import MAX_CALL_DEPTH
from ascend_onnx.ops.domain.builder import unused_outputs
from ascend_onnx.ops.domain.definition import DOMAIN, Sizes
from ascend_onnx.ops.domain.registry import OPS, runs_in_place
from ascend_onnx.ops.element_types import DTYPES


def describe(context: Context, node: ir.Node, same_as: ir.Value | None = None) -> None:
    """Writes the outputs' value_info. onnxruntime reuses `same_as`'s buffer only if both declare one shape."""
    for output in node.outputs if node.domain == DOMAIN else node.outputs[:1]:
        _describe(context, node, output, same_as)


def _describe(context: Context, node: ir.Node, output: ir.Value, same_as: ir.Value | None) -> None:
    names = context.facts.symbols.names
    fact = context.facts[output]
    if fact.type not in DTYPES or output.is_graph_output() or node.graph in context.function_graphs:
        return
    output.type, declared = ir.TensorType(ir.DataType(fact.type)), output.shape
    if fact.shape is None:
        output.shape = None
        return
    if same_as is not None and same_as.shape is not None:
        declared = same_as.shape
    labels = map(dimension_name, declared) if declared is not None and len(declared) == len(fact.shape) else ()
    given = dict(enumerate(labels))
    output.shape = ir.Shape(
        size if is_static(size) else given.get(axis) or names.get(size) or f"{output.name}_size{axis}"
        for axis, size in enumerate(fact.shape)
    )
    if same_as is not None and same_as.shape is None and same_as.graph is node.graph and same_as.producer():
        same_as.type, same_as.shape = output.type, output.shape.copy()


def check_function(context: Context, graph: ir.Graph | None, op: str | None) -> None:
    """Declines where the graph lies in a local function that could not hold new nodes. `op` is ours among them."""
    if graph is None or (function := context.function_graphs.get(graph)) is None:
        return
    if function.opset_imports.get("", context.opset) != context.opset:
        raise Declined("its function imports another opset than the model does")
    if op is None:
        return
    if context.call_depths[function] >= MAX_CALL_DEPTH:
        raise Declined(f"its function is called {MAX_CALL_DEPTH} deep, and one more call would pass the limit")
    if not bundling.gets_a_function(OPS[op], context.opset, context.require_library):
        raise Declined(
            f"it lies in a function, where onnxruntime loads {op} only with a function body, "
            f"and opset {context.opset} cannot express that"
        )


def _standard_node(editor: Editor, match: Match) -> ir.Value:
    if match.write is not None:
        return match.write(editor)
    first, *others = match.inputs(editor)
    assert first is not None
    return editor.node(match.op, [editor.guarded(first), *others], match.attributes)


def _ascend_node(editor: Editor, match: Match) -> ir.Value:
    context, region, op = editor.context, match.region, OPS[match.op].fitted(match.attributes)
    if context.settled_depths[region.anchor.graph] > 1:
        raise Declined(
            "it lies in nested Ifs with constant conditions, where onnxruntime may crash on a function body: "
            "simplify the model first"
        )
    attributes, inputs = op.complete(match.attributes), list(match.inputs(editor))
    widened = float16.runs_widened(context, region.anchor, region.followers)
    element = int(ir.DataType.FLOAT) if widened else match.element
    if context.standard_only or region.anchor.domain in (
        "",
        ML,
    ):  # no runtime loads the others, so any result is a gain
        context.permit(op.name, element, attributes)

    elements = []
    for at, (spec, value) in enumerate(zip(op.inputs, inputs, strict=False)):
        if value is not None and spec.indexes:
            inputs[at] = editor.guarded(value)
        elif value is not None and spec.types is None:
            elements.append(value)
            inputs[at] = editor.op("Cast", value, to=element) if widened else value
    new = editor.node(op.name, inputs, attributes, DOMAIN)
    if widened:
        return editor.op("Cast", new, to=match.element)
    if float16.may_stand_alone(context, elements, region.last.outputs[0], rounds=match.rounds):
        return editor.squeeze(editor.unsqueeze(new, [0]), [0])  # neighbours that copy nothing
    return new


def _draft(editor: Editor, match: Match) -> tuple[ir.Value, ir.Value]:
    """The new node's output, and that of the last node after it."""
    check_function(editor.context, match.region.anchor.graph, match.op if match.domain == DOMAIN else None)
    result = _ascend_node(editor, match) if match.domain == DOMAIN else _standard_node(editor, match)
    finished = match.epilogue(editor, result) if match.epilogue else result
    if not match.reorders and (fusion := editor.context.fusions.opened_by(finished, match.region.last.outputs[0])):
        raise Declined(f"onnxruntime could then fuse the new nodes into {fusion}, which rounds differently")
    if editor.rearranges_a_dequantized_value():
        raise Declined("onnxruntime would quantize its input again among the new nodes, and lose negative numbers")
    # Release 1.26 loses such a constant when it replaces the If by its branch.
    if editor.context.settled_depths[match.region.anchor.graph] and editor.holds_a_large_constant():
        raise Declined(
            "it lies in an If with a constant condition, where onnxruntime may not load the new nodes: "
            "simplify the model first"
        )
    return result, finished


def check_writable(context: Context, match: Match) -> None:
    """Raises `Declined` where `emit` would, and changes nothing."""
    editor = Editor(context, match.region.anchor)
    try:
        _draft(editor, match)
    finally:
        editor.discard()


def _resize_outputs(editor: Editor, node: ir.Node, shape: Sizes) -> None:
    """Gives the outputs a smaller shape, and so new names. Shape and Size nodes still give the old sizes."""
    context = editor.context
    for value in node.outputs:
        for reader in [use.node for use in value.uses() if context.facts.is_a(use.node, "Shape", "Size")]:
            compute_from_sizes(context, reader)
    for value in node.outputs:
        context.facts[value].shape, value.shape = shape, None
        value.name = editor.value_name()


def emit(context: Context, match: Match) -> list[ir.Node]:
    """Returns the new nodes. Raises `Declined`, with the graph as it was, if they cannot be written here."""
    anchor, target, replaced = match.region.anchor, match.region.last, match.region.nodes_at_any_depth
    editor = Editor(context, anchor)
    try:
        result, finished = _draft(editor, match)
        if match.new_shape is not None:
            _resize_outputs(editor, target, match.new_shape)
        read_before = bound_buffers.inputs_read_by(target)
        if unused_outputs(target.op_type) and finished is not result:
            editor.hand_over(target, result)
            context.changes.released.add(target.outputs[0])
            if not structure.is_needed(target.outputs[0]):
                context.changes.absorbed.add(target)  # it holds a mere stand-in, which no other node may come to share
        written = editor.replace(target, finished)
    finally:
        editor.discard()
    bound_buffers.mark_if_exposed(context.facts, target, read_before)
    context.note_variant(target)

    if match.old_output:
        context.facts.moved[anchor.outputs[0]] = match.old_output(target.outputs[0] if finished is result else result)
        context.facts.known.setdefault(result, Fact(match.element))
    context.changes.absorbed.update(each for each in replaced if each is not target)
    context.changes.released.update(value for each in match.region.feeders for value in each.outputs)
    context.changes.made[target] = [check_key(anchor, index, length) for index, length in match.checks]
    describe(context, target, target.inputs[0] if runs_in_place(target.domain, target.op_type) else None)
    return written
