"""To GatherReduce: a reducing scatter whose updates are gathered slices, perhaps times a weight."""

from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined, element_readers
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match
from ascend_onnx.converters.rules.readings.slicing import Pairs, Slicing, slicing_of
from ascend_onnx.converters.rules.readings.writes import Write
from ascend_onnx.graph.analysis.addressing import GATHERS, Unreadable
from ascend_onnx.graph.analysis.sizes import is_static, product
from ascend_onnx.graph.analysis.views import Tensor, View
from ascend_onnx.ops.element_types import DTYPES

_LEAST_WIDE_ROW = 32  # elements


@dataclass(frozen=True)
class _Gathered:
    slicing: Slicing
    source: View
    index: View
    must_equal: Pairs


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
            elif reader is not scatter and reader not in context.changes.absorbed:
                return False
    return True


def _gathered(context: Context, scatter: ir.Node, messages: View, dim: int) -> _Gathered | None:
    """None unless the messages are slices along `dim` of some tensor."""
    facts, gather = context.facts, _producer(context, messages, scatter, *GATHERS)
    if gather is None or facts[gather.outputs[0]].fixed:
        return None
    try:
        slicing = slicing_of(context, gather)
    except (Declined, Unreadable):
        return None
    data, grid, picks = gather.inputs[0], slicing.grid, slicing.long_picks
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
    widths = [(grid[messages.axes[axis] or 0], messages.shape[axis]) for axis in messages.varying if axis != dim]
    order = [None if each is None else along[each] for each in messages.axes]
    source = View.of(Tensor(data, table.shape)).arranged(order)
    index = slicing.index.arranged(picks, (messages.shape[dim],))
    index = replace(index, assumes=index.assumes | messages.assumes)
    return _Gathered(slicing, source, index, (*widths, *slicing.must_equal))


def _fused(write: Write, found: _Gathered, weight: View | None, *others: ir.Node) -> Match:
    slicing = write.slicing

    def messages(editor: Editor) -> list[ir.Value]:
        editor.require_equal(*found.must_equal)
        source, source_index = editor.tensor(found.source, write.element), editor.indices(found.index)
        # The kernel compares the two indices' lengths, and the source's shape with the data's.
        count = editor.built_size(slicing.index, slicing.long_picks[0])
        editor.equalities.give(editor.built_size(found.index, 0), count)
        for at, axis in enumerate(write.order):
            if at != write.dim:
                editor.equalities.give(slicing.data[axis], found.source.shape[at])
        one = np.ones((), DTYPES[write.element or 0])
        return [source, source_index, editor.compact(weight, write.element) if weight else editor.constant(one)]

    scatter = write.as_match("GatherReduce", messages)
    region = replace(scatter.region, feeders=(found.slicing.node, *others))
    return replace(scatter, region=region, checks=(*scatter.checks, found.slicing.check))


def match(context: Context, write: Write, *, any_weight: bool = True) -> Match | None:
    facts, slicing, scatter = context.facts, write.slicing, write.slicing.node
    if write.reduction == "none" or len(slicing.long_picks) != 1:
        return None
    if "GatherReduce" not in context.allowed_ops or write.element not in DTYPES:
        return None
    messages = write.updates.arranged(slicing.grid_order(write.order, slicing.long_picks))
    if (found := _gathered(context, scatter, messages, write.dim)) is not None:
        return _fused(write, found, None)
    weighting = _producer(context, messages, scatter, "Mul")
    # onnxruntime need not round a float16 product, so that one stays where it is.
    if (
        weighting is None
        or write.element == ir.DataType.FLOAT16
        or not _feeds_only(context, weighting.outputs[0], scatter)
    ):
        return None
    shape = facts[weighting.outputs[0]].shape or ()
    views = [view for view in map(facts.plain_view, weighting.inputs) if view is not None]
    factors = [messages.through(facts.current(view).broadcast(shape)) for view in views]
    # Where both factors are gathered, the wider one is worth more.
    factors.sort(key=lambda view: -len(view.varying))
    for gathered, weight in (factors, factors[::-1]) if len(factors) == 2 else ():
        is_allowed = any_weight or len(weight.shape) - 1 not in weight.varying
        if is_allowed and (found := _gathered(context, scatter, gathered, write.dim)) is not None:
            return _fused(write, found, weight, weighting)
    return None


def match_wide_rows(context: Context, write: Write) -> Match | None:
    """With a weight for each row or head, this kernel beats a fused region, even one that also computes the weights."""
    width = product(write.slicing.data[write.slicing.dim + 1 :])
    return None if is_static(width) and width < _LEAST_WIDE_ROW else match(context, write, any_weight=False)
