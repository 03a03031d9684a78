"""Leaves a model's large tensors in its file, and splices them into the file that is written.

Protobuf's library holds up to three copies of a message while it reads or writes. So this module walks the wire format
itself, just far enough to find those tensors. In between, each looks like a tensor with external data.
"""

import mmap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import onnx

from ascend_onnx.graph.io import external_data
from ascend_onnx.graph.io.external_data import Span

Piece = bytes | Span
Content = bytes | mmap.mmap

# As a tensor's location. The number of the field that held the data follows, then whether `data_location` was set.
_MARK = "\0embedded"
_LEAST_TENSOR_BYTES = 1 << 16
_VARINT, _SIZED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}
# The fields that lead to tensors, by their numbers in onnx.proto.
_WAYS: dict[str, dict[int, str]] = {
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node", 5: "tensor"},
    "function": {7: "node"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
}
# On the wire, these two have the same bytes as raw_data.
_DATA_FIELDS = (onnx.TensorProto.RAW_DATA_FIELD_NUMBER, onnx.TensorProto.FLOAT_DATA_FIELD_NUMBER)


class _Field(NamedTuple):
    number: int
    is_sized: bool
    start: int
    payload: int
    end: int


def _read_varint(content: Content, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    for place, byte in enumerate(content[at : at + 10]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number, at + place + 1
    raise ValueError("a number does not end")


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _fields(content: Content, start: int, end: int) -> Iterator[_Field]:
    while start < end:
        tag, payload = _read_varint(content, start)
        number, kind = divmod(tag, 8)
        if kind == _SIZED:
            size, payload = _read_varint(content, payload)
        elif kind == _VARINT:
            size = _read_varint(content, payload)[1] - payload
        elif kind in _FIXED_WIDTHS:
            size = _FIXED_WIDTHS[kind]
        else:
            raise ValueError("a field has no known type")
        if payload + size > end:
            raise ValueError("a field passes the end of its message")
        yield _Field(number, kind == _SIZED, start, payload, payload + size)
        start = payload + size


def size_of(pieces: list[Piece]) -> int:
    return sum(each.length if isinstance(each, Span) else len(each) for each in pieces)


def _as_field(number: int, pieces: list[Piece]) -> list[Piece]:
    return [_varint(8 * number + _SIZED) + _varint(size_of(pieces)), *pieces]


def _with_tensors_replaced(
    content: Content, enters: Callable[[_Field], bool], replace: Callable[[int, int], list[Piece]]
) -> list[Piece]:
    """The model's bytes. `replace` gets the extent of each tensor that lies within fields that `enters` accepts."""

    def rebuilt(message: str, start: int, end: int) -> list[Piece]:
        if message == "tensor":
            return replace(start, end)
        pieces: list[Piece] = []
        for field in _fields(content, start, end):
            if field.is_sized and field.number in _WAYS[message] and enters(field):
                inner = rebuilt(_WAYS[message][field.number], field.payload, field.end)
                pieces += [content[start : field.start], *_as_field(field.number, inner)]
                start = field.end
        return [*pieces, content[start:end]]

    return rebuilt("model", 0, len(content))


def without_large_tensors(path: Path) -> tuple[bytes, int]:
    """The file's bytes with a reference in place of each large tensor's data, and the number of those references.

    Raises ValueError if the file is malformed.
    """
    count = 0

    def reference(start: int, end: int) -> list[Piece]:
        nonlocal count
        found = [each for each in _fields(content, start, end) if each.number in _DATA_FIELDS]
        if len(found) != 1 or not is_large(data := found[0]):
            return [content[start:end]]
        tensor = onnx.TensorProto.FromString(content[start : data.start] + content[data.end : end])
        if tensor.external_data or tensor.data_location:
            return [content[start:end]]
        location = f"{_MARK} {data.number} {int(tensor.HasField('data_location'))}"
        external_data.point(tensor, location, data.payload, data.end - data.payload)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        count += 1
        return [tensor.SerializeToString()]

    def is_large(field: _Field) -> bool:
        return field.end - field.payload >= _LEAST_TENSOR_BYTES

    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        pieces = _with_tensors_replaced(content, is_large, reference)
    return b"".join(each for each in pieces if isinstance(each, bytes)), count


def _is_reference(tensor: onnx.TensorProto) -> bool:
    return any(entry.key == "location" and str(entry.value).startswith(_MARK) for entry in tensor.external_data)


def span_of(tensor: onnx.TensorProto, source: Path) -> Span:
    _, offset, length = (entry.value for entry in tensor.external_data)
    return Span(source, int(offset), int(length))


def with_large_tensors(model: onnx.ModelProto, source: Path) -> list[Piece]:
    """What serialising the model would give if its references were filled in from `source`."""

    def filled(start: int, end: int) -> list[Piece]:
        tensor = onnx.TensorProto.FromString(content[start:end])
        if not _is_reference(tensor):
            return [content[start:end]]
        span = span_of(tensor, source)
        number, had_location = map(int, tensor.external_data[0].value.split()[1:])
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
        if had_location:
            tensor.data_location = onnx.TensorProto.DEFAULT
        rest = tensor.SerializeToString()
        place = next((each.start for each in _fields(rest, 0, len(rest)) if each.number > number), len(rest))
        return [rest[:place], *_as_field(number, [span]), rest[place:]]

    content, mark = model.SerializeToString(), _MARK.encode()
    return _with_tensors_replaced(content, lambda field: content.find(mark, field.payload, field.end) >= 0, filled)
