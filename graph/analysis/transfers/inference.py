"""Transfers for indexing and matrix products, and onnx's own inference for every operator without one."""

import warnings
from functools import cache
from typing import cast

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper, numpy_helper

from ascend_onnx.graph.analysis.facts import Fact, items_of, small_constant
from ascend_onnx.graph.analysis.sizes import is_static, product
from ascend_onnx.graph.analysis.transfers.rearranging import broadcast_shapes, is_small, rearranged
from ascend_onnx.graph.analysis.transfers.step import Step, Unknown, axis_of, transfer
from ascend_onnx.graph.analysis.transfers.trust import believed
from ascend_onnx.ops.domain.definition import Malformed, Operand, Size
from ascend_onnx.ops.domain.registry import definition_of
from ascend_onnx.ops.element_types import INT64, Array


def _constant_positions(step: Step, length: int) -> Array | None:
    items = step.fact(1).items
    in_range = items is not None and all(is_static(each) and -length <= each < length for each in items.flat)
    return items.astype(np.int64) if items is not None and in_range else None


@transfer("Gather")
def _gather(step: Step) -> Fact:
    data, shape = step.fact(0), step.shape(0)
    axis = axis_of(step.attribute("axis", 0), len(shape))
    if shape[axis] == 1 and step.shape(1) == () and _constant_positions(step, 1) is not None:
        return rearranged(step, [each for each in range(len(shape)) if each != axis])
    sizes = (*shape[:axis], *step.shape(1), *shape[axis + 1 :])
    fact = Fact(data.type, sizes)
    if data.items is not None and is_small(sizes) and (positions := _constant_positions(step, shape[axis])) is not None:
        fact.items = data.items.take(positions.reshape(-1), axis).reshape(sizes)
    return fact


@transfer("GatherElements")
def _gather_elements(step: Step) -> Fact:
    return Fact(step.fact(0).type, step.shape(1))


@transfer("GatherND")
def _gather_nd(step: Step) -> Fact:
    data, index, batch_dims = step.shape(0), step.shape(1), step.attribute("batch_dims", 0)
    if not index or not is_static(index[-1]) or batch_dims < 0:
        raise Unknown
    return Fact(step.fact(0).type, (*index[:-1], *data[batch_dims + index[-1] :]))


@transfer("ScatterElements", "Scatter", "ScatterND")
def _scatter(step: Step) -> Fact:
    data, updates = step.fact(0), step.fact(2).items
    fact = Fact(data.type, data.shape)
    # PyTorch's old exporter sets one entry of a shape this way.
    replaces = step.node.op_type != "ScatterND" and step.attribute("reduction", "none") == "none"
    if replaces and data.items is not None and updates is not None and data.items.ndim == updates.ndim == 1:
        positions = _constant_positions(step, len(data.items))
        if positions is not None and positions.shape == updates.shape:
            fact.items = data.items.copy()
            for position, update in zip(positions, updates, strict=True):
                fact.items[position] = update
    return fact


@transfer("OneHot")
def _one_hot(step: Step) -> Fact:
    shape, depth = step.shape(0), step.facts.number(step.input(1))
    if depth is None and (constant := step.facts.scalar(step.input(1))) is not None and np.isfinite(constant):
        depth = int(constant)
    axis = axis_of(step.attribute("axis", -1), len(shape) + 1)
    classes = None if is_static(depth) and not 0 <= depth < 2**63 else depth
    return Fact(step.fact(2).type, (*shape[:axis], classes, *shape[axis:]))


@transfer("SequenceAt")
def _piece_of_split(step: Step) -> Fact:
    """Sequences have no facts of their own, so this looks at the node that cut the pieces."""
    if (maker := step.facts.maker(step.input(0), "SplitToSequence")) is None:
        raise Unknown
    split = Step(step.facts, maker)
    if len(split.shape(1)) != 1 or split.attribute("keepdims", 1) != 1:
        raise Unknown
    shape = list(split.shape(0))
    shape[axis_of(split.attribute("axis", 0), len(shape))] = 1 if step.facts.scalar(split.input(1)) == 1 else None
    return Fact(split.fact(0).type, tuple(shape))


def infer_top_k(step: Step) -> list[Fact]:
    shape, k = list(step.shape(0)), step.facts.number(step.input(1))
    if k is None or (is_static(k) and k < 0):
        raise Unknown
    shape[axis_of(step.attribute("axis", -1), len(shape))] = k
    return [Fact(step.fact(0).type, tuple(shape)), Fact(INT64, tuple(shape))]


@transfer("ReduceProd")
def _reduce_product(step: Step) -> Fact:
    data = step.fact(0)
    if data.items is None or data.items.ndim != 1 or step.attribute("noop_with_empty_axes", 0):
        raise Unknown
    shape = (1,) if step.attribute("keepdims", 1) else ()
    total = product(data.items)
    exact = not is_static(total) or abs(total) < 2**31
    return Fact(data.type, shape, items=items_of([total], shape) if exact else None)


@transfer("MatMul")
def _matmul(step: Step) -> Fact:
    left, right = step.shape(0), step.shape(1)
    if len(left) < 2 or len(right) < 2:
        raise Unknown
    return Fact(step.fact(0).type, (*broadcast_shapes(step.symbols, left[:-2], right[:-2]), left[-2], right[-1]))


@transfer("STFT")
def _short_time_fourier(step: Step) -> Fact:
    """onnx 1.23 infers no rank unless every size is known."""
    return Fact(step.fact(0).type, (None,) * 4)


@transfer("Pow", "PRelu")
def _broadcast_pair(step: Step) -> Fact:
    return Fact(step.fact(0).type, broadcast_shapes(step.symbols, step.shape(0), step.shape(1)))


