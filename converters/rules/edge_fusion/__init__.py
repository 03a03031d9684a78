"""To EdgeReduce and EdgeMap: gathers, the exact steps after them, and the scatter or sum that takes the result."""

import math
from contextlib import suppress
from dataclasses import replace

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region
from ascend_onnx.converters.rules.edge_fusion.edges import EdgeReader, EdgeWork
from ascend_onnx.converters.rules.readings.edge_steps import CUTS, UNARY, check_width, row_of, seen_as
from ascend_onnx.converters.rules.readings.edge_terms import (
    Applied,
    Row,
    RowSource,
    Term,
    program_for,
    reshaped,
    unreshaped,
)
from ascend_onnx.converters.rules.readings.writes import Write
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.graph.analysis.transfers.step import Step, Unknown
from ascend_onnx.graph.analysis.views import View
from ascend_onnx.ops.domain.definition import FIRST_FUNCTION_OPSET, Size, Spelling
from ascend_onnx.ops.domain.edge_programs import ARITHMETIC
from ascend_onnx.ops.element_types import FLOAT

LAST_STEPS = tuple(each for each in (*ARITHMETIC, *UNARY, *CUTS, "Concat") if each != "Split")
# With fewer elements in all, reading the program costs more than fusing saves.
_LEAST_ELEMENTS = 4096


def _is_tiny(count: Size, row: Row) -> bool:
    return is_static(count) and count * math.prod(row) < _LEAST_ELEMENTS


def _if_permitted(context: Context, match: Match) -> Match | None:
    """The match, or None if it is not allowed here. Declining would keep simpler rules from trying the node."""
    with suppress(Declined):
        context.permit(match.op, FLOAT, match.attributes)
        return match if context.opset >= FIRST_FUNCTION_OPSET else None
    return None


def _reduction(context: Context, write: Write, edges: EdgeWork, count: Size | None) -> Match | None:
    """`count` is the number of rows that the program gives. None: one, for all edges."""
    assert isinstance(edges.term, Applied)
    slicing, row, (program, drafts) = write.slicing, edges.term.row, program_for(edges.term)

    def operands(editor: Editor) -> list[ir.Value]:
        editor.require_equal(*edges.must_equal)
        # The kernel compares the program's shape with the data's and the index's.
        for axis, size in zip(write.order[1:], row, strict=True):
            editor.equalities.give(slicing.data[axis], size)
        if count is not None:
            editor.equalities.give(editor.built_size(slicing.index, slicing.long_picks[0]), count)
        return list(map(editor.value, drafts))

    scatter = write.as_match("EdgeReduce", operands)
    attributes = {name: value for name, value in scatter.attributes.items() if name != "dim"}
    attributes |= {"program": program, "broadcast": int(count is None)}
    region = replace(scatter.region, feeders=edges.nodes)
    return _if_permitted(context, replace(scatter, region=region, attributes=attributes))


def _messages(write: Write) -> View | None:
    """The updates, if they are rows that are reduced along axis 0."""
    slicing = write.slicing
    if write.reduction == "none" or write.element != FLOAT or write.dim != 0:
        return None
    if len(slicing.long_picks) != 1 or slicing.batched:
        return None
    messages = write.updates.arranged(slicing.grid_order(write.order, slicing.long_picks))
    row = messages.shape[1:]
    if not all(map(is_static, row)) or _is_tiny(messages.shape[0], row):
        return None
    with suppress(Declined):
        check_width(row)
        return messages
    return None


def _is_weighted_gather(term: Term) -> bool:
    factors = term.reads if isinstance(term, Applied) and term.op == "Mul" else (term,)
    steps = [each for each in map(unreshaped, factors) if isinstance(each, Applied)]
    return len(steps) == 1 and steps[0].op == "Gather" and isinstance(steps[0].reads[0], RowSource)


def match_reduce(context: Context, write: Write, *, also_simple: bool = True) -> Match | None:
    if (messages := _messages(write)) is None:
        return None
    row = messages.shape[1:]
    if messages.uniform:
        single = messages.arranged([None] * len(messages.shape))
        value = RowSource(lambda editor: editor.tensor(single, FLOAT), (1,) * len(row))
        return _reduction(context, write, EdgeWork(Applied("Expand", (value,), row, row)), None)
    step = seen_as(messages)
    if step is None or context.facts[step.reads[0]].type != FLOAT:
        return None
    edges = EdgeReader(context, write.slicing.node).apply(step)
    result = unreshaped(edges.term)
    if isinstance(result, RowSource) or (_is_weighted_gather(result) and not also_simple):
        return None
    return _reduction(context, write, edges, messages.source.shape[0])


def match_reduce_unless_simple(context: Context, write: Write) -> Match | None:
    """As `match_reduce`, but leaves the simple cases to GatherReduce, which is faster on them."""
    return match_reduce(context, write, also_simple=False)


def _map(context: Context, node: ir.Node, edges: EdgeWork) -> Match | None:
    term, shape = edges.term, context.facts[node.inputs[0] if node.op_type == "ReduceSum" else node.outputs[0]].shape
    assert shape is not None
    if not isinstance(term, Applied) or not term.gathers or not edges.saves_a_tensor or _is_tiny(shape[0], shape[1:]):
        return None
    program, drafts = program_for(term)

    def operands(editor: Editor) -> list[ir.Value]:
        editor.require_equal(*edges.must_equal)
        return list(map(editor.value, drafts))

    region = Region(node, tuple(each for each in edges.nodes if each is not node))
    attributes = {"program": program, "spelling": int(Spelling.ELEMENTS)}
    match = Match(region, "EdgeMap", FLOAT, operands, attributes, reorders=node.op_type == "ReduceSum")
    return _if_permitted(context, match)


def match_map(context: Context, node: ir.Node) -> Match | None:
    reader, result = EdgeReader(context, node), node.outputs[0]
    step = reader.step(result)
    if step is None or step.node is None or not step.reads or reader.is_passed_on_once(result):
        return None
    edges = reader.apply(step)
    return None if reader.can_vanish(result, edges.term) else _map(context, node, edges)


def match_sum(context: Context, node: ir.Node) -> Match | None:
    facts, terms = context.facts, node.inputs[0]
    assert terms is not None
    try:
        row, kept = row_of(facts, terms), row_of(facts, node.outputs[0])
        axes = Step(facts, node).integers(1, "axes")
    except (Declined, Unknown):
        return None
    if not row or axes not in ([-1], [len(row)]):
        return None
    edges = EdgeReader(context, node).read(terms)
    total = reshaped(Applied("ReduceSum", (edges.term,), row[:-1], (len(row),)), kept)
    return _map(context, node, replace(edges, term=total))
