"""Rewrites the indexing subgraphs of a model into `ascend` nodes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import onnx
import onnx_ir as ir

from ascend_onnx.converters.engine import bundling
from ascend_onnx.converters.engine.body_shapes import BodyShapes
from ascend_onnx.converters.engine.cleanup import remove_dead_nodes
from ascend_onnx.converters.engine.context import Context, Declined, Names
from ascend_onnx.converters.engine.declared_shapes import correct_declared_shapes
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.emit import Rule, apply_plan
from ascend_onnx.converters.rules import SWEEPS, is_indexing
from ascend_onnx.converters.rules.npu_one_hot import NPU_DOMAIN
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.addressing import Unreadable
from ascend_onnx.graph.analysis.forward import analyse
from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.io import roundtrip
from ascend_onnx.graph.io.files import ModelLike, PathLike, StoredModel, load
from ascend_onnx.ops.domain.definition import DOMAIN
from ascend_onnx.ops.domain.registry import OPS


@dataclass(frozen=True)
class Rewrite:
    """`op` now does the work of `node`, and of the nodes in `absorbed`. Nodes that only fed them are gone too."""

    op: str
    node: str
    absorbed: tuple[str, ...] = ()


class Skipped(NamedTuple):
    """An indexing node that was left alone. A node with no name goes by that of its first output."""

    node: str
    reason: str


def _as_names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class ConvertPass(ir.passes.InPlacePass):
    """`convert` as an onnx-ir pass. After a run, `rewrites`, `skipped` and `needs_library` describe it."""

    def __init__(
        self, *, ops: Iterable[str] | None = None, exclude_nodes: Iterable[str] = (), require_library: bool = False
    ) -> None:
        super().__init__()
        self._ops = list(OPS) if ops is None else _as_names(ops)
        if unknown := [name for name in self._ops if name not in OPS]:
            raise InputError(f"there is no operator {unknown[0]!r} to convert to: choose from {', '.join(OPS)}")
        self._exclude_nodes = set(_as_names(exclude_nodes))
        self._require_library = require_library
        self.rewrites: list[Rewrite] = []
        self.skipped: list[Skipped] = []
        self.needs_library = False

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        bundling.check_version(model)
        restore = structure.snapshot(model)
        modified = self._convert(model)
        if not modified:
            restore()
        return ir.passes.PassResult(model, modified)

    def _convert(self, model: ir.Model) -> bool:
        original = structure.all_nodes(model)
        excluded = {node for node in original if structure.label(node) in self._exclude_nodes}
        if missing := self._exclude_nodes - set(map(structure.label, excluded)):
            raise InputError(f"the model has no node {min(missing)!r} to exclude")
        facts = analyse(model, opaque=excluded)
        for node in (each for each in original if each.domain == DOMAIN):
            bundling.check_node(facts, node)
        body_shapes = BodyShapes(model, facts)
        kept = body_shapes.frozen | dict.fromkeys(excluded, "you excluded it")
        self.rewrites, names = [], Names(model)
        # A rewrite can uncover another. Going on until none is left makes a second conversion change nothing.
        while True:
            context = Context(model, facts, names, self._ops, kept, self._require_library)
            done = len(self.rewrites)
            reasons = self._sweep(context)
            if len(self.rewrites) == done:
                break
            remove_dead_nodes(context)
            del facts, context  # or two analyses would be in memory at once
            facts = analyse(model, opaque=excluded)
        if self.rewrites:
            bundling.drop_import(model, NPU_DOMAIN)
        modified = bundling.bundle(model, require_library=self._require_library) or bool(self.rewrites)
        if modified:
            body_shapes.declare()
            correct_declared_shapes(model, facts)
        self.skipped = [Skipped(structure.label(node), reasons[node]) for node in original if node in reasons]
        self.needs_library = bundling.needs_library(model, facts)
        return modified

    def _sweep(self, context: Context) -> dict[ir.Node, str]:
        """Tries every rule once. Returns why nodes were left."""
        reasons = {}
        nodes = structure.all_nodes(context.model)
        for rules in SWEEPS:
            for node in nodes:
                rule = rules.get((node.domain, node.op_type))
                if rule is not None and node not in context.absorbed and (reason := self._try(context, node, rule)):
                    reasons[node] = reason
        for node in nodes:
            if node not in reasons and is_indexing(node):
                reasons[node] = f"no operator of the ascend domain does the work of {node.op_type}"
        return reasons

    def _try(self, context: Context, node: ir.Node, rule: Rule) -> str | None:
        if node in context.excluded and is_indexing(node):
            return context.excluded[node]
        if node not in context.facts.attributes:
            reason = "it is malformed, or takes an attribute that differs between the calls of its function"
            return reason if is_indexing(node) else None
        editor = Editor(context, node)
        try:
            if (plan := rule(editor, node)) is not None:
                if node in context.excluded:
                    return context.excluded[node]
                labels = [structure.label(each) for each in (node, *plan.feeders, *plan.followers)]
                apply_plan(editor, node, plan)
                self.rewrites.append(Rewrite(plan.op, labels[0], tuple(labels[1:])))
        except (Declined, Unreadable) as reason:
            return str(reason)
        finally:
            editor.discard()
        return None


@dataclass(frozen=True)
class Conversion:
    """The result of `convert`."""

    _stored: StoredModel = field(repr=False)
    rewrites: list[Rewrite]
    skipped: list[Skipped]
    needs_library: bool
    changed: bool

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
    base_dir: PathLike | None = None,
) -> Conversion:
    """Rewrites a model, given as a path or a ModelProto, which is left untouched. Runs, prints and writes nothing.

    `ops` limits the `ascend` operators that may be produced. `exclude_nodes` names nodes to leave alone.
    `require_library` also rewrites where the model's opset cannot express the operator's function.
    `base_dir` is where a ModelProto's external data lies.
    """
    rewrite = ConvertPass(ops=ops, exclude_nodes=exclude_nodes, require_library=require_library)
    result, changed = roundtrip.apply(rewrite, load(model, base_dir))
    return Conversion(result, rewrite.rewrites, rewrite.skipped, rewrite.needs_library, changed)
