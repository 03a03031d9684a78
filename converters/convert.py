"""Rewrites the indexing subgraphs of a model into `ascend` nodes."""

import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import onnx
import onnx_ir as ir

from ascend_onnx.converters.engine import bundling
from ascend_onnx.converters.engine.body_shapes import BodyShapes
from ascend_onnx.converters.engine.cleanup import compute_from_sizes, remove_dead_nodes
from ascend_onnx.converters.engine.context import Context, Declined, Names, Plain
from ascend_onnx.converters.engine.declared_shapes import correct_declared_shapes
from ascend_onnx.converters.engine.emit import check_writable, emit
from ascend_onnx.converters.engine.fuse import FusedRegion, emit_region, regions_with_a_name
from ascend_onnx.converters.engine.match import Idiom, Match, Region
from ascend_onnx.converters.engine.sharing import share_among, share_equal_nodes
from ascend_onnx.converters.engine.well_formed import Fault, Inspection, Part
from ascend_onnx.converters.keep import KeepPass
from ascend_onnx.converters.rules import LAST_SWEEPS, LONE_NODES, MOVES, SORTS, SWEEPS, Sweep, fusion
from ascend_onnx.converters.rules.moves.narrowing import is_narrowed
from ascend_onnx.converters.rules.npu_one_hot import NPU_DOMAIN
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.addressing import Unreadable
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.forward import analyse
from ascend_onnx.graph.errors import BrokenResult, InputError
from ascend_onnx.graph.io import roundtrip
from ascend_onnx.graph.io.files import ModelLike, PathLike, StoredModel, load
from ascend_onnx.graph.verify import reordering
from ascend_onnx.ops.domain.definition import DOMAIN
from ascend_onnx.ops.domain.fused import FUSED
from ascend_onnx.ops.domain.registry import OPS

# In this many rounds, rules may also rewrite the nodes that earlier rewrites made. Later, only original nodes.
_OPEN_ROUNDS = 8
_PICKING = ("Gather", "Slice", "SequenceAt")
_SAMPLING = ("GridSample", "RoiAlign", "MaxRoiPool", "CropAndResize", "DeformConv")


@dataclass(frozen=True)
class Rewrite:
    """`op` now does the work of `node`, and of the nodes in `absorbed`. Nodes that only fed them are gone too."""

    op: str
    node: str
    absorbed: tuple[str, ...] = ()
    holds: str = ""  # of a fused region: how many steps of each kind


class _NodeAndReason(NamedTuple):
    node: str
    reason: str


class Skipped(_NodeAndReason):
    """An indexing node that was left alone. A node with no name goes by that of its first output.

    It is the pair `(node, reason)`, with the node's `op_type` beside it.
    """

    op_type = ""

    def __new__(cls, node: str, reason: str, op_type: str = "") -> "Skipped":
        self = super().__new__(cls, node, reason)
        self.op_type = op_type
        return self

    def __repr__(self) -> str:
        return f"Skipped(node={self.node!r}, reason={self.reason!r}, op_type={self.op_type!r})"


def as_names(names: Iterable[str] | None) -> list[str]:
    listed = [names] if isinstance(names, str) else list(names or ())
    if strays := [each for each in listed if not isinstance(each, str)]:
        raise TypeError(f"names and indices are given as text, not as {type(strays[0]).__name__}")
    return listed


def _is_indexing(node: ir.Node) -> bool:
    """Whether a user expects to hear why this node was left alone."""
    if (node.domain, node.op_type) == ("", "Loop"):
        return any(
            each.op_type.startswith(_PICKING) or "Scatter" in each.op_type for each in structure.with_bodies(node)
        )
    indexes = node.op_type.startswith(("OneHot", "NonZero", "TopK", "Gather", *_SAMPLING)) or "Scatter" in node.op_type
    return indexes and node.domain in ("", "com.microsoft")


def _default_reason(node: ir.Node) -> str:
    if node.op_type == "Loop":
        return "its body neither pools bags of rows nor repeats slices, so it runs one iteration at a time"
    return f"no operator of the ascend domain does the work of {node.domain}{node.domain and '.'}{node.op_type}"


def _was_moved(facts: Facts, node: ir.Node) -> bool:
    if any(map(is_narrowed, node.outputs)):
        return True
    return facts.is_a(node, "Gather", "GatherElements") and is_narrowed(node.inputs[0])


def _decline_if_free(facts: Facts, node: ir.Node) -> None:
    if facts[node.inputs[0]].items is not None and facts[node.outputs[0]].items is not None:
        raise Declined("it is arithmetic on shapes, which costs next to nothing")
    if facts[node.outputs[0]].fixed:
        raise Declined("its inputs are constant, so onnxruntime computes it once, while loading")


