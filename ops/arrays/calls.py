"""The operators on arrays. Nothing here imports onnx or onnxruntime.

Inputs are lists, NumPy arrays of any layout, or CPU tensors. A result is a new NumPy array, or `out` itself, which
may overlap the inputs. Errors are IndexError for an index, TypeError for a type and ValueError for the rest, and a
call that fails has written nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from ascend_onnx.ops.arrays import call_checks as checks
from ascend_onnx.ops.arrays import strided
from ascend_onnx.ops.arrays.arguments import (
    as_array,
    as_indices,
    as_scalar,
    as_target,
    as_values,
    element_type,
    has_own_type,
)
from ascend_onnx.ops.arrays.torch_memory import report_write
from ascend_onnx.ops.domain.definition import Operand
from ascend_onnx.ops.domain.gather_v2 import gather_shape
from ascend_onnx.ops.domain.index_reduce import REDUCTIONS
from ascend_onnx.ops.domain.one_hot import one_hot_shape
from ascend_onnx.ops.domain.scatters import shape_after_update
from ascend_onnx.ops.element_types import ONNX_NUMBERS, REDUCIBLE_TYPES, Array, DType

Target = TypeVar("Target")

_FLOAT32: DType = np.dtype(np.float32)


def _delivered(write: Callable[[Array | None], Array], out: Any, shape: checks.Shape, element: DType) -> Array:
    """The new result, or the caller's `out`, once it is written."""
    if out is None:
        return write(None)
    write(target := checks.checked_out(out, shape, element))
    report_write(target)
    return cast(Array, out)


def one_hot(
    indices: Any,
    num_classes: int,
    on_value: Any = 1,
    off_value: Any = 0,
    axis: int = -1,
    *,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Array:
    """`on_value` where the class along the new `axis` equals the index, and `off_value` elsewhere.

    An index outside [0, num_classes) gives `off_value` throughout. The result's type is `dtype`, else that of `out`,
    else that of a NumPy `on_value`, else float32.
    """
    indices = as_indices("indices", indices, strict=False)
    axis = checks.one_hot_axis(axis, indices.ndim)
    shape = one_hot_shape(indices.shape, checks.checked_classes("num_classes", num_classes), axis)
    element = _one_hot_type(dtype, out, on_value)
    on, off = as_scalar("on_value", on_value, element), as_scalar("off_value", off_value, element)
    return _delivered(partial(strided.one_hot, indices, on, off, axis, shape), out, shape, element)


def _one_hot_type(dtype: DTypeLike | None, out: Any, on_value: Any) -> DType:
    if dtype is not None:
        return element_type("the result", np.dtype(dtype))
    if out is not None:
        return element_type("out", as_target("out", out).dtype)
    return element_type("on_value", as_array("on_value", on_value).dtype) if has_own_type(on_value) else _FLOAT32


def gather(
    params: Any,
    indices: Any,
    axis: int | None = None,
    batch_dims: int = 0,
    impl_mode: str | None = "support_out_of_bound_index",
    *,
    out: Any = None,
) -> Array:
    """The slices `indices` of `params` along `axis`, which defaults to `batch_dims`.

    The first `batch_dims` axes of the two pair up. A negative index counts from the end. One that is out of range
    gives zeros, or with `impl_mode=None` an IndexError.
    """
    strict = checks.is_strict(impl_mode)
    params = as_array("params", params)
    element = element_type("params", params.dtype)
    indices = as_indices("indices", indices, strict=strict)
    axis, batch_dims = checks.gather_axes(axis, batch_dims, params.ndim, indices.ndim)
    shape = gather_shape(params.shape, indices.shape, axis, batch_dims)
    return _delivered(partial(strided.gather, params, indices, axis, batch_dims, strict, shape), out, shape, element)


def index_fill(data: Any, dim: int, index: Any, value: Any, *, out: Any = None) -> Array:
    """A copy of `data` in which the slices `index` along `dim` hold `value`."""
    data = as_array("data", data)
    element, dim, index = _scatter_arguments(data, dim, index)
    value = as_scalar("value", value, element)
    return _delivered(partial(strided.scatter, "IndexFill", data, dim, index, value), out, data.shape, element)


def index_fill_(data: Target, dim: int, index: Any, value: Any) -> Target:
    """Writes `value` to the slices `index` along `dim`, touches nothing else, and returns `data`."""
    target = as_target("data", data)
    element, dim, index = _scatter_arguments(target, dim, index)
    strided.fill_in_place(target, dim, index, as_scalar("value", value, element))
    report_write(target)
    return data


def index_copy(data: Any, dim: int, index: Any, source: Any, *, out: Any = None) -> Array:
    """A copy of `data` in which slice `index[i]` along `dim` is slice `i` of `source`. The last repeat wins."""
    return _scatter_source("IndexCopy", as_array("data", data), dim, index, source, out)


def index_reduce(
    data: Any,
    dim: int,
    index: Any,
    source: Any,
    reduction: Literal["add", "mul", "max", "min"] = "add",
    *,
    out: Any = None,
) -> Array:
    """A copy of `data` in which slice `i` of `source` is combined into slice `index[i]`, in the order of `index`."""
    if reduction not in REDUCTIONS:
        raise ValueError(f"reduction is {reduction!r}, and must be one of {', '.join(REDUCTIONS)}")
    data = as_array("data", data)
    if ONNX_NUMBERS[element_type("data", data.dtype)] not in REDUCIBLE_TYPES:
        raise TypeError(f"data has type {data.dtype}; index_reduce takes float16, float32, float64 and the integers")
    return _scatter_source("IndexReduce", data, dim, index, source, out, reduction=reduction)


def _scatter_arguments(data: Array, dim: int, index: Any) -> tuple[DType, int, Array]:
    element = element_type("data", data.dtype)
    index = as_indices("index", index, strict=True)
    return element, checks.scatter_dim(dim, data.ndim, index.shape), index


def _scatter_source(op: str, data: Array, dim: int, index: Any, source: Any, out: Any, **attributes: str) -> Array:
    element, dim, index = _scatter_arguments(data, dim, index)
    source = as_values("source", source, element)
    shape_after_update({"dim": dim}, *(Operand(shape=each.shape) for each in (data, index, source)))
    return _delivered(
        lambda to: strided.scatter(op, data, dim, index, source, to, **attributes), out, data.shape, element
    )
