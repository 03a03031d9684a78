"""Reads a tensor as rows of a table, perhaps each times a weight."""

from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, element_readers
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.addressing import plain_gather_axis
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.views import View
from ascend_onnx.ops.element_types import FLOAT16


@dataclass(frozen=True)
class Lookup:
    table: ir.Value  # a matrix
    ids: View
    weights: View | None  # over the axes of `ids`, and perhaps larger by broadcasting
    nodes: tuple[ir.Node, ...]


def _gathered(context: Context, value: ir.Value | None, reader: ir.Node) -> Lookup | None:
    facts, node = context.facts, None if value is None else value.producer()
    if node is None or not _feeds_only(context, node, reader) or plain_gather_axis(facts, node) != 0:
        return None
    table, ids = node.inputs[0], facts.view(node.inputs[1])
    if table is None or ids is None or len(facts[table].shape or ()) != 2 or facts[value].fixed:
        return None
    return Lookup(table, ids, None, (node,))


def _feeds_only(context: Context, node: ir.Node, reader: ir.Node) -> bool:
    """Whether the rows need not exist once `reader` is gone. Its bodies count as part of it."""
    rows, inside = node.outputs[0], set(structure.with_bodies(reader))
    is_free = node.graph is reader.graph and node not in context.excluded and not rows.is_graph_output()
    return is_free and inside.issuperset(element_readers(context.facts, rows))


def _weighted(facts: Facts, rows: Lookup, node: ir.Node, factor: ir.Value | None) -> Lookup | None:
    shape, view = facts[node.outputs[0]].shape or (), facts.view(factor)
    if view is None or len(shape) != len(rows.ids.shape) + 1 or shape[-1] != (facts[rows.table].shape or ())[1]:
        return None
    view = view.broadcast(shape)
    if view.axes[-1] is not None:
        return None
    return replace(rows, weights=view.arranged(range(len(shape) - 1)), nodes=(*rows.nodes, node))


def lookup_of(context: Context, value: ir.Value, reader: ir.Node) -> Lookup | None:
    """None unless only `reader` needs these rows."""
    facts, node = context.facts, value.producer()
    # onnxruntime may or may not round a float16 product.
    if node is None or not facts.is_a(node, "Mul") or facts[value].type == FLOAT16:
        return _gathered(context, value, reader)
    for rows, factor in (node.inputs, node.inputs[::-1]) if _feeds_only(context, node, reader) else ():
        if rows is not factor and (found := _gathered(context, rows, node)) is not None:
            return _weighted(facts, found, node, factor)
    return None


def masked_lookup_of(context: Context, value: ir.Value, reader: ir.Node) -> Lookup | None:
    """`where(mask, rows, 0)`. In a sum, that is a product with the mask, provided that the table is finite."""
    facts, node = context.facts, value.producer()
    if node is None or not facts.is_a(node, "Where") or not _feeds_only(context, node, reader):
        return None
    zero, rows = facts.scalar(node.inputs[2]), _gathered(context, node.inputs[1], node)
    if zero is None or zero != 0 or rows is None:
        return None
    table = facts.array(facts.view(rows.table), rows.table)
    return _weighted(facts, rows, node, node.inputs[0]) if table is not None and np.isfinite(table).all() else None
