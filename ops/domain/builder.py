"""Writes standard ONNX nodes for any opset. Function bodies, lowering and the rewrite rules all use it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Generic, TypeVar

import numpy as np

from ascend_onnx.ops.domain.definition import Attributes
from ascend_onnx.ops.element_types import ALL_TYPES, BFLOAT16, BOOL, DOUBLE, DTYPES, INT64, ONNX_NUMBERS, Array

V = TypeVar("V")
Literal = int | list[int] | Array

Case = tuple[V, Callable[[], V]]  # a condition, and what writes the nodes for it

END = 2**63 - 1
CAST_LIKE_OPSET = 15


def unused_outputs(op_type: str) -> int:
    """How many come before the one that a builder returns. Of TopK, that is the positions."""
    return int(op_type == "TopK")


@dataclass(frozen=True)
class Reference:
    """An attribute of the function that is being written."""

    name: str
    type: int


@dataclass(frozen=True)
class Shortcut(Generic[V]):
    """A faster spelling of a body, for nodes whose attributes have the `wanted` values."""

    wanted: Mapping[str, int]
    write: Callable[[], V]
    provided: Callable[[], V] | None = None  # a further condition, on the inputs


class Builder(ABC, Generic[V]):
    """Sizes, axes and flags are int64 vectors of one element here, so that they concatenate into shapes."""

    def __init__(
        self, opset: int, elements: Collection[int] = ALL_TYPES, calls: Sequence[Attributes] | None = None
    ) -> None:
        """The nodes must work for the types `elements`, and should be fast for the attributes of `calls`, if given."""
        self.opset, self.elements, self._calls = opset, elements, calls

    @abstractmethod
    def node(self, op_type: str, inputs: Sequence[V], attributes: Mapping[str, Any]) -> V: ...

    @abstractmethod
    def _subgraph(self, scalar_types: Sequence[int], build: Callable[..., Sequence[V]]) -> Any:
        """A graph with scalar inputs of these types. `build` gets them, adds its nodes and returns its outputs."""

    def op(self, op_type: str, /, *inputs: V | Literal, **attributes: Any) -> V:
        """Adds a node. An int, a list of ints or an array as an input becomes a constant."""
        values = [self.constant(each) if isinstance(each, int | list | np.ndarray) else each for each in inputs]
        return self.node(op_type, values, attributes)

    def constant(self, value: Literal) -> V:
        return self.op("Constant", value=value if isinstance(value, np.ndarray) else np.array(value, np.int64))

    def choose(self, condition: V, then: Callable[[], V], otherwise: Callable[[], V]) -> V:
        """An If, which onnxruntime settles while loading if the condition is constant, as attributes are.

        It can crash in doing so if a branch has an If or a Loop inside, so none may. Shapes are inferred in both
        branches, so each must make sense for every valid call.
        """
        then_branch, else_branch = self._subgraph((), lambda: [then()]), self._subgraph((), lambda: [otherwise()])
        return self.op("If", condition, then_branch=then_branch, else_branch=else_branch)

    def overruled(self, result: V, cases: Sequence[Case[V]]) -> V:
        """What the last case whose condition holds gives, else `result`."""
        for condition, spelling in cases:
            result = self.choose(condition, spelling, partial(self.op, "Identity", result))
        return result

    def veiled(self, value: V) -> V:
        """The same value, with sizes that inference finds only once constants are folded.

        An If fails where its result lacks the inferred shape, which is sometimes wrong. Other nodes only warn.
        """
        return self.op("Reshape", value, self.filled(self.op("Shape", self.op("Shape", value)), 0))

    def copied(self, value: V) -> V:
        """In a buffer of its own. onnxruntime would remove an Identity."""
        return self.reshape(self.join(self.flatten(value)), self.op("Shape", value))

    def nothing(self, like: V) -> V:
        """An empty vector of the same type. One more reader of `like` can keep its buffer from being reused."""
        if len(self.elements) == 1:
            return self.constant(np.zeros(0, DTYPES[min(self.elements)]))
        if self.opset >= CAST_LIKE_OPSET:
            return self.op("CastLike", [], like)  # onnxruntime makes it a Cast, which reads only the constant
        return self.part(self.flatten(like), [0], [0])

    def fastest(self, attributes: Attributes, like: V, shortcuts: Sequence[Shortcut[V]], general: Callable[[], V]) -> V:
        """The first shortcut that fits, else `general`, which is always right. `like` has the result's type."""
        if self.opset < 16 and ONNX_NUMBERS[BFLOAT16] in self.elements:
            return general()  # If cannot return that type yet
        cases, taken = list[Case[V]](), None
        for shortcut in self._useful(attributes, shortcuts):
            if taken is None and shortcut.provided is None and shortcut.wanted.items() <= attributes.items():
                return shortcut.write()  # the attributes are known, as in lowering
            fits = self.given(attributes, **shortcut.wanted)
            fits = fits if shortcut.provided is None else self.op("And", fits, shortcut.provided())
            cases.append((fits if taken is None else self.op("And", fits, self.op("Not", taken)), shortcut.write))
            taken = fits if taken is None else self.op("Or", taken, fits)
        if taken is None:
            return general()
        return self.overruled(self.choose(taken, partial(self.nothing, like), general), cases)

    def _useful(self, attributes: Attributes, shortcuts: Sequence[Shortcut[V]]) -> Sequence[Shortcut[V]]:
        """Without the library, every branch of every node costs time in loading."""
        if self._calls is None:
            return shortcuts
        calls = [{**attributes, **call} for call in self._calls]
        chosen = [next((each for each in shortcuts if each.wanted.items() <= call.items()), None) for call in calls]
        return [each for each in shortcuts if any(each is other for other in chosen)]

    def stack(self, count: V, item: Callable[[V], V]) -> V:
        """`item(0)` to `item(count - 1)` along a new first axis."""
        body = self._subgraph((INT64, BOOL), lambda number, going: [going, item(number)])
        return self.op("Loop", count, np.array(True), body=body)

    def given(self, attributes: Mapping[str, Any], **wanted: int) -> V:
        """Whether the attributes have these values."""
        tests = (self.op("Equal", self.integer(attributes[name]), int(value)) for name, value in wanted.items())
        return reduce(partial(self.op, "And"), tests)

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

    def reduced(self, op_type: str, value: V, axis: int) -> V:
        if self.opset >= (13 if op_type == "ReduceSum" else 18):
            return self.op(op_type, value, [axis], keepdims=0)
        return self.op(op_type, value, axes=[axis], keepdims=0)

    def count_up(self, size: V) -> V:
        return self.op("Range", 0, self.scalar(size), 1)

    def filled(self, shape: V | Literal, number: int) -> V:
        return self.op("ConstantOfShape", shape, value=np.array([number], np.int64))

    def repeated(self, element: V, shape: V | Literal) -> V:
        """A tensor of one element throughout. onnxruntime's Expand lacks bfloat16, and Gather is ten times slower."""
        if ONNX_NUMBERS[BFLOAT16] not in self.elements:
            return self.op("Expand", self.scalar(element), shape)
        return self.op("Gather", self.op("Reshape", element, [1]), self.filled(shape, 0))

    def expanded(self, value: V, shape: V) -> V:
        """As `repeated`, for a tensor."""
        if ONNX_NUMBERS[BFLOAT16] not in self.elements:
            return self.op("Expand", value, shape)
        flat = self.flatten(value)
        positions = self.reshape(self.count_up(self.op("Shape", flat)), self.op("Shape", value))
        return self.op("Gather", flat, self.op("Expand", positions, shape))

    def with_rows_replaced(self, data: V, length: V, width: V, rows: V, updates: V) -> V:
        """Sees the data as a matrix of that size, and writes the updates into `rows`, of which none may repeat."""
        column = self.op("Reshape", rows, [-1, 1])
        updates = self.reshape(updates, self.join(self.part(self.op("Shape", column), [0], [1]), width))
        written = self.op("ScatterND", self.reshape(data, self.join(length, width)), column, updates)
        return self.reshape(written, self.op("Shape", data))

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

    def axis_of(self, attribute: int | Reference, tensor: V) -> V:
        """Counted from the start. Fails at run time unless the tensor has that axis."""
        return self.op("Gather", self.count_up(self.op("Shape", self.op("Shape", tensor))), self.integer(attribute))

    def outside(self, value: V, start: V | Literal, end: V | Literal) -> V:
        return self.op("Or", self.op("Less", value, start), self.op("Not", self.op("Less", value, end)))

    def any_outside(self, vector: V, start: V | Literal, end: V | Literal) -> V:
        """As `outside`, from the extremes alone, which is quicker. The range must start by 0, and end from 0 on."""
        lowest = self.op("ReduceMin", self.join(self.int64(vector), [0]))
        highest = self.op("ReduceMax", self.join(self.int64(vector), [-1]))
        return self.op("Or", self.op("Less", lowest, start), self.op("Not", self.op("Less", highest, end)))

    def shape_with_an_axis(self, tensor: V) -> V:
        """[1] for a scalar."""
        shape = self.op("Shape", tensor)
        return self.join(shape, self.part(self.constant([1]), self.op("Shape", shape)))

    def has_rank(self, value: V, rank: int) -> V:
        return self.op("Equal", self.op("Shape", self.op("Shape", value)), rank)

    def is_one(self, value: V) -> V:
        """Whether the value is a scalar 1."""
        first = self.op("Cast", self.part(self.flatten(value), [0], [1]), to=DOUBLE)
        return self.op("And", self.has_rank(value, 0), self.op("Equal", self.op("ReduceSum", first), np.ones(())))

    def differ(self, left: V | Literal, right: V | Literal) -> V:
        return self.op("Not", self.op("Equal", left, right))

    def shapes_differ(self, left: V, right: V) -> V:
        """True somewhere, if so. The two sides have one length whatever the ranks are, so this never fails."""
        return self.differ(
            self.join(self.op("Shape", left), left, right), self.join(self.op("Shape", right), right, left)
        )

    def unless(self, value: V | Literal, *faults: V) -> V:
        """The int64 `value`, or a failed run if any element of any of `faults` is true."""
        flags = self.int64(self.join(*map(self.flatten, faults), np.array([False])))
        return self.op("Add", value, self.op("Gather", [0], self.op("ReduceSum", flags, keepdims=0)))
