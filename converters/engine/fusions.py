"""Finds the nodes that onnxruntime's optimiser would fuse with other roundings, so that rewrites leave them to it."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, MutableMapping
from typing import NamedTuple

import onnx_ir as ir

from ascend_onnx.converters.engine.fusion_list import FUSIONS, SCALE, TIMES_ONE, ZERO_ADDED, Fusion
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.ops.domain.definition import DOMAIN

# onnxruntime removes or moves some of these before it fuses, and a rewrite may do so with the others.
_MOVES = frozenset(
    {
        *("Identity", "Dropout", "Cast", "CastLike", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze"),
        *("Expand", "Slice", "Split"),
    }
)
_MOST_MOVES = 64  # in what one rewrite writes

Links = MutableMapping[ir.Value, list[ir.Value]]


class _Place(NamedTuple):
    """How far a search has come."""

    value: ir.Value
    matched: int  # how many of the chain's nodes lie behind
    rank: int | None  # of the last of those
    is_member: bool  # whether the value's own node belongs to the chain, and does not just lie between


def _inlined(model: ir.Model, facts: Facts, nodes: Iterable[ir.Node]) -> Links:
    """For each value, those that it becomes once onnxruntime has inlined functions and constant Ifs."""
    links = defaultdict[ir.Value, list[ir.Value]](list)
    for node in nodes:
        function = None if node.domain == DOMAIN else model.functions.get(node.op_identifier())
        bodies = [] if function is None else [function.graph]
        if facts.is_a(node, "If") and facts[node.inputs[0]].fixed:
            bodies += structure.subgraphs(node)
        for body in bodies:
            pairs = (*zip(node.inputs, body.inputs, strict=False), *zip(body.outputs, node.outputs, strict=False))
            for value, twin in pairs:
                if value is not None:
                    links[value].append(twin)
    return links


def _passes_on(facts: Facts, node: ir.Node, value: ir.Value | None) -> bool:
    """Whether optimisation may remove the node, so that its readers come to read `value` directly."""
    if node.op_type in _MOVES or (node.op_type == "Concat" and len(node.inputs) == 1):
        return bool(node.inputs) and node.inputs[0] is value
    return ZERO_ADDED.has(facts, node) or TIMES_ONE.has(facts, node)


class _Search:
    """For one kind of chain. It visits each place once, however many chains share it."""

    def __init__(self, facts: Facts, links: Links, fusion: Fusion) -> None:
        self._facts, self._links, self._fusion = facts, links, fusion
        self.joints: set[tuple[ir.Value, ir.Node | None]] = set()

    def _rank(self, value: ir.Value) -> int | None:
        shape = self._facts[value].shape
        return None if shape is None or self._fusion.any_rank else len(shape)

    def _member(self, node: ir.Node, matched: int) -> _Place:
        return _Place(node.outputs[0], matched, self._rank(node.outputs[0]), is_member=True)

    def _onward(self, place: _Place) -> Iterator[_Place]:
        facts, fusion, (value, matched, rank, _) = self._facts, self._fusion, place
        is_complete = matched == len(fusion.chain)
        if is_complete and not fusion.after_last.op_types:
            return
        yield from (_Place(twin, matched, rank, is_member=False) for twin in self._links.get(value, ()))
        # After a change of rank, a Reshape stays in the way.
        fits = rank is None or self._rank(value) in (None, rank)
        for reader in (use.node for use in value.uses() if use.node.outputs and use.node.domain != DOMAIN):
            if _passes_on(facts, reader, value):
                yield from (_Place(each, matched, rank, is_member=False) for each in reader.outputs)
            if fits and is_complete and fusion.after_last.has(facts, reader):
                yield self._member(reader, matched)
            if fits and not is_complete and fusion.chain[matched].has(facts, reader):
                yield self._member(reader, matched + 1)
            if fits and matched == 1 and fusion.after_first.has(facts, reader):
                yield self._member(reader, matched)._replace(is_member=False)

    def places(self, nodes: Iterable[ir.Node]) -> set[_Place]:
        """Those on the whole chains that start at these nodes."""
        chain = self._fusion.chain
        pending = [self._member(node, 1) for node in nodes if node.outputs and chain[0].has(self._facts, node)]
        seen, steps_back = set(pending), list[tuple[_Place, _Place]]()
        while pending:
            place = pending.pop()
            for following in self._onward(place):
                steps_back.append((following, place))
                if following not in seen:
                    seen.add(following)
                    pending.append(following)
        found = structure.reachable(
            (each for each in seen if each.is_member and each.matched == len(chain)), steps_back
        )
        self.joints.update((place.value, onward.value.producer()) for onward, place in steps_back if onward in found)
        return found


def _must_stay(fusion: Fusion, place: _Place) -> bool:
    return fusion.only is None or (place.is_member and place.matched == fusion.only + 1)


def _side_branches(facts: Facts, members: set[ir.Node]) -> set[ir.Node]:
    """The scales that lead from one value of a chain back into it, such as the `0.5 * x` of a Gelu."""
    read = {value for node in members for value in node.inputs if value is not None}
    scales = (node for value in read if (node := value.producer()) is not None and SCALE.has(facts, node))
    return {node for node in scales if any(each in read and not facts[each].fixed for each in node.inputs)}


def _other_readers(facts: Facts, fusion: Fusion, members: set[ir.Node]) -> set[ir.Node]:
    firsts = (node for node in members if fusion.beside_first.op_types and fusion.chain[0].has(facts, node))
    return {use.node for node in firsts for use in node.outputs[0].uses() if fusion.beside_first.has(facts, use.node)}


class Fusions:
    """`reasons` has the nodes that must stay as they are. `joints` has each value within a chain, with its reader."""

    def __init__(self, model: ir.Model, facts: Facts) -> None:
        nodes = structure.all_nodes(model)
        self._facts, self._links = facts, _inlined(model, facts, nodes)
        by_type = defaultdict[str, list[ir.Node]](list)
        for node in nodes:
            by_type[node.op_type].append(node)
        self.reasons: dict[ir.Node, str] = {}
        self.joints: set[tuple[ir.Value, ir.Node | None]] = set()
        for fusion in FUSIONS:
            starts = (node for op_type in fusion.chain[0].op_types for node in by_type[op_type])
            search = _Search(facts, self._links, fusion)
            staying = (place.value.producer() for place in search.places(starts) if _must_stay(fusion, place))
            members = {node for node in staying if node is not None}
            members |= _other_readers(facts, fusion, members)
            for member in members | (_side_branches(facts, members) if fusion.only is None else set()):
                self.reasons.setdefault(member, f"onnxruntime may fuse it into {fusion.name}")
            self.joints |= search.joints

    def opened_by(self, new: ir.Value, old: ir.Value) -> str | None:
        """What onnxruntime could newly fuse if `new` took the place of `old`. None if nothing."""
        starts, node = list[ir.Node](), new.producer()
        while node is not None and node.domain != DOMAIN and len(starts) < _MOST_MOVES:
            starts.append(node)
            source = next(iter(node.inputs), None)
            if source is None or not _passes_on(self._facts, node, source):
                break
            node = source.producer()
        links = ChainMap({new: [*self._links.get(new, ()), old]}, self._links)
        for fusion in FUSIONS if starts else ():
            if any(place.value is old for place in _Search(self._facts, links, fusion).places(starts)):
                return fusion.name
        return None
