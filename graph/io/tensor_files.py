"""Reads inputs from .npy, .npz, .pb and JSON files, and writes outputs as .npz. Nothing is ever unpickled."""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ascend_onnx.graph.errors import InputError, brief
from ascend_onnx.graph.io import atomic
from ascend_onnx.graph.io.model_formats import LFS_POINTER
from ascend_onnx.graph.io.signature import Notify
from ascend_onnx.ops.element_types import Array, is_float

_PICKLE = "holds a pickle, which could run code and is refused: save plain arrays with numpy.save"
_PICKLE_STARTS = tuple(b"\x80" + bytes([protocol]) for protocol in range(2, 6))
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".pt", ".pth")


def _read_numpy(path: Path, content: bytes) -> Array | dict[str, Array]:
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        arrays = {name: loaded[name] for name in loaded.files}
    except Exception as error:  # NumPy's header parser, zipfile and each decompressor have errors of their own
        cause = _PICKLE if "pickle" in str(error) else f"is truncated or damaged: {brief(error)}"
        raise InputError(f"{path} {cause}") from None
    if others := [name for name, array in arrays.items() if not isinstance(array, np.ndarray)]:
        cause = _PICKLE if any(name.endswith(".pkl") for name in others) else f"holds {others[0]!r}, which is no array"
        raise InputError(f"{path} {cause}")
    return arrays


def _read_tensor_proto(path: Path, content: bytes) -> tuple[str, Array]:
    try:
        tensor = onnx.load_tensor_from_string(content)
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            raise ValueError("its data is external")
        return tensor.name, onnx.numpy_helper.to_array(tensor)
    except (DecodeError, ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path} is not a whole ONNX tensor: {brief(error)}") from None


def _read_json(path: Path, content: bytes) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(entries := dict(pairs)) < len(pairs):
            raise ValueError("a name appears twice")
        return entries

    try:
        return json.loads(content, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        formats = "valid JSON" if path.suffix.lower() == ".json" else "a .npy, .npz, .pb or JSON file"
        raise InputError(f"{path} is not {formats}: {brief(error)}") from None


def _read(path: Path) -> Any:
    """One tensor, or a dict of them by name."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not content.strip():
        raise InputError(f"{path} is empty")
    if content.startswith(LFS_POINTER):
        raise InputError(f"{path} is a Git LFS pointer: fetch the real file with `git lfs pull`")
    if content.startswith((b"\x93NUMPY", b"PK\x03\x04", b"PK\x05\x06")):
        return _read_numpy(path, content)
    if content.startswith(_PICKLE_STARTS) or path.suffix.lower() in _PICKLE_SUFFIXES:
        raise InputError(f"{path} {_PICKLE}")
    if path.suffix.lower() == ".pb":
        name, array = _read_tensor_proto(path, content)
        return {name: array} if name else array
    return _read_json(path, content)


def read_tensor(path: Path, name: str) -> Any:
    """The file's only tensor, or the one called `name`."""
    found = _read(path)
    if not isinstance(found, dict):
        return found
    if name not in found and len(found) != 1:
        raise InputError(f"{path} has no array {name!r}; it has {', '.join(map(repr, found)) or 'none'}")
    return found[name] if name in found else next(iter(found.values()))


def read_tensors(path: Path) -> dict[str, Any]:
    found = _read(path)
    if not isinstance(found, dict):
        raise InputError(f"{path} holds one tensor with no name: say which input it is, as NAME={path}")
    return found


def _plain_arrays(name: str, output: Any, notify: Notify) -> Iterator[tuple[str, Array]]:
    if isinstance(output, list):
        for position, each in enumerate(output):
            yield from _plain_arrays(f"{name}.{position}", each, notify)
    elif not isinstance(output, np.ndarray):
        yield name, np.array(json.dumps(output))  # a map
    elif output.dtype == object:
        yield name, output.astype(str)
    elif is_float(output.dtype) and output.dtype.kind != "f":
        notify(f"output {name!r} was saved as float32, since .npz has no {output.dtype.name}")
        yield name, output.astype(np.float32)
    else:
        yield name, output


def write_npz(path: Path, outputs: Mapping[str, Any], notify: Notify) -> None:
    # numpy.savez takes names as keyword arguments, and so fails on an output called "file".
    with atomic.replacing(path) as (draft,), zipfile.ZipFile(draft, "w") as archive:
        for output_name, output in outputs.items():
            for name, array in _plain_arrays(output_name, output, notify):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
