"""Fused(like, operands...): a region of standard nodes, which the kernel runs tile by tile."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ascend_onnx.ops.domain import programs
from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import (
    Attribute,
    Attributes,
    Definition,
    Input,
    Kind,
    Malformed,
    Operand,
    declared_sizes,
)
from ascend_onnx.ops.domain.functions import function_for
from ascend_onnx.ops.element_types import ALL_TYPES, Array

_OPSET = 18  # the first that has every operator of the language


def _operands_of(attributes: Attributes) -> tuple[Input, ...]:
    if (count := programs.parse(attributes["program"]).operand_count) == 0:
        raise Malformed("the program must read an operand")
    return tuple(Input(f"x{at}", ALL_TYPES) for at in range(count))


def _body(b: Builder[V], attributes: Attributes, like: V, *operands: V) -> list[V]:
    return programs.write(b, programs.parse(attributes["program"]), operands)


def _body_opset(element: int | None, attributes: Attributes) -> int:
    steps = programs.parse(FUSED.complete(attributes)["program"]).steps if attributes else ()
    reductions = {step.settings.get("reduction", "none") for step in steps}
    if not reductions.isdisjoint(("min", "max")) or any(step.op.startswith("Bitwise") for step in steps):
        return 18
    return 16 if reductions - {"none"} else 14 if any("allowzero" in step.settings for step in steps) else 13


@lru_cache(maxsize=1024)
def nodes_of(program: str) -> onnx.FunctionProto:
    """The program's own nodes, as a function with no check of its caller. Do not change it."""
    return function_for(FUSED, _OPSET, calls=[{"program": program}], is_guarded=False)


def _compute(attributes: Attributes, *inputs: Array) -> Any:
    from onnx.reference import ReferenceEvaluator  # slow to import, and few callers need it

    function = nodes_of(attributes["program"])
    with np.errstate(all="ignore"):
        results = ReferenceEvaluator(function).run(None, dict(zip(function.input, inputs, strict=True)), attributes={})
    return list(map(np.asarray, results))


class _Fused(Definition):
    def output_count(self, attributes: Attributes) -> int:
        return len(programs.parse(self._shaping(attributes)["program"]).results)

    def infer_outputs(self, attributes: Attributes, operands: Sequence[Operand | None]) -> list[Operand]:
        element = self.infer(attributes, operands).type
        known = [each for each in operands if each is not None and each.type]
        if len(known) < len(operands):
            return [Operand(element)] * self.output_count(attributes)
        types = [helper.make_tensor_type_proto(each.type or 0, each.shape) for each in known]
        function = nodes_of(self.complete(attributes)["program"])
        try:
            inferred = onnx.shape_inference.infer_function_output_types(function, types, [])
        except onnx.shape_inference.InferenceError as error:
            raise Malformed(str(error)) from None
        results = [each.tensor_type for each in inferred]
        if any(each.elem_type and each.elem_type != element for each in results):
            raise Malformed("every result must have the type of the input like")
        return [Operand(element, declared_sizes(each)) for each in results]


FUSED: Definition = _Fused(
    name="Fused",
    summary="The results of `program` on the operands. Its other steps are computed tile by tile.",
    # onnxruntime cannot infer the type of a result from a variadic input, so `like` gives it.
    inputs=(Input("like"), Input("operands", ALL_TYPES, variadic=True)),
    attributes=(Attribute("program", kind=Kind.STRING, shapes_body=True),),
    shape_rule=lambda attributes, *operands: None,  # `infer_outputs` asks onnx, and the analysis visits the nodes
    compute=_compute,
    body=_body,
    body_opset=_body_opset,
    variadic_inputs=_operands_of,
    name_count=512,
    has_many_outputs=True,
)
