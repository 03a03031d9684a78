"""OneHot in standard operators."""

from dataclasses import dataclass
from typing import Generic

import numpy as np

from ascend_onnx.ops.domain.builder import Builder, Shortcut, V
from ascend_onnx.ops.domain.definition import Attributes, Spelling
from ascend_onnx.ops.element_types import DOUBLE, FLOAT, INT64

STANDARD_TYPES = frozenset({FLOAT, INT64})  # those that onnxruntime's own OneHot runs
# With these, a scatter wraps and checks the indices itself.
AS_SCATTERED = {"spelling": Spelling.ELEMENTS, "strict": 1, "wrap_negative": 1}


@dataclass(frozen=True)
class Hot(Generic[V]):
    b: Builder[V]
    attributes: Attributes
    indices: V
    classes: V
    on: V
    off: V
    known_shape: V | None = None  # the output's, in a form that inference can read

    def body(self) -> V:
        shortcuts = [Shortcut(AS_SCATTERED, self.as_scattered)]
        if STANDARD_TYPES.issuperset(self.b.elements):
            shortcuts.append(Shortcut({"strict": 0, "wrap_negative": 1}, self._as_standard, self._suits_the_standard))
        if len(self.b.elements) == 1:
            shortcuts.append(Shortcut({"spelling": Spelling.GENERAL}, self._compared, self._is_one_and_zero))
        return self.b.fastest(self.attributes, self.on, shortcuts, self.general)

    def _around_axis(self) -> tuple[V, V, V]:
        """The output's sizes before the classes, their number, and the sizes after them."""
        b, shape = self.b, self.b.op("Shape", self.indices)
        axis = b.from_end(b.integer(self.attributes["axis"]), b.op("Add", b.op("Shape", shape), 1))
        return b.part(shape, [0], axis), b.op("Reshape", self.classes, [1]), b.part(shape, axis)

    def _column(self, vector: V) -> V:
        """One element for each index, in the output's rank."""
        before, _, after = self._around_axis()
        return self.b.reshape(vector, self.b.join(before, [1], after))

    def _positions(self) -> V:
        """A vector, counted from the start. Fails if the call is malformed, or a stray is an error."""
        b, attributes, (before, count, after) = self.b, self.attributes, self._around_axis()
        positions = b.flatten(b.int64(self.indices))
        if b.may_be_set(attributes, "wrap_negative"):
            wrap = b.op("Mul", count, b.integer(attributes["wrap_negative"]))
            positions = b.op("Add", positions, b.op("Mul", b.int64(b.op("Less", positions, 0)), wrap))
        misplaced = b.outside(b.integer(attributes["axis"]), -1, b.op("Shape", b.join(before, count, after)))
        faults = [misplaced, b.op("Less", count, 0)]
        if b.may_be_set(attributes, "strict"):
            faults.append(b.op("And", b.flag(attributes["strict"]), b.any_outside(positions, 0, count)))
        return b.reshape_in_line(positions, b.failing_if([-1], *faults))

    def _into_off(self, targets: V, updates: V) -> V:
        b, (before, count, after) = self.b, self._around_axis()
        shape = self.known_shape or b.join(before, b.op("Where", b.op("Less", count, 0), 0, count), after)
        background = b.repeated(self.off, shape)
        return b.op("ScatterElements", background, targets, updates, axis=self.attributes["axis"])

    def as_scattered(self) -> V:
        targets = self._column(self.indices)
        return self._into_off(targets, self.b.repeated(self.on, self.b.op("Shape", targets)))

    def general(self) -> V:
        """Each index writes one element. A stray one writes `off`, to the first class."""
        b, (before, count, _), positions = self.b, self._around_axis(), self._positions()
        in_range = b.int64(b.op("Not", b.outside(positions, 0, count)))
        # Gather stands in for Where, which onnxruntime lacks for many types.
        levels = b.op("Gather", self.off_and_on(), in_range)
        columns = (self._column(each) for each in (b.op("Mul", positions, in_range), levels))
        # With no class, there is nothing to write.
        return self._into_off(*(b.op("Slice", each, [0], count, b.op("Shape", before)) for each in columns))

    def _suits_the_standard(self) -> V:
        b, (_, count, _) = self.b, self._around_axis()
        axis_fits = b.op("Less", -2, b.integer(self.attributes["axis"]))
        return b.op("And", b.op("And", axis_fits, b.op("Less", 0, count)), b.op("Not", b.has_rank(self.indices, 0)))

    def _as_standard(self) -> V:
        b = self.b
        indices = b.reshape(b.copied(b.int64(self.indices)), b.shape_with_an_axis(self.indices))
        return b.op("OneHot", indices, b.scalar(self.classes), self.off_and_on(), axis=self.attributes["axis"])

    def off_and_on(self) -> V:
        return self.b.join(self.b.op("Reshape", self.off, [1]), self.b.op("Reshape", self.on, [1]))

    def _is_one_and_zero(self) -> V:
        b, one = self.b, np.ones(())
        on, off = (b.op("Cast", b.op("Reshape", each, [1]), to=DOUBLE) for each in (self.on, self.off))
        # Only the reciprocal tells 0.0 from -0.0.
        is_zero = b.op("And", b.op("Equal", off, np.zeros(())), b.op("Greater", b.op("Div", one, off), one))
        return b.op("And", b.op("Equal", on, one), is_zero)

    def _compared(self) -> V:
        b, (_, count, after), (element,) = self.b, self._around_axis(), self.b.elements
        numbers = b.count_up(count)
        classes = b.reshape(numbers, b.join(b.op("Shape", numbers), b.filled(b.op("Shape", after), 1)))
        return b.op("Cast", b.op("Equal", self._column(self._positions()), classes), to=element)
