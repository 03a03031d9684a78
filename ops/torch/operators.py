"""The kernels as PyTorch operators, with shape rules and gradients. Axes count from the start."""

from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ascend_onnx.ops.arrays import call_checks as checks
from ascend_onnx.ops.arrays import calls
from ascend_onnx.ops.domain.gather_v2 import gather_shape
from ascend_onnx.ops.domain.one_hot import one_hot_shape
from ascend_onnx.ops.element_types import BFLOAT16, ONNX_NUMBERS, Array, DType

NUMPY_TYPES: dict[torch.dtype, DType] = {getattr(torch, dtype.name): dtype for dtype in ONNX_NUMBERS}


def tensor_of(array: Array) -> Tensor:
    """Contiguous, as the shape rules promise."""
    if array.dtype == BFLOAT16:
        return tensor_of(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array).contiguous()


@torch.library.custom_op("ascend_onnx::one_hot", mutates_args=())
def one_hot(indices: Tensor, classes: int, on: Tensor, off: Tensor, axis: int) -> Tensor:
    return tensor_of(calls.one_hot(indices, classes, on, off, axis))


@one_hot.register_fake
def _one_hot_shape(indices: Tensor, classes: int, on: Tensor, off: Tensor, axis: int) -> Tensor:
    return on.new_empty(one_hot_shape(tuple(indices.shape), classes, axis))


def _one_hot_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    indices, ctx.classes, _, _, ctx.axis = inputs
    ctx.save_for_backward(indices)


def _one_hot_gradient(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    hits = one_hot(*ctx.saved_tensors, ctx.classes, torch.tensor(True), torch.tensor(False), ctx.axis)
    return None, None, grad.where(hits, 0).sum(), grad.where(~hits, 0).sum(), None


@torch.library.custom_op("ascend_onnx::gather", mutates_args=())
def gather(params: Tensor, indices: Tensor, axis: int, batch_dims: int, strict: bool) -> Tensor:
    return tensor_of(calls.gather(params, indices, axis, batch_dims, None if strict else checks.LENIENT_MODE))


@gather.register_fake
def _gather_shape(params: Tensor, indices: Tensor, axis: int, batch_dims: int, strict: bool) -> Tensor:
    return params.new_empty(gather_shape(tuple(params.shape), tuple(indices.shape), axis, batch_dims))


def _gather_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    params, indices, ctx.axis, ctx.batch_dims, _ = inputs
    ctx.shape = params.shape
    ctx.save_for_backward(indices)


def _gather_gradient(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (indices,), shape, axis, batch_dims = ctx.saved_tensors, ctx.shape, ctx.axis, ctx.batch_dims
    batch, outer, length = prod(shape[:batch_dims]), prod(shape[batch_dims:axis]), shape[axis]
    picks, inner = prod(indices.shape[batch_dims:]), prod(shape[axis + 1 :])
    indices = indices.long().reshape(batch, 1, picks, 1)
    # Indices that are out of range go to one more slice, which is dropped.
    positions = torch.where((indices >= -length) & (indices < length), indices + (indices < 0) * length, length)
    grad = grad.reshape(batch, outer, picks, inner)
    sums = grad.new_zeros(batch, outer, length + 1, inner).scatter_add(2, positions.expand_as(grad), grad)
    return sums[:, :, :length].reshape(shape), None, None, None, None


@torch.library.custom_op("ascend_onnx::index_fill", mutates_args=())
def index_fill(data: Tensor, dim: int, index: Tensor, value: Tensor) -> Tensor:
    return tensor_of(calls.index_fill(data, dim, index, value))


@index_fill.register_fake
def _index_fill_shape(data: Tensor, dim: int, index: Tensor, value: Tensor) -> Tensor:
    return data.new_empty(data.shape)


def _index_fill_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, ctx.dim, index, _ = inputs
    ctx.save_for_backward(index)


def _index_fill_gradient(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (index,), value_grad = ctx.saved_tensors, None
    if ctx.needs_input_grad[3]:
        filled = index_fill(torch.zeros_like(grad, dtype=torch.bool), ctx.dim, index, torch.tensor(True))
        value_grad = grad.where(filled, 0).sum()
    return index_fill(grad, ctx.dim, index, grad.new_zeros(())), None, None, value_grad


one_hot.register_autograd(_one_hot_gradient, setup_context=_one_hot_context)
gather.register_autograd(_gather_gradient, setup_context=_gather_context)
index_fill.register_autograd(_index_fill_gradient, setup_context=_index_fill_context)
