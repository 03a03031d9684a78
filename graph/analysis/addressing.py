"""Which element of the data each element of a gather's output, or a scatter's updates, addresses.

Gather, GatherElements, GatherND, ScatterElements and ScatterND all reduce to one form: a grid, and for each axis of
the data a coordinate, as a view over that grid. Rules ask about the coordinates, and never about the operator.
"""

from dataclasses import dataclass, replace

import onnx_ir as ir

from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.graph.analysis.transfers.step import Step, Unknown, axis_of
from ascend_onnx.graph.analysis.views import Constant, Iota, View, compact
from ascend_onnx.ops.domain.definition import Size, Sizes

GATHERS = ("Gather", "GatherElements", "GatherND")
SCATTERS = ("ScatterElements", "ScatterND", "Scatter")


class Unreadable(Exception):
    """The node's addressing cannot be worked out. The message says why, in the user's terms."""


@dataclass(frozen=True)
class Addressing:
    data: Sizes
    grid: Sizes
    coordinates: tuple[View, ...]
    # The grid axis that ONNX itself pairs with a data axis. Their sizes must be equal, unless `partial`.
    paired: dict[int, int]
    partial: bool
    # Sizes that the node checks, or the nodes that stacked its coordinates.
    checks: tuple[tuple[Size, Size], ...] = ()


def plain_gather_axis(facts: Facts, node: ir.Node) -> int | None:
    """The axis, counted from the start, of a Gather or of a GatherV2 that does the same."""
    is_ours = facts.is_ours(node, "GatherV2")
    if is_ours:
        settings = [facts.attribute(node, *each) for each in (("strict", 0), ("wrap_negative", 1), ("batch_dims", 0))]
        is_ours = settings == [1, 1, 0]
    if not is_ours and not facts.is_a(node, "Gather"):
        return None
    axis, rank = facts.attribute(node, "axis", 0), len(facts[node.inputs[0]].shape or ())
    return axis % rank if -rank <= axis < rank else None


def _iota(grid: Sizes, axis: int) -> View:
    return View.of(Iota(grid[axis])).arranged([0 if at == axis else None for at in range(len(grid))], grid)


def _placed(view: View, grid: Sizes, first: int) -> View:
    """The view over a grid in which its axes start at `first`."""
    rank = len(view.shape)
    return view.arranged([at - first if first <= at < first + rank else None for at in range(len(grid))], grid)


def _columns(facts: Facts, indices: ir.Value | None, view: View) -> list[View]:
    """Each coordinate in the last axis of ND indices."""
    last, stack = len(view.shape) - 1, facts[indices].stack
    if view.axes[last] is None:
        return [view.arranged(range(last))] * view.shape[last]
    if stack is not None and stack.axis == last:
        return [facts.resolve(part).arranged(range(last)) for part in stack.parts]
    if isinstance(view.source, Constant) and (array := view.array()) is not None:
        columns = (compact(array[..., at].copy()) for at in range(view.shape[last]))
        return [replace(column, shape=view.shape[:last]) for column in columns]
    raise Unreadable("every element has its own coordinates, so there are no whole slices to move")


def addressing_of(facts: Facts, node: ir.Node) -> Addressing:
    step = Step(facts, node)
    data, index = step.fact(0).shape, facts.view(step.input(1))
    if data is None or index is None:
        raise Unreadable(f"the rank of its {'data' if data is None else 'indices'} is not known before the model runs")
    try:
        if node.op_type.endswith("ND"):
            return _by_coordinates(step, data, index)
        axis = axis_of(step.attribute("axis", 0), len(data))
        if node.op_type == "Gather":
            grid, first = (*data[:axis], *index.shape, *data[axis + 1 :]), axis
            paired = {at: at if at < axis else at + len(index.shape) - 1 for at in range(len(data)) if at != axis}
        elif len(index.shape) == len(data):
            grid, first, paired = index.shape, 0, {at: at for at in range(len(data)) if at != axis}
        else:
            raise Unknown
    except Unknown:
        raise Unreadable("its axis or shapes do not fit, so the node cannot run") from None
    coordinates = (_iota(grid, paired[at]) if at in paired else _placed(index, grid, first) for at in range(len(data)))
    return Addressing(data, grid, tuple(coordinates), paired, partial=node.op_type != "Gather")


def _by_coordinates(step: Step, data: Sizes, index: View) -> Addressing:
    if index.shape and not is_static(index.shape[-1]):
        raise Unreadable("the number of coordinates per index is not known before the model runs")
    batch, rank = step.attribute("batch_dims", 0), len(index.shape) - 1
    if not 0 <= batch <= rank or not 1 <= index.shape[-1] <= len(data) - batch:
        raise Unknown
    columns = _columns(step.facts, step.input(1), index)
    indexed = batch + len(columns)
    grid = (*index.shape[:-1], *data[indexed:])
    paired = {at: at if at < batch else at - indexed + rank for at in range(len(data)) if not batch <= at < indexed}
    coordinates = (
        _iota(grid, paired[at]) if at in paired else _placed(columns[at - batch], grid, 0) for at in range(len(data))
    )
    checks = tuple(pair for column in columns for pair in zip(column.shape, grid, strict=False))
    return Addressing(data, grid, tuple(coordinates), paired, partial=False, checks=checks)
