"""Keeps what onnxruntime infers of the outputs of Loop and Scan bodies, which it needs in order to run them.

A Loop that runs zero times gives each stacked output the shape inferred for the body's, with 0 for every size that
inference could not tell. So a rewrite must neither hide a size from it nor reveal one. A Scan fails unless the rank of
each of its body's outputs is known.
"""

import math
from collections import ChainMap, defaultdict

import onnx
import onnx_ir as ir
from google.protobuf.message import EncodeError

from ascend_onnx.graph import walk
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import MAX_ITEMS, Facts
from ascend_onnx.graph.analysis.transfers.inference import schema_for
from ascend_onnx.graph.io import roundtrip
from ascend_onnx.ops.domain.definition import Sizes

_REASONS = {
    "Loop": "it feeds a Loop's stacked output, whose shape after zero iterations depends on what onnxruntime infers: "
    "declare that output's sizes in the Loop's body",
    "Scan": "it feeds an output of a Scan's body, whose rank onnxruntime must infer: declare that output's shape",
}


def watched_outputs(model: ir.Model) -> dict[ir.Value, ir.Node]:
    """The bodies' outputs whose inferred shapes matter, each with its Loop or Scan."""
    found: dict[ir.Value, ir.Node] = {}
    for node in structure.all_nodes(model):
        if node.domain == "" and node.op_type in _REASONS:
            # A Loop's stacked outputs come after its condition and the carried values.
            first = max(len(node.inputs), 2) - 1 if node.op_type == "Loop" else 0
            found |= {value: node for body in structure.subgraphs(node) for value in body.outputs[first:]}
    return found


def _surely_runs(facts: Facts, loop: ir.Node) -> bool:
    """The trip count and the first condition are each absent, or a constant above 0."""
    known = [facts[value].items for value in loop.inputs[:2] if value is not None]
    numbers = [items.item() if items is not None and items.size == 1 else None for items in known]
    return all(isinstance(each, int) and each > 0 for each in numbers)


def _is_known(size: int | ir.SymbolicDim) -> bool:
    return isinstance(size, int) and size >= 0


def _needs_inference(facts: Facts, value: ir.Value, owner: ir.Node) -> bool:
    if owner.op_type == "Scan":
        return value.shape is None
    return not _surely_runs(facts, owner) and (value.shape is None or not all(map(_is_known, value.shape)))


def _small_constants(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    found = {each.name: each for each in graph.initializer}
    for node in (each for each in graph.node if (each.domain, each.op_type) == ("", "Constant")):
        found |= {name: each.t for name in node.output for each in node.attribute if each.name == "value"}
    return {name: each for name, each in found.items() if math.prod(each.dims) <= MAX_ITEMS}


def _lend_constants(graph: onnx.GraphProto, outer: ChainMap[str, onnx.TensorProto | None]) -> None:
    """Copies constants into the bodies that read them. onnxruntime's inference sees outer ones, and onnx's does not."""
    # An input hides an outer constant, and may override an initializer.
    visible = outer.new_child({**_small_constants(graph), **{each.name: None for each in graph.input}})
    for name in {name for node in graph.node for name in node.input} - visible.maps[0].keys():
        if (tensor := visible.get(name)) is not None:
            graph.initializer.append(tensor)
            graph.initializer[-1].name = name
    for body in (each for node in graph.node for each in walk.graphs_in(node.attribute)):
        _lend_constants(body, visible)


def _inferred_shapes(model: ir.Model) -> dict[ir.Value, ir.Shape | None]:
    """What onnx infers of each watched output, which onnxruntime knows too."""
    try:
        with roundtrip.quiet():
            proto = ir.serde.serialize_model(model)
            _lend_constants(proto.graph, ChainMap())
            inferred = ir.serde.deserialize_model(onnx.shape_inference.infer_shapes(proto))
    except (
        onnx.shape_inference.InferenceError,
        onnx.checker.ValidationError,
        ir.serde.SerdeError,
        EncodeError,
        ValueError,
    ):
        inferred = model  # only what is declared, then
    return {value: twin.shape for value, twin in zip(watched_outputs(model), watched_outputs(inferred), strict=True)}


def _leaves_nothing_to_reveal(model: ir.Model, facts: Facts, value: ir.Value, inferred: ir.Shape) -> bool:
    """Whether a rewrite could teach shape inference nothing new: each size is known already, or never can be."""
    own = dict(enumerate(facts[value].shape or ()))
    return all(
        _is_known(size) or (axis in own and facts.follows_inputs(own[axis], model.graph))
        for axis, size in enumerate(inferred)
    )


def _where_onnxruntime_infers_less(model: ir.Model) -> set[ir.Value]:
    """Where an operator has no shape rule of its own, onnx infers through its function body. onnxruntime does not."""

    def has_no_rule(node: ir.Node) -> bool:
        schema = schema_for(node.op_type, node.domain, model.opset_imports.get(node.domain, 0))
        return schema is not None and not schema.has_type_and_shape_inference_function

    nodes = filter(has_no_rule, structure.all_nodes(model))
    return structure.downstream(model, [value for node in nodes for value in node.outputs])


def _shape_to_keep(
    model: ir.Model, facts: Facts, value: ir.Value, inferred: ir.Shape | None, owner: ir.Node
) -> ir.Shape | None:
    """The shape to declare for a body's output. None if declaring any might change what the model returns."""
    if value.type is None and not facts[value].type:  # a shape is stored as a part of the type
        return None
    if owner.op_type == "Scan":
        own = facts[value].shape
        return ir.Shape([None] * len(own)) if inferred is None and own is not None else inferred
    if inferred is None:
        return None
    return inferred if _leaves_nothing_to_reveal(model, facts, value, inferred) else None


class BodyShapes:
    """Made before the first rewrite. `frozen` has the nodes that must stay as they are, each with the reason."""

    def __init__(self, model: ir.Model, facts: Facts) -> None:
        self._watched = watched_outputs(model)
        self._elements = {value: facts[value].type for value in self._watched}
        owners = {value: node for value, node in self._watched.items() if _needs_inference(facts, value, node)}
        inferred = _inferred_shapes(model) if owners else {}
        doubtful = _where_onnxruntime_infers_less(model) if owners else set()
        self._shapes: dict[ir.Value, ir.Shape] = {}
        unsafe: dict[str, list[ir.Value]] = defaultdict(list)
        for value, owner in owners.items():
            found = None if owner.op_type == "Loop" and value in doubtful else inferred[value]
            if (shape := _shape_to_keep(model, facts, value, found, owner)) is not None:
                self._shapes[value] = shape
            else:
                unsafe[_REASONS[owner.op_type]].append(value)
        self.frozen = {
            node: reason
            for reason, values in unsafe.items()
            for value in structure.upstream(model, values)
            if (node := value.producer()) is not None
        }

    def row_shapes(self) -> dict[ir.Value, Sizes]:
        """What is inferred or declared of each watched output, with None for an unknown size."""
        shapes = {value: self._shapes.get(value, value.shape) for value in self._watched}
        return {
            value: tuple(size if _is_known(size) else None for size in shape)
            for value, shape in shapes.items()
            if shape is not None
        }

    def declare(self) -> None:
        """Writes down what inference found in the original, since it cannot see through the new nodes."""
        for value, shape in self._shapes.items():
            declared = dict(enumerate(value.shape or ()))
            value.type = value.type or ir.TensorType(ir.DataType(self._elements[value] or 0))
            value.shape = ir.Shape(size if _is_known(size) else declared.get(at) for at, size in enumerate(shape))
