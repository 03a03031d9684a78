"""Arrays on the memory of PyTorch's tensors, and what PyTorch must be told of them. Never imports PyTorch.

`Tensor.numpy` would forbid resizing the tensor ever after, and NumPy's DLPack knows no bfloat16.
"""

import sys
from typing import Any

import numpy as np

from ascend_onnx.ops.element_types import ONNX_NUMBERS, Array, DType

_TYPES = {f"torch.{dtype.name}": dtype for dtype in ONNX_NUMBERS}


def _position(tensor: Any) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride()


class _Loan:
    """The base of an array on a tensor's memory."""

    def __init__(self, name: str, tensor: Any, dtype: DType) -> None:
        self.name, self.tensor, self.position = name, tensor, _position(tensor)
        self._keeps_storage = tensor.detach()
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data_ptr() or 1, False),  # an empty tensor has no address, and NumPy needs one
            "typestr": f"u{dtype.itemsize}",
            "shape": tuple(map(int, tensor.shape)),
            "strides": tuple(stride * dtype.itemsize for stride in tensor.stride()),
        }


def _has_plain_memory(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided or type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return False
    try:
        return not tensor.is_nested and bool(tensor.untyped_storage().data_ptr() or not tensor.numel())
    except RuntimeError:  # under vmap and its kin
        return False


def _is_being_traced() -> bool:
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return bool(sys.modules["torch"].jit.is_tracing() or (proxies and proxies.get_proxy_mode()))


def _check_writable(name: str, tensor: Any) -> None:
    has_tangent = sys.modules["torch"].autograd.forward_ad.unpack_dual(tensor).tangent is not None
    if tensor.requires_grad or has_tangent:
        raise ValueError(f"{name} requires grad, and autograd would not see the write: pass {name}.detach()")
    if tensor.is_neg():
        raise ValueError(f"{name} is a lazily negated view, which cannot be written")
    if _is_being_traced():
        raise ValueError(f"{name} is being traced, and the trace would not see the write: use ascend_onnx.torch")


def view_of(name: str, tensor: Any, to_write: bool) -> Array:
    if not tensor.is_cpu:
        raise ValueError(f"{name} is on the device {tensor.device}, and must be on the CPU")
    if (dtype := _TYPES.get(str(tensor.dtype))) is None:
        raise TypeError(f"{name} is a tensor that cannot be viewed as an array: it has type {tensor.dtype}")
    if not _has_plain_memory(tensor):
        raise TypeError(f"{name} is a tensor that cannot be viewed as an array: it has no plain memory of its own")
    if to_write:
        _check_writable(name, tensor)
    return np.asarray(_Loan(name, tensor.resolve_neg(), dtype)).view(dtype)


def _loan_of(array: Any) -> _Loan | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, _Loan) else None


def check_unmoved(array: Array) -> None:
    """For an array that was kept: its tensor may since have been resized, and the memory freed."""
    if (loan := _loan_of(array)) is not None and _position(loan.tensor) != loan.position:
        raise ValueError(f"{loan.name} has been resized or given other memory since the call was planned")


def report_write(array: Array) -> None:
    """Lets autograd refuse a backward pass that needed the old values, as after PyTorch's own in-place calls."""
    if (loan := _loan_of(array)) is not None and not loan.tensor.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(loan.tensor)
