"""To GatherV2: a one-hot tensor times a constant table, which picks rows of the table."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine import float16
from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match
from ascend_onnx.converters.rules.readings.hot import Hot
from ascend_onnx.graph.analysis.evaluate import has_negative_zero
from ascend_onnx.ops.domain.definition import Spelling


def _product_after(context: Context, hot: Hot) -> ir.Node | None:
    """The plain matrix product of ones and zeros along the last axis, if nothing else reads them."""
    product = context.sole_reader(hot.value)
    if product is None or product.op_type not in ("MatMul", "Gemm") or product.inputs[0] is not hot.value:
        return None
    levels = ((hot.on, 1), (hot.off, 0))
    if not hot.is_last or not all(isinstance(level, np.ndarray) and level == number for level, number in levels):
        return None
    plain = {"alpha": 1.0, "beta": 1.0, "transA": 0}
    is_plain = all(context.facts.attribute(product, name, usual) == usual for name, usual in plain.items())
    return product if is_plain and float16.can_absorb(context, product) else None


def match(context: Context, hot: Hot) -> Match | None:
    facts, product = context.facts, _product_after(context, hot)
    if product is None:
        return None
    weights, bias = (*product.inputs[1:], None)[:2]
    shape, hot_shape, transposed = facts[weights].shape, facts[hot.value].shape, facts.attribute(product, "transB", 0)
    if shape is None or len(shape) != 2 or not hot_shape or hot_shape[-1] != shape[bool(transposed)]:
        return None
    # 0 times an infinity or NaN is NaN, and would reach every row.
    table = facts.array(facts.view(weights), weights)
    if table is None or not np.isfinite(table).all() or (table.shape != shape and facts[weights].stored is None):
        return None
    if bias is not None and table.dtype.itemsize < 4:
        return None
    if product.op_type == "Gemm" and (len(hot_shape) != 2 or bias is hot.value):
        return None
    attributes = {"axis": 0, "wrap_negative": hot.wrap_negative, "strict": hot.strict}
    attributes["spelling"] = int(Spelling.SLICES if hot.strict else Spelling.GENERAL)
    try:
        context.permit("GatherV2", facts[hot.value].type, attributes)
    except Declined:
        return None

    def inputs(editor: Editor) -> list[ir.Value | None]:
        rows = weights
        # The sum starts at 0.0, so a -0.0 comes out as 0.0.
        if transposed or has_negative_zero(table):
            whole = np.broadcast_to(table, shape)
            rows = editor.constant((whole.T if transposed else whole) + table.dtype.type(0))
        return [rows, hot.indices(editor)]

    return Match(
        replace(hot.region, followers=(*hot.region.followers, product)),
        "GatherV2",
        facts[hot.value].type,
        inputs,
        attributes,
        checks=hot.checks,
        epilogue=None if bias is None else lambda editor, rows: editor.op("Add", rows, bias),
    )
