"""Gathers the files that one model's check reads, so that they can be hashed or sent to another machine."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.io import external_data
from ascend_onnx.graph.io.hub import HubFile
from ascend_onnx.models.zoo.archives import is_archive
from ascend_onnx.models.zoo.manifest import Entry
from ascend_onnx.models.zoo.results import Unfinished
from ascend_onnx.models.zoo.settings import Settings
from ascend_onnx.models.zoo.stored_data import data_files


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
    notes: list[str]

    def path(self, label: str) -> Path:
        return Path(self.files[label])

    def moved_to(self, folder: Path) -> "Job":
        return replace(self, files={label: str(folder / label) for label in self.files})


def sha256_of(*paths: Path) -> str:
    """Of the files, one after the other."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _fetched(entry: Entry) -> Path:
    try:
        model = entry.source.download_model() if isinstance(entry.source, HubFile) else entry.source
    except InputError as error:
        raise Unfinished(str(error)) from None
    if not model.is_file():
        raise Unfinished(f"{model} is missing, or not a regular file")
    return model


def _external_data(model: Path) -> list[Path]:
    """In the order of their names."""
    found = []
    for location, tensor in sorted(external_data.tensors_by_location(model).items(), key=lambda item: item[0]):
        with suppress(InputError):  # the check reports data that is missing or refused
            external_data.locate(tensor, model.parent, model)
            found.append(model.parent / location)
    return found


def _check_sum(entry: Entry, model: Path, data: list[Path]) -> list[str]:
    """Returns what the user should know."""
    if entry.sha256 is None or (whole := sha256_of(model, *data)) == entry.sha256:
        return []
    # Format 1 also allows the checksum of the model's own file.
    if (own := sha256_of(model) if data else whole) == entry.sha256:
        return [f'the checksum leaves out the external data: to cover it, write sha256 = "{whole}"']
    detail = f" with its external data ({own} without)" if data else ""
    raise Unfinished(
        f"wrong checksum: {entry.source} has the SHA-256 {whole}{detail}, and the manifest says {entry.sha256}"
    )


def prepare(entry: Entry, settings: Settings, *, shares_machine: bool) -> Job:
    """Downloads the model if need be, and holds it against its checksum. Raises Unfinished."""
    model = _fetched(entry)
    data = [] if is_archive(model) else _external_data(model)
    notes = _check_sum(entry, model, data)
    companions = [] if is_archive(model) else [*data_files(model), *data]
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
        notes=notes,
    )
