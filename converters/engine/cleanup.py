"""Removes what the rewrites have left without a reader, and nothing else."""

from collections.abc import Container, Hashable
from contextlib import suppress

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor, detach
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.addressing import GATHERS, SCATTERS, Unreadable, addressing_of
from ascend_onnx.graph.analysis.sizes import AxisOf, is_static, symbols_in
from ascend_onnx.graph.analysis.transfers.elementwise import ELEMENTWISE
from ascend_onnx.graph.analysis.views import View
from ascend_onnx.graph.walk import RANDOM_OPS
from ascend_onnx.ops.domain.definition import Size

# Where only its shape is still read, one of these gives way to arithmetic on sizes.
_INTERMEDIATES = (
    *("Expand", "Tile", "Unsqueeze", "Squeeze", "Reshape", "Transpose", "Slice", "Identity", "ConstantOfShape"),
    *(*GATHERS, *ELEMENTWISE),
)


def _bounds(index: View) -> tuple[int, int] | None:
    """A constant index's lowest and highest number."""
    array = index.array()
    if array is None:
        return None
    if array.size == 0:
        return 0, -1  # in range for any length
    return int(array.min()), int(array.max())


def check_key(node: ir.Node, index: View, length: Size) -> Hashable:
    """Identifies a node's check of its indices. Two nodes with equal keys reject the same inputs."""
    return node.graph, _bounds(index) or index.source, length


def _rejects_indices(context: Context, checked: Container[Hashable], node: ir.Node) -> bool:
    """Whether the node may be the only one to reject a bad index, and so must stay even if nothing reads it."""
    if node in context.changes.absorbed or node.op_type not in (*GATHERS, *SCATTERS):
        return False
    if node in context.changes.made:
        return True
    try:
        addressing = addressing_of(context.facts, node)
    except Unreadable:
        return True
    for axis, (index, length) in enumerate(zip(addressing.coordinates, addressing.data, strict=True)):
        bounds = _bounds(index)
        in_range = bounds is not None and is_static(length) and -length <= bounds[0] and bounds[1] < length
        if axis not in addressing.paired and not in_range and check_key(node, index, length) not in checked:
            return True
    return False


def _is_understood(context: Context, node: ir.Node) -> bool:
    is_new_standard_node = node in context.changes.made and node.domain == ""
    return node in context.changes.absorbed or is_new_standard_node or context.facts.is_a(node, node.op_type)


def _dispensable(context: Context, checked: Container[Hashable], node: ir.Node) -> bool:
    return all(
        _is_understood(context, each)
        and each not in context.kept
        and each.op_type not in RANDOM_OPS
        and not _rejects_indices(context, checked, each)
        for each in structure.with_bodies(node)
    )


def compute_from_sizes(context: Context, reader: ir.Node) -> None:
    """Makes a Shape or Size node give the same without reading its input."""
    editor, items = Editor(context, reader), context.facts[reader.outputs[0]].items
    try:
        if items is None:
            raise Declined("one of its sizes cannot be recomputed")
        sizes = editor.shape(tuple(items.flat))
        editor.replace(reader, sizes if items.ndim else editor.scalar(sizes))
    finally:
        editor.discard()


def _recompute_shapes(context: Context, value: ir.Value) -> None:
    """If only the value's shape is read, has its readers get those sizes elsewhere, so that the value can go."""
    facts = context.facts
    readers = [use.node for use in value.uses()]
    if not all(facts.is_a(each, "Shape", "Size") and each not in context.excluded for each in readers):
        return
    results = [items for each in readers if (items := facts[each.outputs[0]].items) is not None]
    origins = [facts.symbols.origins.get(each) for items in results for size in items.flat for each in symbols_in(size)]
    own = any(each is None or (isinstance(each, AxisOf) and each.value is value) for each in origins)
    if own or len(results) < len(readers) or facts[value].shape is None:
        return
    for reader in readers:
        with suppress(Declined):
            compute_from_sizes(context, reader)


def _sweep(context: Context, checked: Container[Hashable], graph: ir.Graph) -> None:
    released, dead = context.changes.released, list[ir.Node]()
    for node in reversed(list(graph)):
        outputs = node.outputs
        if any(each in released for each in outputs) and not any(each.is_graph_output() for each in outputs):
            is_absorbed = node in context.changes.absorbed and node.op_type not in ("TopK", "Loop")
            is_intermediate = is_absorbed or node.op_type in _INTERMEDIATES
            if is_intermediate and any(each.uses() for each in outputs) and _dispensable(context, checked, node):
                for output in outputs:
                    _recompute_shapes(context, output)
            if not any(each.uses() for each in outputs) and _dispensable(context, checked, node):
                released.update(structure.values_read_by(node))
                detach(node)
                dead.append(node)
                continue
            if context.facts.is_a(node, "Shape") and node.inputs[0] is not None:
                released.add(node.inputs[0])  # exporters build whole tensors only to take their shape
        for body in structure.subgraphs(node):
            _sweep(context, checked, body)
    graph.remove(dead)  # all at once, since each call looks at all of the graph's outputs
    for name, value in list(graph.initializers.items()):
        if value in released and not (value.uses() or value.is_graph_input() or value.is_graph_output()):
            del graph.initializers[name]


def remove_dead_nodes(context: Context) -> None:
    checked = {key for keys in context.changes.made.values() for key in keys}
    for root in structure.roots(context.model):
        _sweep(context, checked, root)
