"""The checks that the array, two-phase and PyTorch calls share. They read no tensor's data."""

from typing import Any

from ascend_onnx.ops.arrays.arguments import as_integer, as_target
from ascend_onnx.ops.arrays.layout import native
from ascend_onnx.ops.element_types import Array, DType

Shape = tuple[int, ...]

LENIENT_MODE = "support_out_of_bound_index"


def checked_axis(name: str, axis: Any, rank: int) -> int:
    """The axis, counted from the start."""
    number = as_integer(name, axis)
    if not -rank <= number < rank:
        raise ValueError(f"{name} {number} is outside [{-rank}, {rank})")
    return number % rank


def checked_classes(name: str, classes: Any) -> int:
    if (number := as_integer(name, classes)) < 0:
        raise ValueError(f"{name} is {number}, and must not be negative")
    return number


def one_hot_axis(axis: Any, rank: int) -> int:
    """Where the class axis goes among the `rank` axes of the indices."""
    number = as_integer("axis", axis)
    if not -1 <= number <= rank:
        raise ValueError(f"axis {number} is outside [-1, {rank}]")
    return rank if number == -1 else number


def one_hot_shape(indices: Shape, classes: int, axis: int) -> Shape:
    return (*indices[:axis], classes, *indices[axis:])


def is_strict(impl_mode: Any) -> bool:
    if impl_mode is not None and impl_mode != LENIENT_MODE:
        raise ValueError(f"impl_mode is {impl_mode!r}, and must be {LENIENT_MODE!r} or None")
    return impl_mode is None


def gather_axes(axis: Any, batch_dims: Any, params_rank: int, indices_rank: int) -> tuple[int, int]:
    """`axis` and `batch_dims`, both counted from the start."""
    batch_dims = as_integer("batch_dims", batch_dims)
    if not -indices_rank <= batch_dims <= indices_rank:
        raise ValueError(f"batch_dims {batch_dims} is outside [{-indices_rank}, {indices_rank}]")
    if batch_dims < 0:
        batch_dims += indices_rank
    axis = checked_axis("axis", batch_dims if axis is None else axis, params_rank)
    if axis < batch_dims:
        raise ValueError(f"axis {axis} comes before batch_dims {batch_dims}")
    return axis, batch_dims


def gather_shape(params: Shape, indices: Shape, axis: int, batch_dims: int) -> Shape:
    if params[:batch_dims] != indices[:batch_dims]:
        raise ValueError(
            f"the first {batch_dims} axes differ between params {list(params)} and indices {list(indices)}"
        )
    return params[:axis] + indices[batch_dims:] + params[axis + 1 :]


def scatter_dim(dim: Any, data_rank: int, index_rank: int) -> int:
    """A scalar counts as one slice."""
    if index_rank > 1:
        raise ValueError(f"index must have rank 0 or 1, not {index_rank}")
    return checked_axis("dim", dim, data_rank or 1)


def check_source(source: Shape, data: Shape, dim: int, count: int) -> None:
    needed = (*data[:dim], count, *data[dim + 1 :])
    if (source or (1,)) != needed:
        raise ValueError(f"source has shape {list(source)}, but needs {list(needed)}")


def check_range(index: Array, length: int) -> None:
    """For an index that is needed before a kernel, which checks for itself, sees it."""
    if index.size:
        for extreme in (int(index.min()), int(index.max())):
            if not -length <= extreme < length:
                raise IndexError(f"index {extreme} is out of range [{-length}, {length})")


def checked_out(out: Any, shape: Shape, dtype: DType) -> Array:
    target = as_target("out", out)
    if native(target.dtype) != dtype:
        raise TypeError(f"out has type {target.dtype}, but the result has {dtype}")
    if target.shape != shape:
        raise ValueError(f"out has shape {list(target.shape)}, but the result has {list(shape)}")
    return target
