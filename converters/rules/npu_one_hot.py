"""To OneHot: torch_npu's `npu::NPUOneHot`. No CPU runtime loads the original, so any opset is rewritten."""

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.errors import InputError
from ascend_onnx.ops.element_types import INDEX_TYPES

NPU_DOMAIN = "npu"
_DEFAULTS = {"depth": None, "on_value": 1, "off_value": 0, "num_classes": -1}


def match(context: Context, node: ir.Node) -> Match:
    facts = context.facts

    def malformed(cause: str) -> InputError:
        return InputError(f"node {structure.label(node)!r} (npu::NPUOneHot): {cause}")

    if "OneHot" not in context.allowed_ops:
        raise Declined("OneHot is not among the operators that you asked for")
    if len(node.inputs) != 1 or (indices := node.inputs[0]) is None or len(node.outputs) != 1:
        raise malformed("it must have one input and one output")
    # `num_classes`, despite its name, is the axis.
    depth, on, off, axis = settings = [facts.attribute(node, name, default) for name, default in _DEFAULTS.items()]
    if not all(isinstance(each, int) for each in settings) or depth < 0:
        raise malformed(f"it needs a depth that is not negative, and ints for {', '.join(_DEFAULTS)}")
    shape = facts[indices].shape
    if shape is not None and -len(shape) - 1 <= axis <= len(shape):
        axis = -1 if axis == -1 else axis % (len(shape) + 1)
    elif shape is not None or axis < -1:
        raise malformed(f"its axis (the attribute num_classes) is {axis}, which does not fit the rank of its input")

    def inputs(editor: Editor) -> list[ir.Value]:
        positions = indices if facts[indices].type in INDEX_TYPES else editor.int64(indices)
        return [positions, editor.constant(depth), *(editor.constant(np.array(each, np.float32)) for each in (on, off))]

    return Match(Region(node), "OneHot", int(ir.DataType.FLOAT), inputs, {"axis": axis})
