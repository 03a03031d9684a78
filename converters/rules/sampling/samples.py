"""Reads a GridSample, where the kernel gives its bits and is quicker."""

from dataclasses import dataclass

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.ops.domain.definition import Attributes, Malformed
from ascend_onnx.ops.domain.grid_sampler import ANY_RANK_OPSET, GRID_SAMPLER
from ascend_onnx.ops.element_types import FLOAT, type_name

_LEAST_SAMPLES = 256  # with fewer, the call costs what the kernel saves


@dataclass(frozen=True)
class Sample:
    node: ir.Node
    attributes: Attributes  # of GridSampler


def check_floats(facts: Facts, node: ir.Node) -> None:
    """The first two inputs are the images and the coordinates."""
    for element in (facts[each].type for each in node.inputs[:2]):
        if element is None:
            raise Declined("the type of its data is not known before the model runs")
        if element != FLOAT:
            raise Declined(f"it samples in {type_name(element)}, and the kernels only in float32")


def check_size(facts: Facts, result: ir.Value | None) -> None:
    if (size := facts[result].static_size) is not None and size < _LEAST_SAMPLES:
        raise Declined("it takes so few samples that onnxruntime is as fast")


def sample_of(context: Context, node: ir.Node) -> Sample:
    facts = context.facts
    prefix = "bi" if context.opset < ANY_RANK_OPSET else ""
    mode = facts.attribute(node, "mode", f"{prefix}linear")
    if mode == f"{prefix}cubic":
        raise Declined("it interpolates cubically, which the kernels do not")
    if mode not in (f"{prefix}linear", "nearest"):
        raise Declined(f"opset {context.opset} has no mode {mode!r}, so the node cannot run")
    check_floats(facts, node)
    attributes = {
        "mode": mode.removeprefix(prefix),
        "padding_mode": facts.attribute(node, "padding_mode", "zeros"),
        "align_corners": facts.attribute(node, "align_corners", 0),
    }
    try:
        GRID_SAMPLER.infer(attributes, list(map(facts.operand, node.inputs)))
    except Malformed as error:
        raise Declined(f"in {GRID_SAMPLER.name}, {error}") from None
    return Sample(node, attributes)
