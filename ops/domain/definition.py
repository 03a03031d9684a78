"""What describes an operator: its signature, shape rule, NumPy reference and function body."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnx import AttributeProto, TensorProto

from ascend_onnx.ops.element_types import ALL_TYPES, ONNX_NUMBERS, Array

DOMAIN = "ascend"
VERSION = 1
FIRST_FUNCTION_OPSET = 13

# An int is a static size. Anything else is a symbol that shape rules pass on untouched; None is unknown.
Size = Any
Sizes = tuple[Size, ...]
Attributes = Mapping[str, Any]


class Malformed(ValueError):
    """A node or call breaks its operator's specification."""


@dataclass(frozen=True)
class Operand:
    """What is known of an input. `number` is the value of a one-element integer."""

    type: int | None = None
    shape: Sizes | None = None
    number: Size = None


@dataclass(frozen=True)
class Input:
    name: str
    types: frozenset[int] | None = None  # None: the element type T


@dataclass(frozen=True)
class Attribute:
    name: str
    default: int | None = None  # None: required
    choices: tuple[int, ...] | tuple[str, ...] = ()

    @property
    def type(self) -> int:
        is_text = bool(self.choices) and isinstance(self.choices[0], str)
        return AttributeProto.STRING if is_text else AttributeProto.INT


def flag(name: str, default: int) -> Attribute:
    return Attribute(name, default, (0, 1))


def type_name(number: int) -> str:
    return str(TensorProto.DataType.Name(number)).lower()


@dataclass(frozen=True)
class Definition:
    name: str
    summary: str
    inputs: tuple[Input, ...]
    attributes: tuple[Attribute, ...]
    shape_rule: Callable[..., Sizes | None]  # (attributes, *operands)
    compute: Callable[..., Array]  # (attributes, *arrays), after the checks
    body: Callable[..., Any]  # (builder, attributes, *values)
    element_types: frozenset[int] = ALL_TYPES
    # The first opset whose standard operators can write the body, given the element type and attributes.
    body_opset: Callable[[int | None, Attributes], int] = lambda element, attributes: FIRST_FUNCTION_OPSET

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
            if attribute.type == AttributeProto.INT and not isinstance(value, int):
                raise Malformed(f"attribute {attribute.name} must be an int")
            if attribute.choices and value not in attribute.choices:
                choices = ", ".join(map(str, attribute.choices))
                raise Malformed(f"attribute {attribute.name} is {value!r}, and must be one of {choices}")
            complete[attribute.name] = value
        return complete

    def element_type(self, operands: Sequence[Operand]) -> int | None:
        if len(operands) != len(self.inputs):
            raise Malformed(f"{self.name} takes {len(self.inputs)} inputs, not {len(operands)}")
        element = None
        for spec, operand in zip(self.inputs, operands, strict=True):
            if not operand.type:
                continue
            if operand.type not in (spec.types or self.element_types):
                raise Malformed(f"{spec.name} cannot have type {type_name(operand.type)}")
            if spec.types is None:
                if element not in (None, operand.type):
                    raise Malformed(f"{spec.name} has type {type_name(operand.type)}, unlike the other values")
                element = operand.type
        return element

    def infer(self, attributes: Attributes, operands: Sequence[Operand]) -> Operand:
        return Operand(self.element_type(operands), self.shape_rule(self.complete(attributes), *operands))

    def reference(self, *arrays: Array, **attributes: Any) -> Array:
        """The operator in plain NumPy: slow, and the measure for the other faces."""
        operands = [
            Operand(ONNX_NUMBERS.get(each.dtype, TensorProto.STRING), each.shape, single_integer(each))
            for each in arrays
        ]
        self.infer(attributes, operands)
        return self.compute(self.complete(attributes), *arrays)


def single_integer(array: Array) -> int | None:
    return int(array.item()) if array.size == 1 and array.dtype.kind == "i" else None


def conflict(left: Size, right: Size) -> bool:
    return isinstance(left, int) and isinstance(right, int) and left != right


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
