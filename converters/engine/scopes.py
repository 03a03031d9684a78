"""A body's own names hide those of the graphs around it. onnx-ir links values, but a saved model has only names."""

from collections import Counter
from functools import cache

import onnx_ir as ir

from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import Fact, Facts
from ascend_onnx.graph.analysis.sizes import is_static


def _names_defined_in(graph: ir.Graph) -> set[str | None]:
    outputs = (value for node in graph for value in node.outputs)
    return {*graph.initializers, *(value.name for value in (*graph.inputs, *outputs))}


class Scopes:
    def __init__(self, model: ir.Model) -> None:
        self._owners = {body: node for node in structure.all_nodes(model) for body in structure.subgraphs(node)}
        self._names_in = cache(_names_defined_in)

    def sees(self, graph: ir.Graph | None, value: ir.Value) -> bool:
        """Whether the value belongs to the graph, or to one around it."""
        while graph is not value.graph and graph in self._owners:
            graph = self._owners[graph].graph
        return graph is not None and graph is value.graph

    def hider(self, value: ir.Value, graph: ir.Graph | None) -> ir.Node | None:
        """The outermost node whose body would take the value's name for its own, if `graph` used that name."""
        found = None
        while graph is not None and graph is not value.graph and graph in self._owners:
            if value.name in self._names_in(graph):
                found = self._owners[graph]
            graph = self._owners[graph].graph
        return found


def settled_depths(model: ir.Model, facts: Facts) -> Counter[ir.Graph | None]:
    """For each graph, how many Ifs around it have a constant condition.

    onnxruntime replaces such an If by a branch while loading. `Builder.delayed` brings our nodes through that once.
    """

    def is_settled(node: ir.Node) -> bool:
        condition = facts[node.inputs[0]] if facts.is_a(node, "If") else Fact()
        return condition.fixed or (condition.items is not None and all(map(is_static, condition.items.flat)))

    depths = Counter[ir.Graph | None]()
    roots = [model.graph, *(function.graph for function in structure.call_depths(model))]  # callers first
    for graph in (each for root in roots for each in structure.graphs_within(root)):
        for node in graph:
            function = model.functions.get(node.op_identifier())
            for body in (*structure.subgraphs(node), *([] if function is None else [function.graph])):
                depths[body] = max(depths[body], depths[graph] + is_settled(node))
    return depths
