"""The arguments that the array and PyTorch calls share, held against their operators' own rules."""

from typing import Any

from ascend_onnx.ops.arrays.arguments import as_integer, as_target
from ascend_onnx.ops.arrays.layout import native
from ascend_onnx.ops.domain import gather_v2, one_hot, scatters
from ascend_onnx.ops.domain.definition import Operand
from ascend_onnx.ops.element_types import Array, DType

Shape = tuple[int, ...]

LENIENT_MODE = "support_out_of_bound_index"


def checked_classes(name: str, classes: Any) -> int:
    one_hot.check_classes(name, number := as_integer(name, classes))
    return number


def one_hot_axis(axis: Any, rank: int) -> int:
    return one_hot.one_hot_axis(as_integer("axis", axis), rank)


def is_strict(impl_mode: Any) -> bool:
    if impl_mode is not None and impl_mode != LENIENT_MODE:
        raise ValueError(f"impl_mode is {impl_mode!r}, and must be {LENIENT_MODE!r} or None")
    return impl_mode is None


def gather_axes(axis: Any, batch_dims: Any, params_rank: int, indices_rank: int) -> tuple[int, int]:
    axis = None if axis is None else as_integer("axis", axis)
    return gather_v2.gather_axes(axis, as_integer("batch_dims", batch_dims), params_rank, indices_rank)


def scatter_dim(dim: Any, data_rank: int, index_shape: Shape) -> int:
    scatters.index_length("index", Operand(shape=index_shape))
    return scatters.scatter_dim(as_integer("dim", dim), data_rank)


def checked_out(out: Any, shape: Shape, dtype: DType) -> Array:
    target = as_target("out", out)
    if native(target.dtype) != dtype:
        raise TypeError(f"out has type {target.dtype}, but the result has {dtype}")
    if target.shape != shape:
        raise ValueError(f"out has shape {list(target.shape)}, but the result has {list(shape)}")
    return target
