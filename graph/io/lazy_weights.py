"""Large models whose weights stay in their .onnx file. They depend on that file, so none is handed to a caller."""

import io
import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import onnx
from google.protobuf.message import DecodeError

from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.io import atomic, embedded_data, external_data, hub
from ascend_onnx.graph.io.external_data import Span, real_path
from ascend_onnx.graph.io.files import ModelLike, PathLike, StoredModel, load
from ascend_onnx.graph.io.model_formats import PROTOBUF_LIMIT, is_text

_LEAST_FILE_BYTES = 32 << 20


def _stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@dataclass(frozen=True, kw_only=True)
class LazyModel(StoredModel):
    source: Path
    stamp: tuple[int, int, int]  # of the source, when it was read
    is_edited: bool = False

    def with_proto(self, proto: onnx.ModelProto) -> "LazyModel":
        return replace(self, proto=proto, is_edited=True)

    def span_of(self, tensor: onnx.TensorProto) -> Span:
        return embedded_data.span_of(tensor, self.source)

    def _write(self, file: BinaryIO) -> None:
        pieces = embedded_data.with_large_tensors(self.proto, self.source)
        if embedded_data.size_of(pieces) > PROTOBUF_LIMIT:
            raise InputError(f"the result would pass 2 GB: save {self.file} with external data, and try again")
        for piece in pieces:
            if isinstance(piece, Span):
                piece.copy_to(file)
            else:
                file.write(piece)
        if _stamp(self.source) != self.stamp:
            raise InputError(f"{self.file} has changed since it was read")

    def for_caller(self) -> onnx.ModelProto:
        self._write(content := io.BytesIO())
        return onnx.load_model_from_string(content.getvalue())

    @contextmanager
    def as_file(self) -> Iterator[Path]:
        """A file that holds the whole model."""
        if not self.is_edited:
            yield self.source
            return
        with tempfile.TemporaryDirectory() as folder:
            with (path := Path(folder, "model.onnx")).open("wb") as file:
                self._write(file)
            yield path

    def check_target(self, target: Path, inputs: Collection[Path] = ()) -> None:
        StoredModel(onnx.ModelProto()).check_target(target, inputs)  # the weights are copied, so any target spares them

    def save(self, path: PathLike, inputs: Collection[Path] = ()) -> list[Path]:
        if is_text(target := Path(path)):
            return StoredModel(self.for_caller()).save(target, inputs)
        self.check_target(target, inputs)
        with atomic.replacing(target) as (draft,), draft.open("wb") as file:
            self._write(file)
        return [target]


def _read_lazily(path: Path) -> LazyModel | None:
    source = real_path(path)
    stamp = _stamp(source)
    # onnx-ir and onnxruntime get the path as text.
    if is_text(path) or not str(source).isprintable() or not _LEAST_FILE_BYTES <= stamp[1] <= PROTOBUF_LIMIT:
        return None
    content, references = embedded_data.without_large_tensors(source)
    proto = onnx.load_model_from_string(content)
    if not proto.opset_import or not 0 < references == len(external_data.external_tensors(proto)):
        return None
    walk.check_structure(proto)
    return LazyModel(proto, source.parent, path, source=source, stamp=stamp)


def load_lazily(model: ModelLike, base_dir: PathLike | None = None) -> StoredModel:
    """As `load`, but a large file with no external data takes little memory."""
    if isinstance(model, str | os.PathLike):
        model = hub.HubFile.parse(model).download_model() if hub.is_address(model) else model
        with suppress(OSError, ValueError, DecodeError, RecursionError):  # `load` says what is wrong
            if lazy := _read_lazily(Path(model)):
                return lazy
    return load(model, base_dir)
