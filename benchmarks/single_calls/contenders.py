"""Each library's best ways to compute a case. NumPy and PyTorch write into a buffer that is already there."""

import ctypes
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import onnx
import onnxruntime_extensions as extensions
import torch
from common.runtimes import Call, in_onnxruntime

import ascend_onnx
from single_calls.cases import Arrays, Case

_LARGEST_INDEX = 1 << 27  # forms that need an index per element stop here
_LARGEST_FOR_PYTHON_OP = 1 << 20
_PYTHON_OP_TYPES = {"uint8": "dt_uint8", "int16": "dt_int16", "float32": "dt_float", "float64": "dt_double"}


def model_of(case: Case, inputs: Arrays, body: str) -> onnx.ModelProto:
    def declare(name: str, dtype: Any, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
        return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    domains = "".join(f', "{each}": 1' for each in ("ascend", "ai.onnx.contrib") if f"{each}." in body)
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18{domains}]> g () => () {{ {body} }}')
    model.graph.input.extend(declare(name, array.dtype, array.shape) for name, array in inputs.items())
    model.graph.output.append(declare("y", case.dtype, case.shape))
    shape, dim, count = case.shape, case.dim, inputs["index"].size
    constants = {
        "one": np.array(1, case.dtype),
        "zero": np.array(0, case.dtype),
        "classes": np.array(shape[dim]),
        "last": np.array([-1]),
        "moved": np.array([count, *shape[:dim], *shape[dim + 1 :]]),
    }
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(constants[name], name) for name in used & set(constants)
    )
    return model


def our_model(case: Case, inputs: Arrays, wrap_negative: int = 0) -> onnx.ModelProto:
    call = {
        "OneHot": f"<axis={case.dim}, wrap_negative={wrap_negative}>(index, classes, one, zero)",
        "GatherV2": f"<axis={case.dim}, strict=1>(data, index)",
        "IndexFill": f"<dim={case.dim}>(data, index, one)",
        "IndexCopy": f"<dim={case.dim}>(data, index, source)",
        "IndexReduce": f'<dim={case.dim}, reduction="add">(data, index, source)',
        "GatherReduce": f'<dim={case.dim}, reduction="add">(data, index, source, picks, weight)',
    }[case.op]
    return model_of(case, inputs, f"y = ascend.{case.op}{call}")


def _with_scatter_nd(case: Case) -> str:
    perm = [case.dim, *(axis for axis in range(len(case.shape)) if axis != case.dim)]
    updates = {
        "IndexFill": "updates = Expand(one, moved)",
        "GatherReduce": f"""g = Gather<axis={case.dim}>(source, picks) m = Mul(g, weight)
            updates = Transpose<perm={perm}>(m)""",
    }.get(case.op, f"updates = Transpose<perm={perm}>(source)")
    reduction = "add" if "Reduce" in case.op else "none"
    return f"""{updates} column = Unsqueeze(index, last) first = Transpose<perm={perm}>(data)
        s = ScatterND<reduction="{reduction}">(first, column, updates) y = Transpose<perm={perm}>(s)"""


def standard_models(case: Case, inputs: Arrays) -> Iterator[onnx.ModelProto]:
    """Equal and OneHot; Gather; or ScatterElements and ScatterND."""
    if case.op in ("OneHot", "GatherV2") or np.prod(case.shape) <= _LARGEST_INDEX // 4:
        yield ascend_onnx.lower(our_model(case, inputs))
    if case.op == "OneHot" and case.dtype == "float32":
        yield ascend_onnx.lower(our_model(case, inputs, wrap_negative=1))
    if case.op not in ("OneHot", "GatherV2"):
        yield model_of(case, inputs, _with_scatter_nd(case))


def as_array_call(case: Case, inputs: Arrays) -> Call | None:
    """Ours, called as NumPy and PyTorch are. GatherReduce has no array call."""
    out, dim, classes = np.empty(case.shape, case.dtype), case.dim, case.shape[case.dim]
    data, index, source = inputs.get("data"), inputs["index"], inputs.get("source")
    calls: dict[str, Call] = {
        "OneHot": lambda: ascend_onnx.one_hot(index, classes, axis=dim, out=out),
        "GatherV2": lambda: ascend_onnx.gather(data, index, dim, out=out),
        "IndexFill": lambda: ascend_onnx.index_fill(data, dim, index, 1, out=out),
        "IndexCopy": lambda: ascend_onnx.index_copy(data, dim, index, source, out=out),
        "IndexReduce": lambda: ascend_onnx.index_reduce(data, dim, index, source, out=out),
    }
    return calls.get(case.op)


