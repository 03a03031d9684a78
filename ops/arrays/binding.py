"""Calls the kernel library through ctypes, which releases the GIL. native/c_api.h describes the requests."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache

from ascend_onnx.ops.element_types import ONNX_NUMBERS, Array
from ascend_onnx.ops.library import library_path


class Kernel(IntEnum):
    """An operator's place in the library's table."""

    ONE_HOT = 0
    GATHER = 1
    INDEX_FILL = 2
    INDEX_COPY = 3
    INDEX_REDUCE = 4


REDUCTIONS = ("add", "mul", "max", "min")

_FAULTS = {1: IndexError, 2: TypeError, 3: ValueError, 4: MemoryError}

# NumPy's C ABI fixes the data pointer as the first field after the object header. Reading it there takes a tenth
# of the time of `array.ctypes.data`, which would be most of a small call.
_DATA_FIELD = object.__basicsize__
_pointer_at = ctypes.c_ssize_t.from_address


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(library_path())
    for entry in (loaded.ascend_run, loaded.ascend_fill_in_place):
        entry.argtypes = (ctypes.c_char_p, ctypes.c_int64)
    loaded.ascend_last_error.restype = ctypes.c_char_p
    return loaded


@cache
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}q").pack


def _words_of(array: Array) -> tuple[int, ...]:
    return (_pointer_at(id(array) + _DATA_FIELD).value, ONNX_NUMBERS[array.dtype], array.ndim, *array.shape)


def _error(fault: int) -> Exception:
    return _FAULTS[fault](library().ascend_last_error().decode())


def run(kernel: Kernel, attributes: Sequence[int], inputs: Sequence[Array], out: Array, zeroed: bool = False) -> None:
    """Every array must be dense. `zeroed` promises that `out` holds zero bits only."""
    words = [kernel, zeroed, *attributes]
    for array in inputs:
        words += _words_of(array)
    words += _words_of(out)
    if fault := library().ascend_run(_packer(len(words))(*words), len(words)):
        raise _error(fault)


def fill_in_place(data: Array, dim: int, index: Array, value: Array) -> None:
    """`data` may have any strides, alignment and byte order; the others must be dense."""
    if not data.dtype.isnative:
        data, value = data.view(value.dtype), value.byteswap()
    words = (dim, *_words_of(data), *data.strides, *_words_of(index), *_words_of(value))
    if fault := library().ascend_fill_in_place(_packer(len(words))(*words), len(words)):
        raise _error(fault)
