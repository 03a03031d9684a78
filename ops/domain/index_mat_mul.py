"""IndexMatMul(weights, indices, x, folded): products with matrices that an index picks."""

import numpy as np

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
    broadcast_shape,
    conflict,
    flag,
    in_range,
)
from ascend_onnx.ops.element_types import DOUBLE, DTYPES, FLOAT, INDEX_TYPES, Array


def _shape(attributes: Attributes, weights: Operand, indices: Operand, x: Operand, _: Operand | None) -> Sizes | None:
    if weights.shape is not None and len(weights.shape) != 3:
        raise Malformed(f"weights must have rank 3, but have shape {list(weights.shape)}")
    if x.shape == ():
        raise Malformed("x must have an axis")
    if indices.shape is not None and attributes["transposed_rank"] not in (0, len(indices.shape) + 2):
        raise Malformed("transposed_rank must be 0, or two more than the rank of indices")
    if weights.shape is None or indices.shape is None or x.shape is None:
        return None
    height, width = weights.shape[:0:-1] if attributes["transposed_rank"] else weights.shape[1:]
    if attributes["on_left"]:
        fits, matrix = not conflict(width, x.shape[-2:][0]), (height, *x.shape[-2:][1:])
    else:
        fits, matrix = not conflict(height, x.shape[-1]), (*x.shape[-2:-1], width)
    if not fits:
        raise Malformed(f"x of shape {list(x.shape)} does not fit matrices of shape {[height, width]}")
    return (*broadcast_shape(indices.shape, x.shape[:-2]), *matrix)


def _compute(attributes: Attributes, weights: Array, indices: Array, x: Array, _: Array | None) -> Array:
    matrices = weights[in_range(indices, len(weights), wrap_negative=1, strict=1)[0]]
    matrices = matrices.swapaxes(-1, -2) if attributes["transposed_rank"] else matrices
    with np.errstate(all="ignore"):
        product = matrices @ x if attributes["on_left"] else x @ matrices
        return np.asarray(product * np.float32(attributes["scale"]), x.dtype)


def _body(b: Builder[V], attributes: Attributes, weights: V, indices: V, x: V, _: V | None) -> V:
    matrices = b.op("Gather", weights, indices)
    if rank := attributes["transposed_rank"]:
        matrices = b.transpose(matrices, [*range(rank - 2), rank - 1, rank - 2])
    product = b.op("MatMul", matrices, x) if attributes["on_left"] else b.op("MatMul", x, matrices)
    if attributes["scale"] == 1:
        return product
    scale = np.array(attributes["scale"], np.float32)
    if len(b.elements) > 1:
        return b.op("Mul", product, b.op("CastLike", scale, x))
    return b.op("Mul", product, scale.astype(DTYPES[min(b.elements)]))


INDEX_MAT_MUL = Definition(
    name="IndexMatMul",
    summary="The product of `x` and the matrices `weights[indices]`, which are not copied.",
    inputs=(
        Input("weights"),
        Input("indices", INDEX_TYPES, Indexes("weights", 0)),
        Input("x"),
        Input("folded", frozenset({FLOAT}), optional=True),
    ),
    attributes=(
        Attribute("on_left", 0, (0, 1), shapes_body=True),
        Attribute("transposed_rank", 0, shapes_body=True),
        Attribute("scale", 1.0, kind=Kind.FLOAT, shapes_body=True),
        flag("reorder", 0),
    ),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
    element_types=frozenset({FLOAT, DOUBLE}),
    name_count=16,
)
