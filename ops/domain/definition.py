"""What describes an operator: its signature, shape rule, NumPy reference and function body."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, TypeVar

from ascend_onnx.ops.element_types import ALL_TYPES, ONNX_NUMBERS, STRING, Array, type_name

DOMAIN = "ascend"
VERSION = 1
FIRST_FUNCTION_OPSET = 13

# An int is a static size. Anything else is a symbol that shape rules pass on untouched; None is unknown.
Size = Any
Sizes = tuple[Size, ...]
Attributes = Mapping[str, Any]
T = TypeVar("T")


class Malformed(ValueError):
    """A node or call breaks its operator's specification."""


@dataclass(frozen=True)
class Operand:
    """What is known of an input. `number` is the value of a one-element integer."""

    type: int | None = None
    shape: Sizes | None = None
    number: Size = None


@dataclass(frozen=True)
class Indexes:
    """The role of an input whose numbers are positions."""

    into: str  # another input
    axis: str | int | None  # an attribute's name, or the axis itself; None: that input's number is the length


@dataclass(frozen=True)
class Input:
    name: str
    types: frozenset[int] | None = None  # None: the element type T
    indexes: Indexes | None = None
    optional: bool = False
    variadic: bool = False  # the last input, which stands for those that `Definition.variadic_inputs` lists
    bears_guard: bool = False  # the function's check of its caller goes here, rather than on the first index


class Kind(IntEnum):
    """The type of an attribute, by ONNX's number."""

    FLOAT = 1
    INT = 2
    STRING = 3
    FLOATS = 6
    INTS = 7

    def holds(self, value: object) -> bool:
        if self in (Kind.FLOATS, Kind.INTS):
            return isinstance(value, list | tuple) and all(map(Kind[self.name[:-1]].holds, value))
        return isinstance(value, {Kind.FLOAT: float, Kind.INT: int, Kind.STRING: str}[self])


@dataclass(frozen=True)
class Attribute:
    name: str
    default: Any = None  # None: required
    choices: tuple[Any, ...] = ()
    kind: Kind = Kind.INT
    shapes_body: bool = False  # a function is written for one value of it


def flag(name: str, default: int) -> Attribute:
    return Attribute(name, default, (0, 1))


class Spelling(IntEnum):
    """Which standard operators a function body leans on. It changes no result, and the kernels ignore it."""

    GENERAL = 0  # takes every call, and lets the output overlap any input
    ELEMENTS = 1  # ScatterElements or GatherElements, for most operators
    SLICES = 2  # Gather or ScatterND, which on several threads loses updates to a repeated index


SPELLING = Attribute("spelling", 0, tuple(map(int, Spelling)))


