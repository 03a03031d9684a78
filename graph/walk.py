"""Visits the graphs, nodes and tensors of a ModelProto, at any depth and without recursion."""

from collections.abc import Iterator

import onnx

Body = onnx.GraphProto | onnx.FunctionProto


def bodies(model: onnx.ModelProto) -> Iterator[Body]:
    """The main graph, the functions and every subgraph."""
    pending: list[Body] = [*model.functions, model.graph]
    while pending:
        body = pending.pop()
        yield body
        for node in body.node:
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    pending.append(attribute.g)
                pending.extend(attribute.graphs)


def nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    for body in bodies(model):
        yield from body.node


def tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for body in bodies(model):
        attributes = [attribute for node in body.node for attribute in node.attribute]
        sparse = []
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
