"""Runs the operators on checked arrays, in the order of axes that spares the library most of its dense copies."""

from math import prod

import numpy as np

from ascend_onnx.ops.arrays import binding
from ascend_onnx.ops.arrays.binding import Output
from ascend_onnx.ops.arrays.call_checks import Shape
from ascend_onnx.ops.arrays.layout import is_dense, memory_order, native
from ascend_onnx.ops.domain.definition import in_range
from ascend_onnx.ops.domain.gather_v2 import gather_shape
from ascend_onnx.ops.element_types import Array

# From this size on, np.zeros gets its pages from the system already cleared, so only the hits need writing.
_LAZILY_ZEROED_BYTES = 32 << 20


def one_hot(indices: Array, on: Array, off: Array, axis: int, shape: Shape, out: Array | None) -> Array:
    zeroed = out is None and not any(off.tobytes()) and prod(shape) * off.itemsize >= _LAZILY_ZEROED_BYTES
    if out is None:
        out = (np.zeros if zeroed else np.empty)(shape, native(on.dtype))
    inputs = (indices, np.array(shape[axis], np.int64), on, off)
    return binding.run("OneHot", {"axis": axis}, inputs, out, Output.ZEROED if zeroed else Output.BORROWED)


def gather(
    params: Array, indices: Array, axis: int, batch_dims: int, strict: bool, shape: Shape, out: Array | None
) -> Array:
    if not is_dense(params):
        order = memory_order(params)
        # Where each slice is picked many times over, it pays to copy them all into rows first.
        reads_little = prod(shape) <= 2 * params.size
        if reads_little and order[:batch_dims] == list(range(batch_dims)) and is_dense(params.transpose(order)):
            return _gather_in_order(order, params, indices, axis, batch_dims, strict, out)
        if 0 < 2 * indices.size < params.shape[axis]:
            params, indices = _picked_slices(params, indices, axis, strict)
    if out is None:
        out = np.empty(shape, native(params.dtype))
    attributes = {"axis": axis, "batch_dims": batch_dims, "strict": int(strict)}
    return binding.run("GatherV2", attributes, (params, indices), out)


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
    """Touches only the elements that it fills."""
    binding.send("ascend_fill_in_place", binding.packed(data, dim, index, value))


def scatter(
    op: str, data: Array, dim: int, index: Array, updates: Array, out: Array | None, **attributes: str
) -> Array:
    """`updates` is the source, or a scalar for IndexFill."""
    restored = None
    if not is_dense(data):
        # Work in the memory order of the larger input, which then needs no transposing copy.
        order = memory_order(updates if updates.ndim == data.ndim and updates.size > data.size else data)
        updates = updates.transpose(order) if updates.ndim == data.ndim else updates
        data = data.transpose(order)
        out = None if out is None else out.transpose(order)
        dim = order.index(dim) if order else dim
        restored = np.argsort(order)
    known = Output.NEW if out is None else Output.BORROWED
    if out is None:
        out = np.empty(data.shape, native(data.dtype))
    binding.run(op, {"dim": dim, **attributes}, (data, index, updates), out, known)
    return out if restored is None else out.transpose(restored)
