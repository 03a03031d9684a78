"""Reads one node as a step of an edge program: one that gives the same bits, on a row for each edge."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.rules.readings.edge_terms import Applied, Row, RowSource, Term, cut, expanded, reshaped
from ascend_onnx.converters.rules.readings.slicing import Pairs, slicing_of
from ascend_onnx.converters.rules.readings.spans import WHOLE, spans_taken
from ascend_onnx.graph.analysis.addressing import GATHERS, Unreadable, plain_gather_axis
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.graph.analysis.views import Tensor, View
from ascend_onnx.ops.domain.edge_programs import ARITHMETIC
from ascend_onnx.ops.element_types import FLOAT

# In elements. onnxruntime's loops over whole tensors are faster on shorter rows, and longer ones overrun the cache.
LEAST_ROW, _MOST_ROW = 8, 8192

UNARY = ("Neg", "Abs", "Relu", "LeakyRelu", "Clip", "Min", "Max", "Pow")
CUTS = ("Slice", "Split", "Gather")


@dataclass(frozen=True)
class EdgeStep:
    node: ir.Node | None  # None where the rows are only seen in another shape
    reads: tuple[ir.Value, ...]  # the inputs that have a row for each edge
    apply: Callable[..., Term]  # to the terms of those
    must_equal: Pairs = ()
    is_cut: bool = False


@dataclass(frozen=True)
class _Given:
    """Drafts are told apart by equality, so that a value that is read twice is one operand."""

    value: ir.Value

    def __call__(self, editor: Editor) -> ir.Value:
        return self.value


@dataclass(frozen=True)
class _Index:
    view: View

    def __call__(self, editor: Editor) -> ir.Value:
        return editor.indices(self.view)


def _number(number: float) -> RowSource:
    return RowSource(lambda editor: editor.constant(np.array(number, np.float32)), (), is_shared=True)


def row_of(facts: Facts, value: ir.Value | None) -> Row:
    fact = facts[value]
    if fact.type != FLOAT:
        raise Declined("only float32 is fused")
    if not fact.shape or not all(is_static(size) and size > 0 for size in fact.shape[1:]):
        raise Declined("only rows whose sizes the model fixes are fused")
    return fact.shape[1:]


def operand_for(facts: Facts, value: ir.Value) -> RowSource:
    return RowSource(_Given(value), row_of(facts, value))


def check_width(row: Row) -> None:
    if not LEAST_ROW <= math.prod(row) <= _MOST_ROW:
        raise Declined(f"only rows of {LEAST_ROW} to {_MOST_ROW} elements gain, and it has {math.prod(row)}")


def seen_as(view: View) -> EdgeStep | None:
    """The step from a view's source to the view, if that keeps each edge's row apart and in order."""
    source, used = view.source, [axis for axis in view.axes if axis is not None]
    if not isinstance(source, Tensor) or view.axes[:1] != (0,) or view.stretches(0) or used != sorted(used):
        return None
    row = view.shape[1:]
    if not all(is_static(size) and size > 0 for size in (*row, *source.shape[1:])):
        return None
    own = tuple(1 if axis is None else source.shape[axis] for axis in view.axes[1:])
    if any(size not in (1, wanted) for size, wanted in zip(own, row, strict=True)):
        return None
    must_equal = tuple(sorted(view.assumes, key=str))
    return EdgeStep(None, (source.value,), lambda term: expanded(reshaped(term, own), row), must_equal)


def _gather(context: Context, node: ir.Node, row: Row) -> EdgeStep:
    facts, (table, indices) = context.facts, node.inputs
    assert table is not None
    index, must_equal = facts.view(indices), Pairs()
    if node.domain == "":
        slicing = slicing_of(context, node)
        order = [along for _, along in sorted(slicing.whole.items()) if along is not None]
        takes_rows = slicing.dim == 0 and not slicing.batched and order == sorted(order)
        index = slicing.index.arranged([0]) if takes_rows and slicing.long_picks == [0] else None
        must_equal = slicing.must_equal
    if index is None or len(index.shape) != 1:
        raise Declined("only gathers of whole rows along axis 0, by one list of indices, are fused")
    if math.prod(row_of(facts, table)) != math.prod(row):
        raise Declined("its shapes do not fit")
    # Where the table repeats another, the gathered rows are repeated instead.
    repetition = seen_as(facts.current(view)) if (view := facts[table].view) is not None else None
    rows = operand_for(facts, repetition.reads[0] if repetition else table)
    gathered: Term = Applied("Gather", (rows, RowSource(_Index(index), ())), rows.row)
    if repetition:
        gathered, must_equal = repetition.apply(gathered), must_equal + repetition.must_equal
    return EdgeStep(node, (), partial(reshaped, gathered, row), must_equal)


def _arithmetic(facts: Facts, node: ir.Node, row: Row) -> EdgeStep | None:
    reads, shared = list[ir.Value](), dict[int, RowSource]()
    for at, value in enumerate(node.inputs):
        shape = facts[value].shape
        if value is None or shape is None or facts[value].type != FLOAT:
            return None
        is_per_edge = len(shape) > len(row) and shape[0] != 1
        pairs = zip(reversed(shape), reversed(row), strict=False)
        if any(size not in (1, wanted) for size, wanted in pairs):
            return None
        if is_per_edge:
            reads.append(value)
        else:
            shared[at] = RowSource(_Given(value), shape, is_shared=True)

    def apply(*terms: Term) -> Term:
        remaining = iter(terms)
        return Applied(node.op_type, tuple(shared.get(at) or next(remaining) for at in range(2)), row)

    return EdgeStep(node, tuple(reads), apply)


def _constants(facts: Facts, node: ir.Node, value: ir.Value) -> list[float] | None:
    """The node's other inputs, if each is one number."""
    others = [each for each in node.inputs if each is not value]
    arrays = [facts.scalar(each) if facts[each].static_size == 1 else None for each in others]
    numbers = [float(array) for array in arrays if array is not None and not np.isnan(array)]
    return numbers if len(numbers) == len(node.inputs) - 1 else None


