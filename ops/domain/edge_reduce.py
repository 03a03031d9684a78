"""EdgeReduce(data, index, operands...): a round of message passing whose messages come from a program."""

from collections.abc import Callable

import numpy as np

from ascend_onnx.ops.domain import edge_programs
from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import (
    Attribute,
    Attributes,
    Definition,
    Indexes,
    Input,
    Kind,
    Malformed,
    Operand,
    Sizes,
    shapes_conflict,
)
from ascend_onnx.ops.domain.index_reduce import INDEX_REDUCE, REDUCTIONS
from ascend_onnx.ops.domain.scatter_bodies import Scatter
from ascend_onnx.ops.domain.scatters import index_length
from ascend_onnx.ops.element_types import FLOAT, INDEX_TYPES, Array


def _shape(attributes: Attributes, data: Operand, index: Operand, *operands: Operand) -> Sizes | None:
    if data.shape == ():
        raise Malformed("data must have an axis")
    count, messages = index_length("index", index), edge_programs.result_shape(attributes, *operands)
    if data.shape is not None and messages is not None:
        wanted = (1 if attributes["broadcast"] else count, *data.shape[1:])
        if shapes_conflict(messages, wanted):
            raise Malformed(f"the program gives shape {list(messages)}, but data needs {list(wanted)}")
    return data.shape


def _compute(attributes: Attributes, data: Array, index: Array, *operands: Array) -> Array:
    messages = np.broadcast_to(edge_programs.compute(attributes, *operands), (index.size, *data.shape[1:]))
    return INDEX_REDUCE.compute({**attributes, "dim": 0}, data, index, messages)


def _body(b: Builder[V], attributes: Attributes, data: V, index: V, *operands: V) -> V:
    result = edge_programs.write(b, attributes, *operands)

    def messages(shape: Callable[[], V]) -> V:
        return b.op("Expand", result, shape()) if attributes["broadcast"] else result

    return Scatter(b, {**attributes, "dim": 0}, data, index, messages).body()


EDGE_REDUCE = Definition(
    name="EdgeReduce",
    summary="IndexReduce along axis 0 of the result of `program` on the operands, which is never built.",
    inputs=(Input("data"), Input("index", INDEX_TYPES, Indexes("data", 0)), edge_programs.OPERANDS),
    attributes=(
        edge_programs.PROGRAM,
        Attribute("reduction", choices=REDUCTIONS, kind=Kind.STRING),
        Attribute("broadcast", 0, (0, 1), shapes_body=True),
        edge_programs.BODY_SPELLING,
    ),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
    element_types=frozenset({FLOAT}),
    in_place=True,
    body_opset=INDEX_REDUCE.body_opset,
    variadic_inputs=edge_programs.operands_of,
    name_count=edge_programs.NAME_COUNT,
)
