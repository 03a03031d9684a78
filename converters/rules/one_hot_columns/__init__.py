"""To EmbeddingBag, in another order of terms: one-hot encodings of columns that go into a linear model.

Each category's coefficients become a row of a table, and each sample a bag. The linear node stays, for the other
features, the intercepts and the labels. It takes the bag's sums as features, each with the coefficient 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region
from ascend_onnx.converters.rules.one_hot_columns.features import Dense, Encoded, Features, features_of
from ascend_onnx.converters.rules.readings.lookups import bag_inputs
from ascend_onnx.graph.analysis.columns import column_of
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.transfers.contrib import ML
from ascend_onnx.ops.element_types import FLOAT, INT64, STRING, Array

# With fewer features to a column, the encoding is as quick as the look-up.
_LEAST_WIDTH_PER_COLUMN = 16


@dataclass(frozen=True)
class Linear:
    node: ir.Node
    features: Features
    coefficients: Array  # [features, scores]


def _coefficients(facts: Facts, node: ir.Node, width: int) -> Array | None:
    if node.domain != ML:
        matrix, shape = facts.array(facts.view(node.inputs[1]), node.inputs[1]), facts[node.inputs[1]].shape or ()
        is_matrix = matrix is not None and len(shape) == 2 and shape[0] == width
        return np.broadcast_to(matrix, shape) if matrix is not None and is_matrix else None
    listed = np.array(facts.attribute(node, "coefficients", ()), np.float32)
    is_classifier = node.op_type == "LinearClassifier"
    scores = len(facts.attribute(node, "intercepts", ())) if is_classifier else facts.attribute(node, "targets", 1)
    return listed.reshape(scores, width).T if 0 < listed.size == scores * width else None


def linear_of(context: Context, node: ir.Node) -> Linear | None:
    is_matrix = len(context.facts[node.inputs[0]].shape or ()) == 2
    features = features_of(context, node.inputs[0]) if is_matrix else None
    if features is None or not features.nodes:
        return None
    coefficients = _coefficients(context.facts, node, sum(block.width for block in features.blocks))
    # 0 times an infinity is NaN, and so would be 0 times a sum that overflows.
    if coefficients is None or not np.abs(coefficients).sum(dtype=np.float64) < np.finfo(np.float32).max / 2:
        return None
    return Linear(node, features, coefficients)


def _number_columns(editor: Editor, blocks: Sequence[Encoded]) -> ir.Value:
    """One Gather where all the columns come from one matrix of int64s."""
    facts = editor.facts
    matrices, positions = zip(*(column_of(facts, block.column) for block in blocks), strict=True)
    is_uncast = all(_is_uncast(facts, block.column) for block in blocks)
    if len(set(matrices)) > 1 or None in positions or not is_uncast:
        return editor.op("Concat", *(editor.op("Reshape", block.column, [-1, 1]) for block in blocks), axis=1)
    is_whole = positions == tuple(range((facts[matrices[0]].shape or ())[1]))
    return matrices[0] if is_whole else editor.op("Gather", matrices[0], list(positions), axis=1)


def _is_uncast(facts: Facts, value: ir.Value | None) -> bool:
    while value is not None and facts[value].type == INT64 and facts.is_a(node := value.producer(), "Cast", "Identity"):
        value = None if node is None else node.inputs[0]
    return facts[value].type == INT64


class _Table:
    """A row of zeros, and then a row for each category of each column."""

    def __init__(self, blocks: Sequence[Encoded], coefficients: Sequence[Array]) -> None:
        counts = [len(block.categories) for block in blocks]
        self._firsts = dict(zip(blocks, np.cumsum([1, *counts]).tolist(), strict=False))
        self.rows = np.zeros((1 + sum(counts), coefficients[0].shape[1]), np.float32)
        for block, own in zip(blocks, coefficients, strict=True):
            np.add.at(self.rows, self._firsts[block] + block.features, own)

    def _rows_of(self, block: Encoded) -> tuple[list[int], int]:
        """Each category's row, and that of any other value: the zeros, or one that EmbeddingBag rejects."""
        first = self._firsts[block]
        return list(range(first, first + len(block.categories))), 0 if block.allows_unknown else len(self.rows)

    def ids_of_texts(self, editor: Editor, block: Encoded) -> ir.Value:
        rows, other = self._rows_of(block)
        attributes = {"cats_strings": block.categories, "cats_int64s": rows, "default_int64": other}
        return editor.op("Reshape", editor.node("CategoryMapper", [block.column], attributes, ML), [-1, 1])

    def ids_of_numbers(self, editor: Editor, blocks: Sequence[Encoded]) -> ir.Value:
        """Each column has a part of one list: the row for any other number, then one for each number in its range."""
        categories = [np.array(block.categories, np.int64) for block in blocks]
        befores = np.array([[each.min() - 1] for each in categories])
        parts = []
        for block, own, before in zip(blocks, categories, befores, strict=True):
            rows, other = self._rows_of(block)
            parts.append(np.full(own.max() - before + 1, other, np.int64))
            parts[-1][own - before] = rows
        lengths = np.array([[len(each)] for each in parts])
        # Transposed, because onnxruntime is slow to broadcast along a short last axis. So is its Where.
        places = editor.op("Sub", editor.transpose(_number_columns(editor, blocks), [1, 0]), befores)
        in_range = editor.op("And", editor.op("Less", 0, places), editor.op("Less", places, lengths))
        positions = editor.op("Add", editor.op("Mul", places, editor.int64(in_range)), lengths.cumsum(0) - lengths)
        return editor.op("Gather", np.concatenate(parts), editor.transpose(positions, [1, 0]))


