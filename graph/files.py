"""Loads and saves models. External data stays on disk unless somebody asks for it."""

import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from ascend_onnx.graph import atomic, external_data, walk
from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.external_data import real_path

PathLike = str | os.PathLike[str]
PROTOBUF_LIMIT = 2**31 - 1
_VARINT, _LENGTH_PREFIXED = 0, 2  # the wire types of a ModelProto's fields
_OTHER_FORMATS = {
    external_data.LFS_POINTER: "is a Git LFS pointer, not the model: fetch it with `git lfs pull`",
    b"PK\x03\x04": "is a zip archive (a PyTorch checkpoint?), not an ONNX model: export or unpack it first",
    b"\x1f\x8b": "is a gzip archive, not an ONNX model: unpack it first",
    b"<": "is HTML or XML, not an ONNX model: was it downloaded from a page instead of the raw file?",
}


@dataclass(frozen=True)
class StoredModel:
    """A ModelProto, and where its external data lies."""

    proto: onnx.ModelProto
    folder: Path | None = None
    file: Path | None = None

    def with_proto(self, proto: onnx.ModelProto) -> "StoredModel":
        return replace(self, proto=proto)

    @cached_property
    def spans(self) -> list[external_data.Span]:
        """Where each external tensor's bytes lie, checked."""
        tensors = external_data.external_tensors(self.proto)
        if not tensors:
            return []
        if self.folder is None:
            raise InputError(f"tensor {tensors[0].name!r} has external data: say where it lies with base_dir=")
        return [external_data.locate(tensor, self.folder, self.file) for tensor in tensors]

    def copied_proto(self) -> onnx.ModelProto:
        copy = onnx.ModelProto()
        copy.CopyFrom(self.proto)
        return copy

    def for_caller(self) -> onnx.ModelProto:
        """A model that came from a path gets its weights, as from `onnx.load`, if they fit a protobuf."""
        if self.file is None or not self.spans:
            return self.proto
        if self.proto.ByteSize() + sum(span.length for span in self.spans) >= PROTOBUF_LIMIT:
            return self.proto
        whole = self.copied_proto()
        for tensor, span in zip(external_data.external_tensors(whole), self.spans, strict=True):
            external_data.embed(tensor, span)
        return whole

    def without_links(self) -> "StoredModel":
        """Points at the real data files. Given bytes, onnxruntime follows no link out of the data folder."""
        if self.folder is None or all(span.path.is_relative_to(self.folder) for span in self.spans):
            return self
        folder, direct = Path(os.path.commonpath([span.path.parent for span in self.spans])), self.copied_proto()
        for tensor, span in zip(external_data.external_tensors(direct), self.spans, strict=True):
            external_data.point(tensor, span.path.relative_to(folder).as_posix(), span.offset, span.length)
        return StoredModel(direct, folder)

    def check_target(self, target: Path) -> None:
        """Fails unless a result can go to `target` and leave this model its weights."""
        atomic.check_writable(target)
        if real_path(target) in {span.path for span in self.spans}:
            raise InputError(f"{target} holds the model's external data; name another file to write")

    def save(self, path: PathLike) -> None:
        """Writes the model, and its external data to `<path>.data`, whole or not at all."""
        self.check_target(target := Path(path))
        onto_source = self.file is not None and self.file == real_path(target.parent) / target.name
        # Onto its source, a model keeps the data files that it has: the weights have not changed.
        if not self.spans or onto_source:
            atomic.write_bytes(target, self.proto.SerializeToString())
            return
        in_use = {span.path for span in self.spans}
        names = (f"{target.name}{f'.{number}' if number else ''}.data" for number in count())
        data_file = next(each for each in map(target.with_name, names) if real_path(each) not in in_use)
        moved = self.copied_proto()
        with atomic.replacing(data_file, target) as (data_draft, model_draft):
            with data_draft.open("wb") as file:
                external_data.relocate(external_data.external_tensors(moved), self.spans, file, data_file.name)
            model_draft.write_bytes(moved.SerializeToString())


ModelLike = PathLike | onnx.ModelProto | StoredModel


def _parse(path: Path) -> onnx.ModelProto:
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder, not a model")
        if path.stat().st_size > PROTOBUF_LIMIT:
            raise InputError(f"{path} is over 2 GB, which no ONNX file can be: larger weights go in external data")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not content:
        raise InputError(f"{path} is empty")
    if content[4:8] == b"ORTM":
        raise InputError(f"{path} is in onnxruntime's .ort format: use the .onnx file that it was made from")
    for start, cause in _OTHER_FORMATS.items():
        if content.startswith(start):
            raise InputError(f"{path} {cause}")
    try:
        proto = onnx.load_model_from_string(content)
    except DecodeError:
        raise InputError(f"{path} is truncated, nested too deeply, or not an ONNX model") from None
    if not proto.HasField("graph") or (proto.ir_version >= 3 and not proto.opset_import):
        raise InputError(f"{path} is truncated or not an ONNX model: it lacks a graph or an opset")
    return proto


def _varint(content: bytes | mmap.mmap, at: int) -> tuple[int, int]:
    """The number, and where the next item starts."""
    number = 0
    for position, byte in enumerate(content[at : at + 10]):
        number |= (byte & 0x7F) << (7 * position)
        if byte < 0x80:
            return number, at + position + 1
    raise DecodeError


def functions_in(content: bytes | mmap.mmap) -> Iterator[onnx.FunctionProto]:
    """Those of a serialised model, up to any damage. It steps over the graph, which may take gigabytes."""
    at = 0
    with suppress(DecodeError):
        while at < len(content):
            tag, at = _varint(content, at)
            field, wire_type = divmod(tag, 8)
            if not field or wire_type not in (_VARINT, _LENGTH_PREFIXED):
                return
            number, at = _varint(content, at)
            if wire_type == _LENGTH_PREFIXED:
                if field == onnx.ModelProto.FUNCTIONS_FIELD_NUMBER:
                    yield onnx.FunctionProto.FromString(content[at : at + number])
                at += number


def load(model: ModelLike, base_dir: PathLike | None = None) -> StoredModel:
    """Reads a path, or wraps a ModelProto without copying it, and checks its structure and its external data."""
    if isinstance(model, StoredModel):
        return model
    folder = None if base_dir is None else real_path(Path(base_dir))
    if isinstance(model, onnx.ModelProto):
        if not model.HasField("graph"):
            raise InputError("the ModelProto has no graph")
        stored = StoredModel(model, folder)
    elif isinstance(model, str | os.PathLike):
        path = Path(model)
        home = real_path(path.parent)
        stored = StoredModel(_parse(path), folder or home, home / path.name)
    else:
        raise TypeError(f"a model is a path or a ModelProto, not {type(model).__name__}")
    try:
        walk.check_structure(stored.proto)
    except InputError as error:
        raise InputError(f"{model}: {error}" if stored.file else str(error)) from None
    if stored.folder is not None:
        _ = stored.spans
    return stored
