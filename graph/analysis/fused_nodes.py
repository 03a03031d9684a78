"""A Fused node as the standard nodes that it stands for."""

import onnx_ir as ir

from ascend_onnx.graph.analysis import structure
from ascend_onnx.ops.domain.definition import DOMAIN, Malformed
from ascend_onnx.ops.domain.fused import FUSED, nodes_of
from ascend_onnx.ops.domain.registry import BY_NODE_TYPE


def function_of(node: ir.Node) -> ir.Function | None:
    """A new function of the node's own program. None for another operator, and for a node that is malformed."""
    if node.domain != DOMAIN or BY_NODE_TYPE.get(node.op_type) is not FUSED:
        return None
    try:
        function = ir.serde.deserialize_function(nodes_of(FUSED.complete(structure.attribute_values(node))["program"]))
    except Malformed:
        return None
    fits = (len(function.inputs), len(function.outputs)) == (len(node.inputs), len(node.outputs))
    return function if fits and None not in node.inputs else None


def as_calls(model: ir.Model) -> None:
    """Makes each Fused node the call of a local function. The model then serves only to be analysed."""
    for number, node in enumerate(structure.all_nodes(model)):
        if (function := function_of(node)) is not None:
            node.domain, node.op_type = function.domain, function.name = f"{DOMAIN}.regions", str(number)
            model.functions[function.identifier()] = function
