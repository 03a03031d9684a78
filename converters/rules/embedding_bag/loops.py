"""Reads a Loop as a function of the iteration's number, so that all iterations can be computed at once.

The body is followed down every branch. Integers become polynomials in the counter, in sizes from outside the Loop,
and in entries of vectors from outside. What the other nodes mean is the caller's to say.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import Recipe, is_static, symbols_in, tidy
from ascend_onnx.graph.analysis.transfers.elementwise import ON_SIZES
from ascend_onnx.ops.domain.definition import Size
from ascend_onnx.ops.element_types import BOOL, INDEX_TYPES, INT64

Meaning = TypeVar("Meaning")

_MAX_BRANCHES = 8
_ENDLESS = 2**62  # exporters give a while loop such a trip count
# Each as Equal or Less: whether the operands swap, and whether it holds or fails.
_COMPARISONS = {
    "Equal": ("Equal", False, True),
    "Less": ("Less", False, True),
    "Greater": ("Less", True, True),
    "LessOrEqual": ("Less", True, False),
    "GreaterOrEqual": ("Less", False, False),
}
_KEEP_A_NUMBER = ("Identity", "Reshape", "Squeeze", "Unsqueeze", "Cast", "CastLike")


class Number(NamedTuple):
    """A tensor of one integer."""

    size: Size


class Test(NamedTuple):
    op_type: str
    left: Size
    right: Size
    holds: bool = True

    def negated(self) -> "Test":
        return self._replace(holds=not self.holds)


class Part(NamedTuple):
    """`source[start:end]` of a tensor from outside, as Slice reads its bounds."""

    source: ir.Value
    start: Size
    end: Size


class _Entry(NamedTuple):
    vector: ir.Value
    position: Size


@dataclass(frozen=True)
class Branch:
    """One way through the body, which an iteration takes if it passes the `tests`."""

    tests: tuple[Test, ...] = ()
    meanings: dict[ir.Value | None, object] = field(default_factory=dict)

    def get(self, value: ir.Value | None, kind: type[Meaning]) -> Meaning | None:
        meaning = self.meanings.get(value)
        return meaning if isinstance(meaning, kind) else None


def unreadable(node: ir.Node) -> Declined:
    return Declined(f"its body does more than pool bags of rows: see the {node.op_type} {structure.label(node)!r}")


class Iterations:
    """`read_node(self, branch, node)` gives the meaning of a node that is no integer arithmetic, or None."""

    def __init__(self, facts: Facts, loop: ir.Node, read_node: Callable[["Iterations", Branch, ir.Node], Any]) -> None:
        self.facts, self.loop, self._read_node = facts, loop, read_node
        self.body: ir.Graph = facts.attribute(loop, "body")
        self._graphs = set(structure.graphs_within(self.body))
        self.counter = facts.symbols.fresh()
        self._entries: dict[_Entry, Size] = {}
        self._varying = {self.counter}
        self._checked: set[_Entry] = set()  # every iteration fails unless these exist
        if not len(self.body.inputs) == len(loop.inputs) >= 2 or len(self.body.outputs) != len(loop.outputs) + 1:
            raise Declined("its inputs and outputs do not fit its body")
        meanings: dict[ir.Value | None, object] = {self.body.inputs[0]: Number(self.counter), self.body.inputs[1]: True}
        # Assume that each carried integer counts the iterations. That is checked once the body has been read.
        for inner, first in zip(self.body.inputs[2:], loop.inputs[2:], strict=True):
            if facts[first].type == INT64 and (start := self.number(Branch(), first)) is not None:
                meanings[inner] = Number(start + self.counter)
        self.branches = self._follow(Branch(meanings=meanings), self.body)
        self._check_counters(meanings)
        self.count = self._trip_count()
        if not all(entry in self._checked or self._exists(entry) for entry in self._entries):
            raise Declined("it may read past the end of its offsets")

    def is_outside(self, value: ir.Value | None) -> bool:
        return value is not None and value.graph not in self._graphs

    def is_steady(self, size: Size) -> bool:
        """Whether the size can be computed before the Loop."""
        origins = map(self.facts.symbols.origins.get, symbols_in(size))
        return size is not None and all(
            all(map(self.is_steady, each.operands))
            if isinstance(each, Recipe)
            else each and self.is_outside(each.value)
            for each in origins
        )

    def varies(self, size: Size) -> bool:
        """Whether `all_at_once` gives it an element for each iteration."""
        return not self._varying.isdisjoint(symbols_in(size))

    def number(self, branch: Branch, value: ir.Value | None) -> Size:
        """None unless the value is one integer."""
        if (known := branch.get(value, Number)) is not None:
            return known.size
        if self.facts[value].type not in INDEX_TYPES:
            return None
        part = branch.get(value, Part)
        if part is not None and tidy(part.end - part.start) == 1 and len(self.facts[part.source].shape or ()) == 1:
            return self._entry(_Entry(part.source, part.start))
        size = self.facts.number(value)
        return size if self.is_steady(size) else None

    def part(self, branch: Branch, node: ir.Node) -> Part | None:
        """A Slice along the first axis, with step 1."""
        facts = self.facts
        source, start, end, axes, steps = (*node.inputs, None, None, None, None)[:5]
        is_plain = (axes is None or facts.number(axes) == 0) and (steps is None or facts.number(steps) == 1)
        bounds = self.number(branch, start), self.number(branch, end)
        return Part(source, *bounds) if source and self.is_outside(source) and is_plain and None not in bounds else None

    def _entry(self, entry: _Entry) -> Size:
        if entry not in self._entries:
            self._entries[entry] = self.facts.symbols.fresh(signed=True)
            if self.varies(entry.position):
                self._varying.add(self._entries[entry])
        return self._entries[entry]

    def _test(self, branch: Branch, value: ir.Value | None) -> Test | bool | None:
        if isinstance(known := branch.meanings.get(value), Test | bool):
            return known
        fact = self.facts[value]
        if fact.type == BOOL and fact.items is not None and fact.items.size == 1 and fact.items.item() is not None:
            return bool(fact.items.item())
        node = value and value.producer()
        return self._compared(branch, node) if node and self.facts.is_a(node, *_COMPARISONS) else None

    def _compared(self, branch: Branch, node: ir.Node) -> Test | None:
        op_type, swaps, holds = _COMPARISONS[node.op_type]
        left, right = (self.number(branch, each) for each in node.inputs[:: -1 if swaps else 1])
        return None if None in (left, right) else Test(op_type, left, right, holds)

    def _arithmetic(self, branch: Branch, node: ir.Node) -> Number | Test | Part | bool | None:
        facts, op_type, first = self.facts, node.op_type, next(iter(node.inputs), None)
        result = facts[node.outputs[0]]
        if op_type in _COMPARISONS:
            return self._compared(branch, node)
        if (
            result.type == BOOL
            and op_type in ("Not", *_KEEP_A_NUMBER)
            and (test := self._test(branch, first)) is not None
        ):
            return test if op_type != "Not" else not test if isinstance(test, bool) else test.negated()
        if op_type == "Slice":
            return self.part(branch, node)
        size = None
        if result.type == INT64 and op_type in ON_SIZES:
            left, right = (self.number(branch, each) for each in node.inputs)
            size = None if None in (left, right) else tidy(ON_SIZES[op_type](left, right))
        elif result.type in (INT64, facts[first].type) and op_type in _KEEP_A_NUMBER:
            size = self.number(branch, first)
        elif result.type in INDEX_TYPES and op_type == "Gather" and first and self.is_outside(first):
            size = self._gathered(branch, first, node.inputs[1])
        return None if size is None else Number(size)

    def _gathered(self, branch: Branch, vector: ir.Value, index: ir.Value | None) -> Size:
        if len(self.facts[vector].shape or ()) != 1 or (position := self.number(branch, index)) is None:
            return None
        if not branch.tests:
            self._checked.add(_Entry(vector, position))
        return self._entry(_Entry(vector, position))

    def _is_known_outside(self, value: ir.Value) -> bool:
        """Shapes and constants, which later nodes look up in the facts."""
        fact = self.facts[value]
        if fact.items is not None:
            return all(map(self.is_steady, fact.items.flat))
        is_uniform = fact.view is not None and self.facts.scalar(value) is not None
        return fact.stored is not None or (is_uniform and all(map(self.is_steady, fact.shape or ())))

    def _step(self, branch: Branch, node: ir.Node) -> Iterator[Branch]:
        if not self.facts.is_a(node, node.op_type):
            raise unreadable(node)
        if node.op_type == "If":
            yield from self._fork(branch, node)
        elif all(map(self._is_known_outside, node.outputs)) and not any(structure.subgraphs(node)):
            yield branch
        else:
            meaning: object = self._arithmetic(branch, node)
            if meaning is None and node.op_type == "Identity":
                meaning = branch.meanings.get(node.inputs[0])
            if meaning is None and (meaning := self._read_node(self, branch, node)) is None:
                raise unreadable(node)
            branch.meanings[node.outputs[0]] = meaning
            yield branch

    def _fork(self, branch: Branch, node: ir.Node) -> Iterator[Branch]:
        if (test := self._test(branch, node.inputs[0])) is None:
            raise unreadable(node)
        ways: dict[str, tuple[Test, ...]]
        if isinstance(test, bool):
            ways = {"then_branch" if test else "else_branch": ()}
        else:
            ways = {"then_branch": (test,), "else_branch": (test.negated(),)}
        for name, tests in ways.items():
            graph = self.facts.attribute(node, name)
            for each in self._follow(Branch((*branch.tests, *tests), dict(branch.meanings)), graph):
                # A result with no meaning here is handed on as itself, for the facts to tell.
                results = [each.meanings.get(value, value) for value in graph.outputs]
                each.meanings.update(zip(node.outputs, results, strict=False))
                yield each

    def _follow(self, start: Branch, graph: ir.Graph) -> list[Branch]:
        branches = [start]
        for node in graph:
            branches = [each for branch in branches for each in self._step(branch, node)]
            if len(branches) > _MAX_BRANCHES:
                raise unreadable(node)
        return branches

    def _check_counters(self, first: Mapping[ir.Value | None, object]) -> None:
        for inner, following in zip(self.body.inputs[2:], self.body.outputs[1:], strict=False):
            if isinstance(counter := first.get(inner), Number):
                wanted = tidy(counter.size + 1)
                if any(self.number(branch, following) != wanted for branch in self.branches):
                    raise Declined("it carries a number from one iteration to the next that is no counter")

    def _trip_count(self) -> Size:
        """Negative means none."""
        given_limit, condition = self.loop.inputs[:2]
        limit = _ENDLESS if given_limit is None else self.number(Branch(), given_limit)
        first = True if condition is None else self._test(Branch(), condition)
        again, *others = {self._test(branch, self.body.outputs[0]) for branch in self.branches}
        if limit is not None and not others:
            is_endless = is_static(limit) and limit >= _ENDLESS
            if first is True and again is True and not is_endless:
                return limit
            if is_endless and isinstance(again, Test) and self.is_steady(count := again.right):
                surely_starts = first is True and self.facts.symbols.nonnegative(tidy(count - 1))
                if again == Test("Less", self.counter + 1, count) and (
                    surely_starts or first == Test("Less", 0, count)
                ):
                    return count
        raise Declined("the number of its iterations is not known when it starts")

    def _exists(self, entry: _Entry) -> bool:
        """Whether the position counts up within the vector."""
        offset, (length,) = tidy(entry.position - self.counter), self.facts[entry.vector].shape or ()
        return is_static(offset) and offset >= 0 and self.facts.symbols.nonnegative(tidy(length - self.count - offset))

    def all_at_once(self, editor: Editor, count: ir.Value) -> "Vectors":
        counter = editor.count_up(count)
        editor.let(self.counter, counter)
        for entry, symbol in self._entries.items():
            if not self._exists(entry):
                entries = editor.op("Gather", entry.vector, editor.size(entry.position))
            elif self.facts[entry.vector].shape == (self.count,):
                entries = entry.vector
            else:
                offset = tidy(entry.position - self.counter)
                entries = editor.part(entry.vector, [offset], editor.op("Add", count, offset) if offset else count)
            editor.let(symbol, entries if self.facts[entry.vector].type == INT64 else editor.int64(entries))
        return Vectors(editor, self, count)

    def require_use(self, sizes: Sequence[Size]) -> None:
        """Declines if an entry that may be out of range is read and then unused: the rewrite would lose its error."""
        used = set().union(*map(symbols_in, sizes))
        if any(symbol not in used and not self._exists(entry) for entry, symbol in self._entries.items()):
            raise Declined("it may read past the end of its offsets")


@dataclass(frozen=True)
class Vectors:
    """Writes nodes that have one element for each iteration, or one for all."""

    editor: Editor
    iterations: Iterations
    count: ir.Value

    def passes(self, tests: Sequence[Test]) -> ir.Value:
        return reduce(partial(self.editor.op, "And"), map(self._passes_one, tests))

    def _passes_one(self, test: Test) -> ir.Value:
        editor, (op_type, left, right, holds) = self.editor, test

        def write() -> ir.Value:
            if not holds:
                return editor.op("Not", self._passes_one(test.negated()))
            if op_type == "Equal" and self.iterations.counter in (left, right):
                # A plain comparison with the counter would look like a one-hot, and be rewritten again.
                return editor.op("Equal", editor.op("Sub", editor.size(left), editor.size(right)), 0)
            return editor.op(op_type, editor.size(left), editor.size(right))

        return editor.once(test, write)

    def by_branch(self, values: Sequence[ir.Value]) -> ir.Value:
        """For each iteration, the value of the branch that it takes."""
        result = usual = max(values, key=values.count)
        for branch, value in zip(self.iterations.branches, values, strict=True):
            if value is not usual:
                result = self.editor.op("Where", self.passes(branch.tests), value, result)
        return result

    def numbers(self, sizes: Sequence[Size]) -> ir.Value:
        """`by_branch`, with one element for each iteration."""
        result = self.by_branch(list(map(self.editor.size, sizes)))
        varies = any(self.iterations.varies(size) for size in sizes)
        return result if varies else self.editor.op("Expand", result, self.count)