def _decline_if_empty(facts: Facts, region: Region) -> None:
    """onnxruntime's optimiser also makes mistakes with shapes that hold a 0."""
    if any(0 in (facts[each].shape or ()) for each in (*region.anchor.inputs, *region.last.outputs)):
        raise Declined("it works on an empty tensor, so there is nothing to gain")


def _match_at(context: Context, node: ir.Node, idioms: list[Idiom[Any]]) -> Match | None:
    """A match that pays. None, with no reason, for a node that turns out to be no indexing at all."""
    is_understood = node in context.facts.attributes
    if _is_indexing(node):
        if node in context.excluded:
            raise Declined(context.excluded[node])
        if not is_understood:
            if any(each.ref_attr_name for each in node.attributes.values()):
                raise Declined("it takes an attribute that differs between the calls of its function")
            raise Declined("it is malformed: its inputs, outputs or attributes are not its operator's")
        if node.op_type != "Loop":
            _decline_if_free(context.facts, node)
    for idiom in idioms if is_understood else ():
        if (match := idiom.match(context, node)) is not None:
            kept = context.kept if match.repeats_fusion else context.excluded
            if reason := next(filter(None, map(kept.get, match.region.nodes_at_any_depth)), None):
                raise Declined(reason)
            _decline_if_empty(context.facts, match.region)
            match.check_gain(context.facts)
            return match
    return None