def _unary(facts: Facts, node: ir.Node, row: Row) -> EdgeStep | None:
    value = node.inputs[int(node.op_type in ("Min", "Max") and len(node.inputs) == 2 and facts[node.inputs[0]].fixed)]
    if value is None or facts[value].shape != facts[node.outputs[0]].shape or facts[value].type != FLOAT:
        return None

    def step(op: str, *bounds: float, numbers: tuple[Any, ...] = ()) -> EdgeStep:
        return EdgeStep(node, (value,), lambda term: Applied(op, (term, *map(_number, bounds)), row, numbers))

    match node.op_type, _constants(facts, node, value):
        case "Neg" | "Abs" | "Relu", []:
            return step(node.op_type)
        case "LeakyRelu", []:
            alpha = np.float32(facts.attribute(node, "alpha", 0.01))
            slope = float(str(alpha))  # the shortest text
            return step("LeakyRelu", numbers=(slope,)) if math.isfinite(slope) and np.float32(slope) == alpha else None
        case "Pow", [2]:
            return EdgeStep(node, (value,), lambda term: Applied("Mul", (term, term), row))
        case "Clip", [low, high]:
            return step("Clip", low, high)
        # Which of two zeros onnxruntime's Min and Max pick depends on their place in the tensor.
        case "Max", [low] if low:
            return step("Clip", low, math.inf)
        case "Min", [high] if high:
            return step("Clip", -math.inf, high)
    return None


def _concat(facts: Facts, node: ir.Node, row: Row) -> EdgeStep | None:
    axis = facts.attribute(node, "axis", 1) % (len(row) + 1)
    parts = tuple(each for each in node.inputs if each is not None)
    others = {tuple(size for at, size in enumerate(row_of(facts, each), 1) if at != axis) for each in parts}
    if axis == 0 or len(others) > 1 or any(len(row_of(facts, each)) != len(row) for each in parts):
        return None
    return EdgeStep(node, parts, lambda *terms: Applied("Concat", terms, row, (axis,)))


def _ranges_cut(facts: Facts, node: ir.Node, value: ir.Value) -> dict[int, tuple[int, int]] | None:
    """The start and end on each axis that the node cuts to give this value."""
    shape = facts[node.inputs[0]].shape or ()
    if node.op_type == "Split":
        axis = facts.attribute(node, "axis", 0) % len(shape)
        lengths = [row_of(facts, each)[axis - 1] for each in node.outputs] if axis else []
        at = node.outputs.index(value)
        return {axis: (sum(lengths[:at]), sum(lengths[: at + 1]))} if axis and sum(lengths) == shape[axis] else None
    if (taken := spans_taken(facts, node)) is None:
        return None
    spans = {axis: span for axis, span in taken[0].items() if span != WHOLE}
    is_plain = all(is_static(span.start) and is_static(span.end) and span.step == 1 for span in spans.values())
    if 0 in taken[0] and (0 in spans or taken[1] == 0):
        return None
    return {axis: (span.start, span.end) for axis, span in spans.items()} if is_plain else None


def _cut(facts: Facts, node: ir.Node, value: ir.Value, row: Row) -> EdgeStep | None:
    whole = node.inputs[0]
    assert whole is not None
    rank = 1 + len(row_of(facts, whole))
    if (ranges := _ranges_cut(facts, node, value)) is None:
        return None

    def apply(term: Term) -> Term:
        for axis, (start, end) in ranges.items():
            term = cut(term, axis - rank, start, end)
        return reshaped(term, row)

    return EdgeStep(node, (whole,), apply, is_cut=True)


def _reshape(facts: Facts, node: ir.Node, row: Row) -> EdgeStep | None:
    given = node.inputs[0]
    assert given is not None
    keeps_edges = (facts[given].shape or ())[:1] == (facts[node.outputs[0]].shape or ())[:1]
    fits = keeps_edges and math.prod(row_of(facts, given)) == math.prod(row)
    return EdgeStep(None, (given,), partial(reshaped, row=row)) if fits else None


def _own_step(context: Context, node: ir.Node, value: ir.Value, row: Row) -> EdgeStep | None:
    facts = context.facts
    takes_one_slice = facts.is_a(node, "Gather") and facts[node.inputs[1]].shape == ()
    if not takes_one_slice and (facts.is_a(node, *GATHERS) or plain_gather_axis(facts, node) == 0):
        return _gather(context, node, row)
    if facts.is_a(node, *CUTS):
        return _cut(facts, node, value, row)
    for op_types, read in (
        (ARITHMETIC, _arithmetic),
        (UNARY, _unary),
        (("Concat",), _concat),
        (("Reshape", "Flatten"), _reshape),
    ):
        if facts.is_a(node, *op_types):
            return read(facts, node, row)
    return None


def step_of(context: Context, value: ir.Value) -> EdgeStep:
    """The step that gives the value. Raises `Declined` where there is none."""
    facts, node = context.facts, value.producer()
    row, view = row_of(facts, value), facts[value].view
    if node is None or facts[value].fixed or (facts[value].shape or ())[0] == 1:
        raise Declined("it does not change from edge to edge")
    if node in context.excluded:
        raise Declined(context.excluded[node])
    check_width(row)
    try:
        step = _own_step(context, node, value, row) if view is None else seen_as(facts.current(view))
    except Unreadable as reason:
        raise Declined(str(reason)) from None
    if step is None:
        raise Declined("no step of an edge program is sure to give its bits")
    return step
