"""Reads coordinates, a Slice or a Gather as taking evenly spaced positions along an axis."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.rules.readings.slicing import Pairs
from ascend_onnx.graph.analysis.addressing import plain_gather_axis
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.graph.analysis.transfers.rearranging import slice_bounds
from ascend_onnx.graph.analysis.transfers.step import Step, Unknown
from ascend_onnx.graph.analysis.views import Constant, Iota, Tensor, View
from ascend_onnx.ops.domain.builder import END
from ascend_onnx.ops.domain.definition import Size

_INT32_END = 2**31 - 1  # onnxruntime reads it as "to the end"


@dataclass(frozen=True)
class Span:
    """As Slice reads its bounds; or with `listed`, from index `start` to index `end`, which must both exist."""

    start: Size = 0
    end: Size = END
    step: int = 1
    listed: bool = False

    def bounds(self, editor: Editor, length: Size) -> tuple[ir.Value, ir.Value]:
        """The start and the end for a Slice."""
        if not self.listed:
            return editor.size(self.start), editor.size(self.end)
        positions = editor.count_up(editor.size(length))
        first = editor.op("Gather", positions, editor.size(self.start))
        last = first if self.end == self.start else editor.op("Gather", positions, editor.size(self.end))
        return first, editor.op("Add", last, 1)


WHOLE = Span()


def _of_range(positions: range, length: int) -> Span:
    """One spelling for the same positions."""
    if len(positions) == length:
        return WHOLE
    return (
        Span(positions[0], positions[-1] + 1, positions.step if len(positions) > 1 else 1) if positions else Span(0, 0)
    )


def sliced(start: Size, end: Size, step: int, length: Size) -> Span | None:
    if step < 1:
        return None
    end = END if end == length or (is_static(end) and (end == _INT32_END or end >= 2**62)) else end
    if all(map(is_static, (start, end, length))):
        return _of_range(range(length)[start:end:step], length)
    return Span(start, end, step)


def _listed(first: Size, last: Size, step: int, length: Size) -> Span | None:
    if not all(map(is_static, (first, last))):
        return Span(first, last, step, listed=True)
    if first < 0 <= last:
        return None  # they wrap around
    if not is_static(length):
        return Span(first, last, step, listed=True)
    return (
        _of_range(range(first % length, last % length + 1, step), length) if -length <= first <= last < length else None
    )


def spans_taken(facts: Facts, node: ir.Node | None) -> tuple[dict[int, Span], int | None] | None:
    """Of a Slice, or a Gather by one number: the span on each axis that it cuts, and the axis that it drops."""
    if node is None or not facts.is_a(node, "Slice", "Gather") or (shape := facts[node.inputs[0]].shape) is None:
        return None
    if node.op_type == "Gather":
        axis, index = plain_gather_axis(facts, node), facts.number(node.inputs[1])
        span = None if axis is None or index is None else _listed(index, index, 1, shape[axis])
        return None if axis is None or span is None or facts[node.inputs[1]].shape != () else ({axis: span}, axis)
    try:
        bounds = slice_bounds(Step(facts, node))
    except Unknown:
        return None
    spans = {axis: span for axis, each in bounds.items() if (span := sliced(*each, shape[axis])) is not None}
    return (spans, None) if len(spans) == len(bounds) else None


def _constant_span(facts: Facts, coordinate: View, indices: ir.Value, length: Size) -> Span | None:
    array = facts.array(coordinate, indices)
    if array is None or array.size == 0:
        return None
    numbers = array.reshape(-1).astype(np.int64)
    first, last, steps = int(numbers[0]), int(numbers[-1]), set(np.diff(numbers).tolist()) or {1}
    return _listed(first, last, min(steps), length) if len(steps) == 1 and min(steps) > 0 and first <= last else None


def _counted_length(facts: Facts, value: ir.Value | None) -> Size:
    """None unless the value is a vector that counts up from 0."""
    view = facts.view(value)
    is_plain = view is not None and view == View.of(view.source) and len(view.shape) == 1
    return view.shape[0] if view is not None and is_plain and view.counts_from() == (0, 0) else None


def span_of(facts: Facts, coordinate: View, indices: ir.Value, length: Size) -> tuple[Span, Pairs] | None:
    """The positions in a coordinate that varies along one axis at most, and the sizes that must then be equal."""
    source = coordinate.source
    if isinstance(source, Iota) and source.is_plain and facts.symbols.agree(source.length, length):
        return WHOLE, ((source.length, length),)
    maker = facts.maker(source.value, "Slice") if isinstance(source, Iota | Tensor) else None
    if maker is not None:
        counted, taken = _counted_length(facts, maker.inputs[0]), spans_taken(facts, maker)
        if counted is not None and taken is not None and facts.symbols.agree(counted, length):
            return taken[0].get(0, WHOLE), ((counted, length),)
    if isinstance(source, Constant | Iota):
        span = _constant_span(facts, coordinate, indices, length)
    else:
        index = facts.number(source.value) if isinstance(source, Tensor) and coordinate.uniform else None
        span = None if index is None else _listed(index, index, 1, length)
    return None if span is None else (span, ())
