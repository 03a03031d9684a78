"""EmbeddingBag in standard operators."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import product
from typing import Generic

import numpy as np

from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import Attributes


class Mode(IntEnum):
    """Numbered as in CANN and PyTorch."""

    SUM = 0
    MEAN = 1
    MAX = 2


REDUCE_OPS = {Mode.SUM: "ReduceSum", Mode.MEAN: "ReduceMean", Mode.MAX: "ReduceMax"}


@dataclass(frozen=True)
class Bags(Generic[V]):
    b: Builder[V]
    table: V
    indices: V
    starts: V
    ends: V
    weights: V

    def _pooled(self, ids: V, weights: Callable[[], V], mode: Mode, weighted: bool) -> V:
        """Along the first axis, the only one along which onnxruntime adds in order."""
        rows = self.b.op("Gather", self.table, ids)
        return self.b.reduced(REDUCE_OPS[mode], self.b.op("Mul", rows, weights()) if weighted else rows, 0)

    def _zeros(self) -> V:
        return self.b.reduced("ReduceSum", self.b.part(self.table, [0], [0]), 0)

    def with_every_index_checked(self, ids: V) -> V:
        b = self.b
        rows = b.part(b.op("Shape", self.table), [0], [1])
        return b.op("Reshape", ids, b.unless([-1], b.any_outside(ids, b.op("Neg", rows), rows)))

    def ragged(self, ids: V, in_its_way: Callable[[Callable[[Mode, bool], V]], V]) -> V:
        """One iteration for each bag. `in_its_way(pool)` calls `pool(mode, weighted)`."""
        b = self.b
        bags, column = b.op("Shape", self.starts), b.op("Reshape", self.weights, [-1, 1])
        # Where there is no bag, an empty one stands in: runtimes disagree on a Loop with no iteration.
        firsts = b.unsqueeze(b.join(self.starts, [0]), [1])
        lasts = b.op("Reshape", b.join(self.ends, [0]), b.op("Shape", firsts))

        def bag(number: V) -> V:
            first, last = b.op("Gather", firsts, number), b.op("Gather", lasts, number)
            return in_its_way(partial(self._pooled, b.part(ids, first, last), partial(b.part, column, first, last)))

        return b.part(b.stack(b.scalar(b.op("Max", bags, 1)), bag), [0], bags)

    def padded(self, indices: V, mode: Mode, weighted: bool) -> V:
        b, shape = self.b, self.b.op("Shape", self.indices)
        leading = b.part(shape, [0], [-1])
        matrix = b.join(b.product(leading), b.part(shape, [-1]))

        def by_position(tensor: V) -> V:
            return b.transpose(b.reshape(tensor, matrix), [1, 0])

        pooled = self._pooled(by_position(indices), lambda: b.unsqueeze(by_position(self.weights), [2]), mode, weighted)
        if mode != Mode.MAX:
            pooled = b.op("Add", pooled, self._zeros())  # -0.0 becomes 0.0
        return b.reshape(pooled, b.join(leading, b.part(b.op("Shape", self.table), [1])))

    def _checked_ids(self, attributes: Attributes, is_padded: V) -> V:
        """The indices as a vector. Each check vanishes while loading, unless it is needed.

        None fails inside a branch: before 1.27, onnxruntime does not load a model in which an unused one would.
        """
        b = self.b
        ranks = b.join(b.has_rank(self.table, 2), b.has_rank(self.starts, 1), b.has_rank(self.ends, 1))
        has_bags = b.choose(
            is_padded, lambda: b.differ(b.op("Size", self.starts), 0), lambda: b.constant(np.array(False))
        )
        wanted = b.choose(b.given(attributes, weighted=1), lambda: b.op("Shape", self.indices), lambda: b.constant([0]))
        misfits = b.shapes_differ(b.op("Shape", self.weights), wanted)
        whole = b.unless([-1], b.op("Not", ranks), b.has_rank(self.indices, 0), has_bags, misfits)
        ids = b.op("Reshape", self.indices, whole)
        return b.choose(b.given(attributes, strict=1), partial(self.with_every_index_checked, ids), lambda: ids)

    def body(self, attributes: Attributes) -> V:
        """A Loop cannot stand in a branch, so padded bags overrule its empty result."""
        b = self.b
        is_padded = b.op("Not", b.has_rank(self.indices, 1))
        ids, zeros = self._checked_ids(attributes, is_padded), self._zeros()
        ways = {way: b.given(attributes, mode=way[0], weighted=way[1]) for way in product(Mode, (True, False))}

        def in_its_way(pool: Callable[[Mode, bool], V]) -> V:
            return b.overruled(zeros, [(holds, partial(pool, *way)) for way, holds in ways.items()])

        padded = [(b.op("And", is_padded, holds), partial(self.padded, ids, *way)) for way, holds in ways.items()]
        return b.overruled(self.ragged(ids, in_its_way), padded)
