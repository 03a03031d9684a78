"""For each integer input, the length of the shortest axis that it indexes."""

from collections.abc import Iterator, Mapping, Sequence

import onnx_ir as ir

from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.addressing import GATHERS, SCATTERS, Unreadable, addressing_of
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.forward import analyse
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.graph.analysis.transfers.elementwise import ELEMENTWISE
from ascend_onnx.graph.analysis.views import Computed, Tensor
from ascend_onnx.ops.domain.definition import DOMAIN, Size
from ascend_onnx.ops.domain.registry import OPS

# The output's numbers come from the first input, or from all inputs.
_FROM_FIRST = (
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Slice", "Split"),
    *("Pad", "Compress", "GatherV2", *GATHERS),
)
_FROM_ALL = ("Concat", *ELEMENTWISE)

Use = tuple[ir.Value | None, Size]


def _ascend_uses(facts: Facts, node: ir.Node) -> Iterator[Use]:
    attributes = {name: each.value for name, each in facts.attributes[node].items()}
    lengths = OPS[node.op_type].indexed_lengths(attributes, list(map(facts.operand, node.inputs)))
    return ((node.inputs[at], length) for at, length in lengths.items())


def _uses(facts: Facts, node: ir.Node) -> Iterator[Use]:
    """The values that the node takes as indices, each with its axis's length."""
    if node.domain == DOMAIN and node.op_type in OPS and len(node.inputs) == len(OPS[node.op_type].inputs):
        yield from _ascend_uses(facts, node) if node in facts.attributes else ()
    elif facts.is_a(node, "OneHot"):
        yield node.inputs[0], facts.number(node.inputs[1])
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


def _passed_in(model: ir.Model, node: ir.Node) -> Iterator[tuple[ir.Value, ir.Value | None]]:
    """Inputs of the node's bodies, each with the value that it first gets."""
    if node.domain != DOMAIN and (function := model.functions.get(node.op_identifier())) is not None:
        yield from zip(function.inputs, node.inputs, strict=False)
    for body in structure.subgraphs(node):
        yield from zip(body.inputs, node.inputs, strict=False)


def index_ranges(model: ir.Model, input_shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
    facts = analyse(model, input_shapes)
    lengths: dict[ir.Value, int] = {}

    def limit(value: ir.Value | None, length: Size) -> None:
        if value is not None and is_static(length) and length > 0:
            lengths[value] = min(int(length), lengths.get(value, int(length)))

    def visit_backwards(graph: ir.Graph) -> None:
        for node in reversed(graph):
            for body in structure.subgraphs(node):
                visit_backwards(body)
            for value, length in _uses(facts, node):
                limit(value, length)
            for inner, outer in _passed_in(model, node):
                limit(outer, lengths.get(inner))
            offset = max(
                (n for each in node.inputs if node.op_type == "Add" and is_static(n := facts.number(each))), default=0
            )
            for value in node.inputs[: None if node.op_type in _FROM_ALL else node.op_type in _FROM_FIRST]:
                for length in filter(None, map(lengths.get, node.outputs)):
                    limit(value, length - max(offset, 0))

    for root in reversed(structure.roots(model)):
        visit_backwards(root)
    return {value.name or "": lengths[value] for value in model.graph.inputs if value in lengths}
