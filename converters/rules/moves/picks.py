"""Reads a Gather, a GatherND, a GatherElements or a Slice as a pick of some rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.rules.readings.slicing import Slicing, slicing_of
from ascend_onnx.graph.analysis.addressing import Unreadable
from ascend_onnx.graph.analysis.sizes import is_static, product
from ascend_onnx.graph.analysis.transfers.rearranging import slice_bounds, slice_range
from ascend_onnx.graph.analysis.transfers.step import Step, Unknown
from ascend_onnx.ops.domain.definition import Size, Sizes
from ascend_onnx.ops.element_types import Array

_MOST_LISTED = 1 << 16


@dataclass(frozen=True)
class Pick:
    node: ir.Node
    axis: int
    shape: Sizes  # of what takes the place of that axis
    # The positions as an int64 vector, or with `batch` as a matrix. Some may be negative, or out of range.
    positions: Callable[[Editor], ir.Value]
    listed: Array | None = None  # the same, if they are constant
    most: int | None = None  # how many there can be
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


def _most_in_slice(start: int, end: int, stride: int) -> int | None:
    """Whatever the length of the axis."""
    if stride < 0:
        return None
    if start < 0:
        return len(range(start, min(end, 0), stride))
    return len(range(start, end, stride)) if end >= 0 else None


def _of_slice(context: Context, node: ir.Node) -> Pick | None:
    step, result = Step(context.facts, node), context.facts[node.outputs[0]].shape
    bounds, shape = slice_bounds(step), step.shape(0)
    cuts = [(axis, each) for axis, each in bounds.items() if result and result[axis] != shape[axis]]
    if result is None or not cuts or not all(is_static(size) for _, each in cuts for size in each):
        return None
    (axis, (start, end, stride)), *others = cuts
    if stride < 0 and end >= 2**31 - 1:  # onnxruntime reads that as "to the start"
        return None
    is_listed = is_static(shape[axis]) and is_static(result[axis]) and result[axis] <= _MOST_LISTED
    listed = np.array(slice_range(shape[axis], start, end, stride), np.int64) if is_listed else None

    def positions(editor: Editor) -> ir.Value:
        if listed is not None:
            return editor.constant(listed)
        return editor.op("Slice", editor.count_up(editor.size(shape[axis])), [start], [end], [0], [stride])

    most = _most_in_slice(start, end, stride) if listed is None else len(listed)
    return Pick(node, axis, (result[axis],), positions, listed, most, other_cuts=tuple(others))


def pick_of(context: Context, node: ir.Node) -> Pick | None:
    if not context.facts.is_a(node, "Gather", "GatherND", "GatherElements", "Slice"):
        return None
    try:
        return _of_slice(context, node) if node.op_type == "Slice" else _of_slicing(context, slicing_of(context, node))
    except (Declined, Unknown, Unreadable):
        return None
