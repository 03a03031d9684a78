"""The columns of a table of inputs, and the categories that a model's encoders know for them."""

from typing import Any, NamedTuple

import onnx_ir as ir

from ascend_onnx.graph.analysis.addressing import plain_gather_axis
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.graph.analysis.transfers.contrib import ML

_CATEGORY_LISTS = ("cats_int64s", "cats_strings", "keys_int64s", "keys_strings", "keys_floats")


class Column(NamedTuple):
    matrix: ir.Value
    position: int | None  # None: all of it


def is_ml(facts: Facts, node: ir.Node | None, *op_types: str) -> bool:
    return node is not None and node.domain == ML and node.op_type in op_types and node in facts.attributes


def column_of(facts: Facts, value: ir.Value) -> Column:
    """The matrix that the value is one column of, whatever Casts lie between."""
    while (node := value.producer()) is not None and facts.is_a(node, "Cast", "Identity") and node.inputs[0]:
        value = node.inputs[0]
    if node is not None and (plain_gather_axis(facts, node) == 1 or is_ml(facts, node, "ArrayFeatureExtractor")):
        matrix, position = node.inputs[0], facts.number(node.inputs[1])
        shape = facts[matrix].shape or ()
        if matrix and len(shape) == 2 and is_static(position) and is_static(shape[1]) and 0 <= position < shape[1]:
            return Column(matrix, position)
    return Column(value, None)


def known_categories(facts: Facts, graph: ir.Graph) -> dict[Column, list[Any]]:
    found: dict[Column, list[Any]] = {}
    for node in graph:
        if is_ml(facts, node, "OneHotEncoder", "LabelEncoder") and node.inputs[0] is not None:
            lists = (facts.attribute(node, name) for name in _CATEGORY_LISTS)
            if categories := next(filter(None, lists), None):
                found.setdefault(column_of(facts, node.inputs[0]), list(categories))
    return found
