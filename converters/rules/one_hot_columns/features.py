"""Reads the input of a linear model as blocks of features, of which some are one-hot encodings of a column."""

from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.graph.analysis.addressing import plain_gather_axis
from ascend_onnx.graph.analysis.columns import is_ml
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.ops.element_types import FLOAT, INT64, STRING, Array

_MAX_DEPTH = 16
# Integer categories get a table with an entry for every number between them.
_MOST_NUMBERS = 1 << 17
_LARGEST_CATEGORY = 1 << 62


@dataclass(frozen=True)
class Dense:
    value: ir.Value
    width: int


@dataclass(frozen=True, eq=False)
class Encoded:
    column: ir.Value
    categories: list[int] | list[str]
    features: Array  # the category of each, by its place in the list
    allows_unknown: bool

    @property
    def width(self) -> int:
        return len(self.features)


@dataclass(frozen=True)
class Features:
    blocks: tuple[Dense | Encoded, ...]
    nodes: tuple[ir.Node, ...] = ()


def _width(facts: Facts, value: ir.Value | None) -> int | None:
    """None unless the value is one row of floats for each sample, with perhaps axes of size 1 between."""
    shape = facts[value].shape or ()
    is_rows = facts[value].type == FLOAT and len(shape) >= 2 and set(shape[1:-1]) <= {1} and is_static(shape[-1])
    return shape[-1] if is_rows else None


def _encoded(facts: Facts, node: ir.Node) -> Encoded | None:
    column, element = node.inputs[0], facts[node.inputs[0]].type
    categories = list(facts.attribute(node, "cats_strings" if element == STRING else "cats_int64s", ()))
    if column is None or element not in (STRING, INT64) or not 0 < len(categories) == len(set(categories)):
        return None
    if element == STRING and not all(isinstance(each, str) for each in categories):
        return None
    if element == INT64 and (
        np.ptp(np.array(categories, object)) > _MOST_NUMBERS or abs(categories[0]) > _LARGEST_CATEGORY
    ):
        return None
    return Encoded(column, categories, np.arange(len(categories)), bool(facts.attribute(node, "zeros", 1)))


def _selected(facts: Facts, node: ir.Node, inner: Features) -> Features | None:
    """scikit-learn drops a category by gathering the others."""
    (block, *others), kept = inner.blocks, facts.array(facts.view(node.inputs[1]), node.inputs[1])
    if others or not isinstance(block, Encoded) or kept is None or kept.shape != facts[node.inputs[1]].shape:
        return None
    if kept.ndim != 1 or not ((kept >= -block.width) & (kept < block.width)).all():
        return None
    return Features((replace(block, features=block.features[kept]),), inner.nodes)


def _taken_apart(context: Context, node: ir.Node, depth: int) -> Features | None:
    facts, rank = context.facts, len(context.facts[node.outputs[0]].shape or ())
    if is_ml(facts, node, "OneHotEncoder"):
        block = _encoded(facts, node)
        return None if block is None else Features((block,))
    if facts.is_a(node, "Concat") and facts.attribute(node, "axis") in (-1, rank - 1):
        parts = [each for value in node.inputs if (each := features_of(context, value, depth + 1))]
        if len(parts) < len(node.inputs):
            return None
        return Features(
            *(tuple(each for part in parts for each in getattr(part, name)) for name in ("blocks", "nodes"))
        )
    if facts.is_a(node, "Reshape", "Flatten", "Squeeze", "Identity", "Cast"):
        keeps_rows = _width(facts, node.inputs[0]) == _width(facts, node.outputs[0])
        return features_of(context, node.inputs[0], depth + 1) if keeps_rows else None
    if plain_gather_axis(facts, node) == rank - 1 and (inner := features_of(context, node.inputs[0], depth + 1)):
        return _selected(facts, node, inner)
    return None


def features_of(context: Context, value: ir.Value | None, depth: int = 0) -> Features | None:
    """The value's features, column by column. A part that other nodes read too is kept whole."""
    if value is None or not (width := _width(context.facts, value)):
        return None
    node = value.producer()
    is_free = not value.is_graph_output() and [use.node.graph for use in value.uses()] == [value.graph]
    if node is not None and is_free and node not in context.excluded and depth < _MAX_DEPTH:
        found = _taken_apart(context, node, depth)
        if found is not None and any(isinstance(block, Encoded) for block in found.blocks):
            return replace(found, nodes=(*found.nodes, node))
    return Features((Dense(value, width),))
