"""Takes back the declared sizes that would break the new nodes.

onnxruntime believes a declaration: it folds Shape nodes by it, and shares buffers by it. An export may never notice
a stale one, but function bodies and lowered nodes read their inputs' shapes.
"""

from collections.abc import Iterator

import onnx_ir as ir

from ascend_onnx.converters.engine.body_shapes import watched_outputs
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.ops.domain.definition import DOMAIN, Size

# onnxruntime merges a run of these into one Reshape to the shape that the last declares.
_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze", "Flatten")


def _declared_values(model: ir.Model) -> Iterator[ir.Value]:
    for graph in (each for root in structure.roots(model) for each in structure.graphs_within(root)):
        values = (*graph.inputs, *(value for node in graph for value in node.outputs))
        yield from (value for value in values if value.shape is not None)


def _is_refuted(facts: Facts, model: ir.Model, declared: int | ir.SymbolicDim, size: Size) -> bool:
    if not (is_static(size) or facts.follows_inputs(size, model.graph)):
        return False
    if isinstance(declared, int):
        return bool(declared != size)
    is_input_dimension = declared.value in facts.symbols.names.values()
    return is_input_dimension and not facts.symbols.agree(facts.symbols.label(declared.value), size)


def _correct(facts: Facts, model: ir.Model, value: ir.Value, *, needs_proof: bool) -> None:
    declared, shape = list(value.shape or ()), facts[value].shape
    if shape is not None and len(shape) != len(declared):
        value.shape = ir.Shape([None] * len(shape))
        return

    def holds(own: int | ir.SymbolicDim, size: Size) -> bool:
        if needs_proof and isinstance(own, int):
            return bool(own == size)
        return size is None or not _is_refuted(facts, model, own, size)

    verdicts = list(map(holds, declared, shape or [None] * len(declared)))
    if not all(verdicts):
        value.shape = ir.Shape(own if kept else None for own, kept in zip(declared, verdicts, strict=True))


def correct_declared_shapes(model: ir.Model, facts: Facts) -> None:
    """A size goes if the analysis refutes it or, on the way to an `ascend` node, cannot confirm it."""
    ours = [node for node in structure.all_nodes(model) if node.domain == DOMAIN]
    feeding = structure.upstream(model, (value for node in ours for value in node.outputs))
    stacked = {value for value, owner in watched_outputs(model).items() if owner.op_type == "Loop"}
    for value in _declared_values(model):
        # onnxruntime reads -1 as unknown, but onnx's inference computes with it.
        if any(isinstance(size, int) and size < 0 for size in value.shape or ()):
            value.shape = ir.Shape(None if isinstance(size, int) and size < 0 else size for size in value.shape or ())
        is_port = value.graph is model.graph and (value.is_graph_input() or value.is_graph_output())
        if not is_port and value not in stacked:
            _correct(facts, model, value, needs_proof=value in feeding)
        elif is_port and value.producer() and (value in feeding or facts.is_a(value.producer(), *_RESHAPES)):
            _correct(facts, model, value, needs_proof=False)
