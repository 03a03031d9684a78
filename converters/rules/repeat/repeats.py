"""Reads the exporters' two spellings of `repeat_interleave` with a count for each slice."""

from dataclasses import dataclass

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.converters.engine.match import Region
from ascend_onnx.converters.rules.readings.counts import before_reshapes
from ascend_onnx.converters.rules.readings.slicing import Pairs
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import AxisOf, is_static
from ascend_onnx.graph.analysis.transfers.step import Step, Unknown
from ascend_onnx.graph.analysis.views import Iota, Tensor, View
from ascend_onnx.ops.domain.definition import Size, Sizes
from ascend_onnx.ops.element_types import INT64


def _axes(facts: Facts, node: ir.Node) -> list[int] | None:
    try:
        return Step(facts, node).integers(1, "axes")
    except Unknown:
        return None


# ---- An index made of runs.


def _is_last_of(facts: Facts, length: Size, vector: ir.Value) -> bool:
    """Whether a Range of this length counts up to the vector's last element."""
    origin = facts.symbols.origins.get(length)
    counter = facts.maker(origin.value, "Range") if isinstance(origin, AxisOf) else None
    pick = counter and facts.maker(before_reshapes(facts, counter.inputs[1]), "Gather")
    return pick is not None and pick.inputs[0] is vector and facts.number(pick.inputs[1]) == -1


def _ends_compared(facts: Facts, value: ir.Value | None) -> View | None:
    """`ends`, if the value is `len(ends) - sum(arange(ends[-1]) < ends[:, None], axis=0)`."""
    difference = facts.maker(before_reshapes(facts, value), "Sub")
    total = difference and facts.maker(before_reshapes(facts, difference.inputs[1]), "ReduceSum")
    if difference is None or total is None or _axes(facts, total) not in ([0], [-2]):
        return None
    cast = facts.maker(total.inputs[0], "Cast")
    test = cast and facts.maker(cast.inputs[0], "Less", "Greater")
    shape = facts[total.inputs[0]].shape or ()
    if test is None or len(shape) != 2 or facts[total.inputs[0]].type != INT64:
        return None
    views = [facts.plain_view(each) for each in test.inputs[:: 1 if test.op_type == "Less" else -1]]
    counter, ends = (each and each.broadcast(shape) for each in views)
    if counter is None or ends is None or (counter.axes, ends.axes) != ((None, 0), (0, None)):
        return None
    if (counter.source, ends.source.shape) != (Iota(shape[1]), shape[:1]) or not isinstance(ends.source, Tensor):
        return None
    is_whole = facts.number(difference.inputs[0]) == shape[0] and not counter.assumes
    return ends.arranged([0]) if is_whole and _is_last_of(facts, shape[1], ends.source.value) else None


def run_ends_of(facts: Facts, index: ir.Value | None) -> tuple[View, tuple[ir.Node, ...]] | None:
    """Where the runs of 0s, 1s, 2s and so on end in the index, and the nodes that only seem to check it."""
    lookup = facts.maker(before_reshapes(facts, index), "GatherND")
    if lookup is None:
        ends = _ends_compared(facts, index)
        return None if ends is None else (ends, ())
    # The exporter passes the index through a table that changes nothing.
    table, ends = facts.view(lookup.inputs[0]), _ends_compared(facts, lookup.inputs[1])
    if table is None or ends is None or (facts[lookup.inputs[1]].shape or ())[-1:] != (1,):
        return None
    is_idle = table.counts_from() == (0, 0) and table.shape in (ends.shape, (*ends.shape, 1)) and not table.stretches(0)
    return (ends, (lookup,)) if is_idle and not facts.attribute(lookup, "batch_dims", 0) else None


# ---- Slices that are expanded one by one.


@dataclass(frozen=True)
class Pieces:
    region: Region
    data: ir.Value
    counts: ir.Value
    axis: int
    must_equal: Pairs


def _target_of(facts: Facts, shape: ir.Value | None) -> ir.Node | None:
    """The Concat, if the shape is `where(Concat(...) == -1, 1, Concat(...))`."""
    choice = facts.maker(shape, "Where")
    test = choice and facts.maker(choice.inputs[0], "Equal")
    if choice is None or test is None or test.inputs[0] is not choice.inputs[2]:
        return None
    is_plain = facts.scalar(test.inputs[1]) == -1 and facts.scalar(choice.inputs[1]) == 1
    return facts.maker(choice.inputs[2], "Concat") if is_plain else None


def _constants(facts: Facts, values: tuple[ir.Value | None, ...]) -> list[Size]:
    """With None for a vector that is not known."""
    return [item for each in map(facts.items, values) for item in ([None] if each is None else each.flat)]


def _repeated(facts: Facts, value: ir.Value | None, axis: int, shape: Sizes) -> tuple[ir.Value | None, ...] | None:
    """A slice of a tensor of `shape` and a count, if the value is the one repeated as often as the other says."""
    reshape = facts.maker(value, "Reshape")
    expand = reshape and facts.maker(reshape.inputs[0], "Expand")
    unsqueeze = expand and facts.maker(expand.inputs[0], "Unsqueeze")
    target = expand and _target_of(facts, expand.inputs[1])
    if reshape is None or unsqueeze is None or target is None:
        return None
    unknown = [at for at, each in enumerate(target.inputs) if not facts[each].fixed]
    if len(unknown) != 1 or _axes(facts, unsqueeze) != [axis + 1] or facts.attribute(reshape, "allowzero", 0):
        return None
    before, after = (
        _constants(facts, tuple(each)) for each in (target.inputs[: unknown[0]], target.inputs[unknown[0] + 1 :])
    )
    expanded, merged = [*before, *after], _constants(facts, (reshape.inputs[1],))
    if len(before) != axis + 1 or not len(expanded) == len(merged) == len(shape):
        return None
    for at, size in enumerate(shape):
        kept = [size] if is_static(size) and size > 0 and at != axis else []
        # After the axis, a 0 in Reshape's shape would copy the size of the axis before.
        if expanded[at] not in (1, -1, *kept) or merged[at] not in ([-1] if at == axis else kept + [0] * (at < axis)):
            return None
    return unsqueeze.inputs[0], target.inputs[unknown[0]]


