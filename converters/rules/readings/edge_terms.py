"""The values of an edge program as expressions, which can be cut and reshaped before the program is written."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import onnx_ir as ir

from ascend_onnx.converters.engine.editor import Draft, Editor
from ascend_onnx.ops.domain.edge_programs import ProgramStep

Row = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class RowSource:
    """A tensor with a row for each edge, or for each entry of a table."""

    draft: Draft
    row: Row
    is_shared: bool = False  # all edges see the whole tensor, whose shape is `row`


@dataclass(frozen=True, eq=False)
class Applied:
    op: str
    reads: tuple["Term", ...]
    row: Row
    numbers: tuple[Any, ...] = ()
    _cuts: dict[tuple[int, int, int], "Term"] = field(default_factory=dict, init=False)

    @cached_property
    def gathers(self) -> bool:
        return self.op == "Gather" or any(map(has_gather, self.reads))

    @cached_property
    def streams(self) -> frozenset[RowSource]:
        """The operands that it reads one row after the other."""
        parts = (each.streams if isinstance(each, Applied) else {each} for each in self.reads if self.op != "Gather")
        return frozenset(each for part in parts for each in part if not each.is_shared)


Term = RowSource | Applied


def has_gather(term: Term) -> bool:
    return isinstance(term, Applied) and term.gathers


def unreshaped(term: Term) -> Term:
    return term.reads[0] if isinstance(term, Applied) and term.op == "Reshape" else term


def reshaped(term: Term, row: Row) -> Term:
    source = unreshaped(term)
    return source if source.row == row else Applied("Reshape", (source,), row, row)


def expanded(term: Term, row: Row) -> Term:
    return term if term.row == row else Applied("Expand", (term,), row, row)


def _cut_row(row: Row, axis: int, length: int) -> Row:
    return tuple(length if at == len(row) + axis else size for at, size in enumerate(row))


def _slice_step(term: Term, axis: int, start: int, end: int) -> Term:
    return Applied("Slice", (term,), _cut_row(term.row, axis, end - start), (len(term.row) + axis + 1, start, end))


def _cut_shared(operand: RowSource, axis: int, start: int, end: int) -> RowSource:
    def draft(editor: Editor) -> ir.Value:
        return editor.op("Slice", editor.value(operand.draft), [start], [end], [axis])

    return replace(operand, draft=draft, row=_cut_row(operand.row, axis, end - start))


def _cut_before_reshape(term: Applied, axis: int, start: int, end: int) -> Term | None:
    (source,) = term.reads
    before, unit = math.prod(term.row[:axis]), math.prod(term.row[axis:][1:])
    for own in range(-len(source.row), 0):
        own_unit = math.prod(source.row[own:][1:])
        if math.prod(source.row[:own]) == before and start * unit % own_unit == end * unit % own_unit == 0:
            return cut(source, own, start * unit // own_unit, end * unit // own_unit)
    return None


def _cut_early(term: Applied, axis: int, start: int, end: int) -> Term:
    row = _cut_row(term.row, axis, end - start)
    is_own_axis = term.op in ("Slice", "Concat") and term.numbers[0] == len(row) + axis + 1
    if term.op == "Reshape" and (part := _cut_before_reshape(term, axis, start, end)) is not None:
        return reshaped(part, row)
    if term.op == "Slice" and is_own_axis:
        return _slice_step(term.reads[0], axis, term.numbers[1] + start, term.numbers[1] + end)
    # A part that is cut from a Concat could be all that checks some indices.
    if term.op == "Reshape" or is_own_axis:
        return _slice_step(term, axis, start, end)
    varies = (len(each.row) >= -axis and each.row[axis] != 1 for each in term.reads)
    reads = tuple(cut(each, axis, start, end) if own else each for each, own in zip(term.reads, varies, strict=True))
    return expanded(reads[0], row) if term.op == "Expand" else Applied(term.op, reads, row, term.numbers)


def cut(term: Term, axis: int, start: int, end: int) -> Term:
    """A part of each row, along an axis that counts from the end. As far as can be, the rest is never computed."""
    if end - start == term.row[axis]:
        return term
    if isinstance(term, RowSource):
        return (_cut_shared if term.is_shared else _slice_step)(term, axis, start, end)
    if (axis, start, end) not in term._cuts:
        term._cuts[axis, start, end] = _cut_early(term, axis, start, end)
    return term._cuts[axis, start, end]


def program_for(result: Applied) -> tuple[str, list[Draft]]:
    """The program's text, and its operands."""
    operands: dict[Draft, str] = {}
    steps: dict[str, str] = {}
    names: dict[Term, str] = {}

    def name_of(term: Term) -> str:
        if isinstance(term, RowSource):
            return operands.setdefault(term.draft, f"x{len(operands)}")
        if term not in names:
            step = ProgramStep(term.op, tuple(map(name_of, term.reads)), term.numbers)
            names[term] = steps.setdefault(str(step), f"t{len(steps)}")
        return names[term]

    name_of(result)
    return "; ".join(steps), list(operands)
