"""Finds, checks and copies the weights that a model keeps in other files, without holding them in memory."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import onnx

from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import InputError

LFS_POINTER = b"version https://git-lfs"
_ALIGNMENT = 4096  # lets onnxruntime map large weights instead of reading them
_BLOCK = 16 << 20
_PACKED_BITS = {"INT4": 4, "UINT4": 4, "FLOAT4E2M1": 4, "INT2": 2, "UINT2": 2, "FLOAT6E2M3": 6, "FLOAT6E3M2": 6}


@dataclass(frozen=True)
class Span:
    """Where one tensor's bytes lie."""

    path: Path
    offset: int
    length: int

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.length)

    def copy_to(self, target: BinaryIO) -> None:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for done in range(0, self.length, _BLOCK):
                wanted = min(_BLOCK, self.length - done)
                if target.write(file.read(wanted)) != wanted:
                    raise InputError(f"the external data {self.path} shrank while it was being copied")


def real_path(path: Path) -> Path:
    """`Path.resolve` raises RuntimeError on a loop of links before Python 3.13. Here, opening the result fails."""
    return Path(os.path.realpath(path))


def external_tensors(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    return [tensor for tensor in walk.tensors(model) if tensor.data_location == onnx.TensorProto.EXTERNAL]


def _byte_count(tensor: onnx.TensorProto) -> int:
    bits = _PACKED_BITS.get(onnx.TensorProto.DataType.Name(tensor.data_type))
    bits = bits or 8 * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    return (math.prod(tensor.dims) * bits + 7) // 8


def locate(tensor: onnx.TensorProto, folder: Path, model_file: Path | None = None) -> Span:
    """Checks that the tensor's data is whole and inside `folder`."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    about = f"the external data {location!r} of tensor {tensor.name!r}"
    try:
        offset, length = int(entries.get("offset", 0)), int(entries.get("length") or _byte_count(tensor))
        path = real_path(folder / location)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{about} has a malformed location, offset or length") from None
    # A download cache links the model and its data into one store, so the model's real folder counts too.
    homes = [real_path(folder), *([real_path(model_file).parent] if model_file else [])]
    if Path(location).is_absolute() or ".." in Path(location).parts or not any(map(path.is_relative_to, homes)):
        raise InputError(f"{about} lies outside the model's folder, and is refused")
    if not path.is_file():
        raise InputError(f"{about} is missing from {folder}")
    if Span(path, 0, len(LFS_POINTER)).read() == LFS_POINTER:
        raise InputError(f"{about} is a Git LFS pointer: fetch the real file with `git lfs pull`")
    if offset < 0 or length < 0 or offset + length > path.stat().st_size:
        raise InputError(f"{about} is truncated: it needs {offset + length} bytes, and has {path.stat().st_size}")
    return Span(path, offset, length)


def embed(tensor: onnx.TensorProto, span: Span) -> None:
    tensor.raw_data = span.read()
    tensor.data_location = onnx.TensorProto.DEFAULT
    del tensor.external_data[:]


def point(tensor: onnx.TensorProto, location: str, offset: int, length: int) -> None:
    del tensor.external_data[:]
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))


def relocate(tensors: list[onnx.TensorProto], spans: list[Span], file: BinaryIO, location: str) -> None:
    """Copies the tensors' data into `file`, and points them at it under the name `location`."""
    offsets: dict[Span, int] = {}  # tied weights stay tied
    for tensor, span in zip(tensors, spans, strict=True):
        if span not in offsets:
            file.write(bytes(-file.tell() % (_ALIGNMENT if span.length > 16 * _ALIGNMENT else 64)))
            offsets[span] = file.tell()
            span.copy_to(file)
        point(tensor, location, offsets[span], span.length)
