"""The first phase of CANN's calls: turns Python's arguments into those of the library, which checks and plans."""

from functools import partial
from typing import Any

from ascend_onnx.ops.aclnn.executors import Executor
from ascend_onnx.ops.arrays import binding, strided
from ascend_onnx.ops.arrays.arguments import as_array, as_indices, as_scalar, as_target, as_word
from ascend_onnx.ops.arrays.layout import native
from ascend_onnx.ops.element_types import Array


def plan_one_hot(indices: Any, classes: Any, on_value: Any, off_value: Any, axis: Any, out: Any) -> Executor:
    indices, on, off = as_array("self", indices), as_array("onValue", on_value), as_array("offValue", off_value)
    out = as_target("out", out)
    arguments = (indices, as_word("numClasses", classes), on, off, as_word("axis", axis), out)
    return Executor("aclnnOneHot", binding.packed_views(*arguments), (indices, on, off, out), "out")


def _fill_arguments(name: str, data: Array, dim: Any, index: Any, value: Any) -> tuple[Array, int, Array, Array]:
    binding.send("ascend_check_fillable", binding.packed_views(name, data))
    index, value = as_indices("index", index, strict=True), as_scalar("value", value, native(data.dtype))
    return data, as_word("dim", dim), index.copy(), value.copy()


def plan_index_fill(data: Any, dim: Any, index: Any, value: Any, out: Any) -> Executor:
    data = as_array("self", data)
    fill, out = _fill_arguments("self", data, dim, index, value), as_target("out", out)
    return Executor("aclnnIndexFillTensor", binding.packed_fill(*fill) + binding.packed_views(out), (data, out), "out")


def plan_index_fill_in_place(data: Any, dim: Any, index: Any, value: Any) -> Executor:
    data = as_target("selfRef", data)
    fill = _fill_arguments("selfRef", data, dim, index, value)
    # It needs no workspace, so it takes the array call's way to the same native fill.
    work = partial(strided.fill_in_place, *fill)
    return Executor("aclnnInplaceIndexFillTensor", binding.packed_fill(*fill), (data,), "selfRef", work)
