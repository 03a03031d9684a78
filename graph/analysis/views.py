"""A tensor as a view of a smaller or differently ordered source."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import onnx_ir as ir

from ascend_onnx.graph.analysis.sizes import is_static, product
from ascend_onnx.ops.domain.definition import Size, Sizes
from ascend_onnx.ops.element_types import Array


@dataclass(frozen=True)
class Tensor:
    """A value of the graph."""

    value: ir.Value
    shape: Sizes


@dataclass(frozen=True)
class Computed:
    """An element-wise result that its node would give from its operands' sources, which are smaller or constant."""

    value: ir.Value
    shape: Sizes
    depth: int  # how many such nodes stand in a row


@dataclass(frozen=True, eq=False)
class Constant:
    array: Array
    value: ir.Value | None = None  # holds exactly this array

    @property
    def shape(self) -> Sizes:
        return self.array.shape


@dataclass(frozen=True)
class Iota:
    """`length` integers from `start` on, `step` apart."""

    length: Size
    start: Size = 0
    step: int = 1
    value: ir.Value | None = field(default=None, compare=False)  # holds them; a plain range needs none

    @property
    def is_plain(self) -> bool:
        return (self.start, self.step) == (0, 1)

    @property
    def shape(self) -> Sizes:
        return (self.length,)


Source = Tensor | Computed | Constant | Iota


@dataclass(frozen=True)
class View:
    """`axes` gives, for each axis, the source's axis that runs along it; None where the value is repeated.

    Each source axis appears once, but for those of static size 1. One whose size differs from the view's is broadcast
    to it at run time, unless the pair is in `assumes`: sizes that agree nominally, and must be checked.
    Integers may have a wider type than their source.
    """

    source: Source
    axes: tuple[int | None, ...]
    shape: Sizes
    assumes: frozenset[tuple[Size, Size]] = frozenset()

    @classmethod
    def of(cls, source: Source) -> "View":
        return cls(source, tuple(None if size == 1 else axis for axis, size in enumerate(source.shape)), source.shape)

    @property
    def varying(self) -> list[int]:
        return [axis for axis, each in enumerate(self.axes) if each is not None]

    @property
    def uniform(self) -> bool:
        return not self.varying

    def arranged(self, order: Sequence[int | None], shape: Sizes | None = None) -> "View":
        """The axes in a new order, with None for a new one. Those left out must not vary."""
        axes = tuple(None if axis is None else self.axes[axis] for axis in order)
        sizes = tuple(1 if axis is None else self.shape[axis] for axis in order) if shape is None else shape
        return replace(self, axes=axes, shape=sizes)

    def broadcast(self, shape: Sizes) -> "View":
        return self.arranged([*[None] * (len(shape) - len(self.shape)), *range(len(self.shape))], shape)

    def reshaped(self, shape: Sizes) -> "View | None":
        """None unless the sizes fit, and every varying axis survives whole."""
        if (total := product(shape)) is None or total != product(self.shape):
            return None
        order: list[int | None] = [None] * len(shape)
        first = 0
        for axis in self.varying:
            before = product(self.shape[:axis])
            fits = (at for at in range(first, len(shape)) if shape[at] == self.shape[axis])
            at = next((at for at in fits if product(shape[:at]) == before), None)
            if at is None or before is None:
                return None
            order[at], first = axis, at + 1
        return self.arranged(order, shape)

    def through(self, inner: "View") -> "View":
        """This view, given that its source is itself the view `inner`."""
        return replace(inner.arranged(self.axes, self.shape), assumes=self.assumes | inner.assumes)

    def stretches(self, axis: int) -> bool:
        """Whether the source may be shorter along a varying axis."""
        own = self.axes[axis]
        assert own is not None
        pair = (self.source.shape[own], self.shape[axis])
        return pair[0] != pair[1] and pair not in self.assumes

    def permutation(self) -> list[int] | None:
        """The `perm` that turns the source into this view, if a Transpose alone does."""
        spare = [axis for axis, size in enumerate(self.source.shape) if size == 1]
        repeated = [axis for axis, each in enumerate(self.axes) if each is None]
        if self.assumes or len(spare) != len(repeated) or any(self.shape[axis] != 1 for axis in repeated):
            return None
        if any(map(self.stretches, self.varying)):
            return None
        return [spare.pop(0) if each is None else each for each in self.axes]

    def array(self) -> Array | None:
        """A constant's elements, with size 1 along the axes that repeat."""
        if not isinstance(self.source, Constant):
            return None
        used = [each for each in self.axes if each is not None]
        spare = [axis for axis in range(self.source.array.ndim) if axis not in used]
        sizes = [1 if each is None else self.source.shape[each] for each in self.axes]
        return self.source.array.transpose(used + spare).reshape(sizes)

    def counts_from(self) -> tuple[int, int] | None:
        """(axis, first number) if this counts up by one along a single axis."""
        if len(self.varying) != 1:
            return None
        (axis,) = self.varying
        if isinstance(self.source, Iota):
            return (axis, self.source.start) if self.source.step == 1 and is_static(self.source.start) else None
        if not isinstance(self.source, Constant) or self.source.array.dtype.kind not in "iu":
            return None
        numbers = self.source.array.reshape(-1)
        counts = numbers.size and int(numbers[-1]) - int(numbers[0]) == numbers.size - 1
        return (axis, int(numbers[0])) if counts and (np.diff(numbers) == 1).all() else None


def compact(array: Array, value: ir.Value | None = None) -> View:
    """The constant, less the axes along which it repeats bit for bit."""
    shape = array.shape
    if array.size and array.dtype.itemsize in (1, 2, 4, 8) and array.dtype.kind not in "OSUc":
        bits = array.view(f"u{array.dtype.itemsize}")
        for axis in range(array.ndim):
            first, last = bits.take([0], axis), bits.take([-1], axis)
            if (first == last).all() and (bits == first).all():
                bits = first
        array = bits.view(array.dtype)
    return View.of(Constant(array, value if array.shape == shape else None)).broadcast(shape)
