"""What a model expects as inputs, and fitting a user's arrays to it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from ascend_onnx.graph.errors import InputError
from ascend_onnx.ops.arrays.dlpack import view_of
from ascend_onnx.ops.element_types import BFLOAT16, Array, DType, is_float

Notify = Callable[[str], None]

# Placeholders that exporters give to every unknown dimension. They promise no equality.
_NO_NAME = re.compile(r"\W*|-?\d+|none|null|unk|unknown|dynamic", re.IGNORECASE)


def is_dimension_name(name: object) -> bool:
    return isinstance(name, str) and not _NO_NAME.fullmatch(name)


@dataclass(frozen=True)
class Port:
    name: str
    dtype: DType | None  # None: not a tensor
    shape: tuple[int | str | None, ...] | None
    optional: bool  # an initializer gives its default

    def __str__(self) -> str:
        sizes = "any shape" if self.shape is None else ", ".join("?" if n is None else str(n) for n in self.shape)
        kind = "non-tensor" if self.dtype is None else "string" if self.dtype.kind == "O" else self.dtype.name
        return f"{self.name} ({kind} [{sizes}])"


def _size(dim: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return dim.dim_value
    return dim.dim_param if isinstance(dim.dim_param, str) and dim.dim_param else None


def ports(model: onnx.ModelProto) -> list[Port]:
    defaults, found = {each.name for each in model.graph.initializer}, []
    for value in model.graph.input:
        tensor = value.type.tensor_type
        known = tensor.elem_type in onnx.helper.get_all_tensor_dtypes()
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type) if known else None
        shape = tuple(map(_size, tensor.shape.dim)) if tensor.HasField("shape") else None
        found.append(Port(value.name, dtype, shape, value.name in defaults))
    return found


def expectation(model: onnx.ModelProto) -> str:
    return (
        "The model expects " + (", ".join(str(port) for port in ports(model) if not port.optional) or "no input") + "."
    )


def _cast(array: Array, dtype: DType) -> Array | None:
    """None if a value would change, other than by a float's rounding."""
    if array.dtype.kind == "V" and array.dtype.name == "void16" and dtype == BFLOAT16:
        return array.view(dtype)  # how NumPy saves bfloat16
    if dtype.kind == "O" or array.dtype.kind in "OSU":
        is_text = dtype.kind == "O" and all(isinstance(each, str | bytes) for each in array.flat)
        texts = [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in array.flat]
        return np.array(texts, object).reshape(array.shape) if is_text else None
    if not (array.dtype.kind in "biu" or is_float(array.dtype)):
        return None
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
        if is_float(dtype):
            return result if (np.isfinite(result) == np.isfinite(array)).all() else None
        return result if (result == array).all() and (result.astype(array.dtype) == array).all() else None


def _fit_one(port: Port, given: Any, notify: Notify) -> Any:
    if port.dtype is None:
        return given
    if hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray):
        given = view_of(f"input {port.name!r}", given)
    try:
        array = np.asarray(given)
    except ValueError:
        raise InputError(f"input {port.name!r} is ragged: its rows differ in length.") from None
    if port.shape is not None:
        pairs = zip(port.shape, array.shape, strict=False)
        if len(port.shape) != array.ndim or any(isinstance(size, int) and size != own for size, own in pairs):
            raise InputError(f"input {port.name!r} has shape {list(array.shape)}.")
    if array.dtype != port.dtype:
        if (cast := _cast(array, port.dtype)) is None:
            kind = {"U": "text", "S": "text", "O": "null, mixed or oversized"}.get(array.dtype.kind, array.dtype.name)
            raise InputError(f"input {port.name!r} has {kind} values that its type cannot hold.")
        # Lists have no type of their own, and byte order is no type.
        if (
            isinstance(given, np.ndarray)
            and array.dtype.name not in (port.dtype.name, "void16")
            and cast.dtype != object
        ):
            notify(f"input {port.name!r} was cast from {array.dtype.name} to {port.dtype.name}")
        array = cast
    return np.asarray(array, order="C")


def fit(model: onnx.ModelProto, feeds: Mapping[str, Any], notify: Notify = lambda message: None) -> dict[str, Any]:
    """The feeds, in the types and layout that the model takes. Some inputs may be missing."""
    by_name = {port.name: port for port in ports(model)}
    try:
        if unknown := [name for name in feeds if name not in by_name]:
            raise InputError(f"there is no input {unknown[0]!r}.")
        return {name: _fit_one(by_name[name], given, notify) for name, given in feeds.items()}
    except InputError as error:
        raise InputError(f"{error} {expectation(model)}") from None


def check_dimensions(model: onnx.ModelProto, dims: Mapping[str, int]) -> None:
    names = {size for port in ports(model) for size in port.shape or () if isinstance(size, str)}
    for name, size in dims.items():
        if name not in names:
            raise InputError(f"no input has a dimension {name!r}. {expectation(model)}")
        if not isinstance(size, int) or size < 0:
            raise InputError(f"the size of dimension {name!r} must be a whole number from 0 up, not {size!r}")
