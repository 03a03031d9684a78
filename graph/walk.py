"""Visits the graphs, nodes and tensors of a ModelProto, at any depth and without recursion."""

from collections.abc import Iterator

import onnx

from ascend_onnx.ops.definition import DOMAIN

Body = onnx.GraphProto | onnx.FunctionProto

RANDOM_OPS = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli")


def _bodies_with_depth(model: onnx.ModelProto) -> Iterator[tuple[Body, int]]:
    pending: list[tuple[Body, int]] = [*((function, 0) for function in model.functions), (model.graph, 0)]
    while pending:
        body, depth = pending.pop()
        yield body, depth
        for node in body.node:
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    pending.append((attribute.g, depth + 1))
                pending.extend((graph, depth + 1) for graph in attribute.graphs)


def bodies(model: onnx.ModelProto) -> Iterator[Body]:
    """The main graph, the functions and every subgraph."""
    return (body for body, _ in _bodies_with_depth(model))


def nesting(model: onnx.ModelProto) -> int:
    return max(depth for _, depth in _bodies_with_depth(model))


def nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    for body in bodies(model):
        yield from body.node


def own_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """Without those in the function bodies of `ascend` operators."""
    for body in bodies(model):
        if not (isinstance(body, onnx.FunctionProto) and body.domain == DOMAIN):
            yield from body.node


def tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for body in bodies(model):
        attributes = [attribute for node in body.node for attribute in node.attribute]
        sparse: list[onnx.SparseTensorProto] = []
        if isinstance(body, onnx.GraphProto):
            yield from body.initializer
            sparse.extend(body.sparse_initializer)
        else:
            attributes.extend(body.attribute_proto)
        for attribute in attributes:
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
