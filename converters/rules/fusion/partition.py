"""Divides a graph's steps into regions, in one pass from the outputs to the inputs.

Each region and each other node gets a depth: how often a value must go through memory on the way to an output. A step
joins the regions of its deepest readers, so it runs as late as it can. A scatter runs as early as it can, so that
scatters of the same updates meet. Every path that leaves a region goes to a lower depth and so never comes back, which
is why regions make no cycle.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from ascend_onnx.converters.rules.readings.steps import REPEATS, RESHAPES, NodeStep, Role
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import Facts

# A view that more regions than this read is built once, so that the work stays in step with the graph.
_MOST_COPIES = 32


@dataclass(eq=False)
class Group:
    depth: int
    element: int | None  # all the results of a node have one type
    steps: dict[ir.Value, NodeStep] = field(default_factory=dict)
    results: list[ir.Value] = field(default_factory=list)
    shares: dict[ir.Value, float] = field(default_factory=dict)  # of a repeated view: how much of its work is spared
    merged_into: "Group | None" = None

    def current(self) -> "Group":
        group = self
        while group.merged_into is not None:
            group = group.merged_into
        return group


@dataclass
class _Demand:
    """Who reads a value."""

    groups: list[Group] = field(default_factory=list)  # these could take it tile by tile
    memory_depth: int | None = None  # if it must lie in memory, the least depth at which it may be computed

    def in_memory(self, depth: int) -> None:
        self.memory_depth = max(depth, self.memory_depth or 0)


def _merged(groups: Sequence[Group]) -> Group:
    largest, *others = sorted(groups, key=lambda group: -len(group.steps))
    for other in others:
        largest.steps.update(other.steps)
        largest.results += other.results
        for value, share in other.shares.items():
            largest.shares[value] = largest.shares.get(value, 0) + share
        other.merged_into = largest
    return largest


def _can_be_a_result(step: NodeStep) -> bool:
    """A repeat is better left for its reader to see. A reshape is free outside a region, but for a graph's output."""
    is_free = step.op in RESHAPES and not step.output.is_graph_output()
    return not is_free and step.op not in REPEATS and len(step.node.outputs) == 1


class _Partition:
    def __init__(self, facts: Facts, greatest_depths: Mapping[ir.Node, int]) -> None:
        self._greatest_depths = greatest_depths
        self._facts, self.demands, self.groups = facts, defaultdict[ir.Value, _Demand](_Demand), list[Group]()

    def _new_group(self, depth: int, result: ir.Value) -> Group:
        self.groups.append(Group(depth, self._facts[result].type, results=[result]))
        return self.groups[-1]

    def _add(self, step: NodeStep, group: Group) -> None:
        group.steps[step.output] = step
        for place, value in enumerate(step.reads):
            if isinstance(value, ir.Value) and place in step.whole:
                self.demands[value].in_memory(group.depth + 1)
            elif isinstance(value, ir.Value):
                self.demands[value].groups.append(group)

    def _readers(self, value: ir.Value) -> list[Group]:
        return list(dict.fromkeys(group.current() for group in self.demands[value].groups))

    def depth_outside(self, value: ir.Value) -> int:
        """For a node that stays as it is."""
        return max([self.demands[value].memory_depth or 0, *(group.depth + 1 for group in self._readers(value))])

    def place(self, step: NodeStep) -> int | None:
        """Returns the node's depth if it must also stay as it is."""
        if step.role is Role.VIEW:
            return self._place_view(step)
        self._place_work(step)
        return None

    def _place_work(self, step: NodeStep) -> None:
        value, readers = step.output, self._readers(step.output)
        depth = max([self.demands[value].memory_depth or 0, *(group.depth for group in readers)])
        deepest = [group for group in readers if group.depth == depth]
        is_result = self.demands[value].memory_depth is not None or len(deepest) < len(readers)
        elements = {group.element for group in deepest} | ({self._facts[value].type} if is_result else set())
        if step.role is Role.SCATTER:
            group = self._new_group(max(self.depth_outside(value), self._greatest_depths[step.node]), value)
        elif not deepest or len(elements) > 1:
            group = self._new_group(self.depth_outside(value), value)
        else:
            group = _merged(deepest)
            group.results += [value] * is_result
        self._add(step, group)

    def _place_view(self, step: NodeStep) -> int | None:
        readers, depth = self._readers(step.output), self.demands[step.output].memory_depth
        if len(readers) > _MOST_COPIES:
            readers, depth = [], self.depth_outside(step.output)
        for group in readers:
            self._add(step, group)
            group.shares[step.output] = 1 / len(readers) if depth is None else 0
        if depth is None or not _can_be_a_result(step):
            return depth
        self._add(step, self._new_group(depth, step.output))
        return None


def _greatest_depths(
    graph: ir.Graph, steps: Mapping[ir.Node, Sequence[NodeStep]], other_reads: Mapping[ir.Node, Collection[ir.Value]]
) -> dict[ir.Node, int]:
    """The depth at which each node would run if it ran as early as it can."""
    levels: dict[ir.Node, int] = {}

    def level_after(value: ir.Value, needs_memory: bool) -> int:
        if (maker := value.producer()) is None or maker not in levels:
            return 0
        return levels[maker] + (needs_memory or maker not in steps or steps[maker][0].role is Role.SCATTER)

    for node in graph:
        reads = [(value, True) for value in other_reads.get(node, structure.values_read_by(node))]
        if node in steps:
            step = steps[node][0]
            reads = [(each, at in step.whole) for at, each in enumerate(step.reads) if isinstance(each, ir.Value)]
        levels[node] = max((level_after(*read) for read in reads), default=0)
    deepest = max(levels.values(), default=0)
    # With room to spare for the further steps through memory that results of other types and reshapes may need.
    return {node: 4 * (deepest - levels[node]) for node in graph}


def groups_of(
    facts: Facts,
    graph: ir.Graph,
    steps: Mapping[ir.Node, Sequence[NodeStep]],
    other_reads: Mapping[ir.Node, Collection[ir.Value]],
) -> list[Group]:
    """`other_reads` has what some nodes will read in the place of their inputs."""
    partition = _Partition(facts, _greatest_depths(graph, steps, other_reads))
    for value in graph.outputs:
        partition.demands[value].in_memory(0)
    for node in reversed(graph):
        depths: list[int | None] = []
        is_read = any(value in partition.demands for value in node.outputs)
        for step in steps.get(node, ()) if is_read else ():
            depths.append(partition.place(step))
        if not depths:
            depths = [max(map(partition.depth_outside, node.outputs), default=0)]
        if (depth := max((each for each in depths if each is not None), default=None)) is not None:
            for value in other_reads.get(node, structure.values_read_by(node)):
                partition.demands[value].in_memory(depth + 1)
    return [group for group in partition.groups if group.merged_into is None]
