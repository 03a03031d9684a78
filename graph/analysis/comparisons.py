"""The constants with which a model compares the numbers in its inputs."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from ascend_onnx.graph.analysis.facts import MAX_ITEMS, Facts
from ascend_onnx.graph.analysis.index_ranges import MOVE_THEIR_FIRST_INPUT, from_last_to_first, passed_in
from ascend_onnx.graph.analysis.sizes import is_static

COMPARING = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Min", "Max", "Clip", "IsNaN", "IsInf")

# The output's numbers are those of some input, or near enough for a comparison to meet them.
_PASS_ON_ANY_INPUT = ("Concat", "Where", "Cast", "Min", "Max", "Clip", "Relu", "Floor", "Ceil", "Round")
_PASS_ON_THE_FIRST = (*MOVE_THEIR_FIRST_INPUT, "CastLike", "Mod", "ReduceMin", "ReduceMax", "ReduceMean", "TopK")
# The places of the inputs that say how much memory or time a node takes.
_AMOUNTS = {"Loop": (0,), "Range": (0, 1), "ConstantOfShape": (0,), "Expand": (1,), "Tile": (1,), "OneHot": (1,)}
_AMOUNTS |= {"Pad": (1,), "Resize": (1, 2, 3), "RepeatInterleave": (1,)}
_LARGEST_AMOUNT = 1024

Numbers = set[float]


def _numbers_in(facts: Facts, value: ir.Value | None) -> list[float]:
    """A small constant's, or none."""
    if value is None or not facts[value].fixed:
        return []
    array = facts.array(facts.view(value), value)
    if array is None and (items := facts[value].items) is not None:
        return [each for each in items.flat if is_static(each)]
    return [] if array is None or array.size > MAX_ITEMS else list(np.unique(array).tolist())


def _compared_here(facts: Facts, node: ir.Node) -> Numbers:
    if not facts.is_a(node, *COMPARING):
        return set()
    if node.op_type in ("IsNaN", "IsInf"):
        return {np.nan} if node.op_type == "IsNaN" else {np.inf, -np.inf}
    bounds = (facts.attribute(node, name) for name in ("min", "max"))  # Clip's, before opset 11
    constants = (number for value in node.inputs for number in _numbers_in(facts, value))
    return {*constants, *(each for each in bounds if each is not None)}


def _undone(facts: Facts, node: ir.Node, at: int, wanted: Numbers) -> Numbers:
    """The numbers in the input at this place that give the wanted ones in the output."""
    if node.op_type in _PASS_ON_ANY_INPUT or (at == 0 and node.op_type in _PASS_ON_THE_FIRST):
        return wanted
    if node.op_type in ("Neg", "Abs"):
        return wanted | {-each for each in wanted}
    if node.op_type not in ("Add", "Sub", "Mul", "Div") or len(node.inputs) != 2:
        return set()
    others = _numbers_in(facts, node.inputs[1 - at])
    if len(others) != 1 or not (other := others[0]):
        return wanted if len(others) == 1 else set()
    if node.op_type == "Add":
        return {each - other for each in wanted}
    if node.op_type == "Sub":
        return {other - each if at else each + other for each in wanted}
    if node.op_type == "Mul":
        return {each / other for each in wanted}
    return set() if at else {each * other for each in wanted}


def _amounts(node: ir.Node, known: set[ir.Value | None]) -> Iterator[ir.Value | None]:
    yield from (value for at, value in enumerate(node.inputs) if at in _AMOUNTS.get(node.op_type, ()))
    if node.op_type not in ("Shape", "Size") and not known.isdisjoint(node.outputs):
        yield from node.inputs


def compared_constants(model: ir.Model, facts: Facts) -> dict[str, list[float]]:
    """By the inputs' names. An input that decides an amount of work gets no large number."""
    wanted: dict[ir.Value | None, Numbers] = defaultdict(set)
    amounts: set[ir.Value | None] = set()
    for node in from_last_to_first(model):
        here, later = _compared_here(facts, node), wanted[node.outputs[0]] if node.outputs else set()
        for at, value in enumerate(node.inputs if here or later else ()):
            wanted[value].update(sorted(here | _undone(facts, node, at, later), key=abs)[:MAX_ITEMS])
        amounts.update(list(_amounts(node, amounts)))
        for inner, outer in passed_in(model, node):
            wanted[outer] |= wanted[inner]
            amounts.update([outer] if inner in amounts else [])
    return {
        value.name or "": sorted(numbers, key=str)
        for value in model.graph.inputs
        if (numbers := {each for each in wanted[value] if value not in amounts or abs(each) <= _LARGEST_AMOUNT})
    }
