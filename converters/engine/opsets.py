"""Says whether an opset has a node: its operator, its number of inputs, its attributes and its types."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import onnx
import onnx_ir as ir

from ascend_onnx.graph.analysis.transfers.inference import schema_for
from ascend_onnx.ops.domain.masked_fill import WHERE_TYPES
from ascend_onnx.ops.element_types import ALL_TYPES, FLOAT, FLOAT16, type_name

Types = Sequence[int | None]  # None where it is not known, or is no tensor's

_BFLOAT16 = int(ir.DataType.BFLOAT16)
# Types that a schema allows, but for which some supported onnxruntime has no kernel. Only the operators that we
# apply to a model's data on our own account are here. Any other we copy from the model, which needs it anyway.
_NO_KERNEL = {"Expand": {_BFLOAT16}, "Tile": {_BFLOAT16}, "Where": ALL_TYPES - {*WHERE_TYPES, FLOAT16}}
_NUMBERS = {f"tensor({name.lower()})": number for name, number in onnx.TensorProto.DataType.items()}


@dataclass(frozen=True)
class _Signature:
    """A schema, read once: each look at the schema itself copies it."""

    input_counts: range
    attributes: frozenset[str]
    required: frozenset[str]
    inputs: tuple[str, ...]  # the name of each one's type; the last repeats
    output: str  # that of the last output
    allowed: dict[str, frozenset[int]]

    def bound(self, types: Types) -> list[tuple[str, int]]:
        last = len(self.inputs) - 1
        return [(self.inputs[min(at, last)], each) for at, each in enumerate(types) if each and self.inputs]


@cache
def _signature(op_type: str, domain: str, opset: int) -> _Signature | None:
    schema = schema_for(op_type, domain, opset)
    # Before opset 7, arithmetic broadcasts only on request, and onnxruntime does not run it.
    if schema is None or schema.deprecated or "broadcast" in schema.attributes:
        return None
    return _Signature(
        range(schema.min_input, schema.max_input + 1),
        frozenset(schema.attributes),
        frozenset(name for name, each in schema.attributes.items() if each.required),
        tuple(each.type_str for each in schema.inputs),
        schema.outputs[-1].type_str,
        {
            port.type_str: frozenset(_NUMBERS[each] for each in port.types if each in _NUMBERS)
            for port in (*schema.inputs, *schema.outputs)
        },
    )


def _stated_type(node: ir.Node) -> int | None:
    """The output's type, where an attribute gives it."""
    attribute = node.attributes.get("to" if node.op_type == "Cast" else "value")
    if attribute is None:
        return FLOAT if node.op_type == "ConstantOfShape" else None
    if attribute.is_ref():
        return None
    return int(attribute.value.dtype if attribute.type == ir.AttributeType.TENSOR else attribute.value)


def result_type(node: ir.Node, types: Types, opset: int) -> int | None:
    """Of the last output, for inputs of these types."""
    signature = _signature(node.op_type, node.domain, opset)
    if signature is None or node.op_type in ("If", "Loop"):
        return None
    allowed = signature.allowed[signature.output]
    only = min(allowed) if len(allowed) == 1 else None
    return _stated_type(node) or dict(signature.bound(types)).get(signature.output, only)


def lack(node: ir.Node, types: Types, opset: int) -> str | None:
    """What the node needs and its domain lacks at this opset. None if nothing."""
    op_type, given = node.op_type, set(node.attributes)
    if (signature := _signature(op_type, node.domain, opset)) is None:
        return op_type
    if len(node.inputs) not in signature.input_counts:
        return f"{op_type} with {len(node.inputs)} inputs"
    if unknown := given - signature.attributes:
        return f"{op_type} with the attribute {min(unknown)!r}"
    if missing := signature.required - given:
        return f"{op_type} without the attribute {min(missing)!r}"
    ports = signature.bound(types)
    if stated := _stated_type(node):
        ports.append((signature.output, stated))
    for name, element in ports:
        if element not in signature.allowed[name]:
            return f"{op_type} of {type_name(element)}"
    return None


def why_not(node: ir.Node, types: Types, opset: int) -> str | None:
    """Why a rewrite may not write this node. None if it may."""
    if (needed := lack(node, types, opset)) is not None:
        return f"it would need {needed}, which opset {opset} lacks"
    element = result_type(node, types, opset)
    if element in _NO_KERNEL.get(node.op_type, ()):
        return f"it would need {node.op_type} of {type_name(element or 0)}, which onnxruntime does not run"
    return None
