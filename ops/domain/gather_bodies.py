"""GatherV2 in standard operators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from ascend_onnx.ops.domain.builder import CAST_LIKE_OPSET, Builder, Shortcut, V
from ascend_onnx.ops.domain.definition import Attributes, Spelling


def _zero_like(b: Builder[V], tensor: V) -> V:
    if b.opset >= CAST_LIKE_OPSET:
        return b.op("CastLike", [0], tensor)
    return b.op("Pad", b.nothing(tensor), [0, 1])


def _rows_or_zeros(b: Builder[V], table: V, rows: V, strays: Callable[[], V]) -> V:
    """The strays pick an extra row of zeros. That copies the table, unless it is a constant."""
    shape = b.op("Shape", table)
    zeros = b.repeated(_zero_like(b, table), b.join([1], b.part(shape, [1])))
    return b.op("Gather", b.join(table, zeros), b.op("Where", strays(), b.scalar(b.part(shape, [0], [1])), rows))


def _rows_then_zeros(b: Builder[V], table: V, rows: V, strays: Callable[[], V]) -> V:
    """The same with no copy of the table, which must have a row. `rows` must have an axis."""
    is_stray = strays()
    places = b.transpose(b.op("NonZero", is_stray), [1, 0])
    zeros = b.repeated(
        _zero_like(b, table), b.join(b.part(b.op("Shape", places), [0], [1]), b.part(b.op("Shape", table), [1]))
    )
    return b.op("ScatterND", b.op("Gather", table, b.op("Where", is_stray, 0, rows)), places, zeros)


@dataclass(frozen=True)
class Gather(Generic[V]):
    b: Builder[V]
    attributes: Attributes
    params: V
    indices: V

    def body(self) -> V:
        b, slices, standard = self.b, {"spelling": Spelling.SLICES}, {"strict": 1, "wrap_negative": 1}
        along_rows = {**standard, "batch_dims": -1, "axis": -1}
        shortcuts = [
            Shortcut({**along_rows, "broadcast_batch": 0, "spelling": Spelling.ELEMENTS}, self._as_own_elements),
            Shortcut({**slices, **standard, "batch_dims": 0}, self._plainly),
            Shortcut({**slices, **along_rows}, self._as_elements),
            Shortcut({**slices, "strict": 1}, self._without_strays),
            Shortcut(slices, self.with_strays_overwritten),
        ]
        return b.fastest(self.attributes, self.params, shortcuts, lambda: self._as_rows(_rows_or_zeros))

    def _without_strays(self) -> V:
        return self._as_rows(lambda b, table, rows, strays: b.op("Gather", table, rows))

    def with_strays_overwritten(self) -> V:
        return self._as_rows(_rows_then_zeros)

    def _plainly(self) -> V:
        return self.b.op("Gather", self.params, self.indices, axis=self.attributes["axis"])

    def _as_own_elements(self) -> V:
        """Each row has indices of its own. GatherElements alone would accept fewer rows."""
        b, shape = self.b, self.b.op("Shape", self.indices)
        unpaired = b.shapes_differ(b.part(shape, [0], [-1]), b.part(b.op("Shape", self.params), [0], [-1]))
        return b.op("GatherElements", self.params, b.reshape(self.indices, b.failing_if(shape, unpaired)), axis=-1)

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
            self.indices, b.failing_if(b.join(index_batch, b.filled(b.op("Shape", between), 1), picks), unpaired)
        )
        every_row = b.op("Expand", aligned, b.join(b.op("Where", stretched, batch, 1), between, [1]))
        return b.op("GatherElements", self.params, every_row, axis=-1)

    def _as_rows(self, pick: Callable[[Builder[V], V, V, Callable[[], V]], V]) -> V:
        """`params` becomes a table of slices, from which `pick` takes rows."""
        b, attributes = self.b, self.attributes
        shape, index_shape = b.op("Shape", self.params), b.op("Shape", self.indices)
        rank, index_rank = b.op("Shape", shape), b.op("Shape", index_shape)
        axis = b.from_end(b.integer(attributes["axis"]), rank)
        batch_dims = b.from_end(b.integer(attributes["batch_dims"]), index_rank)
        axis = b.failing_if(
            axis, b.outside(axis, batch_dims, rank), b.outside(batch_dims, 0, b.op("Add", index_rank, 1))
        )
        batch, index_batch = b.part(shape, [0], batch_dims), b.part(index_shape, [0], batch_dims)
        before, after = b.part(shape, [0], axis), b.part(shape, b.op("Add", axis, 1))
        length, picks = b.op("Gather", shape, axis), b.part(index_shape, batch_dims)

        wrap = b.op("Mul", length, b.integer(attributes["wrap_negative"]))
        positions = b.from_end(b.flatten(b.int64(self.indices)), wrap)
        stretched, unpaired = self._stretched(batch, index_batch)
        faults = [unpaired]
        if b.may_be_set(attributes, "strict"):
            faults.append(b.op("And", b.flag(attributes["strict"]), b.any_outside(positions, 0, length)))
        # Tile, because onnxruntime optimises away an Expand from size 1 to size 0.
        # Up to 1.20 it also drops an Add of an empty constant, so where `starts` is empty, the positions are too.
        between = b.product(b.part(shape, batch_dims, axis))
        any_between = b.op("Sign", between)
        repeats = b.join(any_between, b.op("Where", stretched, batch, 1), b.filled(b.op("Shape", picks), 1))
        positions = b.op("Tile", b.reshape(positions, b.failing_if(b.join([1], index_shape), *faults)), repeats)
        positions = b.reshape(positions, b.join(b.product(batch), any_between, b.product(picks)))

        rows = b.product(before)
        table = b.reshape(self.params, b.join(b.op("Mul", rows, length), after))
        row_shape = b.join(b.product(batch), between, [1])
        starts = b.reshape(b.op("Mul", b.count_up(rows), length), row_shape)
        chosen = b.op("Add", starts, positions)
        listed = b.join(before, picks)

        def strays() -> V:
            return b.reshape(b.outside(b.op("Sub", chosen, starts), 0, length), listed)

        return pick(b, table, b.reshape(chosen, listed), strays)
