"""Lets one node serve for all that compute the same, such as each layer's degree count and size check.

onnxruntime does so for the standard nodes of the original, but takes no `ascend` node to be deterministic, and
cannot see into a fused region.
"""

from collections.abc import Container, Hashable

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import MAX_ITEMS, read
from ascend_onnx.graph.walk import RANDOM_OPS
from ascend_onnx.ops.domain.definition import DOMAIN
from ascend_onnx.ops.element_types import FLOAT16


def _tensor_key(tensor: ir.TensorProtocol) -> Hashable:
    array = read(tensor) if tensor.size <= MAX_ITEMS else None
    return id(tensor) if array is None else (tensor.dtype, array.shape, array.tobytes())


def _attribute_key(attribute: ir.Attr) -> Hashable:
    value = attribute.value
    is_tensor = attribute.type == ir.AttributeType.TENSOR and value is not None
    return attribute.name, attribute.ref_attr_name, _tensor_key(value) if is_tensor else repr(value)


class _Classes:
    """Gives values that are equal in every run one representative."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._by_key: dict[Hashable, ir.Value] = {}
        self._of_value: dict[ir.Value, ir.Value] = {}

    def of(self, value: ir.Value | None) -> ir.Value | None:
        if value is not None and value not in self._of_value:
            self._join(value, [])
        return value and self._of_value[value]

    def _join(self, value: ir.Value, keys: list[Hashable]) -> None:
        fact = self._context.facts[value]
        if fact.items is not None and None not in fact.items.flat:
            keys.append((fact.type, fact.items.shape, *fact.items.flat))
        elif fact.stored is not None:
            keys.append(_tensor_key(fact.stored))
        self._of_value[value] = next((self._by_key[key] for key in keys if key in self._by_key), value)
        self._by_key.update(dict.fromkeys(keys, self._of_value[value]))

    def add(self, node: ir.Node) -> Hashable | None:
        """What the node computes, if that depends on its inputs alone."""
        facts = self._context.facts
        is_known = node.domain == DOMAIN or node in self._context.changes.made or facts.is_a(node, node.op_type)
        # How float16 is rounded depends on a node's neighbours.
        has_halves = any(facts[each].type == FLOAT16 for each in (*node.inputs, *node.outputs))
        if not is_known or has_halves or node.op_type in (*RANDOM_OPS, "Dropout") or any(structure.subgraphs(node)):
            return None
        attributes = frozenset(map(_attribute_key, node.attributes.values()))
        key = (node.domain, node.op_type, tuple(map(self.of, node.inputs)), attributes, len(node.outputs))
        for at, value in enumerate(node.outputs):
            self._join(value, [(key, at)])
        return key


def share_among(context: Context, graph: ir.Graph, nodes: Container[ir.Node]) -> set[ir.Node]:
    """Where some of the nodes compute the same, makes all readers use the first. Returns the others."""
    classes, firsts, seen = _Classes(context), dict[Hashable, ir.Node](), set[Hashable]()
    replaced, repeats = set[ir.Node](), list[ir.Node]()
    for node in graph:
        key = classes.add(node)
        if key is None or len(node.outputs) > 1 or node in context.changes.absorbed or node in context.excluded:
            continue
        if key in seen:
            repeats.append(node)
        seen.add(key)
        if node not in nodes:
            continue
        first, value = firsts.setdefault(key, node), node.outputs[0]
        # In a body, the other name could be hidden.
        is_free = all(use.node.graph is graph and use.node not in context.excluded for use in value.uses())
        if first is not node and is_free and value.uses() and not value.is_graph_output():
            value.replace_all_uses_with(first.outputs[0])
            context.changes.released.add(value)
            replaced.add(node)
    if replaced:
        # A repeat that has now lost its readers need not stay to check its indices.
        context.changes.absorbed.update(repeats)
    return replaced


def share_equal_nodes(context: Context) -> None:
    """For the nodes that rewrites have made. `remove_dead_nodes` removes those that lose their readers."""
    made = context.changes.made
    for graph in dict.fromkeys(node.graph for node in made if node.graph is not None):
        share_among(context, graph, {node for node in graph if node in made or node.domain == DOMAIN})
