"""Which rows to compute for those that are picked.

A row keeps its bits only if onnxruntime computes it by the same code, and that can take more rows.
"""

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.ops.domain.definition import Size

_SQRT_LANES = 4
_TAIL = _SQRT_LANES - 1
MOST_FOR_A_TAIL = 2 * _TAIL


def repeated_to(editor: Editor, positions: ir.Value, axis: int, count: int, wanted: int) -> ir.Value:
    return editor.op("Gather", positions, np.arange(wanted) % count, axis=axis)


def one_or_several(editor: Editor, positions: ir.Value, axis: int, count: Size, length: Size) -> ir.Value:
    """The first position alone if there is only one row, and otherwise all, and at least two.

    onnxruntime multiplies a single row by another kernel, which rounds differently.
    """
    rows = editor.size(length)
    if count == 1 and editor.opset < 10:
        zeros = editor.op("Slice", editor.filled(rows, 0), starts=[0], ends=[2])
        return editor.op("Gather", positions, zeros, axis=axis)
    if count != 1:
        positions = editor.op("Gather", editor.count_up(rows), positions)  # checks those that may be dropped
        rows = editor.op("Where", editor.op("Equal", rows, 1), 1, editor.greatest(editor.size(count), 2))
    return editor.op("Slice", editor.op("Concat", positions, positions, axis=axis), [0], rows, [axis])


def with_the_same_tail(
    editor: Editor, positions: ir.Value, axis: int, count: Size, length: Size
) -> tuple[ir.Value, ir.Value]:
    """The rows to compute, and where each picked row is among those.

    onnxruntime 1.20 approximates Sqrt in vectors of four, and computes the elements after the last one exactly. So
    the picked rows are followed by the last three or more, to a number that leaves the same remainder. A picked row
    that is among the last three is read from there. If that makes no fewer rows, all are computed.
    """
    whole, picks = editor.size(length), editor.size(count)
    checked = editor.op("Gather", editor.count_up(whole), positions)
    spare = editor.greatest(editor.op("Sub", whole, editor.op("Add", picks, _TAIL)), 0)
    dropped = editor.op("Mul", editor.op("Div", spare, _SQRT_LANES), _SQRT_LANES)
    drops_some = editor.op("Less", 0, dropped)

    slots = editor.count_up(editor.op("Sub", whole, dropped))
    holds_a_pick = editor.op("And", editor.op("Less", slots, picks), drops_some)
    listed = checked if axis else editor.join(checked, [0])  # a slice may be empty
    own = editor.op("Gather", listed, editor.op("Mul", slots, editor.int64(holds_a_pick)), axis=axis)
    computed = editor.op("Where", holds_a_pick, own, editor.op("Add", slots, dropped))

    is_early = editor.op("And", editor.op("Less", editor.op("Add", checked, _TAIL), whole), drops_some)
    return computed, editor.op("Where", is_early, editor.count_up(picks), editor.op("Sub", checked, dropped))


def picked_or_all(editor: Editor, index: ir.Value, rows: ir.Value) -> tuple[ir.Value, ir.Value]:
    """As `with_the_same_tail`. Each run computes the picked rows, or else all of them if those are fewer."""
    count = editor.op("Shape", index)
    takes_all = editor.int64(editor.op("Less", rows, count))

    def either(first: ir.Value, second: ir.Value, second_count: ir.Value) -> ir.Value:
        end = editor.op("Add", count, editor.op("Mul", takes_all, second_count))
        return editor.op("Slice", editor.join(first, second), editor.op("Mul", takes_all, count), end)

    return either(index, editor.count_up(rows), rows), either(editor.count_up(count), index, count)
