"""What a model does with the numbers in its integer inputs: index an axis, or divide a list into bags."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import onnx_ir as ir

from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.addressing import GATHERS, SCATTERS, Unreadable, addressing_of
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.graph.analysis.transfers.elementwise import ELEMENTWISE
from ascend_onnx.graph.analysis.views import Computed, Tensor
from ascend_onnx.ops.domain.definition import DOMAIN, Malformed, Size
from ascend_onnx.ops.domain.registry import BY_NODE_TYPE

MOVE_THEIR_FIRST_INPUT = (
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Slice", "Split"),
    *("Pad", "Compress", "GatherV2", *GATHERS),
)
# The output's numbers come from all the inputs.
_FROM_ALL = ("Concat", *ELEMENTWISE)

Use = tuple[ir.Value | None, Size]


def _ascend_uses(facts: Facts, node: ir.Node) -> Iterator[Use]:
    attributes = {name: each.value for name, each in facts.attributes[node].items()}
    try:
        lengths = BY_NODE_TYPE[node.op_type].indexed_lengths(attributes, list(map(facts.operand, node.inputs)))
    except Malformed:
        return
    yield from ((value, lengths[at]) for at, value in enumerate(node.inputs) if at in lengths)


def _uses(facts: Facts, node: ir.Node) -> Iterator[Use]:
    """The values that the node takes as indices, each with its axis's length."""
    if node.domain == DOMAIN and node.op_type in BY_NODE_TYPE:
        yield from _ascend_uses(facts, node) if node in facts.attributes else ()
    elif facts.is_a(node, "OneHot"):
        yield node.inputs[0], facts.number(node.inputs[1])
    elif facts.is_a(node, "RoiAlign"):
        yield from ((node.inputs[2], images) for images in (facts[node.inputs[0]].shape or ())[:1])
    elif node.op_type == "NPUOneHot" and node.inputs and node in facts.attributes:
        yield node.inputs[0], facts.attribute(node, "depth")
    elif facts.is_a(node, "Equal"):
        for value, other in (node.inputs, node.inputs[::-1]):
            if (view := facts.view(other)) is not None and (counting := view.counts_from()) is not None:
                yield value, view.shape[counting[0]]
    elif facts.is_a(node, *GATHERS, *SCATTERS):
        try:
            addressing = addressing_of(facts, node)
        except Unreadable:
            shape, axis = facts[node.inputs[0]].shape or (), facts.attribute(node, "axis", 0)
            indexed = shape if node.op_type.endswith("ND") else shape[axis:][:1]
            yield from ((node.inputs[1], length) for length in indexed)
            return
        for index, length in zip(addressing.coordinates, addressing.data, strict=True):
            if isinstance(index.source, Tensor | Computed):
                yield index.source.value, length


def from_last_to_first(model: ir.Model) -> Iterator[ir.Node]:
    """Each node after its readers, its bodies and the function that it calls."""

    def backwards(graph: ir.Graph) -> Iterator[ir.Node]:
        for node in reversed(graph):
            for body in structure.subgraphs(node):
                yield from backwards(body)
            yield node

    for root in reversed(structure.roots(model)):
        yield from backwards(root)


def passed_in(model: ir.Model, node: ir.Node) -> Iterator[tuple[ir.Value, ir.Value | None]]:
    """Inputs of the node's bodies, each with the value that it first gets."""
    if node.domain != DOMAIN and (function := model.functions.get(node.op_identifier())) is not None:
        yield from zip(function.inputs, node.inputs, strict=False)
    for body in structure.subgraphs(node):
        yield from zip(body.inputs, node.inputs, strict=False)


def _bounds(facts: Facts, node: ir.Node, loop_graphs: set[ir.Graph]) -> Iterator[Use]:
    """The values that say where bags start or end, each with the length of the list that they divide."""
    is_bag = (node.domain, node.op_type) == (DOMAIN, "EmbeddingBag") and len(node.inputs) > 3
    slices_rows = facts.is_a(node, "Slice") and node.graph in loop_graphs and len(node.inputs) >= 3
    if is_bag or (slices_rows and all(facts.number(axes) == 0 for axes in node.inputs[3:4] if axes is not None)):
        divided, *bounds = node.inputs[1:4] if is_bag else node.inputs[:3]
        yield from ((each, length) for each in bounds for length in (facts[divided].shape or ())[:1])


def _traced_to_inputs(model: ir.Model, facts: Facts, uses: Callable[[ir.Node], Iterable[Use]]) -> dict[str, Size]:
    """Follows each value back to the inputs that it comes from.

    Where an input gets several lengths, the shortest static one counts, or else the first that is found.
    """
    lengths: dict[ir.Value, Size] = {}

    def limit(value: ir.Value | None, length: Size) -> None:
        if value is None or length is None or (is_static(length) and length <= 0):
            return
        if value not in lengths or (is_static(length) and (not is_static(lengths[value]) or length < lengths[value])):
            lengths[value] = length

    for node in from_last_to_first(model):
        for value, length in uses(node):
            limit(value, length)
        for inner, outer in passed_in(model, node):
            limit(outer, lengths.get(inner))
        offset = max(
            (n for each in node.inputs if node.op_type == "Add" and is_static(n := facts.number(each))), default=0
        )
        for value in node.inputs[: None if node.op_type in _FROM_ALL else node.op_type in MOVE_THEIR_FIRST_INPUT]:
            for length in (lengths[each] for each in node.outputs if each in lengths):
                limit(value, length - max(offset, 0))
    return {value.name or "": lengths[value] for value in model.graph.inputs if value in lengths}


def index_ranges(model: ir.Model, facts: Facts) -> dict[str, int]:
    """For each input that holds indices, the length of the shortest axis that it indexes."""
    lengths = _traced_to_inputs(model, facts, partial(_uses, facts))
    return {name: length for name, length in lengths.items() if is_static(length)}


def offset_ranges(model: ir.Model, facts: Facts) -> dict[str, Size]:
    """For each input that holds the offsets of bags, the length of the list that it divides."""
    loops = (node for node in structure.all_nodes(model) if node.op_type == "Loop")
    graphs = {each for loop in loops for body in structure.subgraphs(loop) for each in structure.graphs_within(body)}
    lengths = _traced_to_inputs(model, facts, lambda node: _bounds(facts, node, graphs))
    return {each.name: lengths[each.name] for each in model.graph.inputs if each.name in lengths and facts[each].shape}
