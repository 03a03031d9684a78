"""Reads a Loop as pooling one bag of rows in each iteration."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.rules.embedding_bag.loops import Branch, Iterations, Part, Test
from ascend_onnx.converters.rules.readings.lookups import MODES, reduced_axes
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.ops.domain.bag_bodies import Mode
from ascend_onnx.ops.domain.definition import Size, Sizes
from ascend_onnx.ops.element_types import DOUBLE, FLOAT, INDEX_TYPES, INT64


class Source(NamedTuple):
    """The rows that the bags divide: `table[ids] * weights[:, None]`. With no ids, the table's own."""

    table: ir.Value
    ids: ir.Value | None = None
    weights: ir.Value | None = None


@dataclass(frozen=True)
class Rows:
    source: Source
    start: Size
    end: Size


@dataclass(frozen=True)
class Pooled:
    rows: Rows
    mode: Mode
    rank: int
    divisor: Size = None  # of a sum


@dataclass(frozen=True)
class _Column:
    part: Part


@dataclass(frozen=True)
class _Float:
    number: Size


@dataclass(frozen=True)
class _Appended:
    sequence: ir.Value | None
    item: object


@dataclass(frozen=True)
class Bags:
    iterations: Iterations
    source: Source
    pooled: tuple[Pooled | None, ...]  # for each branch; None: zeros
    row_shape: Sizes  # of one bag in the result
    concatenation: ir.Node | None  # None: the Loop stacks its results itself


def _rank(facts: Facts, value: ir.Value | None) -> int | None:
    shape = facts[value].shape
    return None if shape is None else len(shape)


def _rows(facts: Facts, branch: Branch, value: ir.Value | None) -> Rows | None:
    part = branch.get(value, Part)
    if part is not None and _rank(facts, part.source) == 2:
        return Rows(Source(part.source), part.start, part.end)
    return branch.get(value, Rows)


def _looked_up(iterations: Iterations, branch: Branch, node: ir.Node) -> Rows | None:
    facts, table, ids = iterations.facts, node.inputs[0], branch.get(node.inputs[1], Part)
    if (
        table is None
        or ids is None
        or not iterations.is_outside(table)
        or facts.attribute(node, "axis", 0) not in (0, -2)
    ):
        return None
    is_lookup = (_rank(facts, table), _rank(facts, ids.source)) == (2, 1)
    return Rows(Source(table, ids.source), ids.start, ids.end) if is_lookup else None


def _weighted(facts: Facts, branch: Branch, node: ir.Node) -> Rows | None:
    for left, right in (node.inputs, node.inputs[::-1]):
        rows, column = _rows(facts, branch, left), branch.get(right, _Column)
        if rows and column and rows.source.weights is None and column.part[1:] == (rows.start, rows.end):
            return replace(rows, source=rows.source._replace(weights=column.part.source))
    return None


def _pooled(facts: Facts, branch: Branch, node: ir.Node) -> Pooled | None:
    rows = _rows(facts, branch, node.inputs[0])
    if rows is None or reduced_axes(facts, node) not in ([0], [-2]) or (rank := _rank(facts, node.outputs[0])) is None:
        return None
    return Pooled(rows, MODES[node.op_type], rank)


def _divided(facts: Facts, branch: Branch, node: ir.Node) -> Pooled | None:
    total, divisor = branch.get(node.inputs[0], Pooled), branch.get(node.inputs[1], _Float)
    if total is None or divisor is None or total.mode != Mode.SUM or total.divisor is not None:
        return None
    return replace(total, divisor=divisor.number) if _rank(facts, node.outputs[0]) == total.rank else None


def _cast(iterations: Iterations, branch: Branch, node: ir.Node) -> Part | _Float | None:
    facts, (value, *_), result = iterations.facts, node.inputs, iterations.facts[node.outputs[0]].type
    if result == facts[value].type or (result == INT64 and facts[value].type in INDEX_TYPES):
        return branch.get(value, Part)
    number = iterations.number(branch, value) if result in (FLOAT, DOUBLE) else None
    return None if number is None else _Float(number)


