"""A short cut for calls that repeat with the same shapes: their checks and most of their request are remembered.

At 1 MB a kernel takes about 20 microseconds, and checking the arguments anew would add half as much again.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ascend_onnx.ops import binding
from ascend_onnx.ops import call_checks as checks
from ascend_onnx.ops.arguments import INT32, INT64, as_scalar, element_type
from ascend_onnx.ops.binding import Kernel
from ascend_onnx.ops.call_checks import Shape
from ascend_onnx.ops.element_types import ONNX_NUMBERS, Array, DType
from ascend_onnx.ops.strided import LAZILY_ZEROED_BYTES

_DENSE = 0x0101  # NumPy's flags C_CONTIGUOUS and ALIGNED
_REMEMBERED = 256


def is_plain(value: Any) -> bool:
    return type(value) is np.ndarray and value.flags.num & _DENSE == _DENSE


@lru_cache(_REMEMBERED, typed=True)
def gather(
    params: Shape, element: DType, indices: Shape, index_type: DType, axis: int | None, batch_dims: int, strict: bool
) -> Callable[[Array, Array], Array] | None:
    """The call on plain arrays of these shapes and types; None if they need converting."""
    if element not in ONNX_NUMBERS or index_type not in (INT64, INT32):
        return None
    axis, batch_dims = checks.gather_axes(axis, batch_dims, len(params), len(indices))
    shape = checks.gather_shape(params, indices, axis, batch_dims)
    operands = [(element, params), (index_type, indices), (element, shape)]
    run = binding.prepare(Kernel.GATHER, (axis, batch_dims, 0, 1, strict), operands)
    return lambda params, indices: run(params, indices, np.empty(shape, element))


@lru_cache(_REMEMBERED, typed=True)
def one_hot(
    indices: Shape, index_type: DType, classes: int, on_value: int, off_value: int, axis: int, dtype: DType
) -> Callable[[Array], Array] | None:
    """Likewise, for whole numbers as the two values: as keys, 0.0 and -0.0 would be the same."""
    if index_type not in (INT64, INT32):
        return None
    axis, element = checks.one_hot_axis(axis, len(indices)), element_type("the result", dtype)
    shape = checks.one_hot_shape(indices, checks.checked_classes("num_classes", classes), axis)
    if np.prod(shape, dtype=float) * element.itemsize >= LAZILY_ZEROED_BYTES:
        return None
    scalars = (
        np.array(classes, INT64),
        as_scalar("on_value", on_value, element),
        as_scalar("off_value", off_value, element),
    )
    run = binding.prepare(Kernel.ONE_HOT, (axis, 0, 0), [(index_type, indices), *scalars, (element, shape)])
    return lambda indices: run(indices, np.empty(shape, element))
