"""Calls the kernel library through ctypes, which releases the GIL. native/bindings/c_api.h describes the requests."""

import ctypes
import struct
from collections.abc import Sequence
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any

from ascend_onnx.ops.arrays.layout import native
from ascend_onnx.ops.domain.definition import Attributes, Kind
from ascend_onnx.ops.element_types import ONNX_NUMBERS, Array, DType
from ascend_onnx.ops.library import library_path


class MissingArgument(ValueError):
    """The library was given a null pointer."""


class Output(IntEnum):
    """What is known of an output's memory."""

    BORROWED = 0  # it is the caller's, and may overlap the inputs
    NEW = 1
    ZEROED = 2


_FAULTS = {1: IndexError, 2: TypeError, 3: ValueError, 4: MemoryError, 5: MissingArgument}
_REQUEST = (ctypes.c_char_p, ctypes.c_int64)
_ARGUMENT_TYPES = {
    "ascend_run": _REQUEST,
    "ascend_fill_in_place": _REQUEST,
    "ascend_check_fillable": _REQUEST,
    "ascend_plan": (*_REQUEST, ctypes.c_void_p, ctypes.c_void_p),
    "ascend_make_repeatable": (ctypes.c_void_p,),
    "ascend_claim": (ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64),
    "ascend_execute": (ctypes.c_void_p, ctypes.c_void_p),
    "ascend_release": (ctypes.c_void_p,),
}


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(library_path())
    for name, types in _ARGUMENT_TYPES.items():
        getattr(loaded, name).argtypes = types
    for entry in (loaded.ascend_last_error, loaded.ascend_last_strategy, loaded.ascend_operators):
        entry.restype = ctypes.c_char_p
    return loaded


def check(fault: int) -> None:
    if fault:
        raise _FAULTS[fault](library().ascend_last_error().decode())


def _packed(*words: int) -> bytes:
    return struct.pack(f"{len(words)}q", *words)


def _packed_value(value: Any) -> bytes:
    items = value.encode() if isinstance(value, str) else value
    if isinstance(items, bytes | tuple):
        return _packed(len(items)) + b"".join(map(_packed_value, items))
    return struct.pack("d" if isinstance(value, float) else "q", value)


@lru_cache(maxsize=256)
def _head(op: str, attributes: tuple[tuple[str, Any], ...]) -> bytes:
    head = _packed_value(op) + _packed(len(attributes))
    for name, value in attributes:
        kind = next(kind for kind in reversed(Kind) if kind.holds(value))
        head += _packed_value(name) + _packed(kind) + _packed_value(value)
    return head


@lru_cache(maxsize=64)
def _packed_type(dtype: DType) -> bytes:
    return _packed(ONNX_NUMBERS.get(native(dtype), 0)) + _packed_value(dtype.name) + _packed(not dtype.isnative)


def _packed_array(array: Array | None) -> bytes:
    if array is None:
        return _packed(0, 0, 0, 0, 0, 0)
    axes = _packed(array.ndim, *array.shape, array.ndim, *array.strides)
    return _packed(array.ctypes.data) + _packed_type(array.dtype) + axes


def packed(*arguments: Array | int | str | None) -> bytes:
    """Arrays of any layout and type, and the integers and texts between them."""
    return b"".join([_packed_value(each) if isinstance(each, int | str) else _packed_array(each) for each in arguments])


def send(entry: str, request: bytes, *results: Any) -> None:
    check(getattr(library(), entry)(request, len(request) // 8, *results))


def run(
    op: str, attributes: Attributes, inputs: Sequence[Array | None], out: Array, known: Output = Output.BORROWED
) -> Array:
    """Writes `out` and returns it. A list attribute must be a tuple."""
    send("ascend_run", _head(op, tuple(attributes.items())) + packed(known, *inputs, out))
    return out


def prefer_strategy(name: str | None, *, avoid: bool = False) -> None:
    check(library().ascend_prefer_strategy(name and name.encode(), avoid))


def last_strategy() -> str:
    return str(library().ascend_last_strategy().decode())
