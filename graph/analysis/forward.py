"""The forward pass that gives every value a fact.

It trusts the declared inputs, which onnxruntime checks, and no other declared shape: exporters leave stale ones.
"""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import onnx_ir as ir

from ascend_onnx.graph.analysis import bodies, fused_nodes, structure
from ascend_onnx.graph.analysis.facts import INTEGER_TYPES, MAX_ITEMS, Fact, Facts, items_of, stored_fact
from ascend_onnx.graph.analysis.sizes import AxisOf, ItemOf, is_static
from ascend_onnx.graph.analysis.transfers import (
    elementwise,  # noqa: F401 (it has transfers)
    inference,
)
from ascend_onnx.graph.analysis.transfers.contrib import CONTRIB_TRANSFERS
from ascend_onnx.graph.analysis.transfers.step import TRANSFERS, Step, Unknown
from ascend_onnx.graph.io.signature import is_dimension_name
from ascend_onnx.graph.walk import RANDOM_OPS
from ascend_onnx.ops.domain.definition import DOMAIN, Size

_VISITS_PER_NODE = 12


def dimension_name(size: int | ir.SymbolicDim) -> str | None:
    name = None if isinstance(size, int) else size.value
    return name if is_dimension_name(name) else None


def _declared_type(value: ir.Value) -> int | None:
    return int(value.type.dtype) or None if isinstance(value.type, ir.TensorType) else None


