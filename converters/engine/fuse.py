"""Puts fused regions into the graph. Unlike other matches, a region may have several results."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.converters.engine.editor import Editor, detach
from ascend_onnx.converters.engine.emit import describe
from ascend_onnx.graph.analysis import structure
from ascend_onnx.ops.domain.definition import DOMAIN
from ascend_onnx.ops.domain.fused import FUSED
from ascend_onnx.ops.domain.programs import Program
from ascend_onnx.ops.element_types import DTYPES


@dataclass(frozen=True)
class FusedRegion:
    nodes: tuple[ir.Node, ...]  # whose work it does, in the graph's order
    anchor: ir.Node  # the one of them that reports name
    results: tuple[ir.Value, ...]  # each is the only output of its node
    program: Program
    operands: Callable[[Editor], Sequence[ir.Value]]
    reorders: bool = False


@dataclass(frozen=True)
class Fusing:
    """What to do to one graph."""

    regions: Sequence[FusedRegion] = ()
    shape_readers: Sequence[ir.Node] = ()  # these must first get their sizes elsewhere
    working: Set[ir.Node] = frozenset()  # those nodes of the regions that are no mere views


def regions_with_a_name(context: Context, regions: Sequence[FusedRegion]) -> list[FusedRegion]:
    """Those for which the model has a name of Fused left. Regions with one program share a name."""
    variants, named = set(context.variants[FUSED.name]), []
    for region in regions:
        variant = FUSED.variant({"program": str(region.program)})
        if len(variants) + (variant not in variants) <= FUSED.name_count:
            variants.add(variant)
            named.append(region)
    return named


def emit_region(context: Context, region: FusedRegion) -> ir.Node:
    """The results keep their names and readers. The graph may need sorting afterwards."""
    makers = [node for node in region.nodes if not set(node.outputs).isdisjoint(region.results)]
    graph, editor = makers[0].graph, Editor(context, makers[-1])
    assert graph is not None
    operands, name = region.operands(editor), context.names.fresh(f"{structure.label(region.anchor)}/{FUSED.name}")
    like = editor.constant(np.zeros((), DTYPES[context.facts[region.results[0]].type or 0]))
    editor.insert_before(makers[0])
    context.changes.released.update(value for node in region.nodes for value in (*node.inputs, *node.outputs) if value)
    context.changes.absorbed.update(region.nodes)
    readers = [(use, value) for value in region.results for use in value.uses()]
    for (node, at), _ in readers:
        node.replace_input_with(at, None)
    for maker in makers:
        maker.resize_outputs(0)
    program = ir.AttrString("program", str(region.program))
    new = ir.Node(DOMAIN, FUSED.name, [like, *operands], [program], outputs=region.results, name=name)
    for (node, at), value in readers:
        node.replace_input_with(at, value)
    makers[0].prepend(new)
    for maker in makers:
        detach(maker)
    graph.remove(makers)
    for value in region.results:
        fact = context.facts[value]
        fact.view = fact.stack = fact.alias = None
    context.changes.made[new] = ()
    context.note_variant(new)
    describe(context, new)
    return new
