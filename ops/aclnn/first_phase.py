"""The first phase of CANN's calls: its limits on top of the array calls' checks, and a plan. Reads no tensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ascend_onnx.ops.aclnn.executors import Executor
from ascend_onnx.ops.arrays import binding, strided
from ascend_onnx.ops.arrays import call_checks as checks
from ascend_onnx.ops.arrays.arguments import as_array, as_indices, as_scalar, as_target
from ascend_onnx.ops.arrays.layout import copy_into, dense, is_dense, native, same_view
from ascend_onnx.ops.domain.definition import in_range
from ascend_onnx.ops.domain.one_hot import one_hot_shape
from ascend_onnx.ops.element_types import Array

_MAX_RANK = 8
_INDEX_TYPES = ("int32", "int64")
_ONE_HOT_TYPES = ("float16", "float32", "int32", "int64")
_FILL_TYPES = ("float16", "bfloat16", "float32", "int32", "int64", "bool")


def _within_limits(name: str, tensor: Array, types: Sequence[str]) -> Array:
    if tensor.dtype.name not in types:
        raise TypeError(f"{name} has type {tensor.dtype.name}, and must have one of {', '.join(types)}")
    if tensor.ndim > _MAX_RANK:
        raise ValueError(f"{name} has rank {tensor.ndim}, and the limit is {_MAX_RANK}")
    return tensor


def _first_element(name: str, tensor: Any) -> Array:
    """A view, so that the element is read when the call runs."""
    array = _within_limits(name, as_array(name, tensor), _ONE_HOT_TYPES)
    if array.size == 0:
        raise ValueError(f"{name} is empty")
    corner: Any = (0,) * array.ndim + (...,)
    first: Array = array[corner]
    return first


def _unless_dense(tensor: Array) -> Array | None:
    return None if is_dense(tensor) or tensor.size == 0 else tensor


def plan_one_hot(indices: Any, classes: Any, on_value: Any, off_value: Any, axis: Any, out: Any) -> Executor:
    indices = _within_limits("self", as_array("self", indices), _INDEX_TYPES)
    classes = checks.checked_classes("numClasses", classes)
    if indices.size == 0 and classes == 0:
        raise ValueError("self is empty, so numClasses must be above 0")
    on, off = _first_element("onValue", on_value), _first_element("offValue", off_value)
    if native(on.dtype) != native(off.dtype):
        raise TypeError(f"offValue has type {off.dtype.name}, but onValue has {on.dtype.name}")
    axis = checks.one_hot_axis(axis, indices.ndim)
    shape = one_hot_shape(indices.shape, classes, axis)
    out = _within_limits("out", checks.checked_out(out, shape, native(on.dtype)), _ONE_HOT_TYPES)

    def work(staged_indices: Array | None, staged_out: Array | None) -> None:
        target = as_target("out", out)  # it may have been made read-only since
        source = dense(indices) if staged_indices is None else copy_into(staged_indices, indices)
        strided.one_hot(source, dense(on), dense(off), axis, shape, target if staged_out is None else staged_out)
        if staged_out is not None:
            copy_into(target, staged_out)

    return Executor("aclnnOneHot", work, (indices, on, off, out), (_unless_dense(indices), _unless_dense(out)))


def _fill_arguments(data: Array, dim: Any, index: Any, value: Any) -> tuple[int, Array, Array]:
    """The host-side arguments, checked and copied."""
    index = as_indices("index", index, strict=True).copy()
    dim = checks.scatter_dim(dim, data.ndim, index.shape)
    in_range(index, data.shape[dim] if data.ndim else 1, wrap_negative=1, strict=1)
    return dim, index, as_scalar("value", value, native(data.dtype)).copy()


def plan_index_fill(data: Any, dim: Any, index: Any, value: Any, out: Any) -> Executor:
    data = _within_limits("self", as_array("self", data), _FILL_TYPES)
    dim, index, value = _fill_arguments(data, dim, index, value)
    out = checks.checked_out(out, data.shape, native(data.dtype))
    in_place = same_view(data, out)

    def work(staged_data: Array | None) -> None:
        target = as_target("out", out)
        source = data if staged_data is None else copy_into(staged_data, data)
        if is_dense(source) and is_dense(target):
            binding.run("IndexFill", {"dim": dim}, (source, index, value), target)
        else:  # the index is known to be in range, so nothing fails after the copy
            strided.fill_in_place(target if in_place else copy_into(target, source), dim, index, value)

    overlaps = not in_place and np.may_share_memory(data, out)
    return Executor("aclnnIndexFillTensor", work, (data, out), (data if overlaps else None,))


def plan_index_fill_in_place(data: Any, dim: Any, index: Any, value: Any) -> Executor:
    data = _within_limits("selfRef", as_target("selfRef", data), _FILL_TYPES)
    dim, index, value = _fill_arguments(data, dim, index, value)

    def work() -> None:
        strided.fill_in_place(as_target("selfRef", data), dim, index, value)

    return Executor("aclnnInplaceIndexFillTensor", work, (data,))