@dataclass(frozen=True)
class Definition:
    name: str
    summary: str
    inputs: tuple[Input, ...]
    attributes: tuple[Attribute, ...]
    shape_rule: Callable[..., Sizes | None]  # (attributes, *operands); all three get None for an absent input
    compute: Callable[..., Array]  # (attributes, *arrays), after the checks
    body: Callable[..., Any]  # (builder, attributes, *values)
    element_types: frozenset[int] = ALL_TYPES
    result: int | None = None  # the output's type, where that is not the element type
    in_place: bool = False  # the output may reuse the first input's buffer
    # The first opset whose standard operators can write the body, given the element type and attributes.
    # With neither, it is the first for any node.
    body_opset: Callable[[int | None, Attributes], int] = lambda element, attributes: FIRST_FUNCTION_OPSET
    variadic_inputs: Callable[[Attributes], tuple[Input, ...]] | None = None
    name_count: int = 1  # how many functions a model can have for it, where attributes shape the body
    has_many_outputs: bool = False  # `body` and `compute` then give lists

    @property
    def names(self) -> list[str]:
        return [self.name, *(f"{self.name}{number}" for number in range(2, self.name_count + 1))]

    def output_count(self, attributes: Attributes) -> int:
        return 1

    def variant(self, attributes: Attributes) -> str:
        """Equal for nodes that can share a function."""
        return repr([attributes.get(each.name, each.default) for each in self.attributes if each.shapes_body])

    def _shaping(self, attributes: Attributes) -> Attributes:
        """Those that shape the body, checked. The others may be unknown until a function is called."""
        specs = tuple(each for each in self.attributes if each.shapes_body)
        given = {each.name: attributes[each.name] for each in specs if each.name in attributes}
        return replace(self, attributes=specs).complete(given)

    def fitted(self, attributes: Attributes) -> "Definition":
        """The operator with each input listed that a node with these attributes has."""
        if self.variadic_inputs is None:
            return self
        inputs = (*self.inputs[:-1], *self.variadic_inputs(self._shaping(attributes)))
        return replace(self, inputs=inputs, variadic_inputs=None)

    def complete(self, given: Attributes) -> dict[str, Any]:
        """Every attribute, checked, with defaults for those that are absent."""
        if unknown := set(given) - {attribute.name for attribute in self.attributes}:
            raise Malformed(f"{self.name} has no attribute {min(unknown)!r}")
        complete = {}
        for attribute in self.attributes:
            value = given.get(attribute.name, attribute.default)
            value = value.decode(errors="replace") if isinstance(value, bytes) else value
            if value is None:
                raise Malformed(f"attribute {attribute.name} is required")
            if not attribute.kind.holds(value):
                raise Malformed(f"attribute {attribute.name} must be of type {attribute.kind.name.lower()}")
            if attribute.choices and value not in attribute.choices:
                choices = ", ".join(map(str, attribute.choices))
                raise Malformed(f"attribute {attribute.name} is {value!r}, and must be one of {choices}")
            complete[attribute.name] = value
        return complete

    def all_inputs(self, given: Sequence[T | None]) -> list[T | None]:
        """One entry for each input, with None for an optional one that is left out."""
        padded = [*given, *[None] * (len(self.inputs) - len(given))]
        lacks_one = any(each is None and not spec.optional for spec, each in zip(self.inputs, padded, strict=False))
        if lacks_one or len(given) > len(self.inputs):
            raise Malformed(f"{self.name} takes the inputs {', '.join(each.name for each in self.inputs)}")
        return padded

    def indexed_lengths(self, attributes: Attributes, operands: Sequence[Operand | None]) -> dict[int, Size]:
        """For the place of each input that holds indices, the length that they index, where that is known."""
        inputs = self.fitted(attributes).inputs
        by_name = dict(zip((spec.name for spec in inputs), operands, strict=False))
        lengths = {}
        for at, role in enumerate(spec.indexes for spec in inputs):
            if role is None or (indexed := by_name.get(role.into)) is None:
                continue
            axis, shape = attributes.get(role.axis) if isinstance(role.axis, str) else role.axis, indexed.shape or ()
            if role.axis is None:
                lengths[at] = indexed.number
            elif isinstance(axis, int) and -len(shape) <= axis < len(shape):
                lengths[at] = shape[axis]
        return lengths

    def element_type(self, operands: Sequence[Operand | None]) -> int | None:
        element = None
        for spec, operand in zip(self.inputs, self.all_inputs(operands), strict=True):
            if operand is None or not operand.type:
                continue
            if operand.type not in (spec.types or self.element_types):
                raise Malformed(f"{spec.name} cannot have type {type_name(operand.type)}")
            if spec.types is None:
                if element not in (None, operand.type):
                    raise Malformed(f"{spec.name} has type {type_name(operand.type)}, unlike the other values")
                element = operand.type
        return element

    def infer(self, attributes: Attributes, operands: Sequence[Operand | None]) -> Operand:
        op = self.fitted(attributes)
        element = op.element_type(operands)
        return Operand(op.result or element, op.shape_rule(op.complete(attributes), *op.all_inputs(operands)))

    def infer_outputs(self, attributes: Attributes, operands: Sequence[Operand | None]) -> list[Operand]:
        return [self.infer(attributes, operands)]

    def check_outputs(self, attributes: Attributes, count: int) -> None:
        if count != (wanted := self.output_count(attributes)):
            outputs = "one output" if wanted == 1 else f"{wanted} outputs"
            raise Malformed(f"{self.name} has {outputs} here, but the node lists {count}")

    def reference(self, *arrays: Array | None, **attributes: Any) -> Any:
        """The operator in plain NumPy: slow, and the measure for the other faces."""
        operands = [
            None if each is None else Operand(ONNX_NUMBERS.get(each.dtype, STRING), each.shape, single_integer(each))
            for each in arrays
        ]
        self.infer(attributes, operands)
        return self.compute(self.complete(attributes), *self.fitted(attributes).all_inputs(arrays))


def single_integer(array: Array) -> int | None:
    return int(array.item()) if array.size == 1 and array.dtype.kind == "i" else None


def declared_sizes(tensor: Any) -> Sizes | None:
    """Of a `TypeProto.Tensor`. Some exporters write -1 for a size that they do not know."""
    if not tensor.HasField("shape"):
        return None
    sizes = (size.dim_value if size.HasField("dim_value") else size.dim_param or None for size in tensor.shape.dim)
    return tuple(None if isinstance(size, int) and size < 0 else size for size in sizes)


def conflict(left: Size, right: Size) -> bool:
    return isinstance(left, int) and isinstance(right, int) and left != right


def shapes_conflict(left: Sizes, right: Sizes) -> bool:
    return len(left) != len(right) or any(map(conflict, left, right))


def _broadcast_size(left: Size, right: Size) -> Size:
    if left in (1, right) or (isinstance(right, int) and right != 1):
        return right
    return left if right == 1 or isinstance(left, int) else None


def broadcast_shape(left: Sizes, right: Sizes) -> Sizes:
    rank = max(len(left), len(right))
    pairs = list(zip(*((1,) * (rank - len(shape)) + shape for shape in (left, right)), strict=True))
    if any(conflict(*pair) and 1 not in pair for pair in pairs):
        raise Malformed(f"the shapes {list(left)} and {list(right)} do not fit")
    return tuple(_broadcast_size(*pair) for pair in pairs)


def check_one_element(name: str, operand: Operand) -> None:
    if any(conflict(size, 1) for size in operand.shape or ()):
        raise Malformed(f"{name} must hold one element, but has shape {list(operand.shape or ())}")


def axis_in_range(name: str, axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Malformed(f"{name} {axis} is outside [{-rank}, {rank})")
    return axis % rank


def in_range(indices: Array, length: int, *, wrap_negative: int, strict: int) -> tuple[Array, Array]:
    """The indices counted from the start, and which of them are in range."""
    indices = indices.astype("int64")
    first = -length if wrap_negative else 0
    valid = (indices >= first) & (indices < length)
    if strict and not valid.all():
        raise IndexError(f"index {indices[~valid].flat[0]} is out of range [{first}, {length})")
    return indices + (valid & (indices < 0)) * length, valid
