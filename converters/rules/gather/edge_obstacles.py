"""Says what keeps a gather from being fused with the scatter that its rows reach."""

from collections import deque

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined, element_readers
from ascend_onnx.converters.rules.readings.edge_steps import step_of
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.addressing import SCATTERS
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.ops.domain.registry import runs_in_place

_MOST_VISITS = 128


def _is_update_of(facts: Facts, value: ir.Value, node: ir.Node) -> bool:
    return (runs_in_place(node.domain, node.op_type) or facts.is_a(node, *SCATTERS)) and value in node.inputs[2:]


def _way_to_a_scatter(facts: Facts, rows: ir.Value) -> tuple[list[ir.Value], ir.Node] | None:
    """The fewest values from these rows to a scatter's updates, and that scatter."""
    ways, seen = deque([[rows]]), {rows}
    while ways and len(seen) < _MOST_VISITS:
        way = ways.popleft()
        for reader in element_readers(facts, way[-1]):
            if _is_update_of(facts, way[-1], reader):
                return way, reader
            is_scatter = runs_in_place(reader.domain, reader.op_type) or reader.op_type in SCATTERS
            onward = [each for each in reader.outputs if each not in seen and facts[each].type == facts[rows].type]
            if not is_scatter and not (reader.op_type.startswith("Gather") and reader.inputs[0] is way[-1]):
                seen.update(onward)
                ways.extend([*way, each] for each in onward)
    return None


def _named(node: ir.Node | None) -> str:
    assert node is not None
    return f"the {node.op_type} {structure.label(node)!r}"


def _obstacle(context: Context, way: list[ir.Value], scatter: ir.Node) -> str:
    for value in way:
        try:
            step_of(context, value)
        except Declined as reason:
            return str(reason) if value is way[0] else f"{_named(value.producer())} stands between them, and {reason}"
    for value, reader in zip(way[1:], [*(each.producer() for each in way[2:]), scatter], strict=False):
        if value.is_graph_output():
            return f"{value.name!r}, which lies between them, is also an output"
        if other := next((each for each in element_readers(context.facts, value) if each is not reader), None):
            return f"{_named(other)} also reads {value.name!r}, which lies between them"
    if "reduction" not in scatter.attributes or scatter.attributes["reduction"].value == "none":
        return "the scatter overwrites, and only one with a reduction is fused"
    if scatter.graph is not way[0].graph:
        return "they lie in different graphs"
    if "EdgeReduce" not in context.allowed_ops:
        return "EdgeReduce is not among the operators that you asked for"
    return "the scatter has too few updates to gain, or does not reduce these rows whole along axis 0"


def why_not_fused(context: Context, gather: ir.Node) -> str | None:
    """None for a gather that feeds no scatter."""
    found = _way_to_a_scatter(context.facts, gather.outputs[0])
    return found and f"it feeds a scatter, but is not fused with it: {_obstacle(context, *found)}"
