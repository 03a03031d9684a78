"""From a ModelProto to onnx-ir and back, keeping what onnx-ir would drop or add."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import onnx_ir as ir

from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import InputError, brief
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.io.packing import Packer


@contextmanager
def quiet() -> Iterator[None]:
    """onnx-ir logs about harmless gaps, such as a sparse initializer that it cannot see."""
    logger = logging.getLogger("onnx_ir")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def _translating() -> Iterator[None]:
    try:
        with quiet():
            yield
    except (ir.serde.SerdeError, ValueError, TypeError) as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise InputError(f"the model is malformed: {brief(cause, 200)}") from None


def to_ir(stored: StoredModel, packer: Packer | None = None) -> ir.Model:
    if (name := walk.first_undecodable(stored.proto)) is not None:
        raise InputError(f"the model is malformed: the name {name!r} is not UTF-8")
    for tensor in walk.tensors(stored.proto):
        if tensor.data_type not in onnx.TensorProto.DataType.values():
            raise InputError(f"the model is malformed: tensor {tensor.name!r} has the unknown type {tensor.data_type}")
    proto = (packer or Packer()).pack(stored)
    with _translating():
        return ir.serde.deserialize_model(proto)


def _to_proto(model: ir.Model, original: onnx.ModelProto) -> onnx.ModelProto:
    with _translating():
        proto: onnx.ModelProto = ir.serde.serialize_model(model)
    proto.training_info.extend(original.training_info)
    described = {each.name for body in walk.bodies(original) for each in body.value_info}
    for body in walk.bodies(proto):
        if isinstance(body, onnx.GraphProto):
            added = {each.name for each in body.initializer} - described
            kept = [each for each in body.value_info if each.name not in added]
            del body.value_info[:]
            body.value_info.extend(kept)
    for tensor in walk.tensors(proto):
        entries = {entry.key: entry.value for entry in tensor.metadata_props}  # onnx-ir writes each twice
        del tensor.metadata_props[:]
        for key, value in entries.items():
            tensor.metadata_props.add(key=key, value=value)
    return proto


def apply(change: ir.passes.InPlacePass, stored: StoredModel) -> tuple[StoredModel, bool]:
    """A new model with the pass applied, and whether it changed anything. If not, the copy is exact."""
    packer = Packer()
    model = to_ir(stored, packer)
    if not change.call(model).modified:
        return stored.with_proto(stored.copied_proto()), False
    proto = _to_proto(model, stored.proto)
    packer.unpack(proto)
    return stored.with_proto(proto), True
