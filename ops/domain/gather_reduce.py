"""GatherReduce(data, index, source, source_index, weight): one round of message passing."""

from dataclasses import replace

import numpy as np

from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import Attributes, Indexes, Input, Malformed, Operand, Sizes, conflict
from ascend_onnx.ops.domain.index_reduce import INDEX_REDUCE, check_reduction
from ascend_onnx.ops.domain.scatter_bodies import Scatter
from ascend_onnx.ops.domain.scatters import check_source, index_length, positions_in, shape_with, slices_of
from ascend_onnx.ops.element_types import DOUBLE, FLOAT, FLOAT16, INDEX_TYPES, INT32, INT64, REDUCIBLE_TYPES, Array

_MUL_TYPES = frozenset({FLOAT, DOUBLE, FLOAT16, INT32, INT64})


def _shape(
    attributes: Attributes, data: Operand, index: Operand, source: Operand, source_index: Operand, weight: Operand
) -> Sizes | None:
    check_reduction(attributes, data)
    count, source_count = index_length("index", index), index_length("source_index", source_index)
    if conflict(count, source_count):
        raise Malformed(f"index has {count} entries, but source_index has {source_count}")
    check_source(source, shape_with(attributes, data, None))
    messages = shape_with(attributes, data, count)
    if messages is not None and weight.shape is not None:
        pairs = zip(reversed(weight.shape), reversed(messages), strict=False)
        if len(weight.shape) > len(messages) or any(conflict(own, 1) and conflict(own, size) for own, size in pairs):
            raise Malformed(f"weight {list(weight.shape)} does not broadcast to {list(messages)}")
    return data.shape


def _compute(
    attributes: Attributes, data: Array, index: Array, source: Array, source_index: Array, weight: Array
) -> Array:
    slices = slices_of(source, attributes["dim"])
    gathered = np.moveaxis(slices[positions_in(slices, source_index)], 0, attributes["dim"])
    with np.errstate(all="ignore"):
        return INDEX_REDUCE.compute(attributes, data, index, gathered * weight)


def weighted(b: Builder[V], rows: V, weight: V) -> V:
    """onnxruntime 1.20 has no Mul for the narrow and the unsigned integers. In int64 the product wraps to the same."""
    element, *others = b.elements
    if others or element in _MUL_TYPES:
        return b.op("Mul", rows, weight)
    return b.op("Cast", b.op("Mul", b.int64(rows), b.int64(weight)), to=element)


def _weighted_in_mixed_types(b: Builder[V], rows: V, weight: V) -> V:
    """One function serves a type that has no Mul, and others. A float's product in double rounds to the same."""

    def product_in(wide: int, fits: V, factor: V) -> V:
        def multiply() -> V:
            return b.op("CastLike", b.op("Mul", b.op("Cast", factor, to=wide), b.op("Cast", weight, to=wide)), factor)

        return b.choose(b.op("And", fits, b.op("Not", b.is_one(weight))), multiply, lambda: factor)

    half = b.op("Cast", b.op("CastLike", np.array([0.5], np.float32), weight), to=FLOAT)
    is_whole = b.op("Equal", half, np.zeros(1, np.float32))
    return product_in(DOUBLE, b.op("Not", is_whole), product_in(INT64, is_whole, rows))


def _body(b: Builder[V], attributes: Attributes, data: V, index: V, source: V, source_index: V, weight: V) -> V:
    with_an_axis = b.reshape(source, b.shape_with_an_axis(source))
    picks = b.reshape_in_line(source_index, b.join([-1], b.part(b.op("Shape", source_index), [1])))
    gathered = b.op("Gather", with_an_axis, picks, axis=attributes["dim"])
    # Where the types are not known, all are listed, and floats must stay quick.
    if 1 < len(b.elements) < len(REDUCIBLE_TYPES) and not _MUL_TYPES.issuperset(b.elements):
        product = _weighted_in_mixed_types(b, gathered, weight)
    else:
        product = b.choose(b.is_one(weight), lambda: gathered, lambda: weighted(b, gathered, weight))
    shape = b.op("Shape", gathered)  # which the weight must not have widened
    messages = b.reshape(product, b.failing_if(shape, b.shapes_differ(b.op("Shape", product), shape)))
    return Scatter(b, attributes, data, index, lambda shape: messages).body()


GATHER_REDUCE = replace(
    INDEX_REDUCE,
    name="GatherReduce",
    summary="IndexReduce of `Gather(source, source_index, axis=dim) * weight`, which is never built.",
    inputs=(
        *INDEX_REDUCE.inputs,
        Input("source_index", INDEX_TYPES, Indexes("source", "dim"), bears_guard=True),
        Input("weight"),
    ),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
)
