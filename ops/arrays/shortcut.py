"""Calls on plain NumPy arrays and Python numbers, run by native/python_shortcut.cc with no Python in between.

`run` and `fill_in_place` give None where they decline, and have then written nothing.
"""

import ctypes
import struct
from collections.abc import Callable
from importlib import import_module
from types import ModuleType

import numpy as np

from ascend_onnx.ops.arrays.binding import library
from ascend_onnx.ops.arrays.strided import LAZILY_ZEROED_BYTES
from ascend_onnx.ops.element_types import ONNX_NUMBERS, Array

_STABLE_ABI = (
    "Py_IncRef",
    "Py_DecRef",
    "PyLong_AsLongLongAndOverflow",
    "PyFloat_AsDouble",
    "PyErr_Clear",
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
)
_NUMPY_EMPTY, _NUMPY_ZEROS = 184, 183  # places in NumPy's table of C functions


def _numpy_functions() -> list[int]:
    opened = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    capsule = import_module("numpy._core._multiarray_umath")._ARRAY_API
    table = opened(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    return [table[_NUMPY_EMPTY], table[_NUMPY_ZEROS]]


def _native_functions() -> ModuleType | None:
    if not np.__version__.startswith("2."):
        return None  # another major release may lay its arrays out in another way
    dtypes = {number: id(dtype) for dtype, number in ONNX_NUMBERS.items()}
    words = [
        object.__basicsize__,
        LAZILY_ZEROED_BYTES,
        *map(id, (None, int, float, np.ndarray)),
        *(dtypes.get(number, 0) for number in range(max(dtypes) + 1)),
        *(ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value for name in _STABLE_ABI),
        *_numpy_functions(),
    ]
    lent = struct.pack(f"{len(words)}P", *words)
    methods_for = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int64)
    if not (methods := methods_for(("ascend_python_methods", library()))(lent, len(lent))):
        return None
    module = ModuleType(__name__)
    adder = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
    adder(("PyModule_AddFunctions", ctypes.pythonapi))(module, methods)
    return module


def _decline(*_: object) -> None:
    return None


_native = _native_functions()
run: Callable[..., Array | None] = _native.run if _native else _decline
fill_in_place: Callable[..., Array | None] = _native.fill_in_place if _native else _decline
