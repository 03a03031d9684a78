"""The language of Fused: standard operators as lines of text. docs/fusion.md defines it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import Malformed
from ascend_onnx.ops.element_types import DTYPES

_REDUCTIONS = ("ReduceSum", "SumInLanes", "ReduceMin", "ReduceMax")
_OF_TWO = (
    *("Add", "Sub", "Mul", "Div", "Mod", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
    *("And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor"),
)
_OF_ONE = (
    "Identity",
    "Neg",
    "Abs",
    "Square",
    "Floor",
    "Ceil",
    "Relu",
    "Not",
    "BitwiseNot",
    "Exp",
    "Sigmoid",
    "Tanh",
    "Erf",
)
_ANY = 2**31


@dataclass(frozen=True)
class StepKind:
    reads: range  # how many
    settings: tuple[str, ...] = ()
    structural: range = range(0)  # the places of the reads that give sizes, axes or bounds


_ONE, _TWO, _THREE, _SECOND = range(1, 2), range(2, 3), range(3, 4), range(1, 2)
STEP_KINDS = {
    **dict.fromkeys(("Gather", "GatherElements"), StepKind(_TWO, ("axis",))),
    "GatherND": StepKind(_TWO, ("batch_dims",)),
    "ScatterElements": StepKind(_THREE, ("axis", "reduction")),
    "ScatterND": StepKind(_THREE, ("reduction",)),
    "Transpose": StepKind(_ONE, ("perm",)),
    "Reshape": StepKind(_TWO, ("allowzero",), _SECOND),
    "Flatten": StepKind(_ONE, ("axis",)),
    **dict.fromkeys(("Squeeze", "Unsqueeze", "Expand", "Tile"), StepKind(_TWO, (), _SECOND)),
    "Slice": StepKind(range(3, 6), (), range(1, 5)),
    "Concat": StepKind(range(1, _ANY), ("axis",)),
    "Pad": StepKind(range(2, 4), (), _SECOND),
    "DepthToSpace": StepKind(_ONE, ("blocksize", "mode")),
    "SpaceToDepth": StepKind(_ONE, ("blocksize",)),
    "ConstantOfShape": StepKind(_ONE, ("to", "bits"), range(1)),
    **dict.fromkeys(_OF_TWO, StepKind(_TWO)),
    **dict.fromkeys(_OF_ONE, StepKind(_ONE)),
    **dict.fromkeys(("Min", "Max"), StepKind(range(1, _ANY))),
    "LeakyRelu": StepKind(_ONE, ("alpha",)),
    "Clip": StepKind(range(1, 4)),
    "Cast": StepKind(_ONE, ("to",)),
    "Where": StepKind(_THREE),
    **dict.fromkeys(_REDUCTIONS, StepKind(_TWO, ("keepdims",), _SECOND)),
}

_CHOICES = {"reduction": ("none", "add", "mul", "max", "min"), "mode": ("DCR", "CRD")}
_WORD = re.compile(r"[^ \t\r\n]+")
_NAME = re.compile("[xt][0-9]{1,6}")
_WHOLE_NUMBER = re.compile("-?[0-9]{1,19}")

# An operand's or an earlier step's name, an int64 scalar, an int64 vector, or None for an input that is left out.
Read = str | int | tuple[int, ...] | None


def _as_text(item: Any) -> str:
    if isinstance(item, tuple):
        return f"[{','.join(map(str, item))}]"
    return "-" if item is None else str(item)


@dataclass(frozen=True)
class ProgramStep:
    op: str
    reads: tuple[Read, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        settings = (f"{name}={_as_text(value)}" for name, value in self.settings.items())
        return " ".join((self.op, *map(_as_text, self.reads), *settings))


@dataclass(frozen=True)
class Program:
    steps: tuple[ProgramStep, ...]
    results: tuple[str, ...]

    def __str__(self) -> str:
        return "; ".join((*map(str, self.steps), " ".join(("Return", *self.results))))

    @property
    def operand_count(self) -> int:
        names = (read for step in self.steps for read in step.reads if isinstance(read, str))
        return max((int(name[1:]) + 1 for name in names if name.startswith("x")), default=0)


def _whole_number(word: str) -> int:
    if not _WHOLE_NUMBER.fullmatch(word) or not -(2**63) <= int(word) < 2**63:
        raise Malformed(f"{word!r} is no whole number")
    return int(word)


def _numbers(word: str) -> int | tuple[int, ...]:
    if word.startswith("[") and word.endswith("]"):
        return tuple(map(_whole_number, filter(None, word[1:-1].split(","))))
    return _whole_number(word)


def _read(word: str, earlier_steps: int) -> Read:
    if not _NAME.fullmatch(word):
        return None if word == "-" else _numbers(word)
    if word.startswith("t") and int(word[1:]) >= earlier_steps:
        raise Malformed(f"{word!r} is no earlier step")
    return f"{word[0]}{int(word[1:])}"


def _setting(name: str, text: str) -> Any:
    if name in _CHOICES:
        if text not in _CHOICES[name]:
            raise Malformed(f"{text!r} is no {name}")
        return text
    if name != "alpha":
        return _numbers(text if name == "perm" else str(_whole_number(text)))
    try:
        return float(text)
    except ValueError:
        raise Malformed(f"{text!r} is no number") from None


def _parse_step(line: str, number: int) -> ProgramStep:
    op, *words = _WORD.findall(line) or [""]
    if (kind := STEP_KINDS.get(op)) is None:
        raise Malformed(f"{op!r} is no operator of programs")
    reads = tuple(_read(word, number) for word in words if "=" not in word)
    given = dict(word.split("=", 1) for word in words if "=" in word)
    if unknown := set(given) - set(kind.settings):
        raise Malformed(f"{min(unknown)!r} is no setting of this operator")
    if len(reads) not in kind.reads:
        raise Malformed(f"{op} has too {'few' if len(reads) < kind.reads.start else 'many'} values")
    if "to" in kind.settings and "to" not in given:
        raise Malformed("'to' is missing")
    for read in reads[kind.structural.start : kind.structural.stop]:
        if isinstance(read, int) or (isinstance(read, str) and read.startswith("t")):
            raise Malformed(f"'{read}' must be an operand or a list")
    return ProgramStep(op, reads, {name: _setting(name, text) for name, text in given.items()})


@lru_cache(maxsize=1024)
def parse(text: str) -> Program:
    *lines, ending = [line for line in text.split(";") if line] or [""]
    keyword, *results = _WORD.findall(ending) or [""]
    if keyword != "Return" or not results:
        raise Malformed("the program must end with Return and its results")
    steps = []
    for number, line in enumerate(lines):
        try:
            steps.append(_parse_step(line, number))
        except Malformed as error:
            raise Malformed(f"step t{number} of the program: {error}") from None
    for name in results:
        if not name.startswith("t") or _read(name, len(steps)) != name:
            raise Malformed(f"{name!r} is no earlier step")
    return Program(tuple(steps), tuple(results))


def _write_step(b: Builder[V], step: ProgramStep, inputs: Sequence[Any]) -> V:
    settings = {name: list(each) if isinstance(each, tuple) else each for name, each in step.settings.items()}
    match step.op:
        case "Square":
            return b.op("Pow", inputs[0], np.array(2, np.float32))
        case "SumInLanes":
            return b.op("ReduceSum", *inputs, **settings)
        case "ReduceMin" | "ReduceMax" if b.opset < 18:
            if not isinstance(inputs[1], list):
                raise Malformed(f"below opset 18, the axes of {step.op} must be numbers")
            return b.op(step.op, inputs[0], axes=inputs[1], **settings)
        case "ConstantOfShape":
            if settings.get("to") not in DTYPES:
                raise Malformed("ConstantOfShape needs a type")
            element = np.array([settings.get("bits", 0)], "<i8").view(DTYPES[step.settings["to"]])[:1]
            return b.op("ConstantOfShape", *inputs, value=element)
        case "Concat":
            return b.op("Concat", *inputs, axis=settings.get("axis", 0))
    return b.op(step.op, *inputs, **settings)


def write(b: Builder[V], program: Program, operands: Sequence[V]) -> list[V]:
    """The program's results, from its own standard nodes."""
    values = {f"x{at}": operand for at, operand in enumerate(operands)}
    for number, step in enumerate(program.steps):
        inputs = [
            values[read] if isinstance(read, str) else list(read) if isinstance(read, tuple) else read
            for read in step.reads
        ]
        values[f"t{number}"] = _write_step(b, step, inputs)
    results: list[V] = []
    latest: dict[V, V] = {}
    for value in map(values.__getitem__, program.results):
        # Equal steps may share a node, but each output needs a name of its own.
        latest[value] = b.op("Identity", latest[value]) if value in latest else value
        results.append(latest[value])
    return results
