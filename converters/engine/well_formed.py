"""Checks that a pass has left a model as well formed as it found it. Reads no weights and runs nothing.

onnx-ir links values by identity, but a saved model has only names, so this goes by names too.
"""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import onnx_ir as ir

from ascend_onnx.converters.engine import bundling, opsets
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.transfers.inference import schema_for
from ascend_onnx.graph.errors import InputError
from ascend_onnx.ops.domain.definition import DOMAIN

Part = ir.Node | ir.Value
_Scope = ChainMap[str | None, ir.Value]
_Ports = list[tuple[str | None, ir.TypeProtocol | None]]


@dataclass(frozen=True)
class Fault:
    cause: str  # names no node, since a rewrite renames nodes and a fault of the original must stay equal to itself
    parts: tuple[Part, ...] = field(default=(), compare=False)  # where it shows


def _roots(model: ir.Model) -> list[ir.Graph]:
    """With the function bodies of our own operators."""
    return [model.graph, *(function.graph for function in model.functions.values())]


def _definitions(scope: _Scope, node: ir.Node) -> Iterator[Fault]:
    for value in (each for each in node.outputs if each.name):
        if value.name in scope:
            yield Fault(f"the name {value.name!r} is defined twice", (value, node, scope[value.name]))
        scope[value.name] = value


def _reads(scope: _Scope, node: ir.Node) -> Iterator[Fault]:
    for value in node.inputs:
        if value is None or scope.get(value.name) is value:
            continue
        producer = value.producer()
        if value.name in scope:
            cause = "where its name means another value"
        elif producer is not None and producer.graph is not None:
            cause = "before it is computed, or outside its graph"
        else:
            cause = "but never defined"
        yield Fault(f"the value {value.name!r} is read {cause}", (value, node))


def _name_faults(graph: ir.Graph, outer: _Scope) -> Iterator[Fault]:
    given = {value.name: value for value in (*graph.inputs, *graph.initializers.values())}
    scope = outer.new_child(given)
    for node in graph:
        yield from _reads(scope, node)
        for body in structure.subgraphs(node):
            yield from _name_faults(body, scope)
        yield from _definitions(scope, node)
    for value in graph.outputs:
        if scope.maps[0].get(value.name) is not value:
            yield Fault(f"no node of its graph computes the output {value.name!r}", (value,))


def _imports(root: ir.Graph) -> dict[str, int]:
    return {"" if domain == "ai.onnx" else domain: version for domain, version in root.opset_imports.items()}


def _import_faults(model: ir.Model, root: ir.Graph) -> Iterator[Fault]:
    imports, owner = _imports(root), "the model" if root is model.graph else f"the function {root.name!r}"
    for node in structure.nodes_within(root):
        if node.domain not in imports:
            yield Fault(f"{owner} does not import the domain {node.domain!r}", (node,))


def _structure_faults(model: ir.Model) -> Iterator[Fault]:
    for root in _roots(model):
        yield from _import_faults(model, root)  # first, since it refuses a nesting that is too deep to recurse into
        yield from _name_faults(root, ChainMap())


def _ports(graph: ir.Graph, *, lists_initializers: bool) -> _Ports:
    inputs = [each for each in graph.inputs if not (lists_initializers and each.is_initializer())]
    return [(value.name, value.type) for value in (*inputs, *graph.outputs)]


def _are_kept(before: _Ports, now: _Ports) -> bool:
    """Whether the inputs or outputs are still the same. One that had no declared type may have gained one."""
    pairs = zip(before, now, strict=True)
    return len(before) == len(now) and all(old in (new, (new[0], None)) for old, new in pairs)


def _identity(node: ir.Node) -> tuple[str | None, ...]:
    """What tells a node from the one that it was before. A rewrite may change a node's operator in place."""
    return node.name, node.domain, node.op_type


def _node_fault(facts: Facts, node: ir.Node, imports: Mapping[str, int]) -> Fault | None:
    if node.domain == DOMAIN:
        try:
            bundling.check_node(facts, node)
        except InputError as error:
            return Fault(str(error), (node,))
        return None
    opset = imports.get(node.domain, 0)
    needed = opsets.lack(node, [facts[each].type for each in node.inputs], opset)
    return None if needed is None else Fault(f"it has a {needed}, which opset {opset} lacks", (node,))


class Inspection:
    """Notes the original's faults before a pass runs, so that only new ones are blamed on the pass."""

    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._known = set(_structure_faults(model))
        # Until IR version 4 every initializer is listed as an input, and raising the version takes those off the list.
        self._lists_initializers = model.ir_version < 4
        graphs = [graph for root in _roots(model) for graph in structure.graphs_within(root)]
        self._ports = {graph: _ports(graph, lists_initializers=self._lists_initializers) for graph in graphs}
        self._nodes = {node: _identity(node) for graph in graphs for node in graph}
        self._operators = {(node.domain, node.op_type) for node in self._nodes}

    def _port_faults(self, graph: ir.Graph) -> Iterator[Fault]:
        now = _ports(graph, lists_initializers=self._lists_initializers)
        if not _are_kept(self._ports.get(graph, now), now):
            yield Fault(f"the inputs or outputs of the graph {graph.name!r} have changed", tuple(graph.outputs))

    def _is_copied_without_a_schema(self, node: ir.Node, imports: Mapping[str, int]) -> bool:
        has_schema = node.domain == DOMAIN or schema_for(node.op_type, node.domain, imports.get(node.domain, 0))
        return not has_schema and (node.domain, node.op_type) in self._operators

    def _faults(self, facts: Facts) -> Iterator[Fault | None]:
        yield from _structure_faults(self._model)
        for root in _roots(self._model):
            imports = _imports(root)
            for graph in structure.graphs_within(root):
                yield from self._port_faults(graph)
                new = (node for node in graph if self._nodes.get(node) != _identity(node))
                # onnx knows none of onnxruntime's own operators. A rewrite only copies those from the original.
                new = (node for node in new if not self._is_copied_without_a_schema(node, imports))
                yield from (_node_fault(facts, node, imports) for node in new)

    def new_fault(self, facts: Facts) -> Fault | None:
        """The first that the original did not have. Types are checked as far as `facts` has them."""
        return next((fault for fault in self._faults(facts) if fault is not None and fault not in self._known), None)
