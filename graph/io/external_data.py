"""Finds, checks and copies the weights that a model keeps in other files, without holding them in memory.

onnx-ir moves the bytes. Its own checks would refuse the links of a Hugging Face cache, so `locate` makes them.
"""

import io
import math
import mmap
import os
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import BinaryIO

import onnx

from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.io.model_formats import LFS_POINTER, is_text, read_model

_ALIGNMENT = 4096  # lets onnxruntime map large weights instead of reading them


@dataclass(frozen=True)
class Span:
    """Where one tensor's bytes lie."""

    path: Path
    offset: int
    length: int

    def copy_to(self, target: BinaryIO) -> None:
        import onnx_ir as ir  # slow to import, and running a model seldom needs it

        shape = ir.Shape([self.length])
        ir.ExternalTensor(self.path, self.offset, self.length, ir.DataType.UINT8, shape=shape, name="").tofile(target)


def real_path(path: Path) -> Path:
    """`Path.resolve` raises RuntimeError on a loop of links before Python 3.13. Here, opening the result fails."""
    return Path(os.path.realpath(path))


def external_tensors(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    return [tensor for tensor in walk.tensors(model) if tensor.data_location == onnx.TensorProto.EXTERNAL]


def _stays_inside(location: object) -> bool:
    return isinstance(location, str) and not PurePath(location).anchor and ".." not in PurePath(location).parts


def tensors_by_location(model_file: Path) -> dict[str, onnx.TensorProto]:
    """One tensor for each data file that the model names in its folder. Nothing for a file that is no model."""
    try:
        if not is_text(model_file):
            with model_file.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                if content.find(b"\x0a\x08location") < 0:  # spares parsing most models
                    return {}
        tensors = external_tensors(read_model(model_file))
    except (OSError, ValueError):
        return {}
    found = {entry.value: tensor for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    return {location: tensor for location, tensor in found.items() if _stays_inside(location)}


def _homes(folder: Path, model_file: Path | None) -> list[Path]:
    """The folders into which a link may lead a model's data."""
    homes = [real_path(folder)]
    # The Hugging Face cache links CACHE/KIND--ORG--NAME/snapshots/REVISION/ into its repository's and its own blobs.
    for snapshots in homes[0].parents:
        if snapshots.name == "snapshots" and "--" in snapshots.parent.name:
            homes += [snapshots.parent / "blobs", snapshots.parent.parent / "blobs"]
    # Other stores keep the model and its data side by side.
    return [*homes, real_path(model_file).parent] if model_file else homes


def _byte_count(tensor: onnx.TensorProto) -> int:
    import onnx_ir as ir

    return (math.prod(tensor.dims) * ir.DataType(tensor.data_type).bitwidth + 7) // 8


def locate(tensor: onnx.TensorProto, folder: Path, model_file: Path | None = None) -> Span:
    """Checks that the tensor's data is whole and inside `folder`."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    about = f"the external data {location!r} of tensor {tensor.name!r}"
    malformed = InputError(f"{about} has a malformed location, offset or length")
    try:
        offset, length = int(entries.get("offset", 0)), int(entries.get("length") or _byte_count(tensor))
        path = real_path(folder / location)
    except (ValueError, KeyError, TypeError):
        raise malformed from None
    if "\0" in location:  # only Windows gets this far with it
        raise malformed
    if not _stays_inside(location) or not any(map(path.is_relative_to, _homes(folder, model_file))):
        raise InputError(f"{about} lies outside the model's folder, and is refused")
    if not path.is_file():
        raise InputError(f"{about} is missing from {folder}")
    with path.open("rb") as file:
        if file.read(len(LFS_POINTER)) == LFS_POINTER:
            raise InputError(f"{about} is a Git LFS pointer: fetch the real file with `git lfs pull`")
    if offset < 0 or length < 0 or offset + length > path.stat().st_size:
        raise InputError(f"{about} is truncated: it needs {offset + length} bytes, and has {path.stat().st_size}")
    return Span(path, offset, length)


def embed(tensor: onnx.TensorProto, span: Span) -> None:
    span.copy_to(content := io.BytesIO())
    tensor.raw_data = content.getvalue()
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