class ConvertPass(ir.passes.InPlacePass):
    """`convert` as an onnx-ir pass. After a run, it has the lists of a `Conversion`, and `needs_library`.

    After a `BrokenResult`, the model is of no further use.
    """

    def __init__(
        self,
        *,
        ops: Iterable[str] | None = None,
        exclude_nodes: Iterable[str] = (),
        require_library: bool = False,
        reorder_sums: bool = False,
        keep: Iterable[str] = (),
        standard_only: bool = False,
    ) -> None:
        super().__init__()
        self._ops = list(OPS) if ops is None else as_names(ops)
        if unknown := [name for name in self._ops if name not in OPS]:
            raise InputError(f"there is no operator {unknown[0]!r} to convert to: choose from {', '.join(OPS)}")
        self._keep, self._standard_only = KeepPass(as_names(keep)), standard_only
        self._exclude_nodes = set(as_names(exclude_nodes))
        self._require_library, self._reorder_sums = require_library, reorder_sums
        self._reordering: dict[ir.Node, Rewrite] = {}
        self._authors: dict[Part, Rewrite] = {}  # for what a rewrite has touched, the one that a user can exclude
        self._labels: dict[ir.Node, str] = {}  # of the original nodes, which a rewrite may rename
        self._explained: set[ir.Node] = set()  # those that a rule has declined in this round
        self._moved: set[ir.Node] = set()  # the nodes that now give the result of a move
        self._has_shared = False
        self.rewrites: list[Rewrite] = []
        self.skipped: list[Skipped] = []
        self.needs_library = False

    @property
    def reordered(self) -> list[Rewrite]:
        return list(self._reordering.values()) if self._reorder_sums else []

    @property
    def reorderable(self) -> list[Rewrite]:
        return [] if self._reorder_sums else list(self._reordering.values())

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        bundling.check_version(model)
        restore = structure.snapshot(model)
        has_other_outputs = self._keep.call(model).modified
        modified = self._convert(model) or has_other_outputs
        if not modified:
            restore()
        return ir.passes.PassResult(model, modified)

    def _convert(self, model: ir.Model) -> bool:
        original = structure.all_nodes(model)
        excluded = {node for node in original if structure.label(node) in self._exclude_nodes}
        if missing := self._exclude_nodes - set(map(structure.label, excluded)):
            raise InputError(f"the model has no node {min(missing)!r} to exclude")
        facts = analyse(model, opaque=excluded)
        inspection = Inspection(model)
        for node in (each for each in original if each.domain == DOMAIN):
            bundling.check_node(facts, node)
        body_shapes = BodyShapes(model, facts)
        kept = body_shapes.frozen | dict.fromkeys(excluded, "you excluded it")
        self.rewrites, self._reordering, self._authors, self._moved = [], {}, {}, set()
        self._has_shared = False
        self._labels = {node: structure.label(node) for node in original}
        names, unspent, row_shapes = Names(model), set(original), body_shapes.row_shapes()
        # A rewrite can uncover another. Going on until none is left makes a second conversion change nothing.
        # The loop ends, because each later round either rewrites an original node for the first time, or is the last.
        # Moves do not count towards these rounds. Each takes an index further along the graph, so they end too.
        ops, rounds = [] if self._standard_only else self._ops, 0
        while True:
            context = Context(
                model,
                facts,
                names,
                ops,
                kept,
                self._require_library,
                row_shapes,
                bundling.DEFAULT_OPSET,
                self._standard_only,
            )
            if not (anchors := self._sweep(context, MOVES, structure.all_nodes(model), {})):
                context.leave_fused_nodes()
                nodes = [node for node in structure.all_nodes(model) if rounds < _OPEN_ROUNDS or node in unspent]
                anchors, reasons = self._round(context, nodes)
                rounds += 1
            if not anchors:
                break
            unspent -= anchors
            share_equal_nodes(context)
            remove_dead_nodes(context)
            del facts, context  # or two analyses would be in memory at once
            facts = analyse(model, opaque=excluded)
        if self.rewrites:
            bundling.drop_import(model, NPU_DOMAIN)
        if self.reordered:
            reordering.record(model.metadata_props, [each.node for each in self.reordered])
        has_new_functions = bundling.bundle(model, facts, require_library=self._require_library)
        modified = has_new_functions or bool(self.rewrites) or self._has_shared
        if modified:
            body_shapes.declare()
            correct_declared_shapes(model, facts)
            if (fault := inspection.new_fault(facts)) is not None:
                raise self._broken(fault)
        left = (node for node in original if node in reasons and node not in self._moved)
        self.skipped = [Skipped(self._labels[node], reasons[node], node.op_type) for node in left]
        self.needs_library = bundling.needs_library(model, facts)
        return modified

    def _broken(self, fault: Fault) -> BrokenResult:
        message = f"the converted model would not be well formed, which is a fault of ascend-onnx: {fault.cause}"
        rewrite = next(filter(None, map(self._authors.get, fault.parts)), None)
        if rewrite is not None:
            message += (
                f". The rewrite of node {rewrite.node!r} to {rewrite.op} did that: avoid it with "
                f"--exclude-nodes {shlex.quote(rewrite.node)} (exclude_nodes=[{rewrite.node!r}])"
            )
        return BrokenResult(message)

    def _round(self, context: Context, nodes: list[ir.Node]) -> tuple[set[ir.Node], dict[ir.Node, str]]:
        """Tries every rule once. Returns the nodes that anchored a rewrite, and why others were left."""
        reasons = {node: _default_reason(node) for node in filter(_is_indexing, nodes)}
        # These gathers stay standard, so that the gain of a move needs no library.
        moved = {node for node in reasons if _was_moved(context.facts, node)}
        reasons |= dict.fromkeys(moved, "it takes the rows of an index that has been moved already")
        nodes = [node for node in nodes if node not in moved]
        self._explained = set()
        anchors = (
            self._sweep(context, SWEEPS, nodes, reasons)
            or self._sweep(context, SORTS, nodes, reasons)
            or self._fuse(context, moved)
            or self._sweep(context, LONE_NODES, nodes, reasons)
            or self._sweep(context, LAST_SWEEPS, nodes, reasons)
        )
        return anchors, reasons

    def _fuse(self, context: Context, kept: set[ir.Node]) -> set[ir.Node]:
        """Returns the nodes that are gone, or that the new regions hold."""
        fused: set[ir.Node] = set()
        for graph in [each for root in structure.roots(context.model) for each in structure.graphs_within(root)]:
            for region in () if self._reorder_sums else fusion.reordering_regions(context, graph, kept):
                self._reordering.setdefault(region.anchor, self._rewrite_for(region))
            fusing = fusion.fusing_of(context, graph, kept, reorder_sums=self._reorder_sums)
            # onnxruntime would compute equal nodes once, but cannot see into a region. The next round fuses them.
            if fusing.working and (repeated := share_among(context, graph, fusing.working)):
                fused.update(repeated)
                self._has_shared = True
                continue
            regions = regions_with_a_name(context, fusing.regions)
            for reader in fusing.shape_readers if regions else ():
                compute_from_sizes(context, reader)
            for region in regions:
                self.rewrites.append(rewrite := self._rewrite_for(region))
                self._authors.update(dict.fromkeys((emit_region(context, region), *region.results), rewrite))
                fused.update(region.nodes)
                if region.reorders:
                    self._reordering[region.anchor] = rewrite
        if fused:
            structure.sort_nodes(context.model)
        return fused

    def _label(self, node: ir.Node) -> str:
        """What the user calls the node, or the one that it was written for."""
        author = self._authors.get(node)
        return self._labels.get(node) or (author.node if author else structure.label(node))

    def _rewrite_for(self, region: FusedRegion) -> Rewrite:
        others = (each for each in region.nodes if each is not region.anchor and each in self._labels)
        absorbed = tuple(dict.fromkeys(map(self._labels.__getitem__, others)))
        counts = Counter(step.op for step in region.program.steps if step.op != "Identity").most_common()
        holds = ", ".join(f"{count} {op}" for op, count in counts)
        return Rewrite(FUSED.name, self._label(region.anchor), absorbed, holds)

    def _sweep(
        self, context: Context, sweeps: Iterable[Sweep], nodes: list[ir.Node], reasons: dict[ir.Node, str]
    ) -> set[ir.Node]:
        anchors = set()
        for sweep, node in product(sweeps, nodes):
            idioms = [idiom for idiom in sweep if idiom.starts_at(node)]
            if not idioms or node in context.changes.absorbed or node in context.changes.made:
                continue
            try:
                if (match := _match_at(context, node, idioms)) is not None and self._apply(context, match):
                    anchors.add(node)
            except (Declined, Unreadable) as reason:
                if node not in self._explained or not isinstance(reason, Plain):
                    reasons[node] = str(reason)
                self._explained.add(node)
        return anchors

    def _apply(self, context: Context, match: Match) -> bool:
        """False for a match that is only noted, because it would reorder a sum."""
        anchor, *others = match.region.nodes
        # The region may hold nodes that an earlier rewrite wrote, which the user does not know.
        own = [each for each in others if each in self._labels and each not in self._moved]
        label, *absorbed = map(self._label, (anchor, *own))
        rewrite, is_allowed = Rewrite(match.op, label, tuple(absorbed)), self._reorder_sums or not match.reorders
        if is_allowed:
            self._emit(context, match, rewrite)
            self.rewrites.append(rewrite)
        else:
            check_writable(context, match)
        if match.reorders:
            self._reordering.setdefault(match.region.anchor, rewrite)
        return is_allowed

    def _emit(self, context: Context, match: Match, rewrite: Rewrite) -> None:
        # A node that an earlier rewrite made is not in the original, so it is that rewrite which must be avoided.
        author = self._authors.get(match.region.anchor, rewrite)
        replaced = [value for node in match.region.nodes for value in node.outputs]
        written = emit(context, match)
        self._authors.update(dict.fromkeys((*replaced, *written), author))
        if match.write is not None:
            self._moved.add(match.region.last)
        for following in match.then:
            self._emit(context, following, rewrite)


