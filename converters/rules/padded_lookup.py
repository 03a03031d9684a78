"""To GatherV2: a look-up whose index is forced into range, and whose result is zeroed where that was needed."""

from dataclasses import dataclass, replace

import onnx_ir as ir

from ascend_onnx.converters.engine import float16
from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region
from ascend_onnx.converters.rules.readings.slicing import Slicing
from ascend_onnx.graph.analysis.evaluate import has_negative_zero
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static, product, tidy
from ascend_onnx.graph.analysis.transfers.elementwise import ELEMENTWISE
from ascend_onnx.graph.analysis.views import Computed, Constant, Tensor, View
from ascend_onnx.ops.domain.definition import Size, Spelling
from ascend_onnx.ops.element_types import DTYPES, INDEX_TYPES, is_float

_MAX_DEPTH = 8
_LEAST_WIDE_ROW = 16  # elements
# For `x <op> bound`: whether it bounds x from below, and what to add to get the first or last value that passes.
_BOUNDS = {"GreaterOrEqual": (True, 0), "Greater": (True, 1), "LessOrEqual": (False, 0), "Less": (False, -1)}


@dataclass(frozen=True)
class _Interval:
    """low <= subject <= high; None where there is no bound."""

    subject: View
    low: Size = None
    high: Size = None


def _operation(facts: Facts, view: View) -> tuple[str, list[View]]:
    """The element-wise operator that gave the view, and its operands. An absent operand of Clip is dropped."""
    node = view.source.value.producer() if isinstance(view.source, Tensor | Computed) else None
    if node is None or not facts.is_a(node, *ELEMENTWISE) or facts[node.outputs[0]].shape is None:
        return "", []
    operands = facts.operands(view)
    if node.op_type == "Clip" and len(present := [each for each in operands if each is not None]) == 2:
        return "Max" if operands[1] else "Min", present
    return node.op_type, [each for each in operands if each is not None]


def _number(facts: Facts, view: View) -> Size:
    if not view.uniform:
        return None
    if (array := view.array()) is not None:
        return int(array.item()) if array.dtype.kind == "i" else None
    return facts.number(view.source.value) if isinstance(view.source, Tensor) else None


def _same(left: View, right: View) -> bool:
    return (left.source, left.axes) == (right.source, right.axes)


def _interval(facts: Facts, mask: View, holds: bool, depth: int = 0) -> _Interval | None:
    """The values of one integer tensor for which the mask is `holds`."""
    op_type, operands = _operation(facts, mask)
    if depth > _MAX_DEPTH:
        return None
    if op_type == "Not":
        return _interval(facts, operands[0], not holds, depth + 1)
    if op_type == ("And" if holds else "Or"):
        first, second = (_interval(facts, each, holds, depth + 1) for each in operands)
        if first is None or second is None or not _same(first.subject, second.subject):
            return None
        lower, upper = (first, second) if first.high is None else (second, first)
        return replace(lower, high=upper.high) if lower.high is None and upper.low is None else None
    for at, subject in enumerate(operands if op_type in _BOUNDS else ()):
        if (bound := _number(facts, operands[1 - at])) is not None:
            from_below, step = _BOUNDS[op_type]
            from_below, step = (from_below, step) if at == 0 else (not from_below, -step)
            if not holds:
                from_below, step = not from_below, step + (-1 if from_below else 1)
            return _Interval(subject, **{"low" if from_below else "high": tidy(bound + step)})
    return None


def _marks_range(facts: Facts, valid: _Interval | None, index: View, length: Size) -> bool:
    """Whether `valid` says exactly that `index` is in [0, length)."""
    if valid is None or valid.low is None or valid.high is None:
        return False
    offset: Size = 0
    if not _same(valid.subject, index):
        op_type, operands = _operation(facts, index)
        if op_type not in ("Add", "Sub") or not _same(valid.subject, operands[0]):
            return False
        if (offset := _number(facts, operands[1])) is None:
            return False
        offset = offset if op_type == "Add" else -offset
    return bool(tidy(valid.low + offset) == 0 and tidy(valid.high + offset + 1 - length) == 0)


