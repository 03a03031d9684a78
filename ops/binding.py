"""Calls the kernel library through ctypes, which releases the GIL. native/c_api.h describes the requests."""

import array as word_arrays
import ctypes
import struct
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache

from ascend_onnx.ops.element_types import ONNX_NUMBERS, Array, DType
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
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(library_path())
    for entry in (library.ascend_run, library.ascend_fill_in_place):
        entry.argtypes = (ctypes.c_char_p, ctypes.c_int64)
    library.ascend_last_error.restype = ctypes.c_char_p
    return library


@cache
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}q").pack


def _words_of(array: Array) -> tuple[int, ...]:
    return (_pointer_at(id(array) + _DATA_FIELD).value, ONNX_NUMBERS[array.dtype], array.ndim, *array.shape)


def _error(fault: int) -> Exception:
    return _FAULTS[fault](_library().ascend_last_error().decode())


def run(kernel: Kernel, attributes: Sequence[int], inputs: Sequence[Array], out: Array, zeroed: bool = False) -> None:
    """Every array must be dense. `zeroed` promises that `out` holds zero bits only."""
    words = [kernel, zeroed, *attributes]
    for array in inputs:
        words += _words_of(array)
    words += _words_of(out)
    if fault := _library().ascend_run(_packer(len(words))(*words), len(words)):
        raise _error(fault)


def prepare(
    kernel: Kernel, attributes: Sequence[int], operands: Sequence[Array | tuple[DType, tuple[int, ...]]]
) -> Callable[..., Array]:
    """`run`, made ready. An operand is an array, or the type and shape of one that each call brings."""
    words, open_places = [kernel, 0, *attributes], []
    for each in operands:
        if isinstance(each, tuple):
            open_places.append(len(words))
            words += (0, ONNX_NUMBERS[each[0]], len(each[1]), *each[1])
        else:
            words += _words_of(each)
    template, entry, count = word_arrays.array("q", words), _library().ascend_run, len(words)

    def call(*arrays: Array, _alive: object = operands) -> Array:
        request = template[:]
        for place, each in zip(open_places, arrays):  # noqa: B905 (a keyword would slow the call)
            request[place] = _pointer_at(id(each) + _DATA_FIELD).value
        if fault := entry(request.tobytes(), count):
            raise _error(fault)
        return arrays[-1]

    return call


def fill_in_place(data: Array, dim: int, index: Array, value: Array) -> None:
    """`data` may have any strides, alignment and byte order; the others must be dense."""
    if not data.dtype.isnative:
        data, value = data.view(value.dtype), value.byteswap()
    words = (dim, *_words_of(data), *data.strides, *_words_of(index), *_words_of(value))
    if fault := _library().ascend_fill_in_place(_packer(len(words))(*words), len(words)):
        raise _error(fault)
