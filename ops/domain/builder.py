"""Writes standard ONNX nodes for any opset. Function bodies, lowering and the rewrite rules all use it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from ascend_onnx.ops.element_types import BOOL, INT64, Array

V = TypeVar("V")
Literal = int | list[int] | Array

END = 2**63 - 1


@dataclass(frozen=True)
class Reference:
    """An attribute of the function that is being written."""

    name: str
    type: int


class Builder(ABC, Generic[V]):
    """Sizes, axes and flags are int64 vectors of one element here, so that they concatenate into shapes."""

    def __init__(self, opset: int) -> None:
        self.opset = opset

    @abstractmethod
    def node(self, op_type: str, inputs: Sequence[V], attributes: Mapping[str, Any]) -> V: ...

    def op(self, op_type: str, /, *inputs: V | Literal, **attributes: Any) -> V:
        """Adds a node with one output. An int, a list of ints or an array as an input becomes a constant."""
        values = [self.constant(each) if isinstance(each, int | list | np.ndarray) else each for each in inputs]
        return self.node(op_type, values, attributes)

    def constant(self, value: Literal) -> V:
        return self.op("Constant", value=value if isinstance(value, np.ndarray) else np.array(value, np.int64))

    def integer(self, attribute: int | Reference) -> V:
        if isinstance(attribute, int):
            return self.constant([attribute])
        if self.opset >= 12:
            return self.flatten(self.op("Constant", value_int=attribute))
        # Constant cannot take an int attribute yet. Concat can, and its output's shape shows it (-16 to 15).
        unit = self.op("ConstantOfShape", [1] * 32)
        grown = self.op("Sub", self.op("Shape", self.op("Concat", unit, unit, axis=attribute)), 1)
        return self.op("ReduceSum", self.op("Mul", grown, [*range(16), *range(-16, 0)]))

    def flag(self, attribute: int | Reference) -> V:
        return self.op("Cast", self.integer(attribute), to=BOOL)

    def int64(self, value: V) -> V:
        return self.op("Cast", value, to=INT64)

    def flatten(self, value: V) -> V:
        return self.op("Reshape", value, [-1])

    def scalar(self, value: V) -> V:
        """Fails at run time unless the value has one element."""
        return self.op("Reshape", value, [])

    def unsqueeze(self, value: V, axes: list[int]) -> V:
        if not axes:
            return value
        return self.op("Unsqueeze", value, axes) if self.opset >= 13 else self.op("Unsqueeze", value, axes=axes)

    def squeeze(self, value: V, axes: list[int]) -> V:
        if not axes:
            return value
        return self.op("Squeeze", value, axes) if self.opset >= 13 else self.op("Squeeze", value, axes=axes)

    def transpose(self, value: V, perm: Sequence[int]) -> V:
        return value if list(perm) == sorted(perm) else self.op("Transpose", value, perm=list(perm))

    def join(self, *vectors: V | Literal) -> V:
        return self.op("Concat", *vectors, axis=0)

    def part(self, vector: V, start: V | Literal, end: V | Literal | None = None) -> V:
        return self.op("Slice", vector, start, [END] if end is None else end)

    def product(self, vector: V) -> V:
        return self.op("ReduceProd", self.join(vector, [1]))

    def count_up(self, size: V) -> V:
        return self.op("Range", 0, self.scalar(size), 1)

    def filled(self, shape: V | Literal, number: int) -> V:
        return self.op("ConstantOfShape", shape, value=np.array([number], np.int64))

    def repeated(self, element: V, shape: V | Literal) -> V:
        """Expand for one element of any type: onnxruntime's own lacks bfloat16."""
        return self.op("Gather", self.op("Reshape", element, [1]), self.filled(shape, 0))

    def reshape(self, value: V, shape: V) -> V:
        """A 0 in `shape` means an empty axis."""
        if self.opset >= 14:
            return self.op("Reshape", value, shape, allowzero=1)
        # Here a 0 copies the input's size, so first give the input an empty axis in each such place.
        padded = self.join(self.op("Where", self.op("Equal", shape, 0), 1, shape), [-1])
        ends = self.join(shape, [END])
        emptied = self.op("Slice", self.op("Reshape", value, padded), self.op("Mul", ends, 0), ends)
        return self.op("Reshape", emptied, shape)

    def from_end(self, position: V, size: V) -> V:
        return self.op("Where", self.op("Less", position, 0), self.op("Add", position, size), position)

    def outside(self, value: V, start: V | Literal, end: V | Literal) -> V:
        return self.op("Or", self.op("Less", value, start), self.op("Not", self.op("Less", value, end)))

    def differ(self, left: V | Literal, right: V | Literal) -> V:
        return self.op("Not", self.op("Equal", left, right))

    def shapes_differ(self, left: V, right: V) -> V:
        """Fails at run time, or is true somewhere, if the ranks differ."""
        return self.differ(self.join([0], self.op("Shape", left), left), self.join([0], self.op("Shape", right), right))

    def unless(self, value: V | Literal, *faults: V) -> V:
        """The int64 `value`, or a failed run if any element of any of `faults` is true."""
        flags = self.join(*(self.flatten(self.int64(fault)) for fault in faults), [0])
        return self.op("Add", value, self.op("Gather", [0], self.op("ReduceSum", flags, keepdims=0)))
