"""What IndexFill, IndexCopy, IndexReduce and GatherReduce share: `data`, seen as slices along `dim`."""

from typing import Generic

import numpy as np

from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import (
    Attributes,
    Indexes,
    Malformed,
    Operand,
    Size,
    Sizes,
    axis_in_range,
    conflict,
    in_range,
)
from ascend_onnx.ops.element_types import Array

ALONG_DIM = Indexes("data", "dim")


def index_length(name: str, index: Operand) -> Size:
    if index.shape is not None and len(index.shape) > 1:
        raise Malformed(f"{name} must have rank 0 or 1, but has shape {list(index.shape)}")
    return None if index.shape is None else (*index.shape, 1)[0]


def scatter_dim(dim: int, data_rank: int) -> int:
    """Counted from the start. A scalar counts as one slice."""
    return axis_in_range("dim", dim, data_rank or 1)


def shape_with(attributes: Attributes, data: Operand, length: Size) -> Sizes | None:
    """The data's shape with another length along `dim`."""
    if data.shape is None:
        return None
    shape = list(data.shape or (1,))
    shape[scatter_dim(attributes["dim"], len(shape))] = length
    return tuple(shape)


def check_source(source: Operand, wanted: Sizes | None) -> None:
    if source.shape is None or wanted is None:
        return
    shape = source.shape or (1,)
    if len(shape) != len(wanted) or any(map(conflict, shape, wanted)):
        needs = ", ".join("any" if size is None else str(size) for size in wanted)
        raise Malformed(f"source has shape {list(source.shape)}, but needs [{needs}]")


def shape_after_update(attributes: Attributes, data: Operand, index: Operand, source: Operand) -> Sizes | None:
    check_source(source, shape_with(attributes, data, index_length("index", index)))
    return data.shape


def slices_of(array: Array, dim: int) -> Array:
    """A view whose first axis is `dim`."""
    return np.moveaxis(np.atleast_1d(array), dim, 0)


def positions_in(slices: Array, index: Array) -> Array:
    return in_range(index.reshape(-1), len(slices), wrap_negative=1, strict=1)[0]


class FoldedData(Generic[V]):
    """For function bodies: `data` as [outer, length, inner], and the checks against its shape."""

    def __init__(self, b: Builder[V], attributes: Attributes, data: V) -> None:
        self._b, self._data_shape = b, b.op("Shape", data)
        shape = self._shape_of(data)
        rank = b.op("Shape", shape)
        dim = b.from_end(b.integer(attributes["dim"]), rank)
        self._dim = b.unless(dim, b.outside(dim, 0, rank))
        self._before, self._after = b.part(shape, [0], self._dim), b.part(shape, b.op("Add", self._dim, 1))
        self.outer, self.inner = b.product(self._before), b.product(self._after)
        self.length = self.length_of(data)
        self.data = b.reshape(data, b.join(self.outer, self.length, self.inner))

    def _shape_of(self, tensor: V) -> V:
        b, shape = self._b, self._b.op("Shape", tensor)
        return b.join(shape, b.part(b.constant([1]), b.op("Shape", shape)))

    def length_of(self, tensor: V) -> V:
        return self._b.op("Gather", self._shape_of(tensor), self._dim)

    def shape_with(self, length: V) -> V:
        return self._b.join(self._before, length, self._after)

    def positions(self, index: V, length: V) -> V:
        b = self._b
        positions = b.from_end(b.flatten(b.int64(index)), length)
        rank = b.op("Shape", b.op("Shape", index))
        # The check goes through a shape, so that it holds even where the index is empty.
        count = b.unless(b.op("Shape", positions), b.outside(positions, 0, length), b.op("Less", 1, rank))
        return b.op("Reshape", positions, count)

    def fold(self, source: V, length: V) -> V:
        """`source` as [outer, length, inner], if it has the data's shape with `length` along `dim`."""
        b = self._b
        wrong = b.shapes_differ(self._shape_of(source), self.shape_with(length))
        return b.reshape(source, b.unless(b.join(self.outer, length, self.inner), wrong))

    def unfold(self, result: V) -> V:
        return self._b.reshape(result, self._data_shape)

    def replaced(self, positions: V, replacements: V, chosen: V) -> V:
        """The data with slice `chosen[i]` of the folded `replacements` at `positions[i]`; the last one wins."""
        b = self._b
        origins = b.op("ScatterElements", b.count_up(self.length), positions, b.op("Add", chosen, self.length))
        return self.unfold(b.op("Gather", b.op("Concat", self.data, replacements, axis=1), origins, axis=1))

    def reduced(self, attributes: Attributes, positions: V, updates: V) -> V:
        b = self._b
        targets = b.op("Expand", b.unsqueeze(positions, [0, 2]), b.op("Shape", updates))
        return self.unfold(
            b.op("ScatterElements", self.data, targets, updates, axis=1, reduction=attributes["reduction"])
        )
