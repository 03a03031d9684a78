"""EmbeddingBag in standard operators."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property, partial
from itertools import product
from typing import Generic

from ascend_onnx.ops.domain.builder import Builder, Shortcut, V
from ascend_onnx.ops.domain.definition import Attributes


class Mode(IntEnum):
    """Numbered as in CANN and PyTorch."""

    SUM = 0
    MEAN = 1
    MAX = 2


REDUCE_OPS = {Mode.SUM: "ReduceSum", Mode.MEAN: "ReduceMean", Mode.MAX: "ReduceMax"}


# Pools the rows at some ids by a mode, with their weights or without.
Pool = Callable[[Mode, bool], V]


def _ways(pool: Pool[V]) -> list[Shortcut[V]]:
    pairs = product(Mode, (False, True))
    return [Shortcut({"mode": mode, "weighted": weighted}, partial(pool, mode, weighted)) for mode, weighted in pairs]


@dataclass(frozen=True)
class Bags(Generic[V]):
    b: Builder[V]
    table: V
    indices: V
    starts: V
    ends: V
    weights: V

    def _pooled(self, ids: V, weights: Callable[[], V], lowest: Callable[[], V], mode: Mode, weighted: bool) -> V:
        """Along the first axis, the only one along which onnxruntime adds in order."""
        b, rows = self.b, self.b.op("Gather", self.table, ids)
        rows = b.op("Mul", rows, weights()) if weighted else rows
        if mode == Mode.MAX:
            rows = b.join(rows, lowest())  # onnxruntime 1.20 fails on the max of nothing
        return b.reduced(REDUCE_OPS[mode], rows, 0)

    @cached_property
    def _zeros(self) -> V:
        return self.b.reduced("ReduceSum", self.b.part(self.table, [0], [0]), 0)

    def _lowest_row(self) -> V:
        """-infinity, in the table's type."""
        return self.b.unsqueeze(self.b.op("Log", self._zeros), [0])

    def with_every_index_checked(self, ids: V) -> V:
        b = self.b
        rows = b.part(b.op("Shape", self.table), [0], [1])
        return b.reshape_in_line(ids, b.failing_if([-1], b.any_outside(ids, b.op("Neg", rows), rows)))

    def ragged(self, ids: V, modes: Container[Mode], in_its_way: Callable[[Pool[V]], V]) -> V:
        """One iteration for each bag. `in_its_way(pool)` calls `pool` with one of the modes."""
        b = self.b
        bags, column = b.op("Shape", self.starts), b.op("Reshape", self.weights, [-1, 1])
        # Where there is no bag, an empty one stands in: runtimes disagree on a Loop with no iteration.
        firsts = b.unsqueeze(b.join(self.starts, [0]), [1])
        lasts = b.reshape_in_line(b.join(self.ends, [0]), b.op("Shape", firsts))
        trips = b.op("Where", b.op("Equal", bags, 0), 1, bags)
        lowest = cache(self._lowest_row)
        if Mode.MAX in modes:
            lowest()  # once, before the Loop

        def bag(number: V) -> V:
            first, last = b.op("Gather", firsts, number), b.op("Gather", lasts, number)
            weights = partial(b.part, column, first, last)
            return in_its_way(partial(self._pooled, b.part(ids, first, last), weights, lowest))

        return b.part(b.stack(b.scalar(trips), bag), [0], bags)

    def padded(self, indices: V, mode: Mode, weighted: bool) -> V:
        b, shape = self.b, self.b.op("Shape", self.indices)
        leading = b.part(shape, [0], [-1])
        matrix = b.join(b.product(leading), b.part(shape, [-1]))

        def by_position(tensor: V) -> V:
            return b.transpose(b.reshape(tensor, matrix), [1, 0])

        def weights() -> V:
            return b.unsqueeze(by_position(self.weights), [2])

        def lowest() -> V:
            return b.op("Tile", b.unsqueeze(self._lowest_row(), [0]), b.join([1], b.product(leading), [1]))

        pooled = self._pooled(by_position(indices), weights, lowest, mode, weighted)
        if mode != Mode.MAX:
            pooled = b.op("Add", pooled, self._zeros)  # -0.0 becomes 0.0
        return b.reshape(pooled, b.join(leading, b.part(b.op("Shape", self.table), [1])))

    def _checked_ids(self, attributes: Attributes, is_padded: V) -> V:
        """The indices as a vector."""
        b, shape = self.b, self.b.op("Shape", self.indices)
        ranks = b.join(b.has_rank(self.table, 2), b.has_rank(self.starts, 1), b.has_rank(self.ends, 1))
        has_bags = b.op("And", is_padded, b.differ(b.op("Size", self.starts), 0))
        weight_shape, is_weighted = b.op("Shape", self.weights), b.flag(attributes["weighted"])
        misfits = (
            b.op("And", is_weighted, b.shapes_differ(weight_shape, shape)),
            b.op("And", b.op("Not", is_weighted), b.shapes_differ(weight_shape, b.constant([0]))),
        )
        whole = b.failing_if([-1], b.op("Not", ranks), b.has_rank(self.indices, 0), has_bags, *misfits)
        ids = b.reshape_in_line(self.indices, whole)
        strictly = Shortcut({"strict": 1}, partial(self.with_every_index_checked, ids))
        return b.switch(attributes, [strictly, Shortcut({"strict": 0}, lambda: ids)], lambda: ids)

    def body(self, attributes: Attributes) -> V:
        """A Loop cannot stand in a branch, so it always runs. For padded bags it does nothing, and is replaced."""
        b, zeros = self.b, self._zeros  # before any branch, since all share its nodes
        b.in_plain_sight.add(self.table)
        is_padded = b.op("Not", b.has_rank(self.indices, 1))
        ids = self._checked_ids(attributes, is_padded)
        ways = b.needed(attributes, _ways(partial(self.padded, ids)))
        modes = {Mode(way.wanted["mode"]) for way in ways}
        ragged = self.ragged(ids, modes, lambda pool: b.switch(attributes, _ways(pool), lambda: zeros))
        cases = [(b.op("And", is_padded, b.given(attributes, **way.wanted)), way.write) for way in ways]
        return b.replaced_in_cases(ragged, cases)
