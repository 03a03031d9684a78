"""Respells a model of opset 13 or later for an earlier one. If that lacks an operator, the result does not load."""

import numpy as np
from onnx import helper, numpy_helper

from ascend_onnx.graph import walk

# The opset from which each operator takes these as inputs, after its first. Before it they are attributes.
_ONCE_ATTRIBUTES = {
    "Unsqueeze": (13, ["axes"]),
    "Squeeze": (13, ["axes"]),
    "ReduceSum": (13, ["axes"]),
    "Split": (13, ["split"]),
    "Slice": (10, ["starts", "ends", "axes", "steps"]),
    "TopK": (10, ["k"]),
}
_DEFAULTS_FROM_11 = {"largest": 1, "sorted": 1}


def _constants(model):
    found = {each.name: each for each in model.graph.initializer}
    found |= {node.output[0]: node.attribute[0].t for node in walk.nodes(model) if node.op_type == "Constant"}
    return {name: numpy_helper.to_array(each) for name, each in found.items()}


def _inputs_to_attributes(node, names, constants):
    if not all(each in constants for each in node.input[1:]):
        return
    values = {name: constants[each].tolist() for name, each in zip(names, node.input[1:], strict=False)}
    if set(values.pop("steps", ())) <= {1}:
        node.attribute.extend(
            helper.make_attribute(name, each[0] if name == "k" else each) for name, each in values.items()
        )
        del node.input[1:]


def respell(model, opset):
    for node in walk.nodes(model):
        if node.op_type == "Constant" and node.attribute[0].name == "value_ints":
            tensor = numpy_helper.from_array(np.array(node.attribute[0].ints, np.int64))
            node.attribute[0].CopyFrom(helper.make_attribute("value", tensor))
    constants = _constants(model)
    for node in walk.nodes(model):
        since, names = _ONCE_ATTRIBUTES.get(node.op_type, (0, []))
        if opset < since:
            _inputs_to_attributes(node, names, constants)
        if opset < 11:
            node.op_type = "Scatter" if node.op_type == "ScatterElements" else node.op_type
            for each in [each for each in node.attribute if _DEFAULTS_FROM_11.get(each.name) == each.i]:
                node.attribute.remove(each)
    model.opset_import[0].version = opset
