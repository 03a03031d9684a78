"""Keeps float16 rounding where onnxruntime puts it.

On the CPU it computes most float16 operators in float32, and does not round between two of them. It does the same
with a node that has a float16 kernel but stands alone between such operators. So one node in place of several could
lose a rounding, and a function body in place of one node could add one.
"""

from collections.abc import Sequence

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined, element_readers
from ascend_onnx.graph.analysis.addressing import GATHERS, SCATTERS
from ascend_onnx.ops.domain.definition import DOMAIN

FLOAT16 = ir.DataType.FLOAT16

_HAVE_KERNELS = frozenset(
    {
        *("Cast", "CastLike", "Concat", "ConstantOfShape", "Expand", "Flatten", "Identity", "Reshape", "Shape"),
        *("Slice", "Split", "Squeeze", "Transpose", "Unsqueeze", "If", "Loop", "Scan", *GATHERS, *SCATTERS),
    }
)
_RUN_WIDENED = frozenset(
    {
        *("Add", "Sub", "Mul", "Div", "Neg", "Pow", "Sqrt", "Exp", "Log", "Erf", "Tanh", "Sigmoid", "Relu"),
        *("Softmax", "MatMul", "Gemm", "Conv", "Where", "ReduceSum", "ReduceMean", "OneHot"),
    }
)
_MOST_MOVES = 64
_REASON = "onnxruntime may pass these float16 values on without rounding them, and a new node would round them"


def _rounds(node: ir.Node) -> bool:
    return node.domain == DOMAIN or (node.domain == "" and node.op_type in _HAVE_KERNELS)


def _halves(context: Context, values: Sequence[ir.Value | None]) -> list[ir.Value]:
    return [each for each in values if each is not None and context.facts[each].type == FLOAT16]


def _is_exact(context: Context, value: ir.Value) -> bool:
    """Whether the value surely holds only float16 numbers, even where onnxruntime computes in float32."""
    if context.facts[value].stored is not None:
        return True
    producer = value.producer()
    return value.graph not in context.function_graphs if producer is None else producer.op_type == "Constant"


def is_only_moved(context: Context, value: ir.Value | None) -> bool:
    """Whether the value's elements come unchanged from values that are exact. Long chains count as not."""
    pending, visits = [value], 0
    while pending and visits < _MOST_MOVES:
        each, visits = pending.pop(), visits + 1
        if each is None or _is_exact(context, each):
            continue
        if (
            node := context.facts.maker(each, *_HAVE_KERNELS - {"Cast", "CastLike", "If", "Loop", "Scan", *SCATTERS})
        ) is None:
            return False
        pending += _halves(context, node.inputs)
    return not pending


def can_absorb(context: Context, node: ir.Node) -> bool:
    """Whether the node can become part of a new node that rounds to float16.

    onnxruntime may run it in float32 today. Its own result must be exact in float16, and no reader may be left with
    only float16 neighbours, because that reader would then start to round its other inputs.
    """
    output = node.outputs[0]
    if _rounds(node) or context.facts[output].type != FLOAT16:
        return True
    if output.is_graph_output() and output.graph in context.function_graphs:
        return False
    return all(
        context.facts.is_a(reader, *_RUN_WIDENED)
        or all(each is output or _is_exact(context, each) for each in _halves(context, reader.inputs))
        for reader in element_readers(context.facts, output)
    )


def check_passes_through(context: Context, data: ir.Value, last: ir.Node) -> None:
    """Declines if nodes that only move data may be passing on float32 precision, which the new node would lose."""
    if _halves(context, [data]) and not _rounds(last) and not (_is_exact(context, data) and can_absorb(context, last)):
        raise Declined(_REASON)


def runs_widened(context: Context, node: ir.Node, followers: Sequence[ir.Node]) -> bool:
    """Whether the new node must run in float32, between Casts, as the old one does. Declines if that is unclear."""
    output, inexact = node.outputs[0], [each for each in _halves(context, node.inputs) if not _is_exact(context, each)]
    if not _rounds(node):
        if inexact or not can_absorb(context, node):
            raise Declined(_REASON)
        return False
    producers = [each.producer() if each.graph is node.graph else None for each in inexact]
    neighbours = [*producers, *(use.node if use.node.graph is node.graph else None for use in output.uses())]
    at_boundary = output.is_graph_output() and node.graph not in context.function_graphs
    if not inexact or at_boundary or any(each is not None and _rounds(each) for each in neighbours):
        return False
    if followers or output.is_graph_output() or not all(context.facts.is_a(each, *_RUN_WIDENED) for each in neighbours):
        raise Declined(_REASON)
    return True


def may_stand_alone(context: Context, inputs: Sequence[ir.Value], output: ir.Value, *, rounds: bool) -> bool:
    """Whether onnxruntime might run the new node in float32 like its neighbours, although it must round."""
    at_boundary = output.is_graph_output() and output.graph not in context.function_graphs
    return (
        context.facts[output].type == FLOAT16
        and not at_boundary
        and (rounds or not all(_is_exact(context, each) for each in inputs))
    )
