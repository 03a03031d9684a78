"""Reads an EdgeMap or an EdgeReduce as a region."""

import onnx_ir as ir

from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.fuse import FusedRegion
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.ops.domain import edge_programs
from ascend_onnx.ops.domain.definition import DOMAIN, Spelling
from ascend_onnx.ops.domain.programs import Program, ProgramStep, Read
from ascend_onnx.ops.domain.registry import BY_NODE_TYPE
from ascend_onnx.ops.element_types import INT64


def _translated(step: edge_programs.EdgeStep, reads: tuple[Read, ...]) -> ProgramStep:
    match step.op, step.numbers:
        case "LeakyRelu", (slope,):
            return ProgramStep(step.op, reads, {"alpha": slope})
        case "Slice", (axis, start, end):
            return ProgramStep(step.op, (*reads, (start,), (end,), (axis,)))
        case "Reshape" | "Expand", sizes:
            return ProgramStep(step.op, (*reads, (int(step.op == "Expand"), *sizes)))
        case "Concat", (axis,):
            return ProgramStep(step.op, reads, {"axis": axis})
        case "ReduceSum", axes:
            return ProgramStep("SumInLanes", (*reads, axes), {"keepdims": 0})
    return ProgramStep(step.op, reads)


def renewed(facts: Facts, node: ir.Node) -> FusedRegion | None:
    """None for any other node, and for an EdgeReduce whose rows have no fixed shape."""
    name = BY_NODE_TYPE[node.op_type].name if node.domain == DOMAIN and node in facts.attributes else ""
    row = (facts[node.outputs[0]].shape or (None, None))[1:] if name.startswith("Edge") else None
    if row is None or (name == "EdgeReduce" and not all(is_static(size) and size > 0 for size in row)):
        return None
    given = [each for each in node.inputs if each is not None]
    steps: list[ProgramStep] = []
    operands = list(dict.fromkeys(given))
    broadcasts = name == "EdgeReduce" and facts.attribute(node, "broadcast", 0)

    def name_of(value: ir.Value) -> str:
        return f"x{bool(broadcasts) + operands.index(value)}"

    def add(op: str, *reads: Read, **settings: object) -> str:
        steps.append(ProgramStep(op, reads, settings))
        return f"t{len(steps) - 1}"

    own = given[2:] if name == "EdgeReduce" else given
    for step in edge_programs.parse(facts.attribute(node, "program")).steps:
        steps.append(
            _translated(step, tuple(name_of(own[int(each[1:])]) if each[0] == "x" else each for each in step.reads))
        )
    if name == "EdgeReduce":
        data, index, reduction = name_of(given[0]), name_of(given[1]), facts.attribute(node, "reduction")
        updates = add("Expand", f"t{len(steps) - 1}", "x0") if broadcasts else f"t{len(steps) - 1}"
        if facts.attribute(node, "spelling", 0) == Spelling.SLICES:
            add("ScatterND", data, add("Cast", add("Reshape", index, (-1, 1)), to=INT64), updates, reduction=reduction)
        else:
            targets = add("Expand", add("Reshape", index, (-1, *[1] * len(row))), (1, *row))
            add("ScatterElements", data, targets, updates, reduction=reduction)

    def inputs(editor: Editor) -> list[ir.Value]:
        return (
            [editor.join(editor.op("Shape", editor.flatten(given[1])), list(row)), *operands]
            if broadcasts
            else operands
        )

    program, sums = Program(tuple(steps), (f"t{len(steps) - 1}",)), any(step.op == "SumInLanes" for step in steps)
    return FusedRegion((node,), node, tuple(node.outputs), program, inputs, reorders=sums)
