"""Reads the test_data_set_N folders beside a model: input_K.pb and output_K.pb."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from ascend_onnx.graph.errors import InputError, brief
from ascend_onnx.graph.io.signature import fit

_CODECS: dict[str, tuple[Any, Callable[[Any], Any]]] = {
    "tensor_type": (onnx.TensorProto, onnx.numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, onnx.numpy_helper.to_list),
    "map_type": (onnx.MapProto, onnx.numpy_helper.to_dict),
    "optional_type": (onnx.OptionalProto, onnx.numpy_helper.to_optional),
}


@dataclass(frozen=True)
class DataSet:
    name: str
    feeds: dict[str, Any]
    outputs: dict[str, Any]


def _numbered(folder: Path, pattern: str) -> dict[int, Path]:
    matches = ((re.fullmatch(pattern, path.name), path) for path in folder.iterdir())
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def _folders(model: Path) -> list[Path]:
    return [path for path in _numbered(model.parent, r"test_data_set_(\d+)").values() if path.is_dir()]


def data_files(model: Path) -> list[Path]:
    return [
        path
        for folder in _folders(model)
        for side in ("input", "output")
        for path in _numbered(folder, rf"{side}_(\d+)\.pb").values()
    ]


def _as_from_onnxruntime(value: Any) -> Any:
    """A map's entries are Python numbers there."""
    if isinstance(value, list):
        return [_as_from_onnxruntime(each) for each in value]
    return {key: each.item() for key, each in value.items()} if isinstance(value, dict) else value


def _read_value(path: Path, declared: onnx.TypeProto) -> tuple[str, Any]:
    """The name that the file gives its value, if any, and the value."""
    message, decode = _CODECS.get(declared.WhichOneof("value") or "", _CODECS["tensor_type"])
    try:
        proto = message.FromString(path.read_bytes())
        if getattr(proto, "data_location", None) == onnx.TensorProto.EXTERNAL:
            raise ValueError("its data is external")
        return proto.name, _as_from_onnxruntime(decode(proto))
    except (DecodeError, ValueError, TypeError, KeyError, OSError) as error:
        raise InputError(f"{path.name} is not a whole ONNX value: {brief(error)}") from None


def _read_side(folder: Path, side: str, declared: list[onnx.ValueInfoProto], names: set[str]) -> dict[str, Any]:
    """Files go by the names inside them if those are all the model's, and by their numbers otherwise."""
    files = _numbered(folder, rf"{side}_(\d+)\.pb")
    types = {number: each.type for number, each in enumerate(declared)}
    values = {number: _read_value(path, types.get(number, onnx.TypeProto())) for number, path in files.items()}
    by_name = dict(values.values())
    if len(by_name) == len(values) and by_name.keys() <= names:
        return by_name
    if max(values) >= len(declared):
        raise InputError(f"there is a file {files[max(values)].name}, and the model has {len(declared)} {side}(s)")
    return {declared[number].name: value for number, (_, value) in values.items()}


def read_data_sets(path: Path, model: onnx.ModelProto) -> list[DataSet]:
    graph, found = model.graph, []
    # Old models list their weights as inputs, which the files' numbers leave out.
    weights = {each.name for each in graph.initializer}
    fed = [each for each in graph.input if each.name not in weights]
    for folder in _folders(path):
        try:
            feeds = fit(model, _read_side(folder, "input", fed, {each.name for each in graph.input}))
            outputs = _read_side(folder, "output", list(graph.output), {each.name for each in graph.output})
            if not feeds and not outputs:
                continue
            if missing := [each.name for each in fed if each.name not in feeds]:
                raise InputError(f"no file holds the input {missing[0]!r}")
        except InputError as error:
            raise InputError(f"{folder.name}: {error}") from None
        found.append(DataSet(folder.name, feeds, outputs))
    return found
