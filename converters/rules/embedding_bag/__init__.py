"""To EmbeddingBag: a Loop that pools one bag of rows in each iteration."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region
from ascend_onnx.converters.rules.embedding_bag.bags import Bags, Pooled, is_empty
from ascend_onnx.converters.rules.embedding_bag.loops import Vectors
from ascend_onnx.converters.rules.readings.dimensions import how_to_equate
from ascend_onnx.converters.rules.readings.lookups import Lookup, bag_inputs, lookup_of
from ascend_onnx.graph.analysis.sizes import is_static, tidy
from ascend_onnx.ops.domain.bag_bodies import Mode
from ascend_onnx.ops.domain.definition import Size
from ascend_onnx.ops.element_types import DTYPES, FLOAT16


@dataclass(eq=False)
class _Writer:
    """Writes the new node's inputs, and what makes its result the Loop's."""

    context: Context
    bags: Bags
    lookup: Lookup | None  # made before the Loop, of all the ids at once

    @cached_property
    def _found(self) -> list[Pooled]:
        return [each for each in self.bags.pooled if each is not None]

    @cached_property
    def _pooled(self) -> list[Pooled | None]:
        """A branch that gives zeros for an empty bag pools that bag, like the others."""
        pairs = zip(self.bags.iterations.branches, self.bags.pooled, strict=True)
        plain = [each for each in self._found if each.divisor is None]
        return [own or next((each for each in plain if is_empty(branch, each.rows)), None) for branch, own in pairs]

    @property
    def element(self) -> int | None:
        return self.context.facts[self.bags.source.table].type

    @property
    def divides(self) -> bool:
        """Whether the branches differ in more than the operator's modes can say."""
        return len({each.mode for each in self._found}) > 1 or any(each.divisor is not None for each in self._found)

    @property
    def mode(self) -> Mode:
        return Mode.SUM if self.divides else self._found[0].mode

    @property
    def overwrites(self) -> bool:
        return self.mode == Mode.MAX and None in self.bags.pooled

    @property
    def length(self) -> Size:
        source = self.bags.source
        return (self.context.facts[source.ids or source.table].shape or ())[0]

    def _count(self, editor: Editor) -> ir.Value:
        count, nonnegative = self.bags.iterations.count, editor.facts.symbols.nonnegative
        value = editor.size(count)
        if self.bags.concatenation is None:
            return value if nonnegative(count) else editor.greatest(value, 0)
        if nonnegative(tidy(count - 1)):
            return value
        # ConcatFromSequence fails on an empty list, and so does this.
        return editor.op("Gather", value, editor.int64(editor.op("Less", value, 1)))

    def _vectors(self, editor: Editor) -> Vectors:
        return editor.once(self, lambda: self.bags.iterations.all_at_once(editor, self._count(editor)))

    def _rows(self, editor: Editor) -> tuple[ir.Value, ir.Value, ir.Value | None]:
        """The table, the ids and the weights."""
        if (lookup := self.lookup) is None:
            table, ids, weights = self.bags.source
            return table, ids or editor.count_up(editor.size(self.length)), weights
        editor.require_equal((lookup.ids.shape[0], self.length))
        if lookup.weights is None:
            return lookup.table, editor.indices(lookup.ids), None
        # The kernel compares the two lengths itself.
        editor.equalities.give(editor.built_size(lookup.ids, 0), editor.built_size(lookup.weights, 0))
        return lookup.table, editor.indices(lookup.ids), editor.tensor(lookup.weights, self.element)

    def inputs(self, editor: Editor) -> list[ir.Value]:
        starts = [each.rows.start if each else 0 for each in self._pooled]
        ends = [each.rows.end if each else 0 for each in self._pooled]
        self.bags.iterations.require_use([*starts, *ends])
        (table, ids, weights), vectors = self._rows(editor), self._vectors(editor)
        return bag_inputs(editor, self.element, table, ids, [vectors.numbers(starts), vectors.numbers(ends)], weights)

    def _row_count(self, editor: Editor, start: Size, end: Size) -> ir.Value:
        """What ReduceMean divides by."""
        length = editor.size(self.length)
        first, last = (editor.from_end(editor.size(each), length) for each in (start, end))
        inside = editor.op("Sub", editor.least(last, length), editor.greatest(first, 0))
        return editor.op("Where", editor.op("Less", first, last), editor.greatest(inside, 1), 1)

    def _divisor(self, editor: Editor, pooled: Pooled | None) -> ir.Value:
        if pooled is None or pooled.mode != Mode.MEAN:
            return editor.size(1 if pooled is None or pooled.divisor is None else pooled.divisor)
        bounds = pooled.rows.start, pooled.rows.end
        return editor.once(bounds, lambda: self._row_count(editor, *bounds))

    def epilogue(self, editor: Editor, result: ir.Value) -> ir.Value:
        vectors = self._vectors(editor)
        if self.divides:
            divisors = vectors.by_branch([self._divisor(editor, each) for each in self._pooled])
            result = editor.op("Div", result, editor.unsqueeze(editor.op("Cast", divisors, to=self.element), [1]))
        if self.overwrites:
            pairs = zip(self.bags.iterations.branches, self.bags.pooled, strict=True)
            for branch in (branch for branch, pooled in pairs if pooled is None):
                # Where keeps a -0.0 of its second choice only.
                zero = np.zeros((), DTYPES[self.element or 0])
                result = editor.op("Where", editor.unsqueeze(vectors.passes(branch.tests), [1]), zero, result)
        return editor.unsqueeze(result, [1] * (len(self.bags.row_shape) - 1))


def _check_shape_with_no_bag(context: Context, bags: Bags) -> None:
    iterations = bags.iterations
    if bags.concatenation is not None or context.facts.symbols.nonnegative(tidy(iterations.count - 1)):
        return
    if context.row_shapes.get(iterations.body.outputs[-1]) != bags.row_shape or not all(map(is_static, bags.row_shape)):
        raise Declined(
            "with no bag, its output's shape depends on what onnxruntime infers: give the table a fixed width, and "
            "declare it on the output of the Loop's body"
        )


def _lookup_before(context: Context, bags: Bags) -> Lookup | None:
    """The table and ids behind the Loop's rows. If no gather made the rows, they serve as the table themselves."""
    facts, source = context.facts, bags.source
    if source.ids or source.weights or (lookup := lookup_of(context, source.table, bags.iterations.loop)) is None:
        return None
    length = (facts[source.table].shape or ())[0]
    return lookup if len(lookup.ids.shape) == 1 and facts.symbols.agree(lookup.ids.shape[0], length) else None


def match(context: Context, bags: Bags) -> Match:
    facts, writer = context.facts, _Writer(context, bags, _lookup_before(context, bags))
    _check_shape_with_no_bag(context, bags)
    weights = bags.source.weights
    if weights is not None and not facts.symbols.agree(length := (facts[weights].shape or ())[0], writer.length):
        raise Declined(f"its ids and weights may differ in length: {how_to_equate(context, writer.length, length)}")
    if writer.element == FLOAT16 and (writer.divides or writer.overwrites):
        raise Declined("onnxruntime may pass its float16 values on without rounding them")
    feeders = writer.lookup.nodes if writer.lookup else ()
    region = Region(bags.iterations.loop, feeders, (bags.concatenation,) if bags.concatenation else ())
    is_weighted = (writer.lookup or bags.source).weights is not None
    attributes = {"mode": int(writer.mode), "weighted": int(is_weighted), "strict": int(writer.lookup is not None)}
    return Match(
        region, "EmbeddingBag", writer.element, writer.inputs, attributes, epilogue=writer.epilogue, rounds=True
    )
