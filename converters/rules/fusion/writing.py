"""Writes a group of steps as a program."""

from collections.abc import Mapping

import onnx_ir as ir

from ascend_onnx.converters.engine.fuse import FusedRegion
from ascend_onnx.converters.rules.fusion.partition import Group
from ascend_onnx.graph.analysis.facts import Facts, small_constant
from ascend_onnx.ops.domain.programs import Program, ProgramStep


def _representatives(facts: Facts, values: list[ir.Value]) -> dict[ir.Value, ir.Value]:
    """For each value, the first that is equal to it. Exporters write a constant anew for each node."""
    firsts: dict[object, ir.Value] = {}

    def key(value: ir.Value) -> object:
        array = small_constant(facts[value])
        return value if array is None else (array.dtype, array.shape, array.tobytes())

    return {value: firsts.setdefault(key(value), value) for value in values}


def region_for(facts: Facts, group: Group, order: Mapping[ir.Value, int]) -> FusedRegion:
    """`order` has each value's place in the graph."""
    steps = [group.steps[value] for value in sorted(group.steps, key=order.__getitem__)]
    # A step that needs a value in memory takes it from there, even if the region also has a copy of its view.
    outside = [
        read
        for step in steps
        for place, read in enumerate(step.reads)
        if isinstance(read, ir.Value) and (place in step.whole or read not in group.steps)
    ]
    same = _representatives(facts, outside)
    # The function's check goes on the first operand, and would copy a constant.
    operands = sorted(dict.fromkeys(same.values()), key=lambda value: facts[value].fixed)
    operand_names = {value: f"x{at}" for at, value in enumerate(operands)}
    step_names = {step.output: f"t{at}" for at, step in enumerate(steps)}

    def name_of(value: ir.Value, is_whole: bool) -> str:
        return operand_names[same[value]] if is_whole or value not in step_names else step_names[value]

    lines = []
    for step in steps:
        reads = (
            name_of(each, at in step.whole) if isinstance(each, ir.Value) else each
            for at, each in enumerate(step.reads)
        )
        lines.append(ProgramStep(step.op, tuple(reads), step.settings))

    # The last step first, so that `lower` needs no copy of it.
    results = tuple(sorted(group.results, key=order.__getitem__, reverse=True))
    program = Program(tuple(lines), tuple(step_names[value] for value in results))
    nodes = tuple(dict.fromkeys(step.node for step in steps))
    anchor = ([step for step in steps if step.is_indexed] or steps)[-1].node
    return FusedRegion(
        nodes, anchor, results, program, lambda editor: operands, reorders=any(step.reorders for step in steps)
    )
