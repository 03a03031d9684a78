"""A body's own names hide those of the graphs around it. onnx-ir links values, but a saved model has only names."""

from functools import cache

import onnx_ir as ir

from ascend_onnx.graph.analysis import structure


def _names_defined_in(graph: ir.Graph) -> set[str | None]:
    outputs = (value for node in graph for value in node.outputs)
    return {*graph.initializers, *(value.name for value in (*graph.inputs, *outputs))}


class Scopes:
    def __init__(self, model: ir.Model) -> None:
        self._owners = {body: node for node in structure.all_nodes(model) for body in structure.subgraphs(node)}
        self._names_in = cache(_names_defined_in)

    def hider(self, value: ir.Value, graph: ir.Graph | None) -> ir.Node | None:
        """The outermost node whose body would take the value's name for its own, if `graph` used that name."""
        found = None
        while graph is not None and graph is not value.graph and graph in self._owners:
            if value.name in self._names_in(graph):
                found = self._owners[graph]
            graph = self._owners[graph].graph
        return found
