"""To Fused: regions of gathers, scatters, index maps and arithmetic, chosen by their cost."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.emit import check_function
from ascend_onnx.converters.engine.fuse import FusedRegion, Fusing
from ascend_onnx.converters.rules.fusion.costs import Costs
from ascend_onnx.converters.rules.fusion.layouts import better_left
from ascend_onnx.converters.rules.fusion.partition import Group, groups_of
from ascend_onnx.converters.rules.fusion.renewal import renewed
from ascend_onnx.converters.rules.fusion.writing import region_for
from ascend_onnx.converters.rules.readings.steps import NodeStep, Role, steps_of
from ascend_onnx.graph.analysis.sizes import symbols_in
from ascend_onnx.ops.domain.definition import FIRST_FUNCTION_OPSET, Size
from ascend_onnx.ops.domain.fused import FUSED

# Regions that together save less of a graph's time do not make up for needing the library.
_LEAST_SHARE = 0.01

Steps = Mapping[ir.Node, list[NodeStep]]


def _may_fuse(context: Context, graph: ir.Graph) -> bool:
    # In an If that onnxruntime settles while loading, some of its releases lose the constants of a function body.
    if context.standard_only or FUSED.name not in context.allowed_ops or context.settled_depths[graph]:
        return False
    with suppress(Declined):
        check_function(context, graph, FUSED.name)
        return context.opset >= FIRST_FUNCTION_OPSET
    return False


def _resized_in_each_iteration(context: Context, graph: ir.Graph) -> set[ir.Node]:
    """In a loop's body, the nodes with sizes that do not come from outside. Each new size would need a new plan."""
    if not graph.inputs or graph is context.model.graph or graph in context.function_graphs:
        return set()

    def symbols(values: Iterable[ir.Value | None]) -> set[Size]:
        sizes = (size for value in values for size in context.facts[value].shape or ())
        return {symbol for size in sizes for symbol in symbols_in(size)}

    steady = symbols(value for node in graph for value in node.inputs if value and value.graph is not graph)
    return {node for node in graph if not symbols((*node.inputs, *node.outputs)) <= steady}


def _steps(context: Context, graph: ir.Graph, kept: Collection[ir.Node], *, reorder_sums: bool) -> Steps:
    steps, left = {}, better_left(context.facts, graph) | _resized_in_each_iteration(context, graph)
    for node in graph:
        if node not in kept and node not in left:
            with suppress(Declined):
                steps[node] = steps_of(context, node, reorder_sums=reorder_sums)
    return steps


def _sources_of_sizes(context: Context, graph: ir.Graph, steps: Steps) -> dict[ir.Node, list[ir.Value]]:
    """For each Shape or Size of a value that might never be built, the values that could give its sizes instead."""
    sources = {}
    for node in graph:
        measured = node.inputs[0] if context.facts.is_a(node, "Shape", "Size") else None
        if measured is None or measured.producer() not in steps or node in context.excluded:
            continue
        editor, items = Editor(context, node), context.facts[node.outputs[0]].items
        with suppress(Declined):
            if items is not None:
                editor.shape(tuple(items.flat))
                sources[node] = editor.values_read()
        editor.discard()
    return sources


def fusing_of(context: Context, graph: ir.Graph, kept: Collection[ir.Node], *, reorder_sums: bool) -> Fusing:
    """`kept` has nodes that must stay standard."""
    if not _may_fuse(context, graph):
        return Fusing()
    facts, costs = context.facts, Costs(context)
    old = filter(None, (renewed(facts, node) for node in graph if node not in context.excluded))
    if renewals := [each for each in old if reorder_sums or not each.reorders]:
        return Fusing(renewals)
    steps = _steps(context, graph, kept, reorder_sums=reorder_sums)
    sources = _sources_of_sizes(context, graph, steps)

    def paying() -> list[Group]:
        savings = {group: costs.saving(group) for group in groups_of(facts, graph, steps, sources)}
        is_enough = sum(savings.values()) > 0 and sum(savings.values()) >= _LEAST_SHARE * sum(map(costs.of_node, graph))
        return [group for group, saving in savings.items() if saving and is_enough]

    groups = paying()
    # Only the Shape nodes of values in regions are to change. The others keep their inputs, which must then be built.
    fused = {value for group in groups for value in group.steps}
    changing = {node: values for node, values in sources.items() if node.inputs[0] in fused}
    if groups and len(changing) < len(sources):
        sources, steps = changing, {node: own for node, own in steps.items() if not fused.isdisjoint(node.outputs)}
        groups = paying()
    order = {value: place for place, value in enumerate(value for node in graph for value in node.outputs)}
    regions = [region_for(facts, group, order) for group in reversed(groups)]
    working = {step.node for group in groups for step in group.steps.values() if step.role is not Role.VIEW}
    return Fusing(regions, list(sources), working)


def reordering_regions(context: Context, graph: ir.Graph, kept: Collection[ir.Node]) -> list[FusedRegion]:
    """Those that only `reorder_sums` would allow."""
    if not any(context.facts.is_a(node, "ReduceSum") for node in graph):
        return []
    regions = fusing_of(context, graph, kept, reorder_sums=True).regions
    return [each for each in regions if each.reorders and each.anchor.domain == ""]
