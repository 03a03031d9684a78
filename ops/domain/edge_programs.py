"""The language of EdgeMap and EdgeReduce: its syntax, and each step's shape, NumPy reference and standard nodes.

A program is steps separated by `;`. A step is an operator's name, the values that it reads, and numbers. The values
are the operands `x0`, `x1`... and the earlier steps `t0`, `t1`... Axis 0 of a value lists the edges.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import takewhile
from typing import Any, TypeVar

import numpy as np

from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import (
    SPELLING,
    Attribute,
    Attributes,
    Indexes,
    Input,
    Kind,
    Malformed,
    Operand,
    Sizes,
    broadcast_shape,
    in_range,
    shapes_conflict,
)
from ascend_onnx.ops.element_types import FLOAT, INDEX_TYPES, Array

T = TypeVar("T")

PROGRAM = Attribute("program", kind=Kind.STRING, shapes_body=True)
BODY_SPELLING = replace(SPELLING, shapes_body=True)
OPERANDS = Input("operands", frozenset({FLOAT, *INDEX_TYPES}), variadic=True)
# A function has one body, so each program of a model needs a name of its own.
NAME_COUNT = 32

ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
# How many values and how many numbers each step takes; None for any.
_ARGUMENTS: dict[str, tuple[int | None, int | None]] = {
    **dict.fromkeys(("Gather", *ARITHMETIC), (2, 0)),
    **dict.fromkeys(("Neg", "Abs", "Relu"), (1, 0)),
    **dict.fromkeys(("LeakyRelu", "ReduceSum"), (1, 1)),
    **dict.fromkeys(("Reshape", "Expand"), (1, None)),
    "Clip": (3, 0),
    "Slice": (1, 3),
    "Concat": (None, 1),
}
_NAME = re.compile("[xt](0|[1-9][0-9]{0,8})")
_WHOLE_NUMBER = re.compile("[0-9]{1,9}")
_REAL_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]*)?(e[-+]?[0-9]{1,2})?")
_RUNNING_SUMS = 8


@dataclass(frozen=True)
class EdgeStep:
    op: str
    reads: tuple[str, ...]
    numbers: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Program:
    steps: tuple[EdgeStep, ...]
    operands: tuple[Input, ...]

    def run(self, operands: Sequence[T], take: Callable[..., T]) -> T:
        """The last step's value. `take` gets each step, and then the values that it reads."""
        values = {spec.name: operand for spec, operand in zip(self.operands, operands, strict=True)}
        for number, step in enumerate(self.steps):
            try:
                result = values[f"t{number}"] = take(step, *(values[name] for name in step.reads))
            except Malformed as error:
                raise Malformed(f"step t{number} of the program: {error}") from None
        return result


def _parse_step(text: str) -> EdgeStep:
    op, *words = [word for word in text.split(" ") if word] or [""]
    if op not in _ARGUMENTS:
        raise Malformed(f"{op!r} is no operator of edge programs")
    reads = tuple(takewhile(_NAME.fullmatch, words))
    numbers = words[len(reads) :]
    pattern, convert = (_REAL_NUMBER, float) if op == "LeakyRelu" else (_WHOLE_NUMBER, int)
    counts_fit = all(count in (None, len(given)) for count, given in zip(_ARGUMENTS[op], (reads, numbers), strict=True))
    if not reads or not counts_fit or not all(map(pattern.fullmatch, numbers)):
        raise Malformed(f"{op} cannot take the arguments {' '.join(words)!r}")
    return EdgeStep(op, reads, tuple(map(convert, numbers)))


def _sliced_operand(steps: Sequence[EdgeStep], name: str) -> str:
    while name.startswith("t"):
        step = steps[int(name[1:])]
        if step.op != "Slice":
            raise Malformed("a table must be an operand, or a slice of one")
        name = step.reads[0]
    return name