def _read_node(iterations: Iterations, branch: Branch, node: ir.Node) -> object:
    facts, op_type = iterations.facts, node.op_type
    if op_type == "Gather":
        return _looked_up(iterations, branch, node)
    if op_type in ("Unsqueeze", "Reshape") and (part := branch.get(node.inputs[0], Part)) is not None:
        is_column = _rank(facts, part.source) == 1 and (facts[node.outputs[0]].shape or ())[1:] == (1,)
        return _Column(part) if is_column and (op_type == "Unsqueeze" or _is_any_length(facts, node)) else None
    if op_type in ("Cast", "CastLike"):
        return _cast(iterations, branch, node)
    if op_type == "SequenceInsert" and not any(node.inputs[2:]):
        return _Appended(node.inputs[0], branch.meanings.get(node.inputs[1], node.inputs[1]))
    reader = {"Mul": _weighted, "Div": _divided, **dict.fromkeys(MODES, _pooled)}.get(op_type)
    return reader and reader(facts, branch, node)


def _is_any_length(facts: Facts, reshape: ir.Node) -> bool:
    wanted = facts[reshape.inputs[1]].items
    return wanted is not None and wanted.tolist() == [-1, 1]


def _results(context: Context, iterations: Iterations) -> tuple[list[object], ir.Node | None]:
    """What each branch adds to the Loop's one result, and the node that joins those, if one does."""
    facts, loop, body = context.facts, iterations.loop, iterations.body
    used = [at for at, value in enumerate(loop.outputs) if structure.is_needed(value)]
    if len(used) != 1:
        raise Declined("the model needs more of it than the pooled rows")
    (at,), carried = used, len(loop.inputs) - 2
    output = body.outputs[at + 1]
    if at >= carried:
        if len(loop.outputs) > 1:
            raise Declined("it has more outputs than the pooled rows")
        return [branch.meanings.get(output, output) for branch in iterations.branches], None
    first, joining = loop.inputs[at + 2], context.sole_reader(loop.outputs[at])
    appended = [branch.get(output, _Appended) for branch in iterations.branches]
    items = [each.item for each in appended if each is not None and each.sequence is body.inputs[at + 2]]
    if len(items) < len(appended) or first is None or not facts.is_a(first.producer(), "SequenceEmpty"):
        raise Declined("its result is no list of pooled rows")
    if joining is None or joining.op_type != "ConcatFromSequence" or facts.attribute(joining, "axis") != 0:
        raise Declined("the model needs its pooled rows as a list, not as one tensor")
    return items, joining


def _is_zeros(facts: Facts, result: object, shape: Sizes) -> bool:
    zero = facts.scalar(result) if isinstance(result, ir.Value) and facts[result].shape == shape else None
    return zero is not None and not any(zero.tobytes())


def is_empty(branch: Branch, rows: Rows) -> bool:
    return not {Test("Equal", rows.start, rows.end), Test("Equal", rows.end, rows.start)}.isdisjoint(branch.tests)


def _check_no_other_lookup(branch: Branch, pooled: Pooled | None) -> None:
    """Declines if the body has a further gather. Even one whose result is unused would reject a bad index."""
    for rows in (each for each in branch.meanings.values() if isinstance(each, Rows)):
        is_part_of_it = pooled is not None and rows in (pooled.rows, _unweighted(pooled.rows))
        if not is_part_of_it and not is_empty(branch, rows):
            raise Declined("its body looks up rows that it does not pool")


def _unweighted(rows: Rows) -> Rows:
    return replace(rows, source=rows.source._replace(weights=None))


def bags_of(context: Context, loop: ir.Node) -> Bags | None:
    facts, op_types = context.facts, {node.op_type for node in structure.with_bodies(loop)}
    if "Slice" not in op_types or op_types.isdisjoint(MODES):
        return None
    iterations = Iterations(facts, loop, _read_node)
    results, joining = _results(context, iterations)
    pooled = tuple(each if isinstance(each, Pooled) else None for each in results)
    kinds = {(each.rows.source, each.rank, each.mode == Mode.MAX) for each in pooled if each}
    if len(kinds) != 1:
        raise Declined("its iterations do not all pool rows of one table in one way")
    ((source, rank, _),) = kinds
    shape = (1, *(facts[source.table].shape or ())[1:])[-rank:]
    if not all(each or _is_zeros(facts, result, shape) for each, result in zip(pooled, results, strict=True)):
        raise Declined("some of its iterations give neither pooled rows nor zeros")
    for branch, each in zip(iterations.branches, pooled, strict=True):
        _check_no_other_lookup(branch, each)
    if joining is not None and not facts.attribute(joining, "new_axis", 0):
        if rank == 1:
            raise Declined("it joins its pooled rows into one vector")
        shape = shape[1:]
    return Bags(iterations, source, pooled, shape, joining)
