"""Memory layouts. The kernels take *dense* arrays: row-major, aligned and in the machine's byte order."""

from ascend_onnx.ops.element_types import Array, DType


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def is_dense(array: Array) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.aligned and array.dtype.isnative


def memory_order(array: Array) -> list[int]:
    """The axes from the widest stride to the narrowest. Those that do not move through memory stay in place."""
    strides = [abs(stride) if size > 1 else 0 for size, stride in zip(array.shape, array.strides, strict=True)]
    moving = iter(sorted((axis for axis, stride in enumerate(strides) if stride), key=lambda axis: -strides[axis]))
    return [next(moving) if stride else axis for axis, stride in enumerate(strides)]
