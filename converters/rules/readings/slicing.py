"""Reads a gather or scatter as moving whole slices along one axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.rules.readings.dimensions import how_to_equate
from ascend_onnx.graph.analysis.addressing import Addressing, addressing_of
from ascend_onnx.graph.analysis.views import View
from ascend_onnx.ops.domain.definition import Size, Sizes, conflict

Pairs = tuple[tuple[Size, Size], ...]


@dataclass(frozen=True)
class Slicing:
    """Every axis of the data but `dim` is taken whole and in order."""

    node: ir.Node
    data: Sizes
    grid: Sizes
    dim: int
    index: View  # the coordinate along `dim`, over the grid
    whole: dict[int, int | None]  # data axis -> the grid axis that runs along it; None for an axis of size 1
    must_equal: Pairs

    @property
    def length(self) -> Size:
        return self.data[self.dim]

    @property
    def check(self) -> tuple[View, Size]:
        return self.index, self.length

    @property
    def picks(self) -> list[int]:
        """The grid axes that list the chosen slices."""
        return [axis for axis in range(len(self.grid)) if axis not in self.whole.values()]

    @property
    def long_picks(self) -> list[int]:
        return [axis for axis in self.picks if self.grid[axis] != 1]

    @property
    def batched(self) -> list[int]:
        """The data axes along which the index changes."""
        return [axis for axis, along in self.whole.items() if along in self.index.varying]

    def grid_order(self, data_order: Sequence[int], picks: Sequence[int | None]) -> list[int | None]:
        """Grid axes, as they lie when the data's axes are in `data_order`."""
        return [each for axis in data_order for each in (picks if axis == self.dim else [self.whole[axis]])]


def _whole_axes(context: Context, addressing: Addressing) -> dict[int, int | None]:
    facts = context.facts
    whole: dict[int, int | None] = {}
    for axis, along in addressing.paired.items():
        size, taken = addressing.data[axis], addressing.grid[along]
        if addressing.partial and conflict(size, taken):
            raise Declined("its indices are smaller than its data on another axis, so it moves no whole slices")
        if addressing.partial and not facts.symbols.agree(size, taken):
            advice = how_to_equate(context, size, taken)
            raise Declined(f"its indices may be smaller than its data on axis {axis}: {advice}")
        whole[axis] = along
    for axis, coordinate in enumerate(addressing.coordinates):
        if axis in whole or len(whole) == len(addressing.data) - 1:
            continue
        size, array, counting = addressing.data[axis], coordinate.array(), coordinate.counts_from()
        if size == 1 and array is not None and not array.any():
            is_free = addressing.grid[axis : axis + 1] == (1,) and axis not in whole.values()
            whole[axis] = axis if is_free else None
        elif counting is not None and counting[1] == 0 and counting[0] not in whole.values():
            sizes = (addressing.grid[counting[0]], coordinate.source.shape[coordinate.axes[counting[0]] or 0])
            if all(facts.symbols.agree(size, each) for each in sizes):
                whole[axis] = counting[0]
    return whole


def slicing_of(context: Context, node: ir.Node) -> Slicing:
    addressing = addressing_of(context.facts, node)
    whole = _whole_axes(context, addressing)
    dim, *others = [axis for axis in range(len(addressing.data)) if axis not in whole]
    if others:
        raise Declined("it indexes more than one axis, or takes only part of another, so it moves no whole slices")
    must_equal = list(addressing.checks)
    for axis, along in whole.items():
        if along is not None:
            coordinate = addressing.coordinates[axis]
            counted = 1 if coordinate.uniform else coordinate.source.shape[coordinate.axes[along] or 0]
            must_equal += [(addressing.data[axis], size) for size in (addressing.grid[along], counted)]
            must_equal += sorted(coordinate.assumes, key=str)
    return Slicing(node, addressing.data, addressing.grid, dim, addressing.coordinates[dim], whole, tuple(must_equal))
