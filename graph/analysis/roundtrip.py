"""From a ModelProto to onnx-ir and back, keeping what onnx-ir would drop or add."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import onnx_ir as ir

from ascend_onnx.graph import walk
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.errors import InputError, brief
from ascend_onnx.graph.files import StoredModel

_SPARSE_ATTRIBUTES = (onnx.AttributeProto.SPARSE_TENSOR, onnx.AttributeProto.SPARSE_TENSORS)
# Sparse tensors travel through onnx-ir as bytes, in places that it does carry.
_SPARSE_INITIALIZERS = "ascend.sparse_initializers"
_SPARSE_ATTRIBUTE = "ascend.sparse_attribute:"


def _is_sparse(body: walk.Body) -> bool:
    in_attribute = any(each.type in _SPARSE_ATTRIBUTES for node in body.node for each in node.attribute)
    return in_attribute or (isinstance(body, onnx.GraphProto) and bool(body.sparse_initializer))


def _pack_sparse(original: onnx.ModelProto) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(original)
    for body in walk.bodies(model):
        if isinstance(body, onnx.GraphProto) and body.sparse_initializer:
            packed = onnx.GraphProto(sparse_initializer=body.sparse_initializer).SerializeToString()
            body.metadata_props.add(key=_SPARSE_INITIALIZERS, value=packed.hex())
            del body.sparse_initializer[:]
        for attribute in (each for node in body.node for each in node.attribute if each.type in _SPARSE_ATTRIBUTES):
            packed = attribute.SerializeToString()
            attribute.CopyFrom(onnx.helper.make_attribute(_SPARSE_ATTRIBUTE + attribute.name, packed.hex()))
    return model


def _unpack_sparse(body: walk.Body) -> None:
    for entry in [each for each in body.metadata_props if each.key == _SPARSE_INITIALIZERS]:
        body.MergeFromString(bytes.fromhex(entry.value))
        body.metadata_props.remove(entry)
    for attribute in (each for node in body.node for each in node.attribute):
        if attribute.name.startswith(_SPARSE_ATTRIBUTE):
            attribute.ParseFromString(bytes.fromhex(attribute.s.decode()))


@contextmanager
def _quiet() -> Iterator[None]:
    """onnx-ir logs about harmless gaps, such as a sparse initializer that it cannot see."""
    logger = logging.getLogger("onnx_ir")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _root_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return brief(error, 200)


def to_ir(stored: StoredModel) -> ir.Model:
    structure.check_nesting(walk.nesting(stored.proto))  # onnx-ir's reader recurses
    if (name := walk.first_undecodable(stored.proto)) is not None:
        raise InputError(f"the model is malformed: the name {name!r} is not UTF-8")
    proto = _pack_sparse(stored.proto) if any(map(_is_sparse, walk.bodies(stored.proto))) else stored.proto
    try:
        with _quiet():
            model = ir.serde.deserialize_model(proto)
    except (ir.serde.SerdeError, ValueError, TypeError) as error:
        raise InputError(f"the model is malformed: {_root_cause(error)}") from None
    # With no folder, external data must be unreadable, not sought in the working directory.
    for root in structure.roots(model):
        for tensor in structure.tensors_within(root):
            if isinstance(tensor, ir.ExternalTensor):
                tensor.base_dir = stored.folder or os.devnull
    return model


def to_proto(model: ir.Model, original: onnx.ModelProto) -> onnx.ModelProto:
    try:
        with _quiet():
            proto: onnx.ModelProto = ir.serde.serialize_model(model)
    except (ir.serde.SerdeError, ValueError, TypeError) as error:
        raise InputError(f"the model is malformed: {_root_cause(error)}") from None
    proto.training_info.extend(original.training_info)
    described = {each.name for body in walk.bodies(original) for each in body.value_info}
    for body in walk.bodies(proto):
        _unpack_sparse(body)
        if isinstance(body, onnx.GraphProto):
            added = {each.name for each in body.initializer} - described
            kept = [each for each in body.value_info if each.name not in added]
            del body.value_info[:]
            body.value_info.extend(kept)
    return proto


def apply(change: ir.passes.InPlacePass, stored: StoredModel) -> tuple[StoredModel, bool]:
    """A new model with the pass applied, and whether it changed anything. If not, the copy is exact."""
    model = to_ir(stored)
    if change.call(model).modified:
        return stored.with_proto(to_proto(model, stored.proto)), True
    return stored.with_proto(stored.copied_proto()), False
