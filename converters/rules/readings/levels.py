"""A level is the one value that all of a tensor's elements have: a constant, or a scalar of the run."""

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine import float16
from ascend_onnx.converters.engine.editor import Draft
from ascend_onnx.graph.analysis.evaluate import evaluate
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.ops.element_types import DTYPES, Array

Level = Array | Draft

# What may be repeated on run-time scalars with the same result as on a whole tensor.
_EXACT_ON_SCALARS = ("Add", "Sub", "Mul", "Neg")


def level_of(facts: Facts, value: ir.Value | None) -> Level | None:
    if (constant := facts.scalar(value)) is not None:
        return constant
    view, element = facts.view(value), facts[value].type
    if view is None or not view.uniform:
        return None
    return lambda editor: editor.tensor(view.arranged(()), element)


def level_after(facts: Facts, reader: ir.Node, value: ir.Value, level: Level) -> Level | None:
    """What an element-wise reader makes of those elements of `value` that are `level`."""
    result_type = facts[reader.outputs[0]].type
    inputs = reader.inputs[:1] if reader.op_type == "CastLike" else reader.inputs
    operands = [level if each is value else level_of(facts, each) for each in inputs]
    known = [each for each in operands if each is not None]
    arrays = [each for each in known if isinstance(each, np.ndarray)]
    if len(known) < len(operands) or result_type not in DTYPES:
        return None
    if len(arrays) == len(known):
        return evaluate(reader.op_type, arrays, result_type)
    is_float = result_type in (ir.DataType.FLOAT, ir.DataType.DOUBLE)
    exact = reader.op_type in _EXACT_ON_SCALARS or (is_float and reader.op_type in ("Div", "Cast"))
    if not exact or float16.FLOAT16 in (result_type, facts[value].type):
        return None
    return lambda editor: editor.repeat_node(reader, [editor.value(each) for each in known])
