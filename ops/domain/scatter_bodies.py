"""IndexFill, IndexCopy, IndexReduce and GatherReduce in standard operators."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic

from ascend_onnx.ops.domain.builder import Builder, Shortcut, V
from ascend_onnx.ops.domain.definition import Attributes, Spelling
from ascend_onnx.ops.element_types import FLOAT16

_SHAPE_SLICES_OPSET = 15


def has_scatter_nd(b: Builder[V], attributes: Attributes) -> bool:
    """onnxruntime's ScatterND reduces no float16."""
    return "reduction" not in attributes or FLOAT16 not in b.elements


@dataclass(frozen=True)
class Scatter(Generic[V]):
    """Each method spells the same scatter. `updates` gives the new slices, and may ask for their shape.

    Even a Shape that nothing needs could keep the scatter from reusing the buffer of `data`.
    """

    b: Builder[V]
    attributes: Attributes
    data: V
    index: V
    updates: Callable[[Callable[[], V]], V]

    def body(self) -> V:
        shortcuts = [Shortcut({"spelling": Spelling.ELEMENTS}, lambda: self._by_elements(self._targets(self.index)))]
        if self.b.opset >= _SHAPE_SLICES_OPSET:
            by_row_elements = Shortcut(
                {"spelling": Spelling.ELEMENTS, "dim": 0}, lambda: self._by_elements(self._row_targets())
            )
            shortcuts.insert(0, by_row_elements)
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
        updates = self.updates(lambda: b.join(b.op("Shape", rows), b.part(b.op("Shape", self.data), [1])))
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
        return b.op("ScatterND", self.data, coordinates, self.updates(lambda: b.join(listed, after)), **self._reduction)

    def _row_targets(self) -> V:
        """`_targets` with no constant. onnxruntime can then share them among scatters, as an export may have."""
        b = self.b
        positions, after = b.op("Flatten", b.int64(self.index), axis=0), b.op("Shape", self.data, start=1)
        count, ones = b.op("Shape", positions, start=1), b.int64(b.op("Equal", after, after))
        return b.op("Expand", b.reshape(positions, b.join(count, ones)), b.join(count, after))

    def _targets(self, index: V) -> V:
        """The position of each updated element."""
        b, positions = self.b, self.b.flatten(index)
        before, _, after = self._around_dim(b.shape_with_an_axis(self.data))
        count = b.op("Shape", positions)
        column = b.reshape(b.int64(positions), b.join(count, b.filled(b.op("Shape", after), 1)))
        return b.op("Expand", column, b.join(before, count, after))

    def _by_elements(self, targets: V) -> V:
        b, axis = self.b, self.attributes["dim"]
        updates = self.updates(lambda: b.op("Shape", targets))
        return b.op("ScatterElements", self.data, targets, updates, axis=axis, **self._reduction)

    def _checked(self) -> V:
        """Also for scalars, and with the checks that ScatterElements leaves out where a tensor is empty."""
        b, own_shape = self.b, self.b.op("Shape", self.data)
        shape = b.shape_with_an_axis(self.data)
        _, length, _ = self._around_dim(shape)
        has_axes = b.op("Less", 1, b.op("Shape", b.op("Shape", self.index)))
        positions = b.flatten(b.int64(self.index))
        index = b.reshape_in_line(
            positions, b.failing_if([-1], b.any_outside(positions, b.op("Neg", length), length), has_axes)
        )

        def updates(shape: Callable[[], V]) -> V:
            given, wanted = self.updates(shape), shape()
            return b.reshape(given, b.failing_if(wanted, b.shapes_differ(b.shape_with_an_axis(given), wanted)))

        result = replace(self, data=b.reshape(self.data, shape), updates=updates)._by_elements(self._targets(index))
        return b.reshape(result, own_shape)