def _unclamped(facts: Facts, index: View, length: Size) -> View | None:
    """The raw index, if `index` equals it wherever that is in [0, length), and is in range everywhere."""
    op_type, operands = _operation(facts, index)
    limits = {"Max": 0, "Min": tidy(length - 1)}
    if op_type == "Clip" and [_number(facts, each) for each in operands[1:]] == [*limits.values()]:
        return operands[0]
    for at, other in ((0, 1), (1, 0)) if len(operands) == 2 else ():
        inner_type, inner = _operation(facts, operands[at])
        if {op_type, inner_type} == set(limits) and _number(facts, operands[other]) == limits[op_type]:
            raw = [each for each in inner if _number(facts, each) != limits[inner_type]]
            return raw[0] if len(inner) == 2 and len(raw) == 1 else None
        is_gate = op_type == "Mul" and inner_type == "Cast"
        if is_gate and _marks_range(facts, _interval(facts, inner[0], True), operands[other], length):
            return operands[other]
    for at, other in ((1, 2), (2, 1)) if op_type == "Where" else ():
        stands_in = _number(facts, operands[other]) in (0, -1, limits["Min"])
        if stands_in and _marks_range(facts, _interval(facts, operands[0], at == 1), operands[at], length):
            return operands[at]
    return None


def _keeps_negative_zero(facts: Facts, where: ir.Node, table: ir.Value) -> bool:
    """onnxruntime's Where turns -0.0 from its first choice into 0.0, unless it copies whole rows of it."""
    shapes = [facts[each].shape or (1,) for each in where.inputs]
    if is_static(shapes[1][-1]) and shapes[1][-1] > 1 and shapes[0][-1] == shapes[2][-1] == 1:
        return True
    constant = facts.array(facts.view(table), table)
    return constant is not None and not has_negative_zero(constant)


def _unless_table_is_empty(editor: Editor, indices: ir.Value, length: Size) -> ir.Value:
    """No clamp brings an index into a table without rows, so the original fails where GatherV2 would give zeros."""
    if editor.facts.symbols.nonnegative(tidy(length - 1)):
        return indices
    any_index = editor.op("Greater", editor.op("Size", indices), 0)
    fails = editor.op("And", editor.op("Less", editor.size(length), 1), any_index)
    return editor.op("Reshape", indices, editor.failing_if(editor.op("Shape", indices), fails))


def match(context: Context, slicing: Slicing) -> Match | None:
    facts, table, gathered = context.facts, slicing.node.inputs[0], slicing.node.outputs[0]
    where = context.sole_reader(gathered)
    if table is None or where is None or where.op_type != "Where" or slicing.batched:
        return None
    first_choice, element = where.inputs[1] is gathered, facts[table].type
    zero, mask = facts.scalar(where.inputs[2 if first_choice else 1]), facts.view(where.inputs[0])
    if zero is None or any(zero.tobytes()) or mask is None or facts[where.outputs[0]].shape != slicing.grid:
        return None
    if slicing.grid_order(range(len(slicing.data)), slicing.picks) != list(range(len(slicing.grid))):
        return None
    length, valid = slicing.length, _interval(facts, mask.broadcast(slicing.grid), first_choice)
    raw = _unclamped(facts, slicing.index, length)
    if raw is None or not _marks_range(facts, valid, raw, length) or not float16.can_absorb(context, where):
        return None
    if isinstance(raw.source, Constant) or facts[raw.source.value].type not in INDEX_TYPES:
        return None
    holds_floats = element in DTYPES and is_float(DTYPES[element])
    if first_choice and holds_floats and not _keeps_negative_zero(facts, where, table):
        raise Declined("with these shapes, the Where that masks it may turn -0.0 into 0.0, and GatherV2 would not")

    def inputs(editor: Editor) -> list[ir.Value]:
        editor.require_equal(*slicing.must_equal)
        return [table, _unless_table_is_empty(editor, editor.indices(raw.arranged(slicing.picks)), length)]

    region = Region(slicing.node, followers=(where,))
    # The general function body copies the table, which only a constant or a narrow one affords.
    width = product(slicing.data[slicing.dim + 1 :])
    is_cheap = facts[table].fixed or not slicing.picks or (is_static(width) and width < _LEAST_WIDE_ROW)
    spelling = Spelling.SLICES if facts.symbols.nonnegative(tidy(length - 1)) and not is_cheap else Spelling.GENERAL
    return Match(
        region, "GatherV2", element, inputs, {"axis": slicing.dim, "wrap_negative": 0, "spelling": int(spelling)}
    )
