"""Visits the graphs, nodes and tensors of a ModelProto at any depth, and checks how they are put together.

`nested` and `call_depths` also serve analysis/structure.py, which does the same for onnx-ir.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

import onnx

from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.limits import MAX_CALL_DEPTH, MAX_NESTING
from ascend_onnx.ops.domain.definition import DOMAIN

Body = onnx.GraphProto | onnx.FunctionProto
FunctionKey = tuple[str, str, str]  # domain, name, overload
Graph = TypeVar("Graph")

RANDOM_OPS = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli")


def nested(roots: Iterable[Graph], below: Callable[[Graph], Iterable[Graph]]) -> Iterator[Graph]:
    """The graphs and all below them, each before its own subgraphs. Refuses a depth at which recursion would fail."""
    pending = [(root, 0) for root in roots]
    while pending:
        graph, depth = pending.pop()
        if depth > MAX_NESTING:
            raise InputError(f"subgraphs are nested more than {MAX_NESTING} deep, which is the limit")
        yield graph
        pending.extend((each, depth + 1) for each in below(graph))


def call_depths(callees: Mapping[FunctionKey, Iterable[FunctionKey]]) -> dict[FunctionKey, int]:
    """The length of the longest chain of calls that ends in each function. Callers come first."""
    callers: dict[FunctionKey, list[FunctionKey]] = {key: [] for key in callees}
    for key, called in callees.items():
        for each in filter(callers.__contains__, called):
            callers[each].append(key)
    depths: dict[FunctionKey, int] = {}
    try:
        for key in TopologicalSorter(callers).static_order():
            depths[key] = 1 + max((depths[each] for each in callers[key]), default=0)
    except CycleError as error:
        raise InputError(f"the function {error.args[1][0][1]!r} calls itself, which ONNX forbids") from None
    return depths


def graphs_in(attributes: Iterable[onnx.AttributeProto]) -> Iterator[onnx.GraphProto]:
    for attribute in attributes:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def _attributes(body: Body) -> list[onnx.AttributeProto]:
    defaults = body.attribute_proto if isinstance(body, onnx.FunctionProto) else ()
    return [*(attribute for node in body.node for attribute in node.attribute), *defaults]


def _within(*roots: Body) -> Iterator[Body]:
    return nested(roots, lambda body: graphs_in(_attributes(body)))


def bodies(model: onnx.ModelProto) -> Iterator[Body]:
    """The main graph, the functions and every subgraph."""
    return _within(*model.functions, model.graph)


def nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    for body in bodies(model):
        yield from body.node


def own_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """Without those in the function bodies of `ascend` operators."""
    for body in _within(*(each for each in model.functions if each.domain != DOMAIN), model.graph):
        yield from body.node


def with_bodies(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    return [node, *(inner for body in _within(*graphs_in(node.attribute)) for inner in body.node)]


def names_read_by(node: onnx.NodeProto) -> set[str]:
    """Its inputs, and what its bodies read from the graphs around them."""
    return set(node.input).union(*map(_outer_names, graphs_in(node.attribute))) - {""}


def _outer_names(body: onnx.GraphProto) -> set[str]:
    defined = {each.name for each in body.input} | {each.name for each in body.initializer}
    defined.update(name for node in body.node for name in node.output)
    defined.update(each.values.name for each in body.sparse_initializer)
    return {each.name for each in body.output}.union(*map(names_read_by, body.node)) - defined


def tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for body in bodies(model):
        sparse: list[onnx.SparseTensorProto] = []
        if isinstance(body, onnx.GraphProto):
            yield from body.initializer
            sparse.extend(body.sparse_initializer)
        for attribute in _attributes(body):
            if attribute.HasField("t"):
                yield attribute.t
            yield from attribute.tensors
            if attribute.HasField("sparse_tensor"):
                sparse.append(attribute.sparse_tensor)
            sparse.extend(attribute.sparse_tensors)
        for each in sparse:
            yield from (each.values, each.indices)


def label(node: onnx.NodeProto) -> str:
    """What users call a node: its name, else that of its first output."""
    return node.name or next(iter(node.output), "")


def first_undecodable(model: onnx.ModelProto) -> bytes | None:
    """Protobuf hands out a name that is not UTF-8 as bytes."""
    names: list[object] = [each.name for each in (*model.graph.input, *model.graph.output)]
    for node in nodes(model):
        names += (node.name, node.op_type, node.domain, *node.input, *node.output, *(a.name for a in node.attribute))
    return next((name for name in names if isinstance(name, bytes)), None)


def function_key(domain: str, name: str, overload: str) -> FunctionKey:
    return ("" if domain == "ai.onnx" else domain, name, overload)


def check_calls(functions: Iterable[onnx.FunctionProto]) -> None:
    """onnx and onnxruntime follow calls by recursion, and not every release stops before its stack ends."""
    callees: dict[FunctionKey, set[FunctionKey]] = {}
    for function in functions:
        called = callees.setdefault(function_key(function.domain, function.name, function.overload), set())
        for body in _within(function):
            called.update(function_key(node.domain, node.op_type, node.overload) for node in body.node)
    if max(call_depths(callees).values(), default=0) > MAX_CALL_DEPTH:
        raise InputError(f"functions call each other more than {MAX_CALL_DEPTH} deep, which is the limit")


def _check_acyclic(body: Body) -> None:
    if isinstance(body, onnx.GraphProto):
        given = {each.name for each in body.input} | {each.name for each in body.initializer}
    else:
        given = set(body.input)
    producers = {name: at for at, node in enumerate(body.node) for name in node.output if name not in given}
    needs = {
        at: [producers[name] for name in names_read_by(node) if name in producers] for at, node in enumerate(body.node)
    }
    if any(each >= at for at in needs for each in needs[at]):  # most models are in order, and need no sorting
        try:
            TopologicalSorter(needs).prepare()
        except CycleError as error:
            node = label(body.node[error.args[1][0]])
            raise InputError(f"the graph {body.name!r} has a cycle: node {node!r} depends on its own output") from None


def check_structure(model: onnx.ModelProto) -> None:
    """Refuses deep nesting, functions that call themselves, and cycles."""
    found = list(bodies(model))  # refuses deep nesting, before anything recurses
    check_calls(model.functions)
    for body in found:
        _check_acyclic(body)
