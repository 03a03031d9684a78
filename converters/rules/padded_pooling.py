"""To EmbeddingBag, in another order of terms: the sum or mean of rows that were looked up for a padded batch."""

from dataclasses import dataclass

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, element_readers
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region
from ascend_onnx.converters.rules.readings.lookups import (
    MODES,
    Lookup,
    bag_inputs,
    lookup_of,
    masked_lookup_of,
    reduced_axes,
)
from ascend_onnx.ops.domain.definition import FIRST_FUNCTION_OPSET, Sizes
from ascend_onnx.ops.element_types import DOUBLE, FLOAT


@dataclass(frozen=True)
class Summation:
    """Along the last axis but one, of floats that onnxruntime rounds at every node."""

    node: ir.Node
    terms: ir.Value
    shape: Sizes
    element: int
    keeps_axis: bool


def summation_of(context: Context, node: ir.Node) -> Summation | None:
    facts, terms = context.facts, node.inputs[0]
    shape, element = facts[terms].shape or (), facts[terms].type
    if terms is None or element is None or element not in (FLOAT, DOUBLE) or facts[node.outputs[0]].shape is None:
        return None
    if len(shape) < 3 or reduced_axes(facts, node) not in ([-2], [len(shape) - 2]):
        return None
    return Summation(node, terms, shape, element, bool(facts.attribute(node, "keepdims", 1)))


def _lookup(context: Context, summation: Summation) -> Lookup | None:
    return lookup_of(context, summation.terms, summation.node) or masked_lookup_of(
        context, summation.terms, summation.node
    )


def match(context: Context, summation: Summation) -> Match | None:
    if (lookup := _lookup(context, summation)) is None:
        return None
    bags, element = summation.shape[:-1], summation.element

    def inputs(editor: Editor) -> list[ir.Value]:
        weights = None if lookup.weights is None else editor.tensor(lookup.weights, element)
        return bag_inputs(editor, element, lookup.table, editor.indices(lookup.ids.broadcast(bags)), (), weights)

    return Match(
        Region(summation.node, lookup.nodes),
        "EmbeddingBag",
        element,
        inputs,
        {"mode": int(MODES[summation.node.op_type]), "weighted": int(lookup.weights is not None)},
        epilogue=lambda editor, pooled: editor.unsqueeze(pooled, [len(bags) - 1] * summation.keeps_axis),
        reorders=True,
    )


def _weighs_a_bag(context: Context, value: ir.Value) -> bool:
    products = (node for node in element_readers(context.facts, value) if context.facts.is_a(node, "Mul"))
    readers = filter(None, (context.sole_reader(node.outputs[0]) for node in products))
    summations = (summation_of(context, node) for node in readers if node.op_type in ("ReduceSum", "ReduceMean"))
    return any(each and _lookup(context, each) for each in summations)


def match_total_weight(context: Context, summation: Summation) -> Match | None:
    """A masked mean divides by the sum of the mask, which models first repeat for every column."""
    view = context.facts.view(summation.terms)
    if view is None or view.axes[-1] is not None or summation.shape[-1] == 1:
        return None
    may_pool = "EmbeddingBag" in context.allowed_ops and context.opset >= FIRST_FUNCTION_OPSET
    if not may_pool or not _weighs_a_bag(context, summation.terms):
        return None
    column = view.arranged(range(len(view.shape)), (*view.shape[:-1], 1))
    axis = len(view.shape) - 2  # with a negative one, onnxruntime 1.31 gives an empty tensor the wrong shape
    return Match(
        Region(summation.node),
        "ReduceSum",
        summation.element,
        lambda editor: [editor.tensor(column, summation.element), editor.constant([axis])],
        {"keepdims": int(summation.keeps_axis)},
        domain="",
        epilogue=lambda editor, total: editor.op("Expand", total, editor.size(summation.shape[-1])),
        reorders=True,
    )
