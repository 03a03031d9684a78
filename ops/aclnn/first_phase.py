"""The first phase of CANN's calls: turns Python's arguments into those of the library, which checks and plans."""

from typing import Any

from ascend_onnx.ops.aclnn.executors import Executor
from ascend_onnx.ops.arrays import binding
from ascend_onnx.ops.arrays.arguments import as_array, as_indices, as_scalar, as_target, as_word
from ascend_onnx.ops.arrays.layout import native
from ascend_onnx.ops.element_types import Array


def plan_one_hot(indices: Any, classes: Any, on_value: Any, off_value: Any, axis: Any, out: Any) -> Executor:
    indices, on, off = as_array("self", indices), as_array("onValue", on_value), as_array("offValue", off_value)
    out = as_target("out", out)
    arguments = (indices, as_word("numClasses", classes), on, off, as_word("axis", axis), out)
    return Executor("aclnnOneHot", binding.packed(*arguments), (indices, on, off, out), "out")


def _fill_arguments(name: str, data: Array, dim: Any, index: Any, value: Any) -> tuple[Array, int, Array, Array]:
    binding.send("ascend_check_fillable", binding.packed(name, data))
    index, value = as_indices("index", index, strict=True), as_scalar("value", value, native(data.dtype))
    return data, as_word("dim", dim), index, value


def plan_index_fill(data: Any, dim: Any, index: Any, value: Any, out: Any) -> Executor:
    data = as_array("self", data)
    fill, out = _fill_arguments("self", data, dim, index, value), as_target("out", out)
    return Executor("aclnnIndexFillTensor", binding.packed(*fill, out), (data, out), "out")


def plan_index_fill_in_place(data: Any, dim: Any, index: Any, value: Any) -> Executor:
    data = as_target("selfRef", data)
    fill = _fill_arguments("selfRef", data, dim, index, value)
    return Executor("aclnnInplaceIndexFillTensor", binding.packed(*fill), (data,), "selfRef")