def _splitter(facts: Facts, value: ir.Value | None, counter: ir.Value) -> ir.Node | None:
    """The node that cuts a tensor into slices of length 1, if the value is slice number `counter`."""
    pick = facts.maker(value, "SequenceAt")
    split = facts.maker(pick.inputs[0], "SplitToSequence") if pick and pick.inputs[1] is counter else None
    lengths = split.inputs[1] if split is not None and len(split.inputs) == 2 else None
    return split if facts.scalar(lengths) == 1 and facts[value].shape else None


def _joined_axis(facts: Facts, node: ir.Node, split: ir.Node | None) -> int | None:
    """Counted from the start, if the pieces are joined along the axis that `split` cut."""
    rank = len(facts[split.inputs[0]].shape or ()) if split else 0
    axes = [facts.attribute(each, "axis", 0) for each in (node, split) if each]
    return (
        axes[0] % rank
        if all(-rank <= each < rank for each in axes) and len({each % rank for each in axes}) == 1
        else None
    )


def _pieces(facts: Facts, region: Region, splits: list[ir.Node | None], axis: int, lengths: Sizes) -> Pieces | None:
    data, counts = (each.inputs[0] if each else None for each in splits)
    if data is None or counts is None or len(shape := facts[counts].shape or ()) != 1 or facts[counts].type != INT64:
        return None
    length = (facts[data].shape or ())[axis]
    return Pieces(region, data, counts, axis, tuple((length, each) for each in (*shape, *lengths)))


def _first_piece(facts: Facts, value: ir.Value | None) -> ir.Value | None:
    for op_type in ("Reshape", "Expand", "Unsqueeze"):
        value = node.inputs[0] if (node := facts.maker(value, op_type)) else None
    return value


_IN_A_BODY = frozenset(
    {"Constant", "Cast", "Identity", "Concat", "Shape", "ConstantOfShape", "Mul", "Equal", "Where", "Unsqueeze"}
    | {"SequenceAt", "Expand", "Reshape", "SequenceInsert"}
)


def pieces_of_loop(context: Context, loop: ir.Node) -> Pieces | None:
    """The old exporter's Loop, for a dynamic number of slices."""
    facts, body = context.facts, context.facts.attribute(loop, "body")
    if (len(loop.inputs), len(loop.outputs), len(body.inputs), len(body.outputs)) != (3, 1, 3, 2):
        return None
    joining, insert = context.sole_reader(loop.outputs[0]), facts.maker(body.outputs[1], "SequenceInsert")
    if joining is None or joining.op_type != "ConcatFromSequence" or facts.attribute(joining, "new_axis", 0):
        return None
    if insert is None or len(insert.inputs) != 2 or insert.inputs[0] is not body.inputs[2]:
        return None
    runs_to_the_end = all(facts.scalar(each) for each in (loop.inputs[1], body.outputs[0]) if each is not None)
    does_no_more = all(node.op_type in _IN_A_BODY and structure.is_needed(node.outputs[0]) for node in body)
    count = facts.number(loop.inputs[0])
    if not runs_to_the_end or not does_no_more or count is None or not facts.maker(loop.inputs[2], "SequenceEmpty"):
        return None
    split = _splitter(facts, _first_piece(facts, insert.inputs[1]), body.inputs[0])
    if split is None or split.graph is body or (axis := _joined_axis(facts, joining, split)) is None:
        return None
    shape = facts[split.inputs[0]].shape or ()
    if not facts.symbols.agree(count, shape[axis]):
        return None
    found = _repeated(facts, insert.inputs[1], axis, shape)
    splits = [split, _splitter(facts, found[1], body.inputs[0]) if found else None]
    lengths = (size for each in splits if each for size in facts[each.inputs[1]].shape or ())
    return _pieces(facts, Region(loop, followers=(joining,)), splits, axis, (count, *lengths))


def pieces_of_concat(context: Context, node: ir.Node) -> Pieces | None:
    """The same, unrolled for a static number of slices."""
    facts = context.facts
    split = facts.maker(_first_piece(facts, node.inputs[0]), "Split")
    if split is None or (axis := _joined_axis(facts, node, split)) is None:
        return None
    found = [_repeated(facts, each, axis, facts[split.inputs[0]].shape or ()) for each in node.inputs]
    other = facts.maker(found[0][1], "Split") if found[0] else None
    if (
        other is None
        or found != list(zip(split.outputs, other.outputs, strict=False))
        or len(found) != len(split.outputs)
    ):
        return None
    are_single = all((facts[each].shape or ())[axis : axis + 1] == (1,) for each in split.outputs)
    if not are_single or any(facts[each].shape != (1,) for each in other.outputs):
        return None
    return _pieces(facts, Region(node), [split, other], axis, (len(found),))
