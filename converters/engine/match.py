"""What a rule finds: a region of nodes, and what may take its place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.views import View
from ascend_onnx.ops.domain.definition import DOMAIN, Attributes, Size, Sizes

Reading = TypeVar("Reading")


@dataclass(frozen=True)
class Region:
    """Nodes whose work, index checks included, one new node can do. A node's bodies go with it."""

    anchor: ir.Node  # where the rule was tried
    feeders: tuple[ir.Node, ...] = ()
    followers: tuple[ir.Node, ...] = ()  # the last of these gives the region's result

    @property
    def nodes(self) -> tuple[ir.Node, ...]:
        return (self.anchor, *self.feeders, *self.followers)

    @property
    def nodes_at_any_depth(self) -> list[ir.Node]:
        return [each for node in self.nodes for each in structure.with_bodies(node)]

    @property
    def last(self) -> ir.Node:
        return self.followers[-1] if self.followers else self.anchor


@dataclass(frozen=True)
class Match:
    """Finding one changes nothing. Its functions run only when it is emitted."""

    region: Region
    op: str
    element: int | None
    inputs: Callable[[Editor], Sequence[ir.Value | None]]
    attributes: Attributes = field(default_factory=dict)
    domain: str = DOMAIN  # "" for a standard operator, which helps in every runtime
    checks: tuple[tuple[View, Size], ...] = ()  # (index, axis length) that the new node range-checks
    # Adds standard nodes after the new one. For a TopK it gives the values, and the new node the positions.
    epilogue: Callable[[Editor, ir.Value], ir.Value] | None = None
    # The anchor's output as a view of the new node's, where their axes differ in order.
    old_output: Callable[[ir.Value], View] | None = None
    new_shape: Sizes | None = None  # of the outputs, where their readers need only a part of the old ones
    rounds: bool = False  # it computes new floats, and so rounds also where its inputs are exact
    reorders: bool = False  # it adds floats in another order, which the user must allow
    # The new node rounds as onnxruntime's own fusion of the region does, so it may take the nodes of that fusion.
    repeats_fusion: bool = False
    # Writes all the new nodes, and gives the result. Then `op` only names the match in reports.
    write: Callable[[Editor], ir.Value] | None = None
    then: tuple["Match", ...] = ()  # these read what this one writes, and are emitted right after it

    def check_gain(self, facts: Facts) -> None:
        """Raises `Declined` where the rewrite would be exact, but no faster."""


def standard_match(region: Region, op: str, write: Callable[[Editor], ir.Value], *, reorders: bool = False) -> Match:
    """For a rewrite into any number of standard nodes."""
    return Match(region, op, None, lambda editor: (), domain="", write=write, reorders=reorders)


@dataclass(frozen=True)
class Idiom(Generic[Reading]):
    """A way to read a node, and the rules that take that reading. The first to match or decline has the last word."""

    anchors: tuple[str, ...]
    read: Callable[[Context, ir.Node], Reading | None]
    rules: tuple[Callable[[Context, Reading], Match | None], ...]
    domain: str = ""

    def starts_at(self, node: ir.Node) -> bool:
        return node.op_type in self.anchors and node.domain == self.domain

    def match(self, context: Context, node: ir.Node) -> Match | None:
        reading = self.read(context, node)
        if reading is None:
            return None
        return next(filter(None, (rule(context, reading) for rule in self.rules)), None)