def _with_the_rest(editor: Editor, linear: Linear, sums: ir.Value, dense: Sequence[tuple[Dense, Array]]) -> ir.Value:
    node, scores = linear.node, linear.coefficients.shape[1]
    if node.domain != ML and not dense:
        return sums
    others = [editor.op("Reshape", block.value, [-1, block.width]) for block, _ in dense]
    features = editor.op("Concat", sums, *others, axis=1) if others else sums
    coefficients = np.concatenate([np.eye(scores, dtype=np.float32), *(own for _, own in dense)])
    if node.domain != ML:
        return editor.op("MatMul", features, coefficients)
    attributes = {**editor.facts.attributes[node], "coefficients": coefficients.T.ravel().tolist()}
    return editor.node(node.op_type, [features], attributes, ML)


def match(context: Context, linear: Linear) -> Match | None:
    blocks = linear.features.blocks
    split = np.split(linear.coefficients, np.cumsum([block.width for block in blocks])[:-1])
    dense = [(block, own) for block, own in zip(blocks, split, strict=True) if isinstance(block, Dense)]
    encoded = {block: own for block, own in zip(blocks, split, strict=True) if isinstance(block, Encoded)}
    least_width = _LEAST_WIDTH_PER_COLUMN * len(encoded) + linear.coefficients.shape[1]
    if sum(block.width for block in encoded) < least_width:
        return None

    def inputs(editor: Editor) -> list[ir.Value]:
        table = _Table(list(encoded), list(encoded.values()))
        texts = [block for block in encoded if context.facts[block.column].type == STRING]
        numbers = [block for block in encoded if block not in texts]
        ids = [table.ids_of_numbers(editor, numbers)] if numbers else []
        ids += [table.ids_of_texts(editor, block) for block in texts]
        bags = editor.op("Concat", *ids, axis=1) if len(ids) > 1 else ids[0]
        return bag_inputs(editor, FLOAT, editor.constant(table.rows), bags, (), None)

    return Match(
        Region(linear.node, linear.features.nodes),
        "EmbeddingBag",
        FLOAT,
        inputs,
        epilogue=lambda editor, sums: _with_the_rest(editor, linear, sums, dense),
        reorders=True,
    )
