"""Turns the array calls' arguments into tensors, in ways that both ONNX exporters can trace."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ascend_onnx.ops.arrays.arguments import as_array, as_indices, as_scalar, element_type
from ascend_onnx.ops.arrays.call_checks import checked_classes
from ascend_onnx.ops.arrays.layout import native
from ascend_onnx.ops.element_types import Array, DType
from ascend_onnx.ops.torch.operators import NUMPY_TYPES, tensor_of

_TORCH_TYPES = {numpy_type: torch_type for torch_type, numpy_type in NUMPY_TYPES.items()}


def is_jit_tracing() -> bool:
    return bool(torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call, unused-ignore]


def _values_are_known() -> bool:
    return not (is_jit_tracing() or torch.compiler.is_compiling())


def _constant(array: Array) -> Tensor:
    if _values_are_known():
        return tensor_of(array.astype(native(array.dtype), order="C"))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "torch.tensor results are registered as constants")  # as is meant
        return torch.tensor(array.tolist(), dtype=_TORCH_TYPES[native(array.dtype)]).reshape(array.shape)


def torch_type(name: str, dtype: Any) -> torch.dtype:
    """From one of PyTorch's types, or of NumPy's."""
    if not isinstance(dtype, torch.dtype):
        return _TORCH_TYPES[element_type(name, np.dtype(dtype))]
    if dtype not in NUMPY_TYPES:
        raise TypeError(
            f"{name} has type {dtype}; the types are float16, bfloat16, float32, float64, bool and the integers"
        )
    return dtype


def data_tensor(name: str, value: Any) -> Tensor:
    if isinstance(value, Tensor):
        torch_type(name, value.dtype)
        return value
    array = as_array(name, value)
    element_type(name, array.dtype)
    return _constant(array)


def index_tensor(name: str, value: Any, *, strict: bool) -> Tensor:
    """int32 or int64."""
    if not isinstance(value, Tensor):
        return _constant(as_indices(name, value, strict=strict))
    dtype: DType | None = NUMPY_TYPES.get(value.dtype)
    if dtype is None or dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {value.dtype}")
    if value.dtype in (torch.int32, torch.int64):
        return value
    signed = value.long()
    # The upper half of uint64 must stay out of range, not count from the end.
    return signed.masked_fill(signed < 0, torch.iinfo(torch.int64).max) if value.dtype == torch.uint64 else signed


def class_count(value: Any) -> Any:
    """An int, or what a trace gives for a dynamic size: a symbol, or in TorchScript a tensor."""
    if isinstance(value, torch.SymInt) or (isinstance(value, Tensor) and is_jit_tracing()):
        return value
    return checked_classes("num_classes", value)


def scalar_tensor(name: str, value: Any, dtype: torch.dtype) -> Tensor:
    """Rank 0. A value that a trace does not know yet is cast unchecked."""
    if isinstance(value, torch.SymInt | torch.SymFloat):
        return torch.scalar_tensor(value, dtype=dtype)  # type: ignore[arg-type]
    if not isinstance(value, Tensor):
        return _constant(as_scalar(name, value, NUMPY_TYPES[dtype]))
    if _values_are_known():
        as_scalar(name, value, NUMPY_TYPES[dtype])
    return (value.reshape(()) if value.dim() else value).to(dtype)


def delivered(result: Tensor, out: Tensor | None) -> Tensor:
    """The result, or `out` holding it."""
    if out is None:
        return result
    if not isinstance(out, Tensor):
        raise TypeError(f"out must be a tensor, not {type(out).__name__}")
    if out.dtype != result.dtype:
        raise TypeError(f"out has type {out.dtype}, but the result has {result.dtype}")
    if not is_jit_tracing() and out.shape != result.shape:
        raise ValueError(f"out has shape {list(out.shape)}, but the result has {list(result.shape)}")
    return out.copy_(result)
