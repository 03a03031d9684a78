"""Element-wise operators on constants, only where NumPy is sure to give onnxruntime's bits."""

from collections.abc import Callable, Sequence

import numpy as np

from ascend_onnx.ops.element_types import DTYPES, ONNX_NUMBERS, Array, DType, is_float

_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Neg": np.negative,
    "Not": np.logical_not,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Equal": np.equal,
    "Less": np.less,
    "Greater": np.greater,
    "Where": np.where,
}
EVALUATED = frozenset({*_FUNCTIONS, "Cast", "CastLike", "Identity"})


def has_negative_zero(array: Array) -> bool:
    return is_float(array.dtype) and bool((np.signbit(array) & (array == 0)).any())


def _cast(array: Array, dtype: DType) -> Array | None:
    result = array.astype(dtype)
    if is_float(array.dtype) and dtype.kind in "iu":
        info, wide = np.iinfo(dtype), array.astype(np.float64)
        return result if ((wide >= info.min) & (wide < info.max)).all() else None
    # onnxruntime may skip the rounding to a 16-bit float, or round twice.
    rounds = is_float(dtype) and dtype.itemsize == 2 and (result.astype(np.float64) != array.astype(np.float64)).any()
    return None if rounds else result


def evaluate(op_type: str, arrays: Sequence[Array], result_type: int | None) -> Array | None:
    dtype = DTYPES.get(result_type or 0)
    if dtype is None or op_type not in EVALUATED or any(each.dtype not in ONNX_NUMBERS for each in arrays):
        return None
    if op_type == "Div" and not is_float(dtype):
        return None
    if op_type == "Where" and any(map(has_negative_zero, arrays)):
        return None  # onnxruntime keeps or drops the sign, depending on the shapes
    with np.errstate(all="ignore"):
        if op_type not in _FUNCTIONS:
            return _cast(arrays[0], dtype)
        widened = [each.astype(np.float32) if is_float(each.dtype) and each.itemsize == 2 else each for each in arrays]
        try:
            return _cast(np.asarray(_FUNCTIONS[op_type](*widened)), dtype)
        except (TypeError, ValueError):
            return None  # the types or shapes do not fit, so the node cannot run either
