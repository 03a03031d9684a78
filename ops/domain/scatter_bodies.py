"""IndexFill, IndexCopy, IndexReduce and GatherReduce in standard operators."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic

from ascend_onnx.ops.domain.builder import Builder, Shortcut, V
from ascend_onnx.ops.domain.definition import Attributes, Spelling
from ascend_onnx.ops.element_types import FLOAT16, INT32

_LARGEST_INT32 = 2**31 - 1


def has_scatter_nd(b: Builder[V], attributes: Attributes) -> bool:
    """onnxruntime's ScatterND reduces no float16."""
    return "reduction" not in attributes or FLOAT16 not in b.elements


@dataclass(frozen=True)
class Scatter(Generic[V]):
    """Each method spells the same scatter. `updates` gives the new slices, given the shape that they must have."""

    b: Builder[V]
    attributes: Attributes
    data: V
    index: V
    updates: Callable[[V], V]

    def body(self) -> V:
        by_elements = Shortcut({"spelling": Spelling.ELEMENTS}, self.by_elements)
        if "reduction" in self.attributes:
            by_elements = replace(by_elements, write=self._by_narrow_elements, provided=self._is_short)
        shortcuts = [by_elements]
        if has_scatter_nd(self.b, self.attributes):
            shortcuts.append(Shortcut({"spelling": Spelling.SLICES, "dim": 0}, self.by_rows))
            shortcuts.append(Shortcut({"spelling": Spelling.SLICES}, self.by_slices))
        return self.b.fastest(self.attributes, self.data, shortcuts, self._checked)

    @property
    def _reduction(self) -> Attributes:
        return {"reduction": self.attributes["reduction"]} if "reduction" in self.attributes else {}

    def _around_dim(self, shape: V) -> tuple[V, V, V]:
        """The sizes before `dim`, along it and after it."""
        b = self.b
        dim = b.from_end(b.integer(self.attributes["dim"]), b.op("Shape", shape))
        return b.part(shape, [0], dim), b.op("Gather", shape, dim), b.part(shape, b.op("Add", dim, 1))

    def by_rows(self) -> V:
        b = self.b
        rows = b.flatten(b.int64(self.index))
        updates = self.updates(b.join(b.op("Shape", rows), b.part(b.op("Shape", self.data), [1])))
        return b.op("ScatterND", self.data, b.unsqueeze(rows, [1]), updates, **self._reduction)

    def by_slices(self) -> V:
        b = self.b
        before, _, after = self._around_dim(b.op("Shape", self.data))
        positions = b.flatten(b.int64(self.index))
        # NonZero lists the coordinates of every row. The last is 0 so far, and the index is added to it.
        rows = b.transpose(b.op("NonZero", b.filled(b.join(before, [1]), 1)), [1, 0])
        only_last = b.join(b.op("Mul", before, 0), [1])
        coordinates = b.op("Add", b.unsqueeze(rows, [1]), b.op("Mul", b.unsqueeze(positions, [1]), only_last))
        listed = b.join(before, b.op("Shape", positions))
        coordinates = b.reshape(coordinates, b.join(listed, b.op("Shape", only_last)))
        return b.op("ScatterND", self.data, coordinates, self.updates(b.join(listed, after)), **self._reduction)

    def _is_short(self) -> V:
        return self.b.op("Less", self._around_dim(self.b.shape_with_an_axis(self.data))[1], _LARGEST_INT32)

    def _by_narrow_elements(self) -> V:
        """An export may repeat its index once for many scatters. Each body does so anew, and int32 halves that."""
        b = self.b
        clamped = b.op("Clip", b.int64(self.index), -_LARGEST_INT32, _LARGEST_INT32)
        return replace(self, index=b.op("Cast", clamped, to=INT32)).by_elements()

    def by_elements(self) -> V:
        b = self.b
        before, _, after = self._around_dim(b.op("Shape", self.data))
        positions = b.flatten(self.index)
        count = b.op("Shape", positions)
        shape = b.join(before, count, after)
        targets = b.op("Expand", b.reshape(positions, b.join(count, b.filled(b.op("Shape", after), 1))), shape)
        return b.op(
            "ScatterElements", self.data, targets, self.updates(shape), axis=self.attributes["dim"], **self._reduction
        )

    def _checked(self) -> V:
        """Also for scalars, and with the checks that ScatterElements leaves out where a tensor is empty."""
        b, shape = self.b, self.b.shape_with_an_axis(self.data)
        _, length, _ = self._around_dim(shape)
        has_axes = b.op("Less", 1, b.op("Shape", b.op("Shape", self.index)))
        positions = b.flatten(b.int64(self.index))
        index = b.op(
            "Reshape", positions, b.unless([-1], b.any_outside(positions, b.op("Neg", length), length), has_axes)
        )

        def updates(wanted: V) -> V:
            given = self.updates(wanted)
            return b.reshape(given, b.unless(wanted, b.shapes_differ(b.shape_with_an_axis(given), wanted)))

        result = Scatter(b, self.attributes, b.reshape(self.data, shape), index, updates).by_elements()
        return b.reshape(result, b.op("Shape", self.data))
