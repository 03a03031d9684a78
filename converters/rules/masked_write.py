"""To MaskedFill and MaskedScatter: ScatterND at the coordinates of a mask."""

from dataclasses import dataclass

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.converters.engine.editor import Draft, Editor
from ascend_onnx.converters.engine.match import Match, Region
from ascend_onnx.converters.rules.readings.counts import Counts, before_reshapes
from ascend_onnx.converters.rules.readings.levels import level_of
from ascend_onnx.converters.rules.readings.masks import Masking, masking_of, whole_masking_of
from ascend_onnx.converters.rules.readings.slicing import Pairs
from ascend_onnx.converters.rules.readings.spans import Span, spans_taken
from ascend_onnx.converters.rules.readings.writes import suits_shortcuts
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import product
from ascend_onnx.graph.analysis.views import Computed
from ascend_onnx.ops.domain.definition import Attributes, Size, Sizes, Spelling
from ascend_onnx.ops.domain.masked_scatter import Taking


@dataclass(frozen=True)
class MaskedWrite:
    masking: Masking
    data: Sizes
    source: ir.Value  # the updates are its elements in order: all, or with `is_prefix` the first ones
    is_prefix: bool
    total: Size  # the elements that are written
    counts: Counts

    def rank_of_rows(self, facts: Facts) -> int:
        """The number of leading axes that describe the mask. Along the others it only repeats."""
        rank, mask = self.masking.rank, self.masking.mask
        while rank > mask.least_rank and facts.symbols.agree(mask.view.shape[rank - 1], self.data[rank - 1]):
            rank -= 1
        return rank

    def as_match(
        self,
        context: Context,
        op: str,
        rank: int,
        updates: Draft,
        attributes: Attributes,
        must_equal: Pairs = (),
        feeders: tuple[ir.Node, ...] = (),
    ) -> Match:
        """For an operator that takes the first `rank` axes of the mask."""
        node, mask = self.masking.node, self.masking.mask
        dropped = zip(mask.view.shape[rank:], self.data[rank:], strict=False)
        # The operator checks only the number of updates. With none at all, it would accept a wrong shape.
        slices = zip((context.facts[node.inputs[2]].shape or ())[1:], self.data[self.masking.rank :], strict=False)
        named_alike = (pair for pair in slices if context.facts.symbols.agree(*pair))
        must_equal = (*must_equal, *dropped, *named_alike, *self.counts.must_equal)

        def inputs(editor: Editor) -> list[ir.Value | None]:
            editor.require_equal(*must_equal)
            value = updates(editor)
            return [node.inputs[0], mask.flags(editor, rank), value]

        spelling = Spelling.SLICES if suits_shortcuts(context, node, self.data) else Spelling.GENERAL
        element = context.facts[node.inputs[0]].type
        return Match(Region(node, feeders), op, element, inputs, {"spelling": int(spelling), **attributes})


def _before_idle_expand(facts: Facts, counts: Counts, value: ir.Value | None) -> ir.Value | None:
    """The new exporter expands the updates to the shape that they have."""
    if (node := facts.maker(value, "Expand")) is None:
        return value
    shape, target = facts[node.inputs[0]].shape, facts.items(node.inputs[1])
    if shape is None or target is None or target.shape != (len(shape),):
        return value
    is_idle = all(wanted == 1 or counts.same(own, wanted) for own, wanted in zip(shape, target, strict=True))
    return before_reshapes(facts, node.inputs[0]) if is_idle else value


def masked_write_of(context: Context, node: ir.Node) -> MaskedWrite | None:
    if (masking := whole_masking_of(context, node)) is None:
        return None
    facts = context.facts
    data, counts = facts[node.inputs[0]].shape or (), Counts(facts, masking.mask)
    total = product(((facts[masking.listing.outputs[0]].shape or ())[1], *data[masking.rank :]))
    source, is_prefix = before_reshapes(facts, node.inputs[2]), False
    cut = facts.maker(source, "Slice")
    if (
        cut is not None
        and len(facts[cut.inputs[0]].shape or ()) == 1
        and (taken := spans_taken(facts, cut)) is not None
    ):
        span = taken[0].get(0, Span())
        if is_prefix := span == Span(0, span.end) and counts.same(span.end, total):
            source = before_reshapes(facts, cut.inputs[0])
    source = _before_idle_expand(facts, counts, source)
    assert source is not None
    return MaskedWrite(masking, data, source, is_prefix, total, counts)


def match_fill(context: Context, write: MaskedWrite) -> Match | None:
    """Every slice gets the same value."""
    facts, rank, element = context.facts, write.rank_of_rows(context.facts), context.facts[write.source].type
    view, level = facts.view(write.source), level_of(facts, write.source)
    if view is None or 0 in view.varying or not write.counts.same(product(view.shape), write.total):
        return None
    if level is not None:
        return write.as_match(context, "MaskedFill", rank, lambda editor: editor.value(level), {})
    row, row_rank = view.arranged(range(1, len(view.shape))), len(write.data) - len(view.shape) + 1
    if isinstance(view.source, Computed) or not rank <= row_rank <= write.masking.rank:
        return None
    if not all(map(facts.symbols.agree, row.shape, write.data[row_rank:])):
        return None
    return write.as_match(context, "MaskedFill", row_rank, lambda editor: editor.tensor(row, element), {})


def match_copy(context: Context, write: MaskedWrite) -> Match | None:
    """`x[mask] = y[mask]`."""
    facts, own, rank = context.facts, write.masking.mask, write.rank_of_rows(context.facts)
    gather = masking_of(facts, write.source.producer())
    if gather is None or gather.node.op_type == "ScatterND" or gather.axis or gather.node in context.excluded:
        return None
    source, other = gather.node.inputs[0], gather.mask
    shape = facts[source].shape or ()
    if source is None or len(shape) != len(write.data) or other.view.source != own.view.source:
        return None
    axes = [each.view.axes[: each.least_rank] for each in (own, other)]
    sizes = (shape, own.view.shape, other.view.shape)
    must_equal = tuple(pair for each in sizes for pair in zip(each, write.data, strict=False))
    if axes[0] != axes[1] or not all(facts.symbols.agree(*pair) for pair in must_equal):
        return None
    attributes, must_equal = {"mode": int(Taking.MASKED)}, (*must_equal, *other.must_equal)
    return write.as_match(context, "MaskedScatter", rank, lambda editor: source, attributes, must_equal, (gather.node,))


def match_in_order(context: Context, write: MaskedWrite) -> Match:
    attributes = {"mode": int(Taking.FIRST if write.is_prefix else Taking.ALL)}
    rank = write.rank_of_rows(context.facts)
    return write.as_match(context, "MaskedScatter", rank, lambda editor: write.source, attributes)
