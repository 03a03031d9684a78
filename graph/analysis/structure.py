"""The nesting and call structure of a model, checked and listed without recursion."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

import onnx_ir as ir

from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.limits import MAX_NESTING
from ascend_onnx.ops.domain.definition import DOMAIN

_GRAPH_TYPES = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS)


def label(node: ir.Node) -> str:
    """What users call a node: its name, else that of its first output."""
    return node.name or next((value.name or "" for value in node.outputs), "")


def subgraphs(node: ir.Node) -> Iterator[ir.Graph]:
    for attribute in node.attributes.values():
        if attribute.type in _GRAPH_TYPES and not attribute.is_ref():
            yield from [attribute.value] if attribute.type == ir.AttributeType.GRAPH else attribute.value


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise InputError(f"subgraphs are nested more than {MAX_NESTING} deep, which is the limit")


def graphs_within(graph: ir.Graph) -> Iterator[ir.Graph]:
    """The graph and all below it, each before its own subgraphs."""
    pending = [(graph, 0)]
    while pending:
        graph, depth = pending.pop()
        check_nesting(depth)
        yield graph
        pending.extend((body, depth + 1) for node in graph for body in subgraphs(node))


def nodes_within(graph: ir.Graph) -> Iterator[ir.Node]:
    for each in graphs_within(graph):
        yield from each


def own_functions(model: ir.Model) -> list[ir.Function]:
    """The model's functions but those of our operators, each after all that call it."""
    functions = {key: function for key, function in model.functions.items() if function.domain != DOMAIN}
    order = TopologicalSorter[ir.OperatorIdentifier]({key: [] for key in functions})
    for key, function in functions.items():
        for node in nodes_within(function.graph):
            if node.op_identifier() in functions:
                order.add(node.op_identifier(), key)
    try:
        return [functions[key] for key in order.static_order()]
    except CycleError as error:
        raise InputError(f"the function {error.args[1][0][1]!r} calls itself, which ONNX forbids") from None


def roots(model: ir.Model) -> list[ir.Graph]:
    return [model.graph, *(function.graph for function in own_functions(model))]


def all_nodes(model: ir.Model) -> list[ir.Node]:
    return [node for root in roots(model) for node in nodes_within(root)]


def call_depths(model: ir.Model) -> dict[ir.Function, int]:
    """The length of the longest chain of calls that ends in each function."""
    functions = own_functions(model)
    depths = {function.identifier(): 1 for function in functions}
    for function in functions:
        for called in {node.op_identifier() for node in nodes_within(function.graph)} & depths.keys():
            depths[called] = max(depths[called], depths[function.identifier()] + 1)
    return {function: depths[function.identifier()] for function in functions}


def upstream(model: ir.Model, values: Iterable[ir.Value | None]) -> set[ir.Value]:
    """The values and all that they are computed from, across bodies and calls."""

    def bodies(node: ir.Node) -> list[ir.Graph]:
        function = None if node.domain == DOMAIN else model.functions.get(node.op_identifier())
        return [*subgraphs(node), *([] if function is None else [function.graph])]

    passed_in: dict[ir.Graph | None, list[ir.Value | None]] = defaultdict(list)
    for node in all_nodes(model):
        for body in bodies(node):
            passed_in[body] += node.inputs
    found, pending = set(), list(values)
    while pending:
        if (value := pending.pop()) is None or value in found:
            continue
        found.add(value)
        if (producer := value.producer()) is not None:
            pending += (*producer.inputs, *(output for body in bodies(producer) for output in body.outputs))
        elif value.is_graph_input():
            pending += passed_in.pop(value.graph, [])
    return found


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
