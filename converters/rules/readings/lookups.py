"""Reads a tensor as rows of a table, perhaps each times a weight."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, element_readers
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.addressing import plain_gather_axis
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.views import View
from ascend_onnx.ops.domain.bag_bodies import REDUCE_OPS
from ascend_onnx.ops.element_types import DTYPES, FLOAT16

MODES = {op_type: mode for mode, op_type in REDUCE_OPS.items()}


@dataclass(frozen=True)
class Lookup:
    table: ir.Value  # a matrix
    ids: View
    weights: View | None  # over the axes of `ids`, and perhaps larger by broadcasting
    nodes: tuple[ir.Node, ...]


def reduced_axes(facts: Facts, node: ir.Node) -> list[int] | None:
    """None unless they are constant and given."""
    axes = facts.attribute(node, "axes") if len(node.inputs) < 2 else facts[node.inputs[1]].items
    axes = [] if axes is None else list(getattr(axes, "flat", axes))
    return axes if axes and all(isinstance(each, int) for each in axes) else None


def bag_inputs(
    editor: Editor,
    element: int | None,
    table: ir.Value,
    ids: ir.Value,
    bounds: Sequence[ir.Value],
    weights: ir.Value | None,
) -> list[ir.Value]:
    """EmbeddingBag's inputs, with empty ones for the bounds of padded bags, and for no weights."""
    no_bounds, no_weights = np.zeros(0, np.int64), np.zeros(0, DTYPES[element or 0])
    return [table, ids, *(bounds or [editor.constant(no_bounds)] * 2), weights or editor.constant(no_weights)]


def _maker(context: Context, value: ir.Value | None, reader: ir.Node) -> tuple[ir.Node, ...]:
    """The node that computes the value, and then its copies. Empty unless they all may go once `reader` has."""
    facts, found = context.facts, deque[ir.Node]()
    while value is not None and (node := value.producer()) is not None:
        if node.graph is not reader.graph or node in context.excluded or value.is_graph_output():
            break
        own, unread = set(structure.with_bodies(reader)), set[ir.Node]()
        for other in (each for each in element_readers(facts, value) if each not in own):
            # Exporters leave copies that nothing reads.
            if not facts.is_a(other, "Identity") or structure.is_needed(other.outputs[0]):
                return ()
            unread.add(other)
        found.extendleft(reversed((node, *sorted(unread, key=structure.label))))
        is_copy = facts.is_a(node, "Identity", "Cast") and facts[node.inputs[0]].type == facts[value].type != FLOAT16
        if not is_copy:
            return tuple(found)
        value, reader = node.inputs[0], node
    return ()


def _gathered(context: Context, value: ir.Value | None, reader: ir.Node) -> Lookup | None:
    facts, nodes = context.facts, _maker(context, value, reader)
    if not nodes or plain_gather_axis(facts, nodes[0]) != 0:
        return None
    table, ids = nodes[0].inputs[0], facts.view(nodes[0].inputs[1])
    if table is None or ids is None or len(facts[table].shape or ()) != 2 or facts[value].fixed:
        return None
    return Lookup(table, ids, None, nodes)


def _weighted(facts: Facts, rows: Lookup, nodes: tuple[ir.Node, ...], factor: ir.Value | None) -> Lookup | None:
    shape, view = facts[nodes[0].outputs[0]].shape or (), facts.view(factor)
    if view is None or len(shape) != len(rows.ids.shape) + 1 or shape[-1] != (facts[rows.table].shape or ())[1]:
        return None
    view = view.broadcast(shape)
    if view.axes[-1] is not None:
        return None
    is_one = facts.scalar(factor) == 1
    return replace(rows, weights=None if is_one else view.arranged(range(len(shape) - 1)), nodes=(*rows.nodes, *nodes))


def lookup_of(context: Context, value: ir.Value, reader: ir.Node) -> Lookup | None:
    """None unless only `reader` needs these rows."""
    facts, nodes = context.facts, _maker(context, value, reader)
    # onnxruntime may or may not round a float16 product.
    if not nodes or not facts.is_a(product := nodes[0], "Mul") or facts[value].type == FLOAT16:
        return _gathered(context, value, reader)
    for rows, factor in (product.inputs, product.inputs[::-1]):
        if rows is not factor and (found := _gathered(context, rows, product)) is not None:
            return _weighted(facts, found, nodes, factor)
    return None


def masked_lookup_of(context: Context, value: ir.Value, reader: ir.Node) -> Lookup | None:
    """`where(mask, rows, 0)`. In a sum, that is a product with the mask, provided that the table is finite."""
    facts, nodes = context.facts, _maker(context, value, reader)
    if not nodes or not facts.is_a(node := nodes[0], "Where"):
        return None
    zero, rows = facts.scalar(node.inputs[2]), _gathered(context, node.inputs[1], node)
    if zero is None or zero != 0 or rows is None:
        return None
    table = facts.array(facts.view(rows.table), rows.table)
    return _weighted(facts, rows, nodes, node.inputs[0]) if table is not None and np.isfinite(table).all() else None
