"""To GridSampler, DeformableAttention and RoiSampler: reading images between their pixels."""

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.converters.engine.match import Match, Region
from ascend_onnx.converters.rules.sampling.samples import Sample, check_floats, check_size
from ascend_onnx.converters.rules.sampling.sums import WeightedSum
from ascend_onnx.ops.domain.deformable_attention import DEFORMABLE_ATTENTION
from ascend_onnx.ops.domain.grid_sampler import GRID_SAMPLER
from ascend_onnx.ops.domain.roi_sampler import COORDINATES, HALF_PIXEL_OPSET, OLD_COORDINATES, ROI_SAMPLER
from ascend_onnx.ops.element_types import FLOAT


def match_sample(context: Context, sample: Sample) -> Match:
    check_size(context.facts, sample.node.outputs[0])
    return Match(Region(sample.node), GRID_SAMPLER.name, FLOAT, lambda editor: sample.node.inputs, sample.attributes)


def match_sum(context: Context, total: WeightedSum) -> Match:
    samples = total.terms.samples
    # onnxruntime adds a row in vectors of four, from its first aligned element on.
    reorders = total.terms.count > 4 and total.terms.count % 4 != 0
    return Match(
        Region(total.node, total.terms.nodes),
        DEFORMABLE_ATTENTION.name,
        FLOAT,
        total.inputs,
        {**samples[0].attributes, "levels": len(samples), "reorder": int(reorders)},
        epilogue=total.in_its_own_shape,
        reorders=reorders,
    )


def match_boxes(context: Context, node: ir.Node) -> Match:
    facts = context.facts
    check_floats(facts, node)
    check_size(facts, node.outputs[0])
    attributes = {name: each.value for name, each in facts.attributes[node].items()}
    if context.opset < HALF_PIXEL_OPSET:
        attributes[COORDINATES] = OLD_COORDINATES
    return Match(Region(node), ROI_SAMPLER.name, FLOAT, lambda editor: node.inputs, attributes)