def _operands_read(steps: Sequence[EdgeStep], step: EdgeStep) -> list[Input]:
    """The operands that the step after `steps` reads."""
    if later := [name for name in step.reads if name.startswith("t") and int(name[1:]) >= len(steps)]:
        raise Malformed(f"{later[0]!r} is no earlier step")
    bounds_or_index = step.reads[1:] if step.op in ("Gather", "Clip") else ()
    if computed := [name for name in bounds_or_index if name.startswith("t")]:
        raise Malformed(f"{computed[0]!r} is no operand")
    specs = [Input(name) for name in step.reads]
    if step.op == "Gather":
        specs[1] = Input(step.reads[1], INDEX_TYPES, Indexes(_sliced_operand(steps, step.reads[0]), 0))
    return [spec for spec in specs if spec.name.startswith("x")]


@lru_cache(maxsize=256)
def parse(text: str) -> Program:
    steps: list[EdgeStep] = []
    operands: dict[str, Input] = {}
    for line in filter(None, text.split(";")):
        try:
            step = _parse_step(line)
            for spec in _operands_read(steps, step):
                if operands.setdefault(spec.name, spec).types != spec.types:
                    raise Malformed(f"{spec.name} cannot hold both floats and indices")
        except Malformed as error:
            raise Malformed(f"step t{len(steps)} of the program: {error}") from None
        steps.append(step)
    if not steps:
        raise Malformed("the program has no step")
    names = [f"x{number}" for number in range(len(operands))]
    needed = {*names, *(f"t{number}" for number in range(len(steps) - 1))}
    if needed - {name for step in steps for name in step.reads}:
        raise Malformed("the program must read every operand and step")
    return Program(tuple(steps), tuple(operands[name] for name in names))


def operands_of(attributes: Attributes) -> tuple[Input, ...]:
    return parse(attributes["program"]).operands


def _misfit(left: Sizes, right: Sizes) -> Malformed:
    return Malformed(f"the shapes {list(left)} and {list(right)} do not fit")


def _broadcast(step: EdgeStep, left: Sizes, right: Sizes) -> Sizes:
    rank = max(len(left), len(right), 1)
    for name, shape in zip(step.reads, (left, right), strict=True):
        if len(shape) < rank and (name.startswith("t") or not (left or right)):
            raise Malformed(f"{name!r} has too low a rank")
    return broadcast_shape(left, right)


def _row_axis(axis: int, shape: Sizes) -> int:
    if not 1 <= axis < len(shape):
        raise Malformed(f"axis {axis} is outside [1, {len(shape)})")
    return axis


def _resized(step: EdgeStep, shape: Sizes) -> Sizes:
    row, sizes = shape[1:], step.numbers
    if 0 in sizes:
        raise Malformed("a size is 0")
    if step.op == "Reshape":
        fits = not all(isinstance(size, int) for size in row) or math.prod(row) == math.prod(sizes)
    else:
        fits = not shapes_conflict(tuple(None if size == 1 else size for size in row), sizes)
    if not fits:
        raise _misfit(row, sizes)
    return (shape[0], *sizes)


def _joined(axis: int, shapes: Sequence[Sizes]) -> Sizes:
    first = shapes[0]
    for shape in shapes:
        if shapes_conflict(shape, (*first[:axis], None, *first[axis + 1 :])):
            raise _misfit(first, shape)
    lengths = [shape[axis] for shape in shapes]
    return (*first[:axis], sum(lengths) if all(isinstance(each, int) for each in lengths) else None, *first[axis + 1 :])


