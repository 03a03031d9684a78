"""The element types of the domain, as NumPy types with their ONNX numbers. Imports no onnx."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]

BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)

ONNX_NUMBERS: dict[DType, int] = {
    np.dtype(np.float32): 1,
    np.dtype(np.uint8): 2,
    np.dtype(np.int8): 3,
    np.dtype(np.uint16): 4,
    np.dtype(np.int16): 5,
    np.dtype(np.int32): 6,
    np.dtype(np.int64): 7,
    np.dtype(np.bool_): 9,
    np.dtype(np.float16): 10,
    np.dtype(np.float64): 11,
    np.dtype(np.uint32): 12,
    np.dtype(np.uint64): 13,
    BFLOAT16: 16,
}
DTYPES = {number: dtype for dtype, number in ONNX_NUMBERS.items()}
FLOAT, UINT8, UINT16, INT16, INT32, INT64, STRING, BOOL, FLOAT16, DOUBLE = 1, 2, 4, 5, 6, 7, 8, 9, 10, 11


def _numbers(*names: str) -> frozenset[int]:
    return frozenset(ONNX_NUMBERS[np.dtype(name)] for name in names)


ALL_TYPES = frozenset(ONNX_NUMBERS.values())
REDUCIBLE_TYPES = ALL_TYPES - _numbers("bool", "bfloat16")
INDEX_TYPES = _numbers("int32", "int64")
FILL_INDEX_TYPES = INDEX_TYPES | _numbers("int16", "int8", "uint8")


def type_name(number: int) -> str:
    """As ONNX spells it."""
    if number in DTYPES:
        return {FLOAT: "float", DOUBLE: "double"}.get(number, DTYPES[number].name)
    from onnx import TensorProto  # only a model has other types, and the array calls do without onnx

    return TensorProto.DataType.Name(number).lower() if number in TensorProto.DataType.values() else f"number {number}"


def is_float(dtype: DType) -> bool:
    """True also for ml_dtypes' floats, whose `kind` says nothing."""
    return dtype.kind == "f" or "float" in dtype.name
