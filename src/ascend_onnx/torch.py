"""`one_hot`, `gather` and `index_fill` for PyTorch, with the array calls' arguments.

They run on the native kernels and have gradients, and `torch.onnx.export` writes each as one ascend node.
"""

from typing import Any

try:
    import torch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    _advice = "in ascend-onnx's clone, pip install '.[torch]'"
    raise ModuleNotFoundError(f"ascend_onnx.torch needs PyTorch: {_advice}", name="torch") from None

from ascend_onnx.ops.arrays import call_checks as _checks
from ascend_onnx.ops.torch import arguments as _arguments
from ascend_onnx.ops.torch import export as _export
from ascend_onnx.ops.torch import operators as _operators

__all__ = ["gather", "index_fill", "one_hot"]


def one_hot(
    indices: Any,
    num_classes: int,
    on_value: Any = 1,
    off_value: Any = 0,
    axis: int = -1,
    *,
    dtype: Any = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """`on_value` where the class along the new `axis` equals the index, and `off_value` elsewhere.

    An index outside [0, num_classes) gives `off_value` throughout. The result's type is `dtype`, else that of `out`,
    else that of a tensor or NumPy `on_value`, else float32.
    """
    indices = _arguments.index_tensor("indices", indices, strict=False)
    position = _checks.one_hot_axis(axis, indices.dim())
    if dtype is None:
        dtype = getattr(on_value if out is None else out, "dtype", torch.float32)
    dtype = _arguments.torch_type("the result", dtype)
    on = _arguments.scalar_tensor("on_value", on_value, dtype)
    off = _arguments.scalar_tensor("off_value", off_value, dtype)
    classes = _arguments.class_count(num_classes)
    if torch.onnx.is_in_onnx_export():
        result = _export.record(
            "OneHot",
            (indices, _arguments.scalar_tensor("num_classes", classes, torch.int64), on, off),
            {"axis": -1 if axis == -1 else position},
            dtype,
            lambda indices, count, on, off: _operators.one_hot(indices, count, on, off, position),
            None if isinstance(classes, torch.Tensor) else classes,
        )
    else:
        result = _operators.one_hot(indices, classes, on, off, position)
    return _arguments.delivered(result, out)


def gather(
    params: Any,
    indices: Any,
    axis: int | None = None,
    batch_dims: int = 0,
    impl_mode: str | None = "support_out_of_bound_index",
    *,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """The slices `indices` of `params` along `axis`, which defaults to `batch_dims`.

    The first `batch_dims` axes of the two pair up. A negative index counts from the end. One that is out of range
    gives zeros, or with `impl_mode=None` an IndexError.
    """
    strict = _checks.is_strict(impl_mode)
    params = _arguments.data_tensor("params", params)
    indices = _arguments.index_tensor("indices", indices, strict=strict)
    axis, batch_dims = _checks.gather_axes(axis, batch_dims, params.dim(), indices.dim())

    def compute(params: torch.Tensor, indices: torch.Tensor) -> Any:
        return _operators.gather(params, indices, axis, batch_dims, strict)

    if torch.onnx.is_in_onnx_export():
        attributes = {"axis": axis, "batch_dims": batch_dims, "strict": int(strict)}
        result = _export.record("GatherV2", (params, indices), attributes, params.dtype, compute)
    else:
        result = compute(params, indices)
    return _arguments.delivered(result, out)


def index_fill(data: Any, dim: int, index: Any, value: Any, *, out: torch.Tensor | None = None) -> torch.Tensor:
    """A copy of `data` in which the slices `index` along `dim` hold `value`."""
    data = _arguments.data_tensor("data", data)
    index = _arguments.index_tensor("index", index, strict=True)
    dim = _checks.scatter_dim(dim, data.dim(), tuple(index.shape))
    value = _arguments.scalar_tensor("value", value, data.dtype)

    def compute(data: torch.Tensor, index: torch.Tensor, value: torch.Tensor) -> Any:
        return _operators.index_fill(data, dim, index, value)

    if torch.onnx.is_in_onnx_export():
        result = _export.record("IndexFill", (data, index, value), {"dim": dim}, data.dtype, compute)
    else:
        result = compute(data, index, value)
    return _arguments.delivered(result, out)