def _subscripts(term: str, rank: int) -> list[str | int]:
    """A label for each axis. Those under an ellipsis count from its end."""
    before, ellipsis, after = term.partition("...")
    hidden = rank - len(before) - len(after)
    if hidden < 0 or (hidden and not ellipsis):
        raise Unknown
    return [*before, *range(-hidden, 0), *after]


@transfer("Einsum")
def _einsum(step: Step) -> Fact:
    """onnxruntime broadcasts the sizes of one label, where onnx takes the first."""
    given, arrow, result = step.attribute("equation").replace(" ", "").partition("->")
    terms, sizes = given.split(","), dict[str | int, Size]()
    if len(terms) != len(step.node.inputs):
        raise Unknown
    for at, term in enumerate(terms):
        for label, size in zip(_subscripts(term, len(step.shape(at))), step.shape(at), strict=True):
            sizes[label] = step.symbols.broadcast(sizes.get(label, 1), size)
    letters = [label for label in sizes if isinstance(label, str)]
    if not arrow:
        result = "..." + "".join(sorted(letter for letter in letters if given.count(letter) == 1))
    rank = len(result.replace("...", "")) + (len(sizes) - len(letters) if "..." in result else 0)
    return Fact(step.fact(0).type, tuple(map(sizes.get, _subscripts(result, rank))))


def infer_ascend(step: Step) -> Fact:
    operands = list(map(step.facts.operand, step.node.inputs))
    attributes = {name: each.value for name, each in step.facts.attributes[step.node].items()}
    try:
        result = definition_of(step.node.op_type).infer(attributes, operands)
    except Malformed:
        return Fact()
    return Fact(result.type, result.shape)


def infer_npu_one_hot(step: Step) -> Fact:
    """No CPU runtime has this operator, so it means what the OneHot that replaces it does."""
    depth, axis, element = step.attribute("depth"), step.attribute("num_classes", -1), int(ir.DataType.FLOAT)
    classes = Operand(number=depth if isinstance(depth, int) else None)
    operands = [Operand(shape=step.fact(0).shape), classes, Operand(), Operand()]
    try:
        return Fact(element, definition_of("OneHot").infer({"axis": axis}, operands).shape)
    except Malformed:
        return Fact(element)


@cache
def schema_for(op_type: str, domain: str, version: int) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(op_type, version, domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


@cache
def _signature(schema: onnx.defs.OpSchema) -> tuple[list[bool], dict[str, ir.AttributeType], set[str]]:
    optional = [each.option == onnx.defs.OpSchema.FormalParameterOption.Optional for each in schema.inputs]
    types = {name: ir.AttributeType(int(cast(int, each.type))) for name, each in schema.attributes.items()}
    return optional, types, {name for name, each in schema.attributes.items() if each.required}


def conforms(node: ir.Node, attributes: dict[str, ir.Attr], schema: onnx.defs.OpSchema) -> bool:
    """Whether the node has the inputs, outputs and attributes that its schema asks for."""
    optional, types, required = _signature(schema)
    return (
        schema.min_input <= len(node.inputs) <= schema.max_input
        and max(schema.min_output, 1) <= len(node.outputs) <= schema.max_output
        and all(value is not None or optional[min(at, len(optional) - 1)] for at, value in enumerate(node.inputs))
        and required <= attributes.keys()
        and all(types.get(name) == each.type for name, each in attributes.items())
    )


def infer_with_onnx(step: Step, schema: onnx.defs.OpSchema, opset: int) -> list[Fact]:
    """What onnx infers, as far as it holds in onnxruntime."""
    return [believed(step, fact) for fact in _ask_onnx(step, schema, opset)]


def _ask_onnx(step: Step, schema: onnx.defs.OpSchema, opset: int) -> list[Fact]:
    """Sizes go in as named dimensions, so those that pass through come back as themselves."""
    names: dict[Size, str] = {}
    types, constants = {}, {}
    for at, value in enumerate(step.node.inputs):
        fact = step.facts[value]
        if value is not None and not fact.type:
            return []
        if value is not None:
            shape = fact.shape and [n if is_static(n) else names.setdefault(n, f"n{len(names)}") for n in fact.shape]
            types[f"i{at}"] = helper.make_tensor_type_proto(fact.type or 0, shape)
            if (constant := small_constant(fact)) is not None:
                constants[f"i{at}"] = numpy_helper.from_array(constant)
    inputs = ["" if value is None else f"i{at}" for at, value in enumerate(step.node.inputs)]
    outputs = [f"o{at}" if value.name else "" for at, value in enumerate(step.node.outputs)]
    node = helper.make_node(step.node.op_type, inputs, outputs, domain=step.node.domain)
    for name, attribute in step.facts.attributes[step.node].items():
        node.attribute.append(ir.serde.serialize_attribute(attribute))
        node.attribute[-1].name = name
    try:
        with warnings.catch_warnings(action="ignore"):
            imports = [helper.make_opsetid(step.node.domain, opset)]
            inferred = onnx.shape_inference.infer_node_outputs(schema, node, types, constants, opset_imports=imports)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, IndexError, RuntimeError):
        return []
    sizes = {name: size for size, name in names.items()}

    def size_of(dim: onnx.TensorShapeProto.Dimension) -> Size:
        return dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else sizes.get(dim.dim_param)

    tensors = [inferred.get(name, onnx.TypeProto()).tensor_type for name in outputs]
    return [
        Fact(each.elem_type or None, tuple(map(size_of, each.shape.dim)) if each.HasField("shape") else None)
        for each in tensors
    ]
