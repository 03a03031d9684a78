"""Finds the regions in which models differ from their original.

A rewrite keeps the names of the values that it does not remove. So the values that all the models have cut each of them
into corresponding pieces. A region is a piece whose nodes are not the same in all of them.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

import onnx

from ascend_onnx.graph import walk
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.verify.sameness import Sameness
from ascend_onnx.graph.verify.scopes import Part, Scope, is_standard
from ascend_onnx.ops.domain.definition import DOMAIN

# Whether one of these changes its data depends on the numbers that it gets.
_CHOOSING = (
    *("Where", "If", "Loop", "Scan", "Clip", "Min", "Max", "Relu", "Abs", "ScatterND", "ScatterElements", "Scatter"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf"),
)
# These take a shape, a type or a range from their other inputs, and often have nothing to do.
_ADJUSTING = ("Identity", "CastLike", "Reshape", "Squeeze", "Unsqueeze", "Expand", "Tile", "Slice", "Concat", "Pad")


@dataclass(frozen=True, eq=False)
class Region:
    """The nodes that compute one value, its `result`, from values that all the models have."""

    result: str
    nodes: list[str]  # the labels of the original's nodes; the last one gives the result
    inputs: set[str]
    varies: bool  # with the numbers in the model's inputs
    may_change_nothing: bool  # by its nature, as two Negs do
    is_random: bool
    is_ours: bool  # it has an `ascend` node, so a conversion chose its names


@dataclass(eq=False)
class Site:
    """A graph of the original (the main one, or a body) in which regions lie, directly or in its own bodies."""

    scope: Scope
    regions: list[Region]
    before: Part  # the regions that are not random, as the original has them
    after: list[Part]  # and as each of the other models has them
    # A node, the name of one of its bodies, and the site that this body is.
    bodies: list[tuple[onnx.NodeProto, str, "Site"]]

    def with_all_inside(self) -> Iterator["Site"]:
        yield self
        for _, _, inner in self.bodies:
            yield from inner.with_all_inside()

    def all_regions(self) -> list[Region]:
        return [region for site in self.with_all_inside() for region in site.regions]


@dataclass
class _Search:
    """What the graphs of one search have in common."""

    sameness: list[Sameness]  # between the original and each other model
    ignored: Collection[str]
    opsets_agree: bool
    entered_functions: set[walk.FunctionKey] = field(default_factory=set)


class _Graphs:
    """One graph, in the original and in each other model."""

    def __init__(self, search: _Search, scopes: Sequence[Scope], outer: "_Graphs | None" = None) -> None:
        self._search, self._scopes, self._outer = search, scopes, outer
        self._original, *self._others = scopes
        self.shares = cache(self._shares)

    def _shares(self, name: str) -> bool:
        """Whether the name should mean one value in all the models."""
        if all(name in scope.constants for scope in self._scopes):
            pairs = zip(self._search.sameness, self._others, strict=True)
            return all(same.of_constants(self._original.constants[name], each.constants[name]) for same, each in pairs)
        defined = [name in scope.defined for scope in self._scopes]
        if not any(defined):
            return self._outer is not None and self._outer.shares(name)
        is_port = name in self._original.inputs or name in self._original.outputs
        return all(defined) and (is_port or (self._search.opsets_agree and name not in self._search.ignored))

    def _makers(self, name: str) -> list[onnx.NodeProto]:
        """Each model's node for this value. Empty if some model has none."""
        if not all(name in scope.places for scope in self._scopes):
            return []
        return [scope.nodes[scope.places[name]] for scope in self._scopes]

    def _is_unchanged(self, name: str) -> bool:
        if not (makers := self._makers(name)):
            is_input = all(name in scope.inputs for scope in self._scopes)
            return is_input or (all(name in scope.constants for scope in self._scopes) and self.shares(name))
        first, *others = makers
        return (
            self._search.opsets_agree
            and all(same.of_nodes(first, each) for same, each in zip(self._search.sameness, others, strict=True))
            and all(map(self.shares, self._original.reads[self._original.places[name]]))
        )

    def _differ_only_inside(self, name: str) -> bool:
        """Whether each model computes the value by the same If, Loop or call, from values that they share."""
        if not (makers := self._makers(name)) or not self._search.opsets_agree:
            return False
        first, *others = makers
        is_call = first.domain != DOMAIN and all(map(Scope.callee, self._scopes, makers))
        # One call of each function is entered. A model may have thousands, and the others are regions as they stand.
        if is_call and walk.function_key(first.domain, first.op_type, first.overload) in self._search.entered_functions:
            return False
        reads = {each for scope in self._scopes for each in scope.reads[scope.places[name]] - scope.constants.keys()}
        return (
            (is_call or is_standard(first, "If", "Loop"))
            and all(same.of_headers(first, each) for same, each in zip(self._search.sameness, others, strict=True))
            and all(map(self.shares, reads.union(filter(None, first.input))))
        )

    def _bodies(self, name: str) -> list[tuple[onnx.NodeProto, str, Site]] | None:
        """The sites inside the node that computes the value. None if it must be compared as a whole."""
        if not self._differ_only_inside(name):
            return None
        makers = self._makers(name)
        bodies = [scope.bodies_of(node) for scope, node in zip(self._scopes, makers, strict=True)]
        groups = {key: [each[key] for each in bodies] for key in bodies[0]}
        for first, *others in groups.values():
            has_other_ports = any((each.inputs, each.outputs) != (first.inputs, first.outputs) for each in others)
            if has_other_ports or not set(first.outputs).isdisjoint(self._search.ignored):
                return None
        node = makers[0]
        self._search.entered_functions.add(walk.function_key(node.domain, node.op_type, node.overload))
        sites = {key: _Graphs(self._search, scopes, self if key else None).site() for key, scopes in groups.items()}
        return [(node, key, site) for key, site in sites.items() if site.regions or site.bodies]

    def _region(self, name: str) -> Region:
        parts = [scope.part([name], self.shares) for scope in self._scopes]
        nodes = [node for part in parts for node in part.nodes]
        called = [node for part in parts for function in part.scope.functions_for(part.nodes) for node in function.node]
        makers = [scope.nodes[scope.places[name]] for scope in self._scopes if name in scope.places]
        inner = [each for node in parts[0].nodes for each in reversed(walk.with_bodies(node))]
        inputs = {each for part in parts for each in part.inputs}
        on_data = [node for part in parts for node in part.nodes if not part.scope.varying.isdisjoint(node.output)]
        chooses = any(node.domain == DOMAIN or is_standard(node, *_CHOOSING) for node in on_data + called)
        only_adjusts = all(is_standard(node, *_ADJUSTING) for node in makers)
        return Region(
            name,
            nodes=list(map(walk.label, inner)) or [name],
            inputs=inputs,
            varies=any(name in scope.varying for scope in self._scopes),
            may_change_nothing=not chooses and (len(inputs) == 1 or only_adjusts),
            is_random=any(
                each.op_type in walk.RANDOM_OPS for node in nodes + called for each in walk.with_bodies(node)
            ),
            is_ours=any(each.domain == DOMAIN for node in nodes for each in walk.with_bodies(node)),
        )

    def site(self) -> Site:
        original = self._original
        needed = set(original.outputs).union(*(names for scope in self._scopes for names in scope.reads))
        results = [name for name in sorted(original.defined & needed) if self.shares(name) or name in original.outputs]
        results.sort(key=lambda name: original.places.get(name, -1))
        regions, bodies = [], dict[int | None, list[tuple[onnx.NodeProto, str, Site]]]()
        for name in results:
            place = original.places.get(name)
            if place in bodies or self._is_unchanged(name):
                continue
            if (inside := self._bodies(name)) is not None:
                bodies[place] = inside
            else:
                regions.append(self._region(name))
        steady = [region.result for region in regions if not region.is_random]
        before, *after = (scope.part(steady, self.shares) for scope in self._scopes)
        return Site(original, regions, before, after, [each for inside in bodies.values() for each in inside])


def _opsets_agree(first: Scope, second: Scope) -> bool:
    """If not, even equal nodes may mean different things."""
    common = first.opsets.keys() & second.opsets.keys() - {DOMAIN}
    return all(first.opsets[domain] == second.opsets[domain] for domain in common)


def find_regions(
    original: StoredModel, others: Sequence[StoredModel], fed: Collection[str] = (), ignored: Collection[str] = ()
) -> Site:
    """The site of the main graph. `fed` are the inputs that get a value. No region ends at a name in `ignored`."""
    first, *rest = scopes = [Scope.of(model, fed) for model in (original, *others)]
    search = _Search(
        [Sameness(first, each) for each in rest], ignored, all(_opsets_agree(first, each) for each in rest)
    )
    return _Graphs(search, scopes).site()
