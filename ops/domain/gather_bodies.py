"""GatherV2 in standard operators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import Attributes, Spelling

CAST_LIKE_OPSET = 15


def _zero_like(b: Builder[V], tensor: V) -> V:
    if b.opset >= CAST_LIKE_OPSET:
        return b.op("CastLike", [0], tensor)
    return b.op("Pad", b.nothing(tensor), [0, 1])


def _rows_or_zeros(b: Builder[V], table: V, rows: V, strays: V) -> V:
    """The strays pick an extra row of zeros. That copies the table, unless it is a constant."""
    shape = b.op("Shape", table)
    zeros = b.repeated(_zero_like(b, table), b.join([1], b.part(shape, [1])))
    return b.op("Gather", b.join(table, zeros), b.op("Where", strays, b.part(shape, [0], [1]), rows))


def _rows_into_zeros(b: Builder[V], table: V, rows: V, strays: V) -> V:
    """The same, from a table that is too large to copy."""
    zeros = b.repeated(_zero_like(b, table), b.join(b.op("Shape", rows), b.part(b.op("Shape", table), [1])))
    places = b.transpose(b.op("NonZero", b.op("Not", strays)), [1, 0])
    return b.op("ScatterND", zeros, places, b.op("Gather", table, b.op("GatherND", rows, places)))


@dataclass(frozen=True)
class Gather(Generic[V]):
    b: Builder[V]
    attributes: Attributes
    params: V
    indices: V

    def body(self) -> V:
        b, attributes = self.b, self.attributes
        plain = b.given(attributes, strict=1, wrap_negative=1, batch_dims=0)
        along_rows = b.given(attributes, strict=1, wrap_negative=1, batch_dims=-1, axis=-1)
        no_strays = b.op("And", b.given(attributes, strict=1), b.op("Not", b.op("Or", plain, along_rows)))
        shortcuts = [
            (b.given(attributes, strict=0, spelling=Spelling.SCATTER_ND), self.into_zeros),
            (no_strays, lambda: self._as_rows(lambda b, table, rows, strays: b.op("Gather", table, rows))),
            (along_rows, self._as_elements),
            (plain, lambda: b.op("Gather", self.params, self.indices, axis=attributes["axis"])),
        ]
        return b.fastest(self.params, shortcuts, lambda: self._as_rows(_rows_or_zeros))

    def into_zeros(self) -> V:
        return self._as_rows(_rows_into_zeros)

    def _stretched(self, batch: V, index_batch: V) -> tuple[V, V]:
        """The batch axes along which one list of indices serves all, and those that do not pair up."""
        b = self.b
        stretched = b.op("And", b.flag(self.attributes["broadcast_batch"]), b.op("Equal", index_batch, 1))
        return stretched, b.op("And", b.differ(batch, index_batch), b.op("Not", stretched))

    def _as_elements(self) -> V:
        b = self.b
        before, index_shape = b.part(b.op("Shape", self.params), [0], [-1]), b.op("Shape", self.indices)
        index_batch, picks = b.part(index_shape, [0], [-1]), b.op("Gather", index_shape, [-1])
        batch_dims = b.op("Shape", index_batch)
        # Joined, so that the lengths fit also where this branch is not taken, and is only inferred.
        batch, between = b.part(b.join(before, index_batch), [0], batch_dims), b.part(before, batch_dims)
        stretched, unpaired = self._stretched(batch, index_batch)
        aligned = b.reshape(
            self.indices, b.unless(b.join(index_batch, b.filled(b.op("Shape", between), 1), picks), unpaired)
        )
        every_row = b.op("Expand", aligned, b.join(b.op("Where", stretched, batch, 1), between, [1]))
        return b.op("GatherElements", self.params, every_row, axis=-1)

    def _as_rows(self, pick: Callable[[Builder[V], V, V, V], V]) -> V:
        """`params` becomes a table of slices, from which `pick` takes rows."""
        b, attributes = self.b, self.attributes
        shape, index_shape = b.op("Shape", self.params), b.op("Shape", self.indices)
        rank, index_rank = b.op("Shape", shape), b.op("Shape", index_shape)
        axis = b.from_end(b.integer(attributes["axis"]), rank)
        batch_dims = b.from_end(b.integer(attributes["batch_dims"]), index_rank)
        axis = b.unless(axis, b.outside(axis, batch_dims, rank), b.outside(batch_dims, 0, b.op("Add", index_rank, 1)))
        batch, index_batch = b.part(shape, [0], batch_dims), b.part(index_shape, [0], batch_dims)
        before, after = b.part(shape, [0], axis), b.part(shape, b.op("Add", axis, 1))
        length, picks = b.op("Gather", shape, axis), b.part(index_shape, batch_dims)

        wrap = b.op("Mul", length, b.integer(attributes["wrap_negative"]))
        positions = b.from_end(b.flatten(b.int64(self.indices)), wrap)
        stretched, unpaired = self._stretched(batch, index_batch)
        rejected = b.op("And", b.flag(attributes["strict"]), b.any_outside(positions, 0, length))
        length = b.unless(length, unpaired, rejected)
        # Tile, because older onnxruntime optimises away an Expand from size 1 to size 0.
        repeats = b.join([1], b.op("Where", stretched, batch, 1), b.filled(b.op("Shape", picks), 1))
        positions = b.op("Tile", b.reshape(positions, b.join([1], index_shape)), repeats)
        positions = b.reshape(positions, b.join(b.product(batch), [1], b.product(picks)))

        rows = b.product(before)
        table = b.reshape(self.params, b.join(b.op("Mul", rows, length), b.product(after)))
        row_shape = b.join(b.product(batch), b.product(b.part(shape, batch_dims, axis)), [1])
        chosen = b.op("Add", b.reshape(b.op("Mul", b.count_up(rows), length), row_shape), positions)
        strays = b.op("Expand", b.outside(positions, 0, length), b.op("Shape", chosen))
        return b.reshape(pick(b, table, chosen, strays), b.join(before, picks, after))