class ForwardPass:
    def __init__(self, model: ir.Model, opaque: Container[ir.Node]) -> None:
        self.model, self.facts, self._opaque = model, Facts(), opaque
        self.call_sites: dict[ir.OperatorIdentifier, dict[ir.Node, None]] = {}
        self.bound: Mapping[str, ir.Attr | None] = {}  # the enclosing function's attributes; None: they vary
        self.opsets: Mapping[str, int] = model.opset_imports
        self.depth = 0
        # Loops and calls visit a body more than once. Past this budget they settle for knowing less.
        self.spare_visits = 100_000 + _VISITS_PER_NODE * sum(
            len(graph) for root in structure.roots(model) for graph in structure.graphs_within(root)
        )

    def input_fact(self, value: ir.Value, shape: Sequence[int] | None = None) -> Fact:
        symbols = self.facts.symbols

        def size_of(size: int | ir.SymbolicDim) -> Size:
            if isinstance(size, int) and size >= 0:
                return size
            if (name := dimension_name(size)) is None:
                return symbols.fresh()
            symbol = symbols.fresh(symbols.label(name))
            symbols.names[symbol] = name
            return symbol

        declared = value.shape if shape is None else shape
        known = declared is not None and _declared_type(value) is not None
        return Fact(_declared_type(value), tuple(map(size_of, declared or ())) if known else None)

    def visit_graph(self, graph: ir.Graph, inputs: Sequence[Fact]) -> list[Fact]:
        for at, value in enumerate(graph.inputs):
            self._record(value, inputs[at] if at < len(inputs) else Fact())
        for value in graph.initializers.values():
            # From IR version 4 on, a caller may override an initializer that is also an input.
            if value.const_value is not None and (not value.is_graph_input() or self.model.ir_version < 4):
                self._record(value, stored_fact(value.const_value))
        self.depth += 1
        for node in graph:
            self.visit(node)
        self.depth -= 1
        return [self.facts[value] for value in graph.outputs]

    def visit(self, node: ir.Node) -> None:
        self.spare_visits -= 1
        results = self._transfer(node)
        steady = node.domain == "" and node.op_type not in RANDOM_OPS and not any(structure.subgraphs(node))
        fixed = steady and all(self.facts[value].fixed for value in node.inputs if value is not None)
        for at, value in enumerate(node.outputs):
            fact = results[at] if at < len(results) else Fact()
            fact.fixed = fact.fixed or fixed
            self._record(value, replace(fact, view=None, stack=None, alias=None) if node in self._opaque else fact)

    def _resolved_attributes(self, node: ir.Node) -> dict[str, ir.Attr] | None:
        resolved = {}
        for name, attribute in node.attributes.items():
            if attribute.ref_attr_name is None:
                resolved[name] = attribute
            elif attribute.ref_attr_name in self.bound:
                if (given := self.bound[attribute.ref_attr_name]) is None:
                    return None
                resolved[name] = given
        return resolved

    def _transfer(self, node: ir.Node) -> list[Fact]:
        step, attributes = Step(self.facts, node), self._resolved_attributes(node)
        function = None if node.domain == DOMAIN else self.model.functions.get(node.op_identifier())
        opset = self.opsets.get(node.domain, 0)
        schema = None if node.domain == DOMAIN else inference.schema_for(node.op_type, node.domain, opset)
        if attributes is not None and (schema is None or inference.conforms(node, attributes, schema)):
            self.facts.attributes[node] = attributes
        else:
            self.facts.attributes.pop(node, None)
        if schema is None and node.domain == "" and ("", node.op_type) not in CONTRIB_TRANSFERS:
            self.facts.attributes.pop(node, None)

        if function is not None:
            self.call_sites.setdefault(node.op_identifier(), {})[node] = None
        if any(structure.subgraphs(node)):
            return bodies.visit_control_flow(self, step)
        if node not in self.facts.attributes:
            return []
        if function is not None:
            return bodies.visit_call(self, step, function)
        if (region := fused_nodes.function_of(node)) is not None:
            return bodies.visit_call(self, step, region)
        if node.domain == DOMAIN:
            return [inference.infer_ascend(step)]
        if (node.domain, node.op_type) == ("npu", "NPUOneHot"):
            return [inference.infer_npu_one_hot(step)]
        is_standard = node.domain == "" and schema is not None
        with suppress(Unknown):
            if is_standard and node.op_type in TRANSFERS:
                return [TRANSFERS[node.op_type](step)]
            if is_standard and node.op_type == "TopK":
                return inference.infer_top_k(step)
            if not is_standard and (node.domain, node.op_type) in CONTRIB_TRANSFERS:
                return CONTRIB_TRANSFERS[node.domain, node.op_type](step)
        return [] if schema is None else inference.infer_with_onnx(step, schema, opset)

    def _record(self, value: ir.Value, fact: Fact) -> None:
        """Gives unknown sizes a symbol, and new symbols their origin."""
        symbols = self.facts.symbols
        if fact.shape is not None and len(fact.shape) > MAX_ITEMS:
            fact = Fact(fact.type)
        fact = replace(fact, type=fact.type or _declared_type(value))
        if fact.shape is not None and not all(map(is_static, fact.shape)):
            fact.shape = tuple(symbols.fresh() if size is None else size for size in fact.shape)
            for axis, size in enumerate(fact.shape):
                if not is_static(size) and size.is_Symbol:
                    symbols.origins.setdefault(size, AxisOf(value, axis))
        if fact.items is not None and fact.type in INTEGER_TYPES and not all(map(is_static, fact.items.flat)):
            items = [symbols.fresh(signed=True) if each is None else each for each in fact.items.flat]
            fact.items = items_of(items, fact.items.shape)
            for position, size in enumerate(items):
                if not is_static(size) and size.is_Symbol:
                    symbols.origins.setdefault(size, ItemOf(value, position))
        self.facts.record(value, fact)


def analyse(
    model: ir.Model, input_shapes: Mapping[str, Sequence[int]] | None = None, opaque: Container[ir.Node] = ()
) -> Facts:
    """Sorts the nodes if they need it. `input_shapes` replaces declared shapes; no view looks through `opaque`."""
    structure.sort_nodes(model)
    for root in structure.roots(model):
        if "ai.onnx" in root.opset_imports:  # the default domain's other name
            root.opset_imports.setdefault("", root.opset_imports.pop("ai.onnx"))
    forward, shapes = ForwardPass(model, opaque), input_shapes or {}
    inputs = [forward.input_fact(value, shapes.get(value.name or "")) for value in model.graph.inputs]
    forward.visit_graph(model.graph, inputs)
    for function in structure.call_depths(model):  # callers first
        bodies.visit_for_all_callers(forward, function)
    return forward.facts
