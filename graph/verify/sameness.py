"""Whether two models have the same constant or node, whatever its name, comments or place of storage."""

import hashlib
from collections.abc import Callable, Sequence
from typing import TypeVar

import onnx
from onnx import numpy_helper

from ascend_onnx.graph import walk
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.verify.scopes import Constant, Scope

Item = TypeVar("Item")

_BLOCK = 1 << 22


def _pairwise(same: Callable[[Item, Item], bool], left: Sequence[Item], right: Sequence[Item]) -> bool:
    return len(left) == len(right) and all(map(same, left, right))


def _without_trailing_blanks(names: Sequence[str]) -> list[str]:
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _wiring(node: onnx.NodeProto) -> tuple[object, ...]:
    operator = walk.function_key(node.domain, node.op_type, node.overload)
    return operator, _without_trailing_blanks(node.input), _without_trailing_blanks(node.output)


def _is_external(tensor: onnx.TensorProto) -> bool:
    return tensor.data_location == onnx.TensorProto.EXTERNAL


def _digest(model: StoredModel, tensor: onnx.TensorProto) -> bytes:
    """Of its elements. A weight on disk is never in memory whole."""
    if not _is_external(tensor):
        content = tensor.raw_data or numpy_helper.from_array(numpy_helper.to_array(tensor)).raw_data
        return hashlib.sha256(content).digest()
    span, digest = model.span_of(tensor), hashlib.sha256()
    with span.path.open("rb") as file:
        file.seek(span.offset)
        for start in range(0, span.length, _BLOCK):
            digest.update(file.read(min(_BLOCK, span.length - start)))
    return digest.digest()


def _tensor_in(constant: Constant) -> onnx.TensorProto | None:
    if isinstance(constant, onnx.NodeProto):
        return next((each.t for each in constant.attribute if each.HasField("t")), None)
    return constant if isinstance(constant, onnx.TensorProto) else None


def _by_name(node: onnx.NodeProto) -> list[onnx.AttributeProto]:
    return sorted(node.attribute, key=lambda each: each.name)


class Sameness:
    """Compares what belongs to the `left` model with what belongs to the `right` one."""

    def __init__(self, left: Scope, right: Scope) -> None:
        self._left, self._right = left, right
        self._functions: dict[walk.FunctionKey, bool] = {}

    def of_constants(self, left: Constant, right: Constant) -> bool:
        first, second = _tensor_in(left), _tensor_in(right)
        if first is not None and second is not None:
            return self._of_tensors(first, second)
        if isinstance(left, onnx.NodeProto) and isinstance(right, onnx.NodeProto):
            return self.of_nodes(left, right)
        return bool(left == right)

    def of_nodes(self, left: onnx.NodeProto, right: onnx.NodeProto) -> bool:
        """With their bodies, and the functions that they call."""
        return self.of_headers(left, right) and self._of_bodies(left, right) and self._of_callees(left, right)

    def of_headers(self, left: onnx.NodeProto, right: onnx.NodeProto) -> bool:
        """Of all but their bodies."""
        return _wiring(left) == _wiring(right) and _pairwise(self._of_attributes, _by_name(left), _by_name(right))

    def _of_attributes(self, left: onnx.AttributeProto, right: onnx.AttributeProto) -> bool:
        if (left.name, left.ref_attr_name) != (right.name, right.ref_attr_name):
            return False
        if left.HasField("t") and right.HasField("t"):
            return self._of_tensors(left.t, right.t)
        # As bytes, so that a NaN equals itself.
        return (left.HasField("g") and right.HasField("g")) or left.SerializeToString() == right.SerializeToString()

    def _of_bodies(self, left: onnx.NodeProto, right: onnx.NodeProto) -> bool:
        return _pairwise(self._of_graphs, *(list(walk.graphs_in(_by_name(each))) for each in (left, right)))

    def _of_graphs(self, left: onnx.GraphProto, right: onnx.GraphProto) -> bool:
        def names(graph: onnx.GraphProto) -> list[list[str]]:
            return [[each.name for each in listed] for listed in (graph.input, graph.output, graph.initializer)]

        return (
            names(left) == names(right)
            and left.sparse_initializer == right.sparse_initializer
            and _pairwise(self._of_tensors, left.initializer, right.initializer)
            and _pairwise(self.of_nodes, left.node, right.node)
        )

    def _of_callees(self, left: onnx.NodeProto, right: onnx.NodeProto) -> bool:
        first, second = self._left.callee(left), self._right.callee(right)
        if first is None or second is None:
            return first is second
        key = walk.function_key(first.domain, first.name, first.overload)
        if key not in self._functions:
            self._functions[key] = (
                (first.input, first.output) == (second.input, second.output)
                and first.attribute_proto == second.attribute_proto
                and _pairwise(self.of_nodes, first.node, second.node)
            )
        return self._functions[key]

    def _of_tensors(self, left: onnx.TensorProto, right: onnx.TensorProto) -> bool:
        if (left.data_type, left.dims, left.string_data) != (right.data_type, right.dims, right.string_data):
            return False
        models = self._left.model, self._right.model
        if _is_external(left) and _is_external(right) and models[0].span_of(left) == models[1].span_of(right):
            return True
        return _digest(models[0], left) == _digest(models[1], right)
