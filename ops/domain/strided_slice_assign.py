"""StridedSliceAssign(data, starts, ends, steps, value)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic

import numpy as np

from ascend_onnx.ops.domain.builder import Builder, Shortcut, V
from ascend_onnx.ops.domain.definition import (
    SPELLING,
    Attributes,
    Definition,
    Input,
    Malformed,
    Operand,
    Sizes,
    Spelling,
    conflict,
    flag,
)
from ascend_onnx.ops.element_types import INT64, Array


def _shape(attributes: Attributes, data: Operand, *others: Operand) -> Sizes | None:
    shapes = [each.shape for each in others[:3] if each.shape is not None]
    if any(len(each) != 1 for each in shapes) or any(conflict(a[0], b[0]) for a in shapes for b in shapes):
        raise Malformed("starts, ends and steps must be vectors of one length")
    for (length,) in shapes:
        if data.shape is not None and isinstance(length, int) and not 1 <= length <= len(data.shape):
            raise Malformed(f"the length of starts {length} is outside [1, {len(data.shape)}]")
    return data.shape


def _compute(attributes: Attributes, data: Array, starts: Array, ends: Array, steps: Array, value: Array) -> Array:
    if steps.min() < 1:
        raise Malformed(f"steps holds {steps.min()}, and each must be positive")
    out = data.copy()
    box = out[tuple(map(slice, starts.tolist(), ends.tolist(), steps.tolist()))]
    pairs = zip(value.shape[::-1], box.shape[::-1], strict=False)
    broadcasts = value.ndim <= box.ndim and all(own in (1, size) for own, size in pairs)
    if not (broadcasts if attributes["broadcast"] else value.shape == box.shape):
        raise Malformed(f"value has shape {list(value.shape)}, but the box has {list(box.shape)}")
    box[...] = value
    return out


@dataclass(frozen=True)
class BoxWrite(Generic[V]):
    """StridedSliceAssign in standard operators, with no Loop: where shapes are static, the places are folded."""

    b: Builder[V]
    data: V
    starts: V
    ends: V
    given_steps: V

    @cached_property
    def _sizes(self) -> V:
        """Of the axes that have bounds."""
        return self.b.part(self.b.op("Shape", self.data), [0], self.b.op("Shape", self.starts))

    @cached_property
    def _rest(self) -> V:
        return self.b.part(self.b.op("Shape", self.data), self.b.op("Shape", self.starts))

    @cached_property
    def _steps(self) -> V:
        return self.b.failing_if(self.given_steps, self.b.op("Less", self.given_steps, 1))

    def _clamped(self, bounds: V) -> V:
        b, position = self.b, self.b.from_end(bounds, self._sizes)
        not_past = b.op("Where", b.op("Less", position, self._sizes), position, self._sizes)
        return b.op("Where", b.op("Less", position, 0), 0, not_past)

    @cached_property
    def _firsts(self) -> V:
        return self._clamped(self.starts)

    @cached_property
    def _counts(self) -> V:
        b, reach = self.b, self.b.op("Sub", self._clamped(self.ends), self._firsts)
        return b.op("Where", b.op("Less", 0, reach), b.op("Add", b.op("Div", b.op("Sub", reach, 1), self._steps), 1), 0)

    @cached_property
    def shape(self) -> V:
        return self.b.join(self._counts, self._rest)

    def by_coordinates(self, updates: V) -> V:
        """Can run in place, but takes long over each slice."""
        b = self.b
        places = b.op("NonZero", b.op("ConstantOfShape", self._counts, value=np.ones(1, bool)))
        rows = b.op("Add", b.op("Mul", places, b.unsqueeze(self._steps, [1])), b.unsqueeze(self._firsts, [1]))
        coordinates = b.reshape(b.transpose(rows, [1, 0]), b.join(self._counts, b.op("Shape", self.starts)))
        return b.op("ScatterND", self.data, coordinates, updates)

    def by_positions(self, updates: V) -> V:
        """With the axes that have bounds as one."""
        b = self.b

        def outer(vector: V, first: int) -> V:
            return b.join([first], b.part(vector, [0], [-1]))

        def last(vector: V) -> V:
            return b.part(vector, [-1])

        sizes, axes = outer(self._sizes, 1), b.count_up(b.op("Shape", self.starts))
        every_line = b.reshape(b.count_up(b.product(sizes)), sizes)
        lines = b.op("Slice", every_line, outer(self.starts, 0), outer(self.ends, 1), axes, outer(self._steps, 1))
        along = b.op("Slice", b.count_up(last(self._sizes)), last(self.starts), last(self.ends), [0], last(self._steps))
        places = b.op("Add", b.op("Mul", b.op("Reshape", lines, [-1, 1]), last(self._sizes)), along)
        return b.with_rows_replaced(self.data, b.product(self._sizes), b.product(self._rest), places, updates)

    def checked(self, updates: V) -> V:
        b, length = self.b, self.b.op("Shape", self.starts)
        faults = [b.shapes_differ(b.op("Shape", each), length) for each in (self.ends, self.given_steps, self._sizes)]
        faults += [b.op("Less", length, 1), b.shapes_differ(b.op("Shape", updates), self.shape)]
        return self.by_positions(b.reshape_in_line(updates, b.failing_if([-1], *faults)))


def _body(b: Builder[V], attributes: Attributes, data: V, starts: V, ends: V, steps: V, value: V) -> V:
    box = BoxWrite(b, data, starts, ends, steps)
    shape = box.shape  # before any branch, since all share its nodes

    def checked() -> V:
        updates = b.expanded(value, shape)
        is_exact = b.op("Not", b.flag(attributes["broadcast"]))
        differs = b.op("And", is_exact, b.shapes_differ(b.op("Shape", value), shape))
        return box.checked(b.reshape(updates, b.failing_if(b.op("Shape", updates), differs)))

    shortcuts = [
        Shortcut({"spelling": Spelling.SLICES, "broadcast": 0}, lambda: box.by_coordinates(value)),
        Shortcut({"spelling": Spelling.SLICES}, lambda: box.by_coordinates(b.expanded(value, shape))),
    ]
    return b.fastest(attributes, data, shortcuts, checked)


_BOUNDS = frozenset({INT64})

STRIDED_SLICE_ASSIGN = Definition(
    name="StridedSliceAssign",
    summary="A copy of `data` in which the box that `starts`, `ends` and `steps` cut out holds `value`.",
    inputs=(Input("data"), Input("starts", _BOUNDS), Input("ends", _BOUNDS), Input("steps", _BOUNDS), Input("value")),
    attributes=(flag("broadcast", 1), SPELLING),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
    in_place=True,
)