def _shape_of_step(step: EdgeStep, *given: Sizes | None) -> Sizes | None:
    shapes = [shape for shape in given if shape is not None]
    if len(shapes) < len(given):
        return None
    shape = shapes[0]
    if step.op in ARITHMETIC:
        return _broadcast(step, *shapes)
    if not shape:
        raise Malformed(f"{step.reads[0]!r} has too low a rank")
    match step.op, step.numbers:
        case "Gather", _:
            if len(shapes[1]) != 1:
                raise Malformed(f"{step.reads[1]!r} must have rank 1")
            return (*shapes[1], *shape[1:])
        case "Clip", _ if any(shapes[1:]):
            raise Malformed("the bounds must have rank 0")
        case "Slice", (axis, start, end):
            length = shape[_row_axis(axis, shape)]
            if end < start or (isinstance(length, int) and end > length):
                raise Malformed(f"end {end} is outside [{start}, {length}]")
            return (*shape[:axis], end - start, *shape[axis + 1 :])
        case "Reshape" | "Expand", _:
            return _resized(step, shape)
        case "Concat", (axis,):
            return _joined(_row_axis(axis, shape), shapes)
        case "ReduceSum", (axis,):
            if _row_axis(axis, shape) != len(shape) - 1:
                raise Malformed("only the last axis can be summed")
            return shape[:-1]
    return shape


def result_shape(attributes: Attributes, *operands: Operand) -> Sizes | None:
    return parse(attributes["program"]).run([operand.shape for operand in operands], _shape_of_step)


def _sum_of_last_axis(terms: Array) -> Array:
    """Eight running sums, which are then halved three times, and then the terms that are left."""
    whole = terms.shape[-1] // _RUNNING_SUMS * _RUNNING_SUMS
    sums = np.zeros((*terms.shape[:-1], _RUNNING_SUMS), terms.dtype)
    for start in range(0, whole, _RUNNING_SUMS):
        sums += terms[..., start : start + _RUNNING_SUMS]
    while sums.shape[-1] > 1:
        sums = np.add(*np.split(sums, 2, -1))
    return np.asarray(sum(np.moveaxis(terms[..., whole:], -1, 0), sums[..., 0]))


def _compute_step(step: EdgeStep, value: Array, *others: Array) -> Array:
    match step.op, step.numbers:
        case "Gather", _:
            return np.asarray(value[in_range(others[0], len(value), wrap_negative=1, strict=1)[0]])
        case "Neg", _:
            return -value
        case "Abs", _:
            return np.abs(value)
        case "Relu", _:
            return np.where(value < 0, np.float32(0), value)
        case "LeakyRelu", (slope,):
            return np.where(value >= 0, value, value * np.float32(slope))
        case "Clip", _:
            low, high = others
            raised = np.where(low > value, low, value)
            return np.where(high < raised, high, raised)
        case "Slice", (axis, start, end):
            return value.take(range(start, end), axis) if end > start else np.split(value, [0], axis)[0]
        case "Reshape", sizes:
            return value.reshape(len(value), *sizes)
        case "Expand", sizes:
            return np.broadcast_to(value, (len(value), *sizes))
        case "Concat", (axis,):
            return np.concatenate([value, *others], axis)
        case "ReduceSum", _:
            return _sum_of_last_axis(value)
    return np.asarray(ARITHMETIC[step.op](value, *others))


def compute(attributes: Attributes, *operands: Array) -> Array:
    with np.errstate(all="ignore"):
        return parse(attributes["program"]).run(operands, _compute_step).copy()


def _write_step(b: Builder[V], step: EdgeStep, *values: V) -> V:
    match step.op, step.numbers:
        case "LeakyRelu", (slope,):
            return b.op("LeakyRelu", *values, alpha=slope)
        case "Slice", (axis, start, end):
            return b.op("Slice", *values, [start], [end], [axis])
        case "Reshape" | "Expand", sizes:
            keeps_edges = 0 if step.op == "Reshape" else 1
            return b.op(step.op, *values, [keeps_edges, *sizes])
        case "Concat", (axis,):
            return b.op("Concat", *values, axis=axis)
        case "ReduceSum", (axis,):
            return b.reduced("ReduceSum", values[0], axis)
    return b.op(step.op, *values)


def write(b: Builder[V], attributes: Attributes, *operands: V) -> V:
    return parse(attributes["program"]).run(operands, partial(_write_step, b))