def in_numpy(case: Case, inputs: Arrays) -> Call:
    out, dim, index = np.empty(case.shape, case.dtype), case.dim, inputs["index"]
    chosen = (*[slice(None)] * dim, index)

    def compute() -> Any:
        if case.op == "GatherV2":
            return np.take(inputs["data"], index, dim, out, mode="wrap")
        if case.op == "OneHot":
            out.fill(0)
            np.put_along_axis(out, np.expand_dims(index, dim), 1, dim)
            return out
        np.copyto(out, inputs["data"])
        if case.op == "GatherReduce":
            np.add.at(out, chosen, np.take(inputs["source"], inputs["picks"], dim) * inputs["weight"])
        elif case.op == "IndexReduce":
            np.add.at(out, chosen, inputs["source"])
        else:
            out[chosen] = inputs.get("source", 1)
        return out

    return compute


def in_pytorch(case: Case, inputs: Arrays) -> Iterator[Call]:
    tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
    out, dim, index = torch.from_numpy(np.empty(case.shape, case.dtype)), case.dim, tensors["index"]
    data, source = tensors.get("data", out), tensors.get("source", out)
    line = [-1 if axis == dim else 1 for axis in range(out.ndim)]

    def updates() -> Any:
        return source.index_select(dim, tensors["picks"]).mul_(tensors["weight"]) if "picks" in tensors else source

    def by_element(like: Any) -> Any:
        return index.view(line).expand_as(like)

    if case.op == "OneHot":
        yield lambda: out.zero_().scatter_(dim, index.unsqueeze(dim), 1)
    elif case.op == "GatherV2":
        yield lambda: torch.index_select(data, dim, index, out=out)
        yield lambda: torch.gather(data, dim, by_element(out), out=out)
    elif case.op == "IndexFill":
        yield lambda: out.copy_(data).index_fill_(dim, index, 1)
    elif case.op == "IndexCopy":
        yield lambda: out.copy_(data).index_copy_(dim, index, source)
    else:
        yield lambda: out.copy_(data).index_add_(dim, index, updates())
        yield lambda: out.copy_(data).scatter_add_(dim, by_element(each := updates()), each)


_python_op_bodies: list[Call] = []


@cache
def _python_op(types: tuple[str, ...], result: str) -> str:
    name = "Python_" + "_".join((*types, result))
    kinds = [getattr(extensions.PyCustomOpDef, _PYTHON_OP_TYPES.get(each, "dt_int64")) for each in (*types, result)]
    extensions.onnx_op(op_type=name, inputs=kinds[:-1], outputs=kinds[-1:])(lambda *arrays: _python_op_bodies[-1]())
    return name


def declare_python_ops(cases: list[Case]) -> None:
    """onnxruntime-extensions reads its list of Python ops once, when it first loads."""
    for case in cases:
        small = Case(case.op, case.axis, case.dtype, 1 << 10)
        _python_op(tuple(array.dtype.name for array in small.inputs().values()), case.dtype)


def as_python_op(case: Case, inputs: Arrays, threads: int) -> Iterator[Call]:
    if case.size <= _LARGEST_FOR_PYTHON_OP:
        _python_op_bodies[:] = [in_numpy(case, inputs)]
        name = _python_op(tuple(array.dtype.name for array in inputs.values()), case.dtype)
        yield in_onnxruntime(
            model_of(case, inputs, f"y = ai.onnx.contrib.{name}({', '.join(inputs)})"), inputs, threads
        )


def floor(case: Case, inputs: Arrays) -> Call:
    size = case.floor_bytes(inputs)
    target, source = np.ones(size, np.uint8), np.ones(1 if case.op == "OneHot" else size, np.uint8)
    to, of = target.ctypes.data, source.ctypes.data
    if case.op == "OneHot":
        return lambda: (ctypes.memset(to, 0, size), target)
    return lambda: (ctypes.memmove(to, of, size), target, source)
