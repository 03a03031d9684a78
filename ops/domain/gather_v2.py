"""GatherV2(params, indices)."""

import numpy as np

from ascend_onnx.ops.domain.builder import CAST_LIKE_OPSET, Builder, V
from ascend_onnx.ops.domain.definition import (
    FIRST_FUNCTION_OPSET,
    SPELLING,
    Attribute,
    Attributes,
    Definition,
    Indexes,
    Input,
    Malformed,
    Operand,
    Sizes,
    axis_in_range,
    conflict,
    flag,
    in_range,
)
from ascend_onnx.ops.domain.gather_bodies import Gather
from ascend_onnx.ops.element_types import BFLOAT16, INDEX_TYPES, INT16, ONNX_NUMBERS, UINT16, Array

_TYPES_WITHOUT_PAD = (INT16, UINT16, ONNX_NUMBERS[BFLOAT16])


def gather_axes(axis: int | None, batch_dims: int, params_rank: int, indices_rank: int) -> tuple[int, int]:
    """`axis` and `batch_dims`, checked and counted from the start. No axis means the first after the batch axes."""
    if not -indices_rank <= batch_dims <= indices_rank:
        raise Malformed(f"batch_dims {batch_dims} is outside [{-indices_rank}, {indices_rank}]")
    batch_dims += indices_rank if batch_dims < 0 else 0
    axis = axis_in_range("axis", batch_dims if axis is None else axis, params_rank)
    if axis < batch_dims:
        raise Malformed(f"axis {axis} comes before batch_dims {batch_dims}")
    return axis, batch_dims


def gather_shape(params: Sizes, indices: Sizes, axis: int, batch_dims: int, broadcast_batch: int = 0) -> Sizes:
    before = list(params[:axis])
    for at, size in enumerate(indices[:batch_dims]):
        if broadcast_batch and not conflict(size, 1):
            continue
        if conflict(size, before[at]):
            raise Malformed(f"batch axis {at} differs between params {list(params)} and indices {list(indices)}")
        if before[at] is None or isinstance(size, int):
            before[at] = size
    return (*before, *indices[batch_dims:], *params[axis + 1 :])


def _shape(attributes: Attributes, params: Operand, indices: Operand) -> Sizes | None:
    if params.shape is None or indices.shape is None:
        if params.shape is not None:
            axis_in_range("axis", attributes["axis"], len(params.shape))
        return None
    axis, batch_dims = gather_axes(attributes["axis"], attributes["batch_dims"], len(params.shape), len(indices.shape))
    return gather_shape(params.shape, indices.shape, axis, batch_dims, attributes["broadcast_batch"])


def _compute(attributes: Attributes, params: Array, indices: Array) -> Array:
    axis, batch_dims = gather_axes(attributes["axis"], attributes["batch_dims"], params.ndim, indices.ndim)
    length, batch = params.shape[axis], params.shape[:batch_dims]
    positions, valid = in_range(indices, length, wrap_negative=attributes["wrap_negative"], strict=attributes["strict"])
    # An index out of range picks an extra slice of zeros.
    zeros = np.zeros((*params.shape[:axis], 1, *params.shape[axis + 1 :]), params.dtype)
    padded = np.concatenate([params, zeros], axis)
    positions = np.broadcast_to(np.where(valid, positions, length), (*batch, *indices.shape[batch_dims:]))
    out = np.empty((*params.shape[:axis], *indices.shape[batch_dims:], *params.shape[axis + 1 :]), params.dtype)
    for at in np.ndindex(batch):
        out[at] = np.take(padded[at], positions[at], axis - batch_dims)
    return out


def _body(b: Builder[V], attributes: Attributes, params: V, indices: V) -> V:
    return Gather(b, attributes, params, indices).body()


GATHER_V2 = Definition(
    name="GatherV2",
    summary="The slices `indices` of `params` along `axis`, with the first `batch_dims` axes paired up.",
    inputs=(Input("params"), Input("indices", INDEX_TYPES, Indexes("params", "axis"))),
    attributes=(
        Attribute("axis"),
        Attribute("batch_dims", 0),
        flag("broadcast_batch", 0),
        flag("wrap_negative", 1),
        flag("strict", 0),
        SPELLING,
    ),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
    body_opset=lambda element, attributes: CAST_LIKE_OPSET if element in _TYPES_WITHOUT_PAD else FIRST_FUNCTION_OPSET,
)
