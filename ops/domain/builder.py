"""Writes standard ONNX nodes for any opset. Function bodies, lowering and the rewrite rules all use it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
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
_ALLOW_ZERO_OPSET = 14
_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze")
_MAY_VANISH = ("Cast", "Expand", "Identity")  # onnxruntime removes one that changes nothing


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
    """One way to write a body, for nodes whose attributes have the `wanted` values."""

    wanted: Mapping[str, int]
    write: Callable[[], V]
    provided: Callable[[], V] | None = None  # a further condition, on the inputs


@dataclass
class _Screen(Generic[V]):
    """Stands between the branch that is being written and the values outside it."""

    empty: V
    own: set[V] = field(default_factory=set)
    stand_ins: dict[V, V] = field(default_factory=dict)
    is_lifted: bool = False  # while a stand-in is written


def _states_every_size(shape: object, attributes: Attributes) -> bool:
    """Whether a Reshape copies no size from its input."""
    return "allowzero" in attributes or (isinstance(shape, list) and 0 not in shape)


def _open_to(call: Attributes, ways: Sequence[Shortcut[V]]) -> Iterator[int]:
    """The places of the ways that a call may take. An attribute that is still a reference may have any value."""
    for at, way in enumerate(ways):
        if all(isinstance(call[name], Reference) or call[name] == value for name, value in way.wanted.items()):
            yield at
        if way.wanted.items() <= call.items():
            if way.provided is not None:
                yield len(ways) - 1
            return


class Builder(ABC, Generic[V]):
    """Sizes, axes and flags are int64 vectors of one element here, so that they concatenate into shapes."""

    def __init__(
        self,
        opset: int,
        elements: Collection[int] = ALL_TYPES,
        calls: Sequence[Attributes] | None = None,
        *,
        nested: bool = True,
    ) -> None:
        """The nodes must work for the types `elements`, and for the attributes of `calls`, or else for any.

        `nested` says whether they may come to stand in the body of an If, a Loop or a Scan.
        """
        self.opset, self.elements, self._calls, self._nested = opset, elements, calls or [{}], nested
        # The nodes are right only for a call that has, of each of these lists, the attribute values of some entry.
        self.assumptions: list[list[Attributes]] = []
        # Branches read these as they are. onnxruntime would keep a second copy of a screened constant.
        self.in_plain_sight: set[V] = set()
        self._screen: _Screen[V] | None = None
        self._late_zero: V | None = None  # see `delayed`
        # What may come from a Reshape to a computed shape. onnxruntime 1.21 to 1.26 fail to load if they merge that
        # with its sole reader, which they try unless it has `allowzero`.
        self.mergeable: set[V] = set()
        self.pins: set[V] = set()  # nothing reads these, but they must stay

    @abstractmethod
    def node(self, op_type: str, inputs: Sequence[V], attributes: Mapping[str, Any]) -> V: ...

    @abstractmethod
    def _subgraph(self, scalar_types: Sequence[int], build: Callable[..., Sequence[V]]) -> Any:
        """A graph with scalar inputs of these types. `build` gets them, adds its nodes and returns its outputs."""

    def op(self, op_type: str, /, *inputs: V | Literal, **attributes: Any) -> V:
        """Adds a node. An int, a list of ints or an array as an input becomes a constant."""
        values = [self.constant(each) if isinstance(each, int | list | np.ndarray) else each for each in inputs]
        if op_type != "Identity":  # screened, a result that is only handed on would be copied into the model's output
            values = list(map(self._screened, values))
        if op_type in _RESHAPES and values[0] in self.mergeable:
            values[0] = self._kept_apart(values[0], op_type == "Reshape" and _states_every_size(inputs[1], attributes))
        result = self.node(op_type, values, attributes)
        if self._screen is not None:
            self._screen.own.add(result)
        is_computed_reshape = op_type == "Reshape" and not attributes and not isinstance(inputs[1], list)
        if is_computed_reshape or (op_type in _MAY_VANISH and values[0] in self.mergeable):
            self.mergeable.add(result)
        return result

    def keep_apart_from(self, value: V, readers: Iterable[str]) -> None:
        """For a result that the model's own nodes, of these operators, will read."""
        if value in self.mergeable and any(each in (*_RESHAPES, *_MAY_VANISH) for each in readers):
            self.pin(value)

    def _kept_apart(self, value: V, may_flatten: bool) -> V:
        """Keeps onnxruntime from merging the next reshape with the one that gave `value`.

        Either a Flatten goes between them, which copies nothing and is never merged, or the value gets a second reader.
        """
        if may_flatten:
            return self.op("Flatten", value, axis=0)
        self.pin(value)
        return value

    def constant(self, value: Literal) -> V:
        return self.op("Constant", value=value if isinstance(value, np.ndarray) else np.array(value, np.int64))

    def choose(self, condition: V, then: Callable[[], V], otherwise: Callable[[], V]) -> V:
        """An If, which onnxruntime settles while loading if the condition is constant, as attributes are.

        It can crash in doing so if a branch has an If or a Loop inside, so none may.
        """
        if self._late_zero is not None:
            condition = self.op("And", condition, self.op("Equal", self._late_zero, 0))
        # Its shape is [0], but a branch learns that only once the condition is constant and the If has been settled.
        empty = self.filled(self.op("Mul", self.int64(self.flatten(condition)), 0), 0)
        results, read_from_outside = list[V](), list[V]()

        def build(write: Callable[[], V]) -> list[V]:
            self._screen = screen = _Screen(empty)
            results.append(result := self._screened(write()))
            read_from_outside.extend(screen.stand_ins)
            self._screen = None
            if self._nested:
                # Having settled an If in a subgraph, onnxruntime knows of one reader of its result. If that is a
                # Shape which it folds, it removes the branch's nodes too, unless another of them reads the result.
                self.pin(result)
            return [result]

        then_branch, else_branch = (self._subgraph((), partial(build, write)) for write in (then, otherwise))
        chosen = self.op("If", condition, then_branch=then_branch, else_branch=else_branch)
        # Likewise it forgets that the branch reads these, and would remove one whose other readers are Shapes.
        for value in read_from_outside:
            self.pin(value)
        if not self.mergeable.isdisjoint(results):
            self.mergeable.add(chosen)
        return chosen

    def _screened(self, value: V) -> V:
        """In a branch, a value from outside as one that is no constant and has no known rank. It is not copied.

        onnxruntime optimises both branches before it settles an If. Up to 1.26 it then fails to load if a node of the
        other branch cannot be folded, or if it has folded a constant of over 127 bytes in the one that is taken.
        """
        screen = self._screen
        if screen is None or screen.is_lifted or value in screen.own or value in self.in_plain_sight:
            return value
        if value not in screen.stand_ins:
            screen.is_lifted = True
            screen.stand_ins[value] = self.waiting_for(self.op("Shape", screen.empty), value)
            screen.own.add(screen.stand_ins[value])
            screen.is_lifted = False
        return screen.stand_ins[value]

    def delayed(self, value: V) -> V:
        """The same value, with its shape hidden during the optimiser's first pass.

        For nodes inside an If with a constant condition, which that pass replaces by its branch. Our own Ifs must wait
        for the next pass, because onnxruntime loses track of readers if it replaces two nested Ifs at once.
        """
        if self._late_zero is None:
            zero = self.constant([0])
            self._late_zero = self.op("Abs", self.choose(self.constant(np.array(True)), lambda: zero, lambda: zero))
        return self.waiting_for(self._late_zero, value)

    def waiting_for(self, zero: V, value: V) -> V:
        """The same value, with a shape that onnxruntime cannot know until it has folded `zero` into a constant."""
        zeros = self.part(self.filled(self.op("Shape", self.op("Shape", value)), 0), zero)
        # Not through `op`, whose pin would keep a scatter from writing in place.
        stand_in = self.node("Reshape", [value, zeros], {})
        self.mergeable.add(stand_in)
        return stand_in

    def pin(self, value: V) -> None:
        """Gives the value a second reader, so that onnxruntime neither merges nor removes its node."""
        self.pins.add(self.op("Flatten", value, axis=0))  # takes every type, and copies nothing

    def replaced_in_cases(self, result: V, cases: Sequence[Case[V]]) -> V:
        """`result`, unless the condition of a case holds. Then what the last such case gives."""
        for condition, spelling in cases:
            result = self.choose(condition, spelling, partial(self.op, "Identity", result))
        return result

    def with_hidden_sizes(self, value: V) -> V:
        """The same value, with sizes that inference finds only once constants are folded.

        An If fails where its result lacks the inferred shape, which is sometimes wrong. Other nodes only warn.
        """
        shape = self.op("Shape", value)
        return self.reshape_in_line(value, self.op("Add", shape, self.filled(self.op("Shape", shape), 0)))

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
        return self.switch(attributes, [*shortcuts, Shortcut({}, general)], partial(self.nothing, like))

    def switch(self, attributes: Attributes, ways: Sequence[Shortcut[V]], blank: Callable[[], V]) -> V:
        """The first way that fits. One always must. `blank` gives any value of the result's type."""
        *earlier, last = self.needed(attributes, ways)
        cases, taken = list[Case[V]](), None
        for way in earlier:
            fits = self.given(attributes, **way.wanted)
            fits = fits if way.provided is None else self.op("And", fits, way.provided())
            cases.append((fits if taken is None else self.op("And", fits, self.op("Not", taken)), way.write))
            taken = fits if taken is None else self.op("Or", taken, fits)
        if taken is None:
            return last.write()
        return self.replaced_in_cases(self.choose(taken, blank, last.write), cases)

    def may_be_set(self, attributes: Attributes, flag: str) -> bool:
        """Whether some call may have the flag at 1. If not, the nodes for that case can be left out."""
        may = any({**attributes, **call}[flag] != 0 for call in self._calls)
        if not may:
            self.assumptions.append([{flag: 0}])
        return may

    def needed(self, attributes: Attributes, ways: Sequence[Shortcut[V]]) -> list[Shortcut[V]]:
        """The ways that some call may take. Without the library, every branch of every node costs time in loading."""
        places = {at for call in self._calls for at in _open_to({**attributes, **call}, ways)}
        kept = [ways[at] for at in sorted(places)]
        self.assumptions.append([way.wanted for way in kept])
        return kept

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

    def reshape_in_line(self, value: V, shape: V) -> V:
        """For a computed shape that has a 0 only in a place where the value's own has one."""
        return self.op("Reshape", value, shape, **({"allowzero": 1} if self.opset >= _ALLOW_ZERO_OPSET else {}))

    def reshape(self, value: V, shape: V) -> V:
        """A 0 in `shape` means an empty axis."""
        if self.opset >= _ALLOW_ZERO_OPSET:
            return self.reshape_in_line(value, shape)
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
        """As `outside`, from the extremes alone, which is quicker. The range must start by 0, and end from 0 on.

        In float64, because onnxruntime 1.21 to 1.31 misorder int64 values with bit 31 set. It holds every size exactly.
        """
        numbers, first, limit = (self.op("Cast", each, to=DOUBLE) for each in (vector, start, end))
        lowest = self.op("ReduceMin", self.join(numbers, np.zeros(1)))
        highest = self.op("ReduceMax", self.join(numbers, -np.ones(1)))
        return self.op("Or", self.op("Less", lowest, first), self.op("Not", self.op("Less", highest, limit)))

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

    def failing_if(self, value: V | Literal, *faults: V) -> V:
        """The int64 `value`. The run fails if any element of any of `faults` is true."""
        flags = self.int64(self.join(*map(self.flatten, faults), np.array([False])))
        return self.op("Add", value, self.op("Gather", [0], self.op("ReduceSum", flags, keepdims=0)))
