"""What IndexFill, IndexCopy, IndexReduce and GatherReduce share: `data`, seen as slices along `dim`."""

import numpy as np

from ascend_onnx.ops.domain.definition import (
    Attributes,
    Indexes,
    Malformed,
    Operand,
    Size,
    Sizes,
    axis_in_range,
    in_range,
    shapes_conflict,
)
from ascend_onnx.ops.element_types import Array

ALONG_DIM = Indexes("data", "dim")


def index_length(name: str, index: Operand) -> Size:
    if index.shape is not None and len(index.shape) > 1:
        raise Malformed(f"{name} must have rank 0 or 1, but has shape {list(index.shape)}")
    return None if index.shape is None else (*index.shape, 1)[0]


def scatter_dim(dim: int, data_rank: int) -> int:
    """Counted from the start. A scalar counts as one slice."""
    return axis_in_range("dim", dim, data_rank or 1)


def shape_with(attributes: Attributes, data: Operand, length: Size) -> Sizes | None:
    """The data's shape with another length along `dim`."""
    if data.shape is None:
        return None
    shape = list(data.shape or (1,))
    shape[scatter_dim(attributes["dim"], len(shape))] = length
    return tuple(shape)


def check_source(source: Operand, wanted: Sizes | None) -> None:
    if source.shape is None or wanted is None:
        return
    shape = source.shape or (1,)
    if shapes_conflict(shape, wanted):
        needs = ", ".join("any" if size is None else str(size) for size in wanted)
        raise Malformed(f"source has shape {list(source.shape)}, but needs [{needs}]")


def shape_after_update(attributes: Attributes, data: Operand, index: Operand, source: Operand) -> Sizes | None:
    check_source(source, shape_with(attributes, data, index_length("index", index)))
    return data.shape


def slices_of(array: Array, dim: int) -> Array:
    """A view whose first axis is `dim`."""
    return np.moveaxis(np.atleast_1d(array), dim, 0)


def positions_in(slices: Array, index: Array) -> Array:
    return in_range(index.reshape(-1), len(slices), wrap_negative=1, strict=1)[0]
