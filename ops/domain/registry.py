"""The table of operators, and what onnx learns from it: schemas and reference implementations."""

import atexit
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.defs import OpSchema

from ascend_onnx.ops.domain.definition import (
    DOMAIN,
    VERSION,
    Attribute,
    Definition,
    Input,
    Malformed,
    Operand,
    declared_sizes,
    single_integer,
)
from ascend_onnx.ops.element_types import Array, type_name

# The file NAME.py defines its operator as NAME in capitals.
_FILES = (
    *("one_hot", "gather_v2", "index_fill", "index_copy", "index_reduce", "gather_reduce", "embedding_bag"),
    *("strided_slice_assign", "masked_select", "masked_fill", "masked_scatter", "repeat_interleave", "arg_top_k"),
    *("edge_map", "edge_reduce", "index_mat_mul", "fused", "grid_sampler", "deformable_attention", "roi_sampler"),
)
_DEFINITIONS: list[Definition] = [getattr(import_module(f"{__package__}.{name}"), name.upper()) for name in _FILES]
OPS = {op.name: op for op in _DEFINITIONS}
BY_NODE_TYPE = {name: op for op in _DEFINITIONS for name in op.names}


def definition_of(op_type: str) -> Definition:
    if op_type not in BY_NODE_TYPE:
        raise Malformed(f"the {DOMAIN} domain has no operator {op_type!r}; it has {', '.join(OPS)}")
    return BY_NODE_TYPE[op_type]


def runs_in_place(domain: str, op_type: str) -> bool:
    return domain == DOMAIN and BY_NODE_TYPE[op_type].in_place


def _operand(context: Any, at: int, spec: Input) -> Operand | None:
    declared = context.get_input_type(at) if context.has_input(at) else None
    if declared is None:  # left out, or of an unknown type
        return None if spec.optional else Operand()
    tensor, data = declared.tensor_type, context.get_input_data(at)
    readable = data is not None and set(data.dims) <= {1} and data.data_location != onnx.TensorProto.EXTERNAL
    number = single_integer(numpy_helper.to_array(data)) if readable else None
    return Operand(tensor.elem_type, declared_sizes(tensor), number)


def _infer(op: Definition, context: Any) -> None:
    given = {each.name: context.get_attribute(each.name) for each in op.attributes}
    attributes = {name: helper.get_attribute_value(value) for name, value in given.items() if value is not None}
    try:
        specs = op.fitted(attributes).inputs
        if context.get_num_inputs() > len(specs):
            raise Malformed(f"it has {context.get_num_inputs()} inputs, and takes {len(specs)}")
        results = op.infer_outputs(attributes, [_operand(context, *each) for each in enumerate(specs)])
    except Malformed as error:
        raise onnx.shape_inference.InferenceError(f"{context.get_display_name()}: {error}") from None
    for at, result in enumerate(results[: context.get_num_outputs()]):
        if result.type:
            context.set_output_type(at, helper.make_tensor_type_proto(result.type, result.shape))


def _parameter(spec: Input) -> OpSchema.FormalParameter:
    kind = "Variadic" if spec.variadic else "Optional" if spec.optional else "Single"
    return OpSchema.FormalParameter(
        spec.name,
        f"T_{spec.name}" if spec.types else "T",
        param_option=getattr(OpSchema.FormalParameterOption, kind),
        is_homogeneous=not spec.variadic,
    )


def _schema_attribute(spec: Attribute) -> OpSchema.Attribute:
    if spec.default is None:
        return OpSchema.Attribute(spec.name, getattr(OpSchema.AttrType, spec.kind.name), required=True)
    kind = onnx.AttributeProto.AttributeType.Value(spec.kind.name)
    return OpSchema.Attribute(spec.name, helper.make_attribute(spec.name, spec.default, attr_type=kind))


def _schema(op_type: str) -> OpSchema:
    op = BY_NODE_TYPE[op_type]
    constraints = {"T": op.element_types} | {f"T_{each.name}": each.types for each in op.inputs if each.types}
    constraints |= {"T_output": frozenset({op.result})} if op.result else {}
    schema = OpSchema(
        op_type,
        DOMAIN,
        VERSION,
        op.summary,
        inputs=list(map(_parameter, op.inputs)),
        outputs=[
            _parameter(Input("output", frozenset({op.result}) if op.result else None, variadic=op.has_many_outputs))
        ],
        type_constraints=[
            (name, [f"tensor({type_name(number)})" for number in sorted(types)], "")
            for name, types in constraints.items()
        ],
        attributes=list(map(_schema_attribute, op.attributes)),
    )
    schema.set_type_and_shape_inference_function(partial(_infer, op))
    return schema


def register_schemas() -> None:
    """Teach `onnx.checker` and `onnx.shape_inference` the domain. Calling it again is harmless."""
    for op_type in BY_NODE_TYPE:
        if not onnx.defs.has(op_type, DOMAIN):
            onnx.defs.register_schema(_schema(op_type))
            # Before 1.23, onnx frees the callback after Python has ended, and crashes.
            atexit.register(_forget_schema, op_type)


def _forget_schema(op_type: str) -> None:
    if onnx.defs.has(op_type, DOMAIN):
        onnx.defs.deregister_schema(op_type, VERSION, DOMAIN)


@cache
def _reference_class(name: str) -> type:
    from onnx.reference.op_run import OpRun  # slow to import, and few callers need it

    op = BY_NODE_TYPE[name]

    def run(self: OpRun, *inputs: Array | None, **attributes: Any) -> tuple[Array, ...]:
        given = {key: value for key, value in attributes.items() if value is not None}
        plain = {
            key: value.tolist() if isinstance(value, np.generic | np.ndarray) else value for key, value in given.items()
        }
        result = op.reference(*(each if each is None else np.asarray(each) for each in inputs), **plain)
        return tuple(result) if op.has_many_outputs else (result,)

    return type(name, (OpRun,), {"op_domain": DOMAIN, "op_schema": _schema(name), "_run": run})


def reference_ops() -> list[type]:
    """The NumPy references, for `onnx.reference.ReferenceEvaluator(model, new_ops=reference_ops())`."""
    return [_reference_class(name) for name in BY_NODE_TYPE]