@dataclass(frozen=True)
class Conversion:
    """The result of `convert`."""

    _stored: StoredModel = field(repr=False)
    rewrites: list[Rewrite]
    skipped: list[Skipped]
    needs_library: bool
    changed: bool
    reordered: list[Rewrite]  # those of the rewrites that changed the order of a sum
    reorderable: list[Rewrite]  # those that `reorder_sums` would add

    @cached_property
    def model(self) -> onnx.ModelProto:
        """A model that came from a path has its external data loaded, unless it is over 2 GB."""
        return self._stored.for_caller()

    def save(self, path: PathLike) -> list[Path]:
        """Writes the model, and any external data beside it, whole or not at all. Returns the files written."""
        return self._stored.save(path)


def stored_result(conversion: Conversion) -> StoredModel:
    """The converted model with its external data still on disk."""
    return conversion._stored


def convert(
    model: ModelLike,
    *,
    ops: Iterable[str] | None = None,
    exclude_nodes: Iterable[str] = (),
    require_library: bool = False,
    reorder_sums: bool = False,
    keep: Iterable[str] = (),
    standard_only: bool = False,
    base_dir: PathLike | None = None,
) -> Conversion:
    """Rewrites a model, given as a path or a ModelProto, which is left untouched. Runs, prints and writes nothing.

    `ops` limits the `ascend` operators that may be produced. `exclude_nodes` names nodes to leave alone.
    `require_library` also rewrites where the model's opset cannot express the operator's function.
    `reorder_sums` also allows rewrites that add floats in another order, and so change the last bits.
    `keep` narrows outputs, each by an index such as "logits[:, -1]". `standard_only` writes no `ascend` node.
    `base_dir` is where a ModelProto's external data lies.
    """
    rewrite = ConvertPass(
        ops=ops,
        exclude_nodes=exclude_nodes,
        require_library=require_library,
        reorder_sums=reorder_sums,
        keep=keep,
        standard_only=standard_only,
    )
    result, changed = roundtrip.apply(rewrite, load(model, base_dir))
    return Conversion(
        result,
        rewrite.rewrites,
        rewrite.skipped,
        rewrite.needs_library,
        changed,
        rewrite.reordered,
        rewrite.reorderable,
    )
