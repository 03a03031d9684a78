"""Reads a gather or scatter as moving whole slices along one axis, and sees through the transposes around it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.graph.analysis.addressing import SCATTERS, Addressing, addressing_of
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.views import Tensor, View
from ascend_onnx.ops.domain.definition import Size, Sizes, conflict


@dataclass(frozen=True)
class Slicing:
    """Every axis of the data but `dim` is taken whole and in order."""

    data: Sizes
    grid: Sizes
    dim: int
    index: View  # the coordinate along `dim`, over the grid
    whole: dict[int, int | None]  # data axis -> the grid axis that runs along it; None for an axis of size 1
    must_equal: tuple[tuple[Size, Size], ...]

    @property
    def picks(self) -> list[int]:
        """The grid axes that list the chosen slices."""
        return [axis for axis in range(len(self.grid)) if axis not in self.whole.values()]

    @property
    def batched(self) -> list[int]:
        """The data axes along which the index changes."""
        return [axis for axis, along in self.whole.items() if along in self.index.varying]

    def grid_order(self, data_order: Sequence[int], picks: Sequence[int | None]) -> list[int | None]:
        """Grid axes, as they lie when the data's axes are in `data_order`."""
        return [each for axis in data_order for each in (picks if axis == self.dim else [self.whole[axis]])]


def _whole_axes(facts: Facts, addressing: Addressing) -> dict[int, int | None]:
    whole: dict[int, int | None] = {}
    for axis, along in addressing.paired.items():
        size, taken = addressing.data[axis], addressing.grid[along]
        if addressing.partial and conflict(size, taken):
            raise Declined("its indices are smaller than its data on another axis, so it moves no whole slices")
        if addressing.partial and not facts.symbols.agree(size, taken):
            raise Declined(
                "its indices may be smaller than its data on another axis: if they never are, give those "
                "dimensions one name in the model's inputs"
            )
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


def slicing_of(facts: Facts, node: ir.Node) -> Slicing:
    addressing = addressing_of(facts, node)
    whole = _whole_axes(facts, addressing)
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
    return Slicing(addressing.data, addressing.grid, dim, addressing.coordinates[dim], whole, tuple(must_equal))


def require_sizes(editor: Editor, slicing: Slicing) -> None:
    for pair in slicing.must_equal:
        editor.require_equal(*pair)


def flat_index(editor: Editor, slicing: Slicing) -> ir.Value:
    """The chosen slices as one list."""
    axes = [axis for axis in slicing.picks if slicing.grid[axis] != 1]
    index = editor.indices(slicing.index.arranged(axes or [None]))
    return editor.flatten(index) if len(axes) > 1 else index


def untransposed(facts: Facts, value: ir.Value) -> Iterator[tuple[ir.Value, list[int]]]:
    """Tensors with the value's elements, the best first, each with the value's axis that lies at each of its own."""
    view = facts.plain_view(value)
    assert view is not None
    view = facts.current(view)
    if isinstance(view.source, Tensor) and facts[view.source.value].type == facts[value].type:
        perm = view.permutation()
        if perm is not None:
            yield view.source.value, [perm.index(axis) for axis in range(len(perm))]
    alias = None if isinstance(view.source, Tensor) else facts[value].alias
    yield alias or value, list(range(len(view.shape)))


def transposes_after(
    context: Context, node: ir.Node, order: Sequence[int | None], *, past_scatters: bool = False
) -> list[ir.Node] | None:
    """The followers that bring the output's axes into `order`: none if they are so already, None if none do."""
    shape = context.facts[node.outputs[0]].shape or ()

    def layout(axes: Sequence[int | None]) -> list[int | None]:
        return [None if axis is None or shape[axis] == 1 else axis for axis in axes]

    axes, chain, wanted = list(range(len(shape))), list[ir.Node](), layout(order)
    best: list[ir.Node] | None = [] if layout(axes) == wanted else None
    value = node.outputs[0]
    while len(chain) < 16 and (reader := context.sole_reader(value)) is not None and reader.inputs[0] is value:
        if reader.op_type == "Transpose":
            perm = list(context.facts.attribute(reader, "perm", range(len(axes))[::-1]))
            if sorted(perm) != list(range(len(axes))):
                break
            axes = [axes[axis] for axis in perm]
        elif reader.op_type != "Identity" and not (past_scatters and best is None and reader.op_type in SCATTERS):
            break
        chain.append(reader)
        value = reader.outputs[0]
        if layout(axes) == wanted:
            best = list(chain)
    return best


def reordered(value: ir.Value, shape: Sizes, order: Sequence[int | None]) -> View:
    """A tensor of `shape` as a view of `value`, which holds its axes in `order`."""
    source = Tensor(value, tuple(1 if axis is None else shape[axis] for axis in order))
    return View.of(source).arranged([order.index(axis) if axis in order else None for axis in range(len(shape))])
