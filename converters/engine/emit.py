"""What a rule proposes, and how it enters the graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from ascend_onnx.converters.engine import bound_buffers, float16
from ascend_onnx.converters.engine.cleanup import check_key
from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.graph.analysis.facts import Fact, Facts
from ascend_onnx.graph.analysis.forward import dimension_name
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.graph.analysis.views import View
from ascend_onnx.graph.limits import MAX_CALL_DEPTH
from ascend_onnx.ops.domain.definition import DOMAIN, Attributes, Size
from ascend_onnx.ops.domain.registry import OPS
from ascend_onnx.ops.element_types import DTYPES


@dataclass
class Plan:
    """One `ascend` node in place of the rule's node and its `followers`, each the only reader of the one before."""

    op: str
    element: int | None
    inputs: list[ir.Value]
    attributes: Attributes
    followers: Sequence[ir.Node] = ()
    feeders: Sequence[ir.Node] = ()  # earlier nodes whose work, index checks included, it also does
    checks: list[tuple[View, Size]] = field(default_factory=list)  # (index, axis length) that it range-checks
    # Adds standard nodes after the new one.
    epilogue: Callable[[ir.Value], ir.Value] | None = None
    # The old node's output as a view of the new node's, where their axes differ in order.
    old_output: Callable[[ir.Value], View] | None = None


Rule = Callable[[Editor, ir.Node], Plan | None]


def decline_unless_worthwhile(facts: Facts, node: ir.Node) -> None:
    if facts[node.inputs[0]].items is not None and facts[node.outputs[0]].items is not None:
        raise Declined("it is arithmetic on shapes, which costs next to nothing")
    if facts[node.outputs[0]].fixed:
        raise Declined("its inputs are constant, so onnxruntime computes it once, while loading")


def describe(context: Context, node: ir.Node, same_as: ir.Value | None = None) -> None:
    """Writes the output's value_info. onnxruntime reuses `same_as`'s buffer only if both declare one shape."""
    output, names = node.outputs[0], context.facts.symbols.names
    fact = context.facts[output]
    if fact.type not in DTYPES or output.is_graph_output() or node.graph in context.function_graphs:
        return
    output.type, declared = ir.TensorType(ir.DataType(fact.type)), output.shape
    if fact.shape is None:
        output.shape = None
        return
    if same_as is not None and same_as.shape is not None:
        declared = same_as.shape
    labels = map(dimension_name, declared) if declared is not None and len(declared) == len(fact.shape) else ()
    given = dict(enumerate(labels))
    output.shape = ir.Shape(
        size if is_static(size) else given.get(axis) or names.get(size) or f"{output.name}_size{axis}"
        for axis, size in enumerate(fact.shape)
    )
    if same_as is not None and same_as.shape is None and same_as.graph is node.graph and same_as.producer():
        same_as.type, same_as.shape = output.type, output.shape.copy()


def apply_plan(editor: Editor, node: ir.Node, plan: Plan) -> None:
    context, op = editor.context, OPS[plan.op]
    attributes, inputs = op.complete(plan.attributes), list(plan.inputs)
    target = plan.followers[-1] if plan.followers else node
    widened = float16.runs_widened(context, node, plan.followers)
    element = int(ir.DataType.FLOAT) if widened else plan.element
    function = context.function_graphs.get(node.graph) if node.graph is not None else None
    if function is not None and function.opset_imports.get("", context.opset) != context.opset:
        raise Declined("its function imports another opset than the model does")
    if function is not None and context.call_depths[function] >= MAX_CALL_DEPTH:
        raise Declined(f"its function is called {MAX_CALL_DEPTH} deep, and one more call would pass the limit")
    if node.domain == "":
        context.permit(plan.op, element, attributes)
    if element == ir.DataType.FLOAT16 and attributes.get("reduction") in ("add", "mul"):
        raise Declined(f"{plan.op} takes float16 only for max and min")

    index_at = next(at for at, spec in enumerate(op.inputs) if spec.types)
    inputs[index_at] = editor.guarded(inputs[index_at])
    if widened:
        pairs = zip(op.inputs, inputs, strict=True)
        inputs = [value if spec.types else editor.op("Cast", value, to=element) for spec, value in pairs]
    new = editor.custom(DOMAIN, plan.op, inputs, attributes)
    result = editor.op("Cast", new, to=plan.element) if widened else new
    values = [value for spec, value in zip(op.inputs, inputs, strict=True) if not spec.types]
    if not widened and float16.may_stand_alone(context, values, target.outputs[0]):
        result = editor.op("Reshape", new, editor.op("Shape", new))  # company that copies nothing
    finished = plan.epilogue(result) if plan.epilogue else result
    read_before = bound_buffers.inputs_read_by(target)
    editor.replace(target, finished)
    bound_buffers.mark_if_exposed(target, read_before)

    if plan.old_output:
        context.facts.moved[node.outputs[0]] = plan.old_output(target.outputs[0] if finished is result else result)
        context.facts.known.setdefault(result, Fact(plan.element))
    context.absorbed.update(each for each in (node, *plan.feeders, *plan.followers) if each is not target)
    context.checked.update(check_key(node, index, length) for index, length in plan.checks)
    describe(context, target, inputs[0] if finished is new and "dim" in attributes else None)
