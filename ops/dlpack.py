"""Views other libraries' CPU tensors as NumPy arrays. Imports none of those libraries."""

import sys
from typing import Any

import numpy as np

from ascend_onnx.ops.element_types import BFLOAT16, Array

_DLPACK_CPU = 1


def _view_of_torch(name: str, tensor: Any, torch: Any, to_write: bool) -> Array:
    # np.from_dlpack knows no bfloat16, refuses parameters, and makes older PyTorch's tensors read-only.
    if not tensor.is_cpu:
        raise ValueError(f"{name} is on the device {tensor.device}, and must be on the CPU")
    if to_write and tensor.requires_grad:
        raise ValueError(f"{name} requires grad, and autograd would not see the write: pass {name}.detach()")
    if to_write and tensor.is_neg():
        raise ValueError(f"{name} is a lazily negated view, which cannot be written")
    tensor = tensor.detach().resolve_neg()
    try:
        array: Array = (
            tensor.view(torch.int16).numpy().view(BFLOAT16) if tensor.dtype == torch.bfloat16 else tensor.numpy()
        )
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{name} is a tensor that cannot be viewed as an array: {error}") from None
    return array


def view_of(name: str, tensor: Any, *, to_write: bool = False) -> Array:
    """An array on the memory of an object that has `__dlpack__`."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(tensor, torch.Tensor):
        return _view_of_torch(name, tensor, torch, to_write)
    if (device := int(tensor.__dlpack_device__()[0])) != _DLPACK_CPU:
        raise ValueError(f"{name} is on a device of DLPack type {device}, and must be on the CPU")
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError) as error:
        if not to_write and hasattr(tensor, "__array__"):  # how JAX and TensorFlow hand over bfloat16
            return np.asarray(tensor)
        raise TypeError(f"{name} is a tensor that cannot be viewed as an array: {error}") from None
