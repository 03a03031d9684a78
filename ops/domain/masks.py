"""What MaskedSelect, MaskedFill and MaskedScatter share: a mask over some axes of `data`, which picks slices."""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic

import numpy as np

from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import Input, Malformed, Operand, Sizes, in_range
from ascend_onnx.ops.element_types import BOOL, Array

MASK = Input("mask", frozenset({BOOL}))


def slice_shape(data: Operand, mask: Operand, axis: int = 0) -> Sizes | None:
    if mask.shape == ():
        raise Malformed("mask must have rank 1 or more")
    if data.shape is None or mask.shape is None:
        return None
    if axis + len(mask.shape) > len(data.shape):
        raise Malformed(f"mask has shape {list(mask.shape)}, with more axes than data has from axis {axis} on")
    return data.shape[axis + len(mask.shape) :]


def picked(data: Array, mask: Array, axis: int = 0) -> tuple[slice | Array, ...]:
    """The NumPy index of the slices."""
    pairs = zip(np.nonzero(mask), data.shape[axis:], strict=False)
    return *[slice(None)] * axis, *(in_range(each, size, wrap_negative=0, strict=1)[0] for each, size in pairs)


def coordinates(b: Builder[V], mask: V) -> V:
    return b.transpose(b.op("NonZero", mask), [1, 0])


def picked_shape(b: Builder[V], data: V, places: V) -> V:
    """Of the slices at these coordinates."""
    shape = b.op("Shape", places)
    return b.join(b.part(shape, [0], [1]), b.part(b.op("Shape", data), b.part(shape, [1])))


@dataclass(frozen=True)
class Masked(Generic[V]):
    """The data as rows, of which the mask picks some, in standard operators and with every check."""

    b: Builder[V]
    data: V
    mask: V
    axis: V

    @cached_property
    def _end(self) -> V:
        return self.b.op("Add", self.axis, self.b.op("Shape", self.b.op("Shape", self.mask)))

    @cached_property
    def sizes(self) -> V:
        """Of the data's axes that the mask lies over."""
        return self.b.part(self.b.op("Shape", self.data), self.axis, self._end)

    @cached_property
    def slice(self) -> V:
        return self.b.part(self.b.op("Shape", self.data), self._end)

    @cached_property
    def rows(self) -> V:
        """The number of each picked row."""
        b, sizes = self.b, self.sizes
        too_many_axes = b.op("Less", b.op("Shape", b.op("Shape", self.data)), self._end)
        mask = b.reshape(self.mask, b.failing_if(b.op("Shape", self.mask), b.has_rank(self.mask, 0), too_many_axes))
        places = b.op("NonZero", mask)
        strays = b.op("Not", b.op("Less", places, b.unsqueeze(sizes, [1])))
        # An axis's stride is the product of the sizes after it.
        axes = b.count_up(b.op("Shape", sizes))
        strides = b.reduced("ReduceProd", b.op("Where", b.op("Less", b.unsqueeze(axes, [1]), axes), sizes, 1), 1)
        return b.failing_if(b.flatten(b.op("MatMul", b.unsqueeze(strides, [0]), places)), strays)

    @cached_property
    def count(self) -> V:
        return self.b.op("Shape", self.rows)

    def replaced_by(self, updates: V) -> V:
        b = self.b
        return b.with_rows_replaced(self.data, b.product(self.sizes), b.product(self.slice), self.rows, updates)
