"""Gathers the files that one model's check reads, so that they can be hashed or sent to another machine."""

import hashlib
import mmap
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from ascend_onnx.graph import external_data
from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.files import PROTOBUF_LIMIT
from ascend_onnx.models.archives import is_archive
from ascend_onnx.models.hub import HubFile
from ascend_onnx.models.manifest import Entry
from ascend_onnx.models.results import Unfinished
from ascend_onnx.models.settings import Settings
from ascend_onnx.models.stored_data import data_files


@dataclass(frozen=True)
class Job:
    """Files go by labels: relative paths that lay them out as the check needs them on any machine."""

    name: str
    files: dict[str, str]  # where each label's file lies on this machine
    model: str
    input_files: dict[str, str]
    input_bundle: str | None
    input_values: dict[str, Any]
    dims: dict[str, int]
    tolerance: dict[str, float]
    settings: Settings
    shares_machine: bool

    def path(self, label: str) -> Path:
        return Path(self.files[label])

    def moved_to(self, folder: Path) -> "Job":
        return replace(self, files={label: str(folder / label) for label in self.files})


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _external_tensors(path: Path) -> dict[str, onnx.TensorProto]:
    """One tensor for each file of external data. What is wrong with a model is for its check to say."""
    if is_archive(path) or not 0 < path.stat().st_size <= PROTOBUF_LIMIT:
        return {}
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content.find(b"\x0a\x08location") < 0:  # spares parsing most models
            return {}
    try:
        tensors = external_data.external_tensors(onnx.load_model_from_string(path.read_bytes()))
    except DecodeError:
        return {}
    found = {entry.value: tensor for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    return {
        location: tensor
        for location, tensor in found.items()
        if isinstance(location, str) and not (parts := PurePosixPath(location)).anchor and ".." not in parts.parts
    }


def _model_files(entry: Entry) -> tuple[Path, list[Path]]:
    """The model or archive, and the files in its folder that belong to it."""
    source = entry.source
    model = source.download() if isinstance(source, HubFile) else source
    if not model.is_file():
        raise Unfinished(f"{model} is missing, or not a regular file")
    if entry.sha256 is not None and (actual := sha256_of(model)) != entry.sha256:
        raise Unfinished(f"wrong checksum: {source} has the SHA-256 {actual}, and the manifest says {entry.sha256}")
    companions = [] if is_archive(model) else data_files(model)
    for location, tensor in _external_tensors(model).items():
        if isinstance(source, HubFile):
            source.sibling(location).download()
        with suppress(InputError):  # the check reports data that is missing or refused
            external_data.locate(tensor, model.parent, model)
            companions.append(model.parent / location)
    return model, companions


def prepare(entry: Entry, settings: Settings, *, shares_machine: bool) -> Job:
    """Downloads the model if need be, and holds it against its checksum. Raises Unfinished."""
    model, companions = _model_files(entry)
    files = {f"model/{path.relative_to(model.parent).as_posix()}": str(path) for path in (model, *companions)}

    def add_input(path: Path) -> str:
        label = f"input-{len(files)}/{path.name}"
        files[label] = str(path)
        return label

    return Job(
        name=entry.name,
        files=files,
        model=f"model/{model.name}",
        input_files={name: add_input(each) for name, each in entry.inputs.items() if isinstance(each, Path)},
        input_bundle=add_input(entry.input_file) if entry.input_file else None,
        input_values={name: each for name, each in entry.inputs.items() if not isinstance(each, Path)},
        dims=entry.dims,
        tolerance=entry.tolerance,
        settings=settings,
        shares_machine=shares_machine,
    )
