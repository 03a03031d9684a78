"""Reads a Gather, a GatherND, a GatherElements or a Slice as a pick of some rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.rules.readings.slicing import Slicing, slicing_of
from ascend_onnx.graph.analysis.addressing import Unreadable
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static, product
from ascend_onnx.graph.analysis.transfers.rearranging import slice_bounds, slice_range
from ascend_onnx.graph.analysis.transfers.step import Step, Unknown
from ascend_onnx.ops.domain.definition import Size, Sizes
from ascend_onnx.ops.element_types import Array

FEW_ROWS = 8  # so many are taken to be fewer than an axis of open length has
_MOST_LISTED = 1 << 16
_MOST_STEPS = 6


@dataclass(frozen=True)
class Pick:
    node: ir.Node
    axis: int
    shape: Sizes  # of what takes the place of that axis
    # The positions as an int64 vector, or with `batch` as a matrix. Some may be negative, or out of range.
    positions: Callable[[Editor], ir.Value]
    listed: Array | None = None  # the same, if they are constant
    most: int | None = None  # how many there can be, for estimates
    batch: int | None = None  # the axis along which they change
    # The bounds of a Slice on its other axes.
    other_cuts: tuple[tuple[int, tuple[int, int, int]], ...] = ()

    @property
    def data(self) -> ir.Value:
        assert self.node.inputs[0] is not None
        return self.node.inputs[0]

    @property
    def count(self) -> Size:
        return product(self.shape)


def _of_slicing(context: Context, slicing: Slicing) -> Pick | None:
    order = slicing.grid_order(range(len(slicing.data)), slicing.picks)
    if order != list(range(len(slicing.grid))) or len(slicing.batched) > 1:
        return None
    batch = next(iter(slicing.batched), None)
    shape = tuple(slicing.grid[axis] for axis in slicing.picks)
    index = slicing.index.arranged([*(slicing.whole[each] for each in slicing.batched), *slicing.picks])
    count = product(shape)
    most = count if is_static(count) else None
    array = index.array() if batch is None and most is not None and most <= _MOST_LISTED else None
    listed = None if array is None else np.broadcast_to(array, shape).reshape(-1).astype(np.int64)

    def positions(editor: Editor) -> ir.Value:
        editor.require_equal(*slicing.must_equal)
        if listed is not None:
            return editor.constant(listed)
        given = editor.tensor(index, int(ir.DataType.INT64))
        return editor.flatten(given) if batch is None else editor.op("Flatten", given, axis=1)

    return None if count is None else Pick(slicing.node, slicing.dim, shape, positions, listed, most, batch)


def _is_negated(facts: Facts, value: ir.Value | None) -> bool:
    for _ in range(_MOST_STEPS):
        if (node := facts.maker(value, "Neg", "Cast", "Identity", "Reshape", "Unsqueeze", "Squeeze")) is None:
            break
        if node.op_type == "Neg":
            return True
        value = node.inputs[0]
    return False


def _most_in_slice(step: Step, start: Size, end: int, stride: int) -> int | None:
    """Whatever the length of the axis."""
    if not is_static(start):
        is_tail = stride == 1 and end >= 2**31 - 1 and _is_negated(step.facts, step.input(1))
        return FEW_ROWS if is_tail else None  # `x[-n:]`. It never takes more than there is, and mostly one.
    if stride > 0 and start < 0:
        return len(range(start, min(end, 0), stride))
    return len(range(start, end, stride)) if (start < 0) == (end < 0) else None


def _of_slice(context: Context, node: ir.Node) -> Pick | None:
    step, result = Step(context.facts, node), context.facts[node.outputs[0]].shape
    bounds, shape = slice_bounds(step), step.shape(0)
    if result is None or not (cuts := [(axis, each) for axis, each in bounds.items() if result[axis] != shape[axis]]):
        return None
    (axis, (start, end, stride)), *others = cuts
    if not all(is_static(size) for _, each in others for size in each) or not is_static(end):
        return None
    if stride < 0 and end >= 2**31 - 1:  # onnxruntime reads that as "to the start"
        return None
    is_listed = all(map(is_static, (shape[axis], start, result[axis]))) and result[axis] <= _MOST_LISTED
    listed = np.array(slice_range(shape[axis], start, end, stride), np.int64) if is_listed else None

    def positions(editor: Editor) -> ir.Value:
        if listed is not None:
            return editor.constant(listed)
        return editor.op("Slice", editor.count_up(editor.size(shape[axis])), editor.size(start), [end], [0], [stride])

    most = _most_in_slice(step, start, end, stride) if listed is None else len(listed)
    return Pick(node, axis, (result[axis],), positions, listed, most, other_cuts=tuple(others))


def pick_of(context: Context, node: ir.Node) -> Pick | None:
    if not context.facts.is_a(node, "Gather", "GatherND", "GatherElements", "Slice"):
        return None
    try:
        return _of_slice(context, node) if node.op_type == "Slice" else _of_slicing(context, slicing_of(context, node))
    except (Declined, Unknown, Unreadable):
        return None
