"""Runs the kernels, which take dense arrays, on checked arrays of any layout, copying as little as it can."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ascend_onnx.ops.arrays import binding
from ascend_onnx.ops.arrays.call_checks import Shape
from ascend_onnx.ops.arrays.layout import copy_into, dense, is_dense, memory_order, native
from ascend_onnx.ops.domain.definition import Attributes, in_range
from ascend_onnx.ops.domain.gather_v2 import gather_shape
from ascend_onnx.ops.element_types import Array

# From this size on, np.zeros gets its pages from the system already cleared, so only the hits need writing.
_LAZILY_ZEROED_BYTES = 32 << 20


def _run(op: str, attributes: Attributes, inputs: Sequence[Array], out: Array) -> Array:
    if is_dense(out):
        binding.run(op, attributes, inputs, out)
        return out
    staged = np.empty(out.shape, native(out.dtype))
    binding.run(op, attributes, inputs, staged)
    return copy_into(out, staged)


def one_hot(indices: Array, on: Array, off: Array, axis: int, shape: Shape, out: Array | None) -> Array:
    """All but `out` are dense."""
    attributes = {"axis": axis}
    zeroed = out is None and not any(off.tobytes()) and prod(shape) * off.itemsize >= _LAZILY_ZEROED_BYTES
    if out is None:
        out = np.zeros(shape, on.dtype) if zeroed else np.empty(shape, on.dtype)
    inputs = (indices, np.array(shape[axis], np.int64), on, off)
    if not zeroed:
        return _run("OneHot", attributes, inputs, out)
    binding.run("OneHot", attributes, inputs, out, zeroed)
    return out


def gather(
    params: Array, indices: Array, axis: int, batch_dims: int, strict: bool, shape: Shape, out: Array | None
) -> Array:
    """`indices` is dense."""
    if not is_dense(params):
        order = memory_order(params)
        # Where each slice is picked many times over, it pays to copy them all into rows first.
        reads_little = prod(shape) <= 2 * params.size
        if reads_little and order[:batch_dims] == list(range(batch_dims)) and is_dense(params.transpose(order)):
            return _gather_in_order(order, params, indices, axis, batch_dims, strict, out)
        if 0 < 2 * indices.size < params.shape[axis]:
            params, indices = _picked_slices(params, indices, axis, strict)
        params = dense(params)
    if out is None:
        out = np.empty(shape, params.dtype)
    attributes = {"axis": axis, "batch_dims": batch_dims, "strict": int(strict)}
    return _run("GatherV2", attributes, (params, indices), out)


def _gather_in_order(
    order: list[int], params: Array, indices: Array, axis: int, batch_dims: int, strict: bool, out: Array | None
) -> Array:
    picks = indices.ndim - batch_dims
    result_order: list[int] = []
    for each in order:
        result_order += range(axis, axis + picks) if each == axis else [each if each < axis else each + picks - 1]
    params, axis = params.transpose(order), order.index(axis)
    shape = gather_shape(params.shape, indices.shape, axis, batch_dims)
    out = None if out is None else out.transpose(result_order)
    return gather(params, indices, axis, batch_dims, strict, shape, out).transpose(np.argsort(result_order))


def _picked_slices(params: Array, indices: Array, axis: int, strict: bool) -> tuple[Array, Array]:
    """The slices that `indices` names, and indices into those: a few rows of a view must not cost a copy of all."""
    flat, valid = in_range(indices.reshape(-1), params.shape[axis], wrap_negative=1, strict=strict)
    renumbered = np.where(valid, np.arange(flat.size), flat.size)
    return params[(slice(None),) * axis + (np.where(valid, flat, 0),)], renumbered.reshape(indices.shape)


def fill_in_place(data: Array, dim: int, index: Array, value: Array) -> None:
    """Touches only the elements that it fills. `index` and `value` are dense."""
    binding.send("ascend_fill_in_place", binding.packed_fill(data, dim, index, value))


def scatter(
    op: str, data: Array, dim: int, index: Array, updates: Array, out: Array | None, **attributes: str
) -> Array:
    """`index` is dense. `updates` is the source, or a scalar for IndexFill."""
    if is_dense(data):
        if out is None:
            out = np.empty(data.shape, data.dtype)
        return _run(op, {"dim": dim, **attributes}, (data, index, dense(updates)), out)

    # Work in the memory order of the larger input, which then needs no transposing copy.
    order = memory_order(updates if updates.ndim == data.ndim and updates.size > data.size else data)
    moved = data.transpose(order)
    data = dense(moved)
    updates = dense(updates.transpose(order) if updates.ndim == data.ndim else updates)
    if out is not None:
        out = out.transpose(order)
    elif data is moved:
        out = np.empty(data.shape, data.dtype)
    else:
        out = data  # a private copy can become the result
    dim = order.index(dim) if order else dim
    return _run(op, {"dim": dim, **attributes}, (data, index, updates), out).transpose(np.argsort(order))
