"""Loads and saves models. External data stays on disk unless somebody asks for it."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path

import onnx

from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.io import atomic, external_data, hub
from ascend_onnx.graph.io.external_data import real_path
from ascend_onnx.graph.io.model_formats import PROTOBUF_LIMIT, read_model, serialised

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class StoredModel:
    """A ModelProto, and where its external data lies."""

    proto: onnx.ModelProto
    folder: Path | None = None
    file: Path | None = None

    def with_proto(self, proto: onnx.ModelProto) -> "StoredModel":
        return replace(self, proto=proto)

    def span_of(self, tensor: onnx.TensorProto) -> external_data.Span:
        """Where an external tensor's bytes lie, checked."""
        if self.folder is None:
            raise InputError(f"tensor {tensor.name!r} has external data: say where it lies with base_dir=")
        return external_data.locate(tensor, self.folder, self.file)

    @cached_property
    def spans(self) -> list[external_data.Span]:
        return list(map(self.span_of, external_data.external_tensors(self.proto)))

    def copied_proto(self) -> onnx.ModelProto:
        copy = onnx.ModelProto()
        copy.CopyFrom(self.proto)
        return copy

    def for_caller(self) -> onnx.ModelProto:
        """A model that came from a path gets its weights, as from `onnx.load`, if they fit a protobuf."""
        return self.proto if self.file is None else self.with_its_data()

    def with_its_data(self) -> onnx.ModelProto:
        """A copy that holds its external data, if that fits a protobuf. Otherwise the model as it is."""
        if not self.spans or self.proto.ByteSize() + sum(span.length for span in self.spans) >= PROTOBUF_LIMIT:
            return self.proto
        whole = self.copied_proto()
        for tensor, span in zip(external_data.external_tensors(whole), self.spans, strict=True):
            external_data.embed(tensor, span)
        return whole

    def without_links(self) -> "StoredModel":
        """Points at the real data files. Given bytes, onnxruntime follows no link out of the data folder."""
        if self.folder is None or all(span.path.is_relative_to(self.folder) for span in self.spans):
            return self
        folder = Path(os.path.commonpath([span.path.parent for span in self.spans]))
        return StoredModel(self.with_locations(lambda path: path.relative_to(folder).as_posix()), folder)

    def with_locations(self, location_of: Callable[[Path], str]) -> onnx.ModelProto:
        """A copy that names each data file by what `location_of` makes of its real, absolute path."""
        direct = self.copied_proto()
        for tensor, span in zip(external_data.external_tensors(direct), self.spans, strict=True):
            external_data.point(tensor, location_of(span.path), span.offset, span.length)
        return direct

    def check_target(self, target: Path, inputs: Collection[Path] = ()) -> None:
        """Fails unless a result can go to `target` and leave every model its weights, and the caller its `inputs`."""
        atomic.check_writable(target)
        if real_path(target) in {span.path for span in self.spans}:
            raise InputError(f"{target} holds the model's external data; name another file to write")
        if atomic.is_among(target, inputs):
            raise InputError(f"{target} holds inputs that this command reads; name another file to write")
        if target.exists() and target.suffix != ".onnx" and (user := _neighbour_using(target, besides=target)):
            raise InputError(f"{target} holds the external data of {user}; name another file to write")

    def _keeps_its_data_at(self, target: Path) -> bool:
        """Onto its source, a model can keep the data files that it has, since the weights have not changed."""
        place = real_path(target.parent) / target.name
        if self.file is None or self.folder is None:
            return False
        if place == real_path(self.file):
            return True
        # A link gives way to a file, and so no longer vouches for the folder that it led to.
        return place == self.file and all(span.path.is_relative_to(self.folder) for span in self.spans)

    def _data_file_for(self, target: Path, inputs: Collection[Path]) -> Path:
        """The first name that is free, or that only the model at `target` has a use for."""
        needed = {*inputs, *(span.path for span in self.spans), *filter(None, [self.file])}
        names = (f"{target.name}{f'.{number}' if number else ''}.data" for number in count())
        replaced = set(map(target.parent.joinpath, external_data.tensors_by_location(target)))

        def is_spare(path: Path) -> bool:
            return path in replaced and not atomic.is_among(path, needed) and not _neighbour_using(path, target)

        return next(each for each in map(target.with_name, names) if not os.path.lexists(each) or is_spare(each))

    def save(self, path: PathLike, inputs: Collection[Path] = ()) -> list[Path]:
        """Writes the model and its external data whole or not at all, sparing `inputs`. Returns the files written."""
        self.check_target(target := Path(path), inputs)
        if not self.spans or self._keeps_its_data_at(target):
            atomic.write_bytes(target, serialised(self.proto, target))
            return [target]
        data_file, moved = self._data_file_for(target, inputs), self.copied_proto()
        with atomic.replacing(data_file, target) as (data_draft, model_draft):
            with data_draft.open("wb") as file:
                external_data.relocate(external_data.external_tensors(moved), self.spans, file, data_file.name)
            model_draft.write_bytes(serialised(moved, target))
        return [target, data_file]


def _neighbour_using(data_file: Path, besides: Path) -> Path | None:
    """Another model in the folder that keeps weights in this file, as a copy made with `cp` does."""
    for model in sorted(data_file.parent.glob("*.onnx*")):
        if model in (besides, data_file) or model.suffix == ".data" or not model.is_file():
            continue
        if data_file in map(model.parent.joinpath, external_data.tensors_by_location(model)):
            return model
    return None


ModelLike = PathLike | onnx.ModelProto | StoredModel


def load(model: ModelLike, base_dir: PathLike | None = None) -> StoredModel:
    """Reads a path or an hf:// address, or wraps a ModelProto without copying it. Checks its structure and data."""
    if isinstance(model, StoredModel):
        return model
    folder = None if base_dir is None else real_path(Path(base_dir))
    if isinstance(model, onnx.ModelProto):
        if not model.HasField("graph"):
            raise InputError("the ModelProto has no graph")
        stored = StoredModel(model, folder)
    elif isinstance(model, str | os.PathLike):
        path = hub.HubFile.parse(model).download_model() if hub.is_address(model) else Path(model)
        home = real_path(path.parent)
        stored = StoredModel(read_model(path), folder or home, home / path.name)
    else:
        raise TypeError(f"a model is a path or a ModelProto, not {type(model).__name__}")
    try:
        walk.check_structure(stored.proto)
    except InputError as error:
        raise InputError(f"{model}: {error}" if stored.file else str(error)) from None
    if stored.folder is not None:
        _ = stored.spans
    return stored
