"""Calls the kernel library through ctypes, which releases the GIL. native/bindings/c_api.h describes the requests."""

import ctypes
import struct
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from ascend_onnx.ops.domain.definition import Attributes, Kind
from ascend_onnx.ops.element_types import ONNX_NUMBERS, Array
from ascend_onnx.ops.library import library_path

_FAULTS = {1: IndexError, 2: TypeError, 3: ValueError, 4: MemoryError}


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(library_path())
    loaded.ascend_run.argtypes = (ctypes.c_char_p, ctypes.c_int64)
    for entry in (loaded.ascend_last_error, loaded.ascend_last_strategy, loaded.ascend_operators):
        entry.restype = ctypes.c_char_p
    return loaded


def _check(fault: int) -> None:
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


def _words_of(array: Array | None) -> tuple[int, ...]:
    return (0, 0, 0) if array is None else (array.ctypes.data, ONNX_NUMBERS[array.dtype], array.ndim, *array.shape)


def run(op: str, attributes: Attributes, inputs: Sequence[Array | None], out: Array, zeroed: bool = False) -> None:
    """Every array must be dense, and a list attribute a tuple. `zeroed` promises that `out` holds zero bits only."""
    words = [int(zeroed)]
    for array in (*inputs, out):
        words += _words_of(array)
    request = _head(op, tuple(attributes.items())) + _packed(*words)
    _check(library().ascend_run(request, len(request) // 8))


def prefer_strategy(name: str | None, *, avoid: bool = False) -> None:
    _check(library().ascend_prefer_strategy(name and name.encode(), avoid))


def last_strategy() -> str:
    return str(library().ascend_last_strategy().decode())
