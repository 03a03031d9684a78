"""The nesting and call structure of a model, checked and listed without recursion."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

import onnx_ir as ir

from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import InputError
from ascend_onnx.ops.domain.definition import DOMAIN

Place = TypeVar("Place", bound=Hashable)

_GRAPH_TYPES = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS)


def label(node: ir.Node) -> str:
    """What users call a node: its name, else that of its first output."""
    return node.name or next((value.name or "" for value in node.outputs), "")


def attribute_values(node: ir.Node) -> dict[str, Any]:
    """None for one that a function's caller supplies."""
    return {name: each.value for name, each in node.attributes.items()}


def is_needed(value: ir.Value) -> bool:
    return bool(value.uses()) or value.is_graph_output()


def subgraphs(node: ir.Node) -> Iterator[ir.Graph]:
    for attribute in node.attributes.values():
        if attribute.type in _GRAPH_TYPES and not attribute.is_ref():
            yield from [attribute.value] if attribute.type == ir.AttributeType.GRAPH else attribute.value


def graphs_within(graph: ir.Graph) -> Iterator[ir.Graph]:
    return walk.nested([graph], lambda each: (body for node in each for body in subgraphs(node)))


def nodes_within(graph: ir.Graph) -> Iterator[ir.Node]:
    for each in graphs_within(graph):
        yield from each


def with_bodies(node: ir.Node) -> list[ir.Node]:
    return [node, *(inner for body in subgraphs(node) for inner in nodes_within(body))]


def values_read_by(node: ir.Node) -> list[ir.Value]:
    return [value for each in with_bodies(node) for value in each.inputs if value is not None]


def call_depths(model: ir.Model) -> dict[ir.Function, int]:
    """`walk.call_depths` of the model's functions but those of our operators."""
    own = {key: function for key, function in model.functions.items() if function.domain != DOMAIN}
    callees = {key: [node.op_identifier() for node in nodes_within(each.graph)] for key, each in own.items()}
    return {own[key]: depth for key, depth in walk.call_depths(callees).items()}


def roots(model: ir.Model) -> list[ir.Graph]:
    return [model.graph, *(function.graph for function in call_depths(model))]


def all_nodes(model: ir.Model) -> list[ir.Node]:
    return [node for root in roots(model) for node in nodes_within(root)]


def _flows(model: ir.Model) -> Iterator[tuple[Hashable, Hashable]]:
    """Each step that data takes: into and out of a node, and into and out of the bodies that it runs."""
    graphs = dict.fromkeys(graph for root in roots(model) for graph in graphs_within(root))
    for graph in graphs:
        yield from (((graph, "in"), value) for value in graph.inputs)
        yield from ((value, (graph, "out")) for value in graph.outputs)
    for node in (each for graph in graphs for each in graph):
        function = None if node.domain == DOMAIN else model.functions.get(node.op_identifier())
        inputs = [value for value in node.inputs if value is not None]
        yield from ((value, node) for value in inputs)
        yield from ((node, value) for value in node.outputs)
        for body in (*subgraphs(node), *([] if function is None else [function.graph])):
            yield from ((value, (body, "in")) for value in inputs)
            yield (body, "out"), node


def reachable(starts: Iterable[Place], steps: Iterable[tuple[Place, Place]]) -> set[Place]:
    """The starts, and all that steps lead to from them."""
    onward = defaultdict(list)
    for here, there in steps:
        onward[here].append(there)
    found, pending = set(), list(starts)
    while pending:
        if (place := pending.pop()) not in found:
            found.add(place)
            pending += onward.get(place, ())
    return found


def upstream(model: ir.Model, values: Iterable[ir.Value | None]) -> set[ir.Value]:
    """The values and all that they are computed from, across bodies and calls."""
    found = reachable(values, ((there, here) for here, there in _flows(model)))
    return {each for each in found if isinstance(each, ir.Value)}


def downstream(model: ir.Model, values: Iterable[ir.Value]) -> set[ir.Value]:
    """The values and all that is computed from them, across bodies and calls."""
    return {each for each in reachable(values, _flows(model)) if isinstance(each, ir.Value)}


def snapshot(model: ir.Model) -> Callable[[], None]:
    """A function that undoes what `analyse` does to a model: it sorts the nodes, and respells an import."""
    orders = {graph: list(graph) for root in roots(model) for graph in graphs_within(root)}
    imports = {root: dict(root.opset_imports) for root in roots(model)}

    def restore() -> None:
        for graph, nodes in orders.items():
            if list(graph) != nodes:
                graph.extend(nodes)  # moves each to the end in turn
        for root, original in imports.items():
            root.opset_imports.clear()
            root.opset_imports.update(original)

    return restore


def _is_sorted(root: ir.Graph) -> bool:
    seen: set[ir.Node] = set()

    def visit(graph: ir.Graph) -> bool:
        for node in graph:
            producers = (value.producer() for value in node.inputs if value is not None)
            if not all(each is None or each in seen for each in producers) or not all(map(visit, subgraphs(node))):
                return False
            seen.add(node)
        return True

    return visit(root)


def sort_nodes(model: ir.Model) -> None:
    """onnxruntime takes nodes in any order; one forward pass does not."""
    for root in roots(model):
        list(graphs_within(root))  # refuses deep nesting, before anything recurses
        if not _is_sorted(root):
            try:
                root.sort()
            except ValueError:
                raise InputError(
                    f"the graph {root.name or ''!r} has a cycle: a node depends on its own output"
                ) from None
            except TypeError:  # onnx-ir's sort meets a subgraph that a function's caller supplies
                raise InputError(f"the nodes of {root.name or ''!r} are out of order: sort them first") from None
