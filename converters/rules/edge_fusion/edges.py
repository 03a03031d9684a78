"""Reads the nodes before a value as an edge program, as far back as fusing them pays."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined, element_readers
from ascend_onnx.converters.rules.readings.edge_steps import LEAST_ROW, EdgeStep, operand_for, step_of
from ascend_onnx.converters.rules.readings.edge_terms import Applied, RowSource, Term, has_gather, unreshaped
from ascend_onnx.converters.rules.readings.slicing import Pairs
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.addressing import SCATTERS
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import AxisOf
from ascend_onnx.ops.domain.edge_programs import ARITHMETIC

_MOST_STEPS, _MOST_READERS, _MOST_VIEWS = 48, 64, 256


@dataclass(frozen=True)
class EdgeWork:
    term: Term
    nodes: tuple[ir.Node, ...] = ()  # whose work the term does
    must_equal: Pairs = ()
    saves_a_tensor: bool = False  # nothing else reads the result of one of the nodes


class _Taker(NamedTuple):
    is_cut: bool  # it takes only a part of each row
    onward: ir.Value | None = None  # the same rows in another shape, whose own readers are the ones that count


def _is_reducing_scatter(facts: Facts, node: ir.Node) -> bool:
    return facts.is_a(node, *SCATTERS) and facts.attribute(node, "reduction", "none") != "none"


def _ends_a_layer(facts: Facts, node: ir.Node) -> bool:
    """Whether the node applies weights, as a bias does. onnxruntime may do that within the node before it, for free."""
    return node.op_type in ARITHMETIC and any(facts[each].fixed for each in node.inputs)


def _alone_gives_a_size(facts: Facts, value: ir.Value) -> bool:
    is_origin = any(facts.symbols.origins.get(size) == AxisOf(value, 0) for size in (facts[value].shape or ())[:1])
    return is_origin and any(facts.is_a(use.node, "Shape", "Size") for use in value.uses())


class EdgeReader:
    """Reads for one new node, which is to take the place of `sink`."""

    def __init__(self, context: Context, sink: ir.Node) -> None:
        self._context, self._facts, self._sink = context, context.facts, sink
        self._read: dict[ir.Value, EdgeWork] = {}
        self._steps_left = _MOST_STEPS

    def step(self, value: ir.Value) -> EdgeStep | None:
        """Only in the sink's own graph: from another, a branch could skip the checks of indices."""
        try:
            return step_of(self._context, value) if value.graph is self._sink.graph else None
        except Declined:
            return None

    def _takes_updates(self, reader: ir.Node, value: ir.Value) -> bool:
        is_data = reader.op_type in SCATTERS and reader.inputs[0] is value
        return reader.graph is self._sink.graph and reader not in self._context.excluded and not is_data

    def _takers(self, value: ir.Value, is_cut: bool) -> Iterator[_Taker | None]:
        """What each reader makes of the value's rows. None for one that needs them in memory."""
        if value.is_graph_output() or _alone_gives_a_size(self._facts, value):
            yield None
        for reader in dict.fromkeys(element_readers(self._facts, value)):
            if reader is self._sink or _is_reducing_scatter(self._facts, reader):
                yield _Taker(is_cut) if self._takes_updates(reader, value) else None
            elif reader not in self._context.changes.absorbed or any(map(structure.is_needed, reader.outputs)):
                yield from (self._taker(reader, output, value, is_cut) for output in reader.outputs)

    def _taker(self, reader: ir.Node, output: ir.Value, value: ir.Value, is_cut: bool) -> _Taker | None:
        step = self.step(output)
        if step is None or (step.node is not None and value not in step.reads):
            return None
        can_end_a_program = step.node is not None and len(reader.outputs) == 1
        return _Taker(is_cut or step.is_cut, None if can_end_a_program else output)

    def _passes(self, value: ir.Value) -> int | None:
        """How often programs would compute the value if it were not built. None if it must be."""
        pending, cuts = [(value, False, 0)], list[bool]()
        for _ in range(_MOST_VIEWS):
            rows, is_cut, steps = pending.pop()
            for taker in self._takers(rows, is_cut):
                if taker is None or steps >= _MOST_STEPS:
                    return None
                if taker.onward is None:
                    cuts.append(taker.is_cut)
                else:
                    pending.append((taker.onward, taker.is_cut, steps + 1))
            if not pending:
                return cuts.count(False) + any(cuts) if 0 < len(cuts) < _MOST_READERS else None
        return None

    def is_passed_on_once(self, value: ir.Value) -> bool:
        return self._passes(value) == 1

    def can_vanish(self, value: ir.Value, term: Term) -> bool:
        """Whether the value's readers are better off computing it themselves."""
        if (passes := self._passes(value)) is None:
            return False
        streams = term.streams if isinstance(term, Applied) else ()
        return passes == 1 or (has_gather(term) and sum(math.prod(each.row) >= LEAST_ROW for each in streams) <= 1)

    def apply(self, step: EdgeStep) -> EdgeWork:
        parts = [self.read(each) for each in step.reads]
        nodes = dict.fromkeys(filter(None, (step.node, *(node for part in parts for node in part.nodes))))
        must_equal = dict.fromkeys((*step.must_equal, *(pair for part in parts for pair in part.must_equal)))
        term = step.apply(*(part.term for part in parts))
        return EdgeWork(term, tuple(nodes), tuple(must_equal), any(part.saves_a_tensor for part in parts))

    def _fused(self, value: ir.Value) -> EdgeWork | None:
        step = self.step(value) if self._steps_left > 0 else None
        if step is None:
            return None
        is_gather, is_whole = not step.reads, step.node is not None and not step.is_cut
        siblings = step.node.outputs if step.node is not None and not is_gather else ()
        if any(self._passes(each) is None and structure.is_needed(each) for each in siblings):
            return None
        self._steps_left -= 1
        found = self.apply(step)
        if isinstance(unreshaped(found.term), RowSource):
            return None
        if step.node is None:
            return found
        vanishes = not is_whole or self.can_vanish(value, found.term)
        # Gathering again reads a table that is smaller than the gathered rows.
        if not is_gather and (not vanishes or (not has_gather(found.term) and _ends_a_layer(self._facts, step.node))):
            return None
        return replace(found, saves_a_tensor=found.saves_a_tensor or vanishes)

    def read(self, value: ir.Value) -> EdgeWork:
        if value not in self._read:
            self._read[value] = self._fused(value) or EdgeWork(operand_for(self._facts, value))
        return self._read[value]
