"""A one-hot tensor times a constant table picks rows of the table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine import float16
from ascend_onnx.converters.engine.context import Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.graph.analysis.evaluate import has_negative_zero


@dataclass(frozen=True)
class Lookup:
    table: ir.Value
    finish: Callable[[ir.Value], ir.Value] | None


def rows_of(editor: Editor, product: ir.Node, hot: ir.Value) -> Lookup | None:
    """`hot` is 1 and 0 along its last axis. None unless `product` gives exactly one row for each index."""
    facts = editor.facts
    if product.op_type not in ("MatMul", "Gemm") or product.inputs[0] is not hot:
        return None
    weights, bias = (*product.inputs[1:], None)[:2]
    plain = {"alpha": 1.0, "beta": 1.0, "transA": 0}
    if weights is None or any(facts.attribute(product, name, usual) != usual for name, usual in plain.items()):
        return None
    shape, hot_shape, transposed = facts[weights].shape, facts[hot].shape, facts.attribute(product, "transB", 0)
    if shape is None or len(shape) != 2 or not hot_shape or hot_shape[-1] != shape[bool(transposed)]:
        return None
    # 0 times an infinity or NaN is NaN, and would reach every row.
    table = facts.array(facts.view(weights), weights)
    if table is None or not np.isfinite(table).all() or (table.shape != shape and facts[weights].stored is None):
        return None
    if not float16.can_absorb(editor.context, product) or (bias is not None and table.dtype.itemsize < 4):
        return None
    if product.op_type == "Gemm" and (len(hot_shape) != 2 or bias is hot):
        return None
    try:
        editor.context.permit("GatherV2", facts[hot].type, {})
    except Declined:
        return None
    # The sum starts at 0.0, so a -0.0 comes out as 0.0.
    if transposed or has_negative_zero(table):
        table = np.broadcast_to(table, shape)
        weights = editor.constant((table.T if transposed else table) + table.dtype.type(0))
    return Lookup(weights, None if bias is None else lambda rows: editor.op("Add", rows, bias))
