"""Drops the Expand that spreads a mean's counts over the features. Div broadcasts them itself."""

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region
from ascend_onnx.graph.analysis.views import Tensor
from ascend_onnx.ops.domain.definition import DOMAIN
from ascend_onnx.ops.domain.registry import BY_NODE_TYPE
from ascend_onnx.ops.element_types import DOUBLE, FLOAT

_REDUCTIONS = ("IndexReduce", "GatherReduce", "EdgeReduce")


def match(context: Context, node: ir.Node) -> Match | None:
    facts, (sums, counts) = context.facts, node.inputs
    assert sums is not None
    scatter, expand = sums.producer(), facts.maker(counts, "Expand")
    if scatter is None or scatter.domain != DOMAIN or BY_NODE_TYPE[scatter.op_type].name not in _REDUCTIONS:
        return None
    shape, view, element = facts[sums].shape, facts.plain_view(counts), facts[sums].type
    if expand is None or expand in context.excluded or view is None or not isinstance(view.source, Tensor):
        return None
    if shape is None or len(shape) != len(view.shape) or element not in (FLOAT, DOUBLE) or view.source.value is counts:
        return None
    repeated = [axis for axis, size in enumerate(view.shape) if view.axes[axis] is None and size != 1]
    if not repeated or any(view.shape[axis] != shape[axis] for axis in repeated):
        return None

    def inputs(editor: Editor) -> list[ir.Value]:
        return [sums, editor.compact(facts.current(view), element)]

    return Match(Region(node), "Div", element, inputs, domain="")
