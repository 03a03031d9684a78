"""To GatherReduce: a reducing scatter whose updates are gathered slices, perhaps times a weight."""

from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined, element_readers
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.emit import Plan
from ascend_onnx.converters.rules.readings.slicing import Slicing, require_sizes, slicing_of
from ascend_onnx.graph.analysis.addressing import GATHERS, Unreadable
from ascend_onnx.graph.analysis.views import Tensor, View
from ascend_onnx.ops.element_types import DTYPES


@dataclass(frozen=True)
class _Gathered:
    node: ir.Node
    slicing: Slicing
    source: View
    index: View


def _producer(context: Context, view: View, scatter: ir.Node, *op_types: str) -> ir.Node | None:
    """The node behind the view, if the scatter can take over its work.

    In another type a product would wrap elsewhere; and from another graph, a branch could skip its index checks.
    """
    facts = context.facts
    node = view.source.value.producer() if isinstance(view.source, Tensor) else None
    if node is None or not facts.is_a(node, *op_types) or node in context.excluded or node.graph is not scatter.graph:
        return None
    return node if facts[node.outputs[0]].type == facts[scatter.outputs[0]].type else None


def _feeds_only(context: Context, value: ir.Value, scatter: ir.Node) -> bool:
    """Whether nothing but the scatter reads the value's elements, directly or through views."""
    pending = [value]
    while pending:
        current = pending.pop()
        if current.is_graph_output():
            return False
        for reader in element_readers(context.facts, current):
            view = context.facts[reader.outputs[0]].view if reader.outputs else None
            if view is not None and isinstance(view.source, Tensor) and view.source.value is value:
                pending.append(reader.outputs[0])
            elif reader is not scatter and reader not in context.absorbed:
                return False
    return True


def _gathered(editor: Editor, scatter: ir.Node, messages: View, dim: int) -> _Gathered | None:
    """None unless the messages are slices along `dim` of some tensor."""
    facts, gather = editor.facts, _producer(editor.context, messages, scatter, *GATHERS)
    if gather is None or facts[gather.outputs[0]].fixed:
        return None
    try:
        slicing = slicing_of(facts, gather)
    except (Declined, Unreadable):
        return None
    data, grid = gather.inputs[0], slicing.grid
    picks = [axis for axis in slicing.picks if grid[axis] != 1]
    if slicing.batched or picks != [messages.axes[dim]]:
        return None
    # Along every other axis the messages must be the source's own, not a broadcast of it.
    along = {each: axis for axis, each in slicing.whole.items()} | {picks[0]: slicing.dim}
    for axis, each in enumerate(messages.axes):
        stretched = messages.shape[axis] != 1 if each is None else axis != dim and messages.stretches(axis)
        if stretched and (each is None or not facts.symbols.agree(grid[each], messages.shape[axis])):
            return None
    table = facts.plain_view(data)
    assert data is not None and table is not None
    for axis in messages.varying:
        if axis != dim:
            editor.require_equal(grid[messages.axes[axis] or 0], messages.shape[axis])
    require_sizes(editor, slicing)
    order = [None if each is None else along[each] for each in messages.axes]
    source = View.of(Tensor(data, table.shape)).arranged(order)
    index = slicing.index.arranged(picks, (messages.shape[dim],))
    index = replace(index, assumes=index.assumes | messages.assumes)
    return _Gathered(gather, slicing, source, index)


def fuse(editor: Editor, scatter: ir.Node, plan: Plan, slicing: Slicing, updates: View, data_order: list[int]) -> bool:
    """Turns an IndexReduce plan, which lacks its source yet, into GatherReduce if the updates allow it."""
    context, facts, dim = editor.context, editor.facts, plan.attributes["dim"]
    picks = [axis for axis in slicing.picks if slicing.grid[axis] != 1]
    if len(picks) != 1 or "GatherReduce" not in context.allowed_ops or plan.element not in DTYPES:
        return False
    messages = updates.arranged(slicing.grid_order(data_order, picks))
    product = _producer(context, messages, scatter, "Mul")
    # (gathered, weight). onnxruntime need not round a float16 product, so that one stays where it is.
    readings: list[tuple[View | None, View | None]] = [(messages, None)]
    if (
        product is not None
        and plan.element != ir.DataType.FLOAT16
        and _feeds_only(context, product.outputs[0], scatter)
    ):
        shape = facts[product.outputs[0]].shape or ()
        views = [view and facts.current(view) for view in map(facts.plain_view, product.inputs)]
        left, right = (view and messages.through(view.broadcast(shape)) for view in views)
        # Where both factors are gathered, the wider one is worth more.
        readings = sorted([(left, right), (right, left)], key=lambda pair: -len(pair[0].varying) if pair[0] else 0)
    for gathered, weight in readings:
        if gathered is None or (found := _gathered(editor, scatter, gathered, dim)) is None:
            continue
        source, source_index = editor.tensor(found.source, plan.element), editor.indices(found.index)
        # The kernel compares the two indices' lengths, and the source's shape with the data's.
        editor.equalities.give(editor.built_size(found.index, 0), editor.built_size(slicing.index, picks[0]))
        for axis in set(range(len(data_order))) - {dim}:
            editor.equalities.give(slicing.data[data_order[axis]], found.source.shape[axis])
        if weight is None:
            factor = editor.constant(np.ones((), DTYPES[plan.element]))
        else:
            factor = editor.compact(weight, plan.element)
        plan.op, plan.inputs = "GatherReduce", [*plan.inputs, source, source_index, factor]
        plan.checks.append((found.slicing.index, found.slicing.data[found.slicing.dim]))
        plan.feeders = [found.node] if weight is None or product is None else [found.node, product]
        return True
    return False
