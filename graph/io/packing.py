"""Carries through onnx-ir what it would refuse or drop: sparse tensors, map and opaque types, and linked data."""

import os
from collections.abc import Iterator
from pathlib import Path

import onnx

from ascend_onnx.graph import walk
from ascend_onnx.graph.io import external_data
from ascend_onnx.graph.io.files import StoredModel

_SPARSE_ATTRIBUTES = (onnx.AttributeProto.SPARSE_TENSOR, onnx.AttributeProto.SPARSE_TENSORS)
# These travel as bytes, in places that onnx-ir does carry.
_SPARSE_INITIALIZERS = "ascend.sparse_initializers"
_SPARSE_ATTRIBUTE = "ascend.sparse_attribute:"
_TYPE = "ascend.type:"


def _sparse_attributes(body: walk.Body) -> list[onnx.AttributeProto]:
    return [each for node in body.node for each in node.attribute if each.type in _SPARSE_ATTRIBUTES]


def _types(body: walk.Body) -> Iterator[onnx.TypeProto]:
    ports = (*body.input, *body.output) if isinstance(body, onnx.GraphProto) else ()
    yield from (value.type for value in (*ports, *body.value_info))
    for attribute in (each for node in body.node for each in node.attribute):
        yield from [attribute.tp] if attribute.HasField("tp") else attribute.type_protos


def _is_refused(declared: onnx.TypeProto) -> bool:
    kind = declared.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return _is_refused(getattr(declared, kind).elem_type)
    return kind in ("map_type", "opaque_type")


def _needs_packing(body: walk.Body) -> bool:
    has_sparse_initializers = isinstance(body, onnx.GraphProto) and bool(body.sparse_initializer)
    return has_sparse_initializers or bool(_sparse_attributes(body)) or any(map(_is_refused, _types(body)))


def _pack(body: walk.Body) -> None:
    if isinstance(body, onnx.GraphProto) and body.sparse_initializer:
        packed = onnx.GraphProto(sparse_initializer=body.sparse_initializer).SerializeToString()
        body.metadata_props.add(key=_SPARSE_INITIALIZERS, value=packed.hex())
        del body.sparse_initializer[:]
    for attribute in _sparse_attributes(body):
        packed = attribute.SerializeToString()
        attribute.CopyFrom(onnx.helper.make_attribute(_SPARSE_ATTRIBUTE + attribute.name, packed.hex()))
    for declared in filter(_is_refused, _types(body)):
        packed = declared.SerializeToString()
        declared.sequence_type.elem_type.tensor_type.elem_type = onnx.TensorProto.UINT8
        declared.denotation = _TYPE + packed.hex()


def _unpack(body: walk.Body) -> None:
    for entry in [each for each in body.metadata_props if each.key == _SPARSE_INITIALIZERS]:
        body.MergeFromString(bytes.fromhex(entry.value))
        body.metadata_props.remove(entry)
    for attribute in (each for node in body.node for each in node.attribute):
        if attribute.name.startswith(_SPARSE_ATTRIBUTE):
            attribute.ParseFromString(bytes.fromhex(attribute.s.decode()))
    for declared in _types(body):
        if declared.denotation.startswith(_TYPE):
            declared.ParseFromString(bytes.fromhex(declared.denotation.removeprefix(_TYPE)))


def _place_of(tensor: onnx.TensorProto) -> frozenset[tuple[str, str]]:
    return frozenset((entry.key, entry.value) for entry in tensor.external_data)


class Packer:
    """Packs one model before onnx-ir reads it, and unpacks it afterwards."""

    def __init__(self) -> None:
        self._originals: dict[frozenset[tuple[str, str]], onnx.TensorProto] = {}

    def pack(self, stored: StoredModel) -> onnx.ModelProto:
        """A packed copy, or the model itself if nothing in it needs packing."""
        tensors = external_data.external_tensors(stored.proto)
        if not tensors and not any(map(_needs_packing, walk.bodies(stored.proto))):
            return stored.proto
        model = stored.copied_proto()
        # onnx-ir follows no link out of a folder, so it gets the real paths, which have passed our own checks.
        for at, (tensor, original) in enumerate(zip(external_data.external_tensors(model), tensors, strict=True)):
            unreadable = external_data.Span(Path(os.devnull, str(at)), 0, 0)  # not sought in the working folder
            span = stored.spans[at] if stored.folder else unreadable
            external_data.point(tensor, str(span.path), span.offset, span.length)
            self._originals[_place_of(tensor)] = original
        for body in walk.bodies(model):
            _pack(body)
        return model

    def unpack(self, model: onnx.ModelProto) -> None:
        for body in walk.bodies(model):
            _unpack(body)
        for tensor in external_data.external_tensors(model):
            original = self._originals[_place_of(tensor)]
            del tensor.external_data[:]
            tensor.external_data.extend(original.external_data)
