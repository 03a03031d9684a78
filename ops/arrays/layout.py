"""Memory layouts. The kernels take *dense* arrays: row-major, aligned and in the machine's byte order."""

import numpy as np

from ascend_onnx.ops.element_types import Array, DType


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def is_dense(array: Array) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.aligned and array.dtype.isnative


def bits_of(array: Array) -> Array:
    return array.view(np.dtype(f"u{array.itemsize}").newbyteorder(array.dtype.byteorder))


def copy_into(target: Array, source: Array) -> Array:
    """Copies between any two layouts of one type: as integers, so that every bit of a NaN survives."""
    np.copyto(bits_of(target), bits_of(source))
    return target


def dense(array: Array) -> Array:
    """The array itself if it is dense, else a copy that is."""
    return array if is_dense(array) else copy_into(np.empty(array.shape, native(array.dtype)), array)


def memory_order(array: Array) -> list[int]:
    """The axes from the widest stride to the narrowest. Those that do not move through memory stay in place."""
    strides = [abs(stride) if size > 1 else 0 for size, stride in zip(array.shape, array.strides, strict=True)]
    moving = iter(sorted((axis for axis, stride in enumerate(strides) if stride), key=lambda axis: -strides[axis]))
    return [next(moving) if stride else axis for axis, stride in enumerate(strides)]
