"""Views other libraries' CPU tensors as NumPy arrays. Imports none of those libraries."""

import sys
from typing import Any

import numpy as np

from ascend_onnx.ops.arrays import torch_memory
from ascend_onnx.ops.element_types import Array

_DLPACK_CPU = 1


def view_of(name: str, tensor: Any, *, to_write: bool = False) -> Array:
    """An array on the memory of an object that has `__dlpack__`."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(tensor, torch.Tensor):
        return torch_memory.view_of(name, tensor, to_write)
    if (device := int(tensor.__dlpack_device__()[0])) != _DLPACK_CPU:
        raise ValueError(f"{name} is on a device of DLPack type {device}, and must be on the CPU")
    try:
        return np.from_dlpack(tensor, copy=False if to_write else None)  # a write must not go to a copy
    except (BufferError, RuntimeError, TypeError) as error:
        if not to_write and hasattr(tensor, "__array__"):  # how JAX and TensorFlow hand over bfloat16
            return np.asarray(tensor)
        raise TypeError(f"{name} is a tensor that cannot be viewed as an array: {error}") from None
