"""Reads the nodes before a value as an edge program, as far back as fusing them pays."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined, element_readers
from ascend_onnx.converters.rules.readings.edge_steps import LEAST_ROW, EdgeStep, operand_for, step_of
from ascend_onnx.converters.rules.readings.edge_terms import Applied, Operand, Term, has_gather, unreshaped
from ascend_onnx.converters.rules.readings.slicing import Pairs
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.addressing import SCATTERS
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import AxisOf
from ascend_onnx.ops.domain.edge_programs import ARITHMETIC

_MOST_STEPS, _MOST_READERS = 48, 64
# onnxruntime makes one node of each of these and what comes before it, with other roundings.
_FUSED_WITH = {"Add": ("MatMul",), "Mul": ("Sigmoid", "Erf", "Tanh"), "Div": ("Sqrt",)}


@dataclass(frozen=True)
class Edges:
    term: Term
    nodes: tuple[ir.Node, ...] = ()  # whose work the term does
    must_equal: Pairs = ()
    saves_a_tensor: bool = False  # nothing else reads the result of one of the nodes


def _is_reducing_scatter(facts: Facts, node: ir.Node) -> bool:
    return facts.is_a(node, *SCATTERS) and facts.attribute(node, "reduction", "none") != "none"


def _ends_a_layer(facts: Facts, node: ir.Node) -> bool:
    """Whether the node may be the end of a product, an activation or a normalisation that onnxruntime fuses."""
    if node.op_type not in ARITHMETIC:
        return False
    sums = filter(None, (facts.maker(each, "Add") for each in node.inputs))
    earlier = [*node.inputs, *(each for addition in sums for each in addition.inputs)]
    is_fused = any(facts.maker(each, *_FUSED_WITH.get(node.op_type, ())) for each in earlier)
    return is_fused or any(facts[each].fixed for each in node.inputs)


def _alone_gives_a_size(facts: Facts, value: ir.Value) -> bool:
    is_origin = any(facts.symbols.origins.get(size) == AxisOf(value, 0) for size in (facts[value].shape or ())[:1])
    return is_origin and any(facts.is_a(use.node, "Shape", "Size") for use in value.uses())


class EdgeReader:
    """Reads for one new node, which is to take the place of `sink`."""

    def __init__(self, context: Context, sink: ir.Node) -> None:
        self._context, self._facts, self._sink = context, context.facts, sink
        self._read: dict[ir.Value, Edges] = {}
        self._steps_left = _MOST_STEPS

    def step(self, value: ir.Value) -> EdgeStep | None:
        """Only in the sink's own graph: from another, a branch could skip the checks of indices."""
        try:
            return step_of(self._context, value) if value.graph is self._sink.graph else None
        except Declined:
            return None

    def _takers(self, value: ir.Value, is_cut: bool = False) -> Iterator[bool | None]:
        """For each reader of the value's rows: whether it takes only a part, or None if it needs them in memory."""
        if value.is_graph_output() or _alone_gives_a_size(self._facts, value):
            yield None
        for reader in dict.fromkeys(element_readers(self._facts, value)):
            if reader is self._sink or _is_reducing_scatter(self._facts, reader):
                is_usable = reader.graph is self._sink.graph and reader not in self._context.excluded
                is_data = reader.op_type in SCATTERS and reader.inputs[0] is value
                yield is_cut if is_usable and not is_data else None
            elif reader not in self._context.changes.absorbed or any(map(structure.is_needed, reader.outputs)):
                yield from self._takers_through(reader, value, is_cut)

    def _takers_through(self, reader: ir.Node, value: ir.Value, is_cut: bool) -> Iterator[bool | None]:
        for output in reader.outputs:
            step = self.step(output)
            if step is None or (step.node is not None and value not in step.reads):
                yield None
            elif step.node is None or len(reader.outputs) > 1:  # no program can end in these
                yield from self._takers(output, is_cut or step.is_cut)
            else:
                yield is_cut or step.is_cut

    def _passes(self, value: ir.Value) -> int | None:
        """How often programs would compute the value if it were not built. None if it must be."""
        takers = list(islice(self._takers(value), _MOST_READERS))
        if None in takers or len(takers) in (0, _MOST_READERS):
            return None
        return takers.count(False) + any(takers)

    def is_passed_on_once(self, value: ir.Value) -> bool:
        return self._passes(value) == 1

    def can_vanish(self, value: ir.Value, term: Term) -> bool:
        """Whether the value's readers are better off computing it themselves."""
        if (passes := self._passes(value)) is None:
            return False
        streams = term.streams if isinstance(term, Applied) else ()
        return passes == 1 or (has_gather(term) and sum(math.prod(each.row) >= LEAST_ROW for each in streams) <= 1)

    def apply(self, step: EdgeStep) -> Edges:
        parts = [self.read(each) for each in step.reads]
        nodes = dict.fromkeys(filter(None, (step.node, *(node for part in parts for node in part.nodes))))
        must_equal = dict.fromkeys((*step.must_equal, *(pair for part in parts for pair in part.must_equal)))
        term = step.apply(*(part.term for part in parts))
        return Edges(term, tuple(nodes), tuple(must_equal), any(part.saves_a_tensor for part in parts))

    def _fused(self, value: ir.Value) -> Edges | None:
        step = self.step(value) if self._steps_left > 0 else None
        if step is None:
            return None
        is_gather, is_whole = not step.reads, step.node is not None and not step.is_cut
        siblings = step.node.outputs if step.node is not None and not is_gather else ()
        if any(self._passes(each) is None and structure.is_needed(each) for each in siblings):
            return None
        self._steps_left -= 1
        found = self.apply(step)
        if isinstance(unreshaped(found.term), Operand):
            return None
        if step.node is None:
            return found
        vanishes = not is_whole or self.can_vanish(value, found.term)
        # Gathering again reads a table that is smaller than the gathered rows.
        if not is_gather and (not vanishes or (not has_gather(found.term) and _ends_a_layer(self._facts, step.node))):
            return None
        return replace(found, saves_a_tensor=found.saves_a_tensor or vanishes)

    def read(self, value: ir.Value) -> Edges:
        if value not in self._read:
            self._read[value] = self._fused(value) or Edges(operand_for(self._facts, value))
        return self._read[value]
