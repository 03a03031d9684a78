"""Turns what a caller passes into the arrays and integers that the kernels take, or says why it cannot."""

import math
import operator
from typing import Any

import ml_dtypes
import numpy as np

from ascend_onnx.ops.arrays.dlpack import view_of
from ascend_onnx.ops.arrays.layout import native
from ascend_onnx.ops.element_types import ONNX_NUMBERS, Array, DType, is_float

INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)

_finfo: Any = ml_dtypes.finfo  # NumPy's knows no bfloat16
_LARGEST_FLOAT = {dtype: float(_finfo(dtype).max) for dtype in ONNX_NUMBERS if is_float(dtype)}
_INTEGER_RANGE = {
    dtype: (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for dtype in ONNX_NUMBERS
    if not is_float(dtype)
}
_LOWEST_INDEX, _HIGHEST_INDEX = _INTEGER_RANGE[INT64]


def has_own_type(value: Any) -> bool:
    """True for arrays, NumPy scalars and tensors; false for Python's numbers and lists."""
    return isinstance(value, np.generic) or hasattr(value, "__dlpack__") or hasattr(value, "__array__")


def as_integer(name: str, value: Any) -> int:
    if type(value) is int:
        return value
    if not isinstance(value, bool):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise TypeError(f"{name} must be an integer, not {type(value).__name__}")


def as_word(name: str, value: Any) -> int:
    """An integer for the library to check."""
    if not _LOWEST_INDEX <= (number := as_integer(name, value)) <= _HIGHEST_INDEX:
        raise ValueError(f"{name} is {number}, which int64 cannot hold")
    return number


def element_type(name: str, dtype: DType) -> DType:
    """The type in the machine's byte order."""
    if (dtype := native(dtype)) not in ONNX_NUMBERS:
        raise TypeError(
            f"{name} has type {dtype}; the types are float16, bfloat16, float32, float64, bool and the integers"
        )
    return dtype


def as_array(name: str, value: Any) -> Array:
    """A view where `value` has memory of its own, in whatever layout and type."""
    if type(value) is np.ndarray:
        return value
    # Naming np.ma imports it, which takes time and a megabyte. Only a subclass of ndarray is worth that.
    if isinstance(value, np.ndarray) and isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, and its mask would be lost: pass {name}.filled() or {name}.data")
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        return view_of(name, value)
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not an array: {error}") from None


def as_target(name: str, value: Any) -> Array:
    """A view through which `value` itself is written."""
    if isinstance(value, np.ndarray):
        array = as_array(name, value)
    elif hasattr(value, "__dlpack__"):
        array = view_of(name, value, to_write=True)
    else:
        raise TypeError(f"{name} is written to, so it must be an array or a tensor, not {type(value).__name__}")
    if not array.flags.writeable:
        raise ValueError(f"{name} is read-only")
    if not array.flags.c_contiguous and _overlaps_itself(array):
        raise ValueError(f"{name} cannot be written: several of its elements share memory, as in a broadcast view")
    return array


def _overlaps_itself(array: Array) -> bool:
    axes = sorted((abs(stride), size) for stride, size in zip(array.strides, array.shape, strict=True) if size > 1)
    span = array.itemsize
    for stride, size in axes:
        if stride < span:
            break
        span += stride * (size - 1)
    else:
        return False
    # The axes interleave. If two elements meet, so do two that first differ at the start of some axis.
    return any(
        np.shares_memory(array[(0,) * axis + (slice(1),)], array[(0,) * axis + (slice(1, None),)])
        for axis in range(array.ndim)
    )


def as_indices(name: str, value: Any, *, strict: bool) -> Array:
    """int32 or int64. An index beyond int64 is an error if `strict`, and otherwise stays out of range."""
    array = as_array(name, value)
    dtype = array.dtype
    if dtype is INT64 or dtype is INT32:
        return array
    if dtype.kind in "iu":
        if native(dtype) == np.uint64 and (highest := int(array.max(initial=0))) > _HIGHEST_INDEX:
            array = np.asarray(np.minimum(array, _clamped_index(highest, strict)))
        return array.astype(INT32 if np.can_cast(dtype, INT32) else INT64, order="C", copy=False)
    if has_own_type(value):
        raise TypeError(f"{name} must hold integers, not {dtype}")
    # NumPy gives an empty list, and integers beyond int64, the type float64 or object.
    entries = np.array(value, object)
    numbers = [_clamped_index(as_integer(f"an entry of {name}", each), strict) for each in entries.flat]
    return np.array(numbers, INT64).reshape(entries.shape)


def _clamped_index(index: int, strict: bool) -> int:
    clamped = min(max(index, _LOWEST_INDEX), _HIGHEST_INDEX)
    if strict and clamped != index:
        raise IndexError(f"index {index} is out of range for any array")
    return clamped


def as_scalar(name: str, value: Any, dtype: DType) -> Array:
    """One element of `dtype`, from a number or from anything that holds just one."""
    if not isinstance(value, (int, float)):
        array = as_array(name, value)
        if array.size != 1:
            raise ValueError(f"{name} must hold one element, but has shape {list(array.shape)}")
        if native(array.dtype) == dtype:
            return array.reshape(())
        value = array.item()
    return np.array(held_by(dtype, name, value), dtype)


def as_values(name: str, value: Any, dtype: DType) -> Array:
    """An array of `dtype`. Python's numbers are converted; what has a type of its own must have that one."""
    array = as_array(name, value)
    if not has_own_type(value):
        entries = np.array(value, object)
        return np.array([as_scalar(name, each, dtype) for each in entries.flat], dtype).reshape(entries.shape)
    if native(array.dtype) != dtype:
        raise TypeError(f"{name} has type {array.dtype}, but data has {dtype}")
    return array


def held_by(dtype: DType, name: str, number: Any) -> int | float:
    """The Python number to store. Rounding to a float type is the only loss allowed."""
    if not isinstance(number, (int, float, np.floating)):
        raise TypeError(f"{name} must be a real number, not {type(number).__name__}")
    if largest := _LARGEST_FLOAT.get(dtype):
        if -largest <= number <= largest or number != number or abs(number) == math.inf:
            return float(number)
        if _rounds_to_finite(number, dtype):
            return largest if number > 0 else -largest
    elif number == number and abs(number) != math.inf:
        lowest, highest = _INTEGER_RANGE[dtype]
        if (whole := int(number)) == number and lowest <= whole <= highest:
            return whole
    raise ValueError(f"{name} is {number}, which {dtype} cannot hold")


def _rounds_to_finite(number: Any, dtype: DType) -> bool:
    try:
        with np.errstate(over="ignore"):
            return bool(np.isfinite(np.array(float(number), dtype)))
    except OverflowError:
        return False
