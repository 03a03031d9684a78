"""EdgeMap(operands...): gathers, and the arithmetic after them, one edge at a time."""

from ascend_onnx.ops.domain import edge_programs
from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import Attributes, Definition, Spelling
from ascend_onnx.ops.element_types import FLOAT


def _body(b: Builder[V], attributes: Attributes, *operands: V) -> V:
    result = edge_programs.write(b, attributes, *operands)
    return b.copied(result) if attributes["spelling"] == Spelling.GENERAL else result


EDGE_MAP = Definition(
    name="EdgeMap",
    summary="The result of `program` on the operands. None of its other steps is ever built.",
    inputs=(edge_programs.OPERANDS,),
    attributes=(edge_programs.PROGRAM, edge_programs.BODY_SPELLING),
    shape_rule=edge_programs.result_shape,
    compute=edge_programs.compute,
    body=_body,
    element_types=frozenset({FLOAT}),
    variadic_inputs=edge_programs.operands_of,
    name_count=edge_programs.NAME_COUNT,
)
