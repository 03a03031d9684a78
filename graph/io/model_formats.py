"""A model's bytes in the format that its file's extension names: protobuf, textproto, JSON or ONNX's own text."""

import warnings
from pathlib import Path

import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError

from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import InputError, brief

PROTOBUF_LIMIT = 2**31 - 1
LFS_POINTER = b"version https://git-lfs"
_BINARY = "protobuf"
_BINARY_START = b"\x08"  # the tag of ir_version
_OTHER_FORMATS = {
    LFS_POINTER: "is a Git LFS pointer, not the model: fetch it with `git lfs pull`",
    b"PK\x03\x04": "is a zip archive (a PyTorch checkpoint?), not an ONNX model: export or unpack it first",
    b"\x1f\x8b": "is a gzip archive, not an ONNX model: unpack it first",
}
_TEXT_ERRORS = (json_format.Error, text_format.Error, onnx.parser.ParseError, ValueError, TypeError, RuntimeError)


def _format_of(path: Path) -> str:
    return onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower()) or _BINARY


def is_text(path: Path) -> bool:
    return _format_of(path) != _BINARY


def _from_text(path: Path, content: bytes) -> onnx.ModelProto:
    try:
        with warnings.catch_warnings(action="ignore"):  # that the format is experimental
            return onnx.load_model_from_string(content.decode("utf-8-sig"), _format_of(path))
    except _TEXT_ERRORS as error:
        raise InputError(f"{path} is not an ONNX model in UTF-8 {_format_of(path)}: {brief(error, 200)}") from None


def _from_binary(path: Path, content: bytes) -> onnx.ModelProto:
    if content[4:8] == b"ORTM":
        raise InputError(f"{path} is in onnxruntime's .ort format: use the .onnx file that it was made from")
    if content.startswith(b"<"):
        raise InputError(
            f"{path} is HTML or XML, not an ONNX model: was it downloaded from a page instead of the raw file?"
        )
    try:
        return onnx.load_model_from_string(content)
    except DecodeError:
        raise InputError(f"{path} is truncated, nested too deeply, or not an ONNX model") from None


def read_model(path: Path) -> onnx.ModelProto:
    """Without its external data."""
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
    for start, cause in _OTHER_FORMATS.items():
        if content.startswith(start):
            raise InputError(f"{path} {cause}")
    # Release 0.1 wrote protobuf under any extension, and those files must still open.
    parse = _from_text if is_text(path) and not content.startswith(_BINARY_START) else _from_binary
    proto = parse(path, content)
    if not proto.HasField("graph") or (proto.ir_version >= 3 and not proto.opset_import):
        raise InputError(f"{path} is truncated or not an ONNX model: it lacks a graph or an opset")
    return proto


def serialised(proto: onnx.ModelProto, path: Path) -> bytes:
    """What a file of this name must hold."""
    name = _format_of(path)
    content: bytes = onnx.serialization.registry.get(name).serialize_proto(proto)
    if name == "onnxtxt":
        _check_expressible(proto, content, path)
    return content


def _check_expressible(proto: onnx.ModelProto, content: bytes, path: Path) -> None:
    """ONNX's own text has no form for sparse tensors, among others, and its printer does not say so."""
    refusal = InputError(f"cannot write {path}: ONNX's text format cannot hold this model; use .onnx or .textproto")
    try:
        again = _from_text(path, content)
    except InputError:
        raise refusal from None
    if sum(1 for _ in walk.tensors(again)) != sum(1 for _ in walk.tensors(proto)):
        raise refusal
