"""DeformableAttention(weights, data0, grid0, data1, grid1...): weighted sums of samples from several levels."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import (
    Attribute,
    Attributes,
    Definition,
    Input,
    Malformed,
    Operand,
    Sizes,
    broadcast_shape,
    flag,
    shapes_conflict,
)
from ascend_onnx.ops.domain.grid_sampler import (
    GRID_SAMPLE_OPSET,
    SAMPLING_ATTRIBUTES,
    sample,
    sampled_shape,
    write_sample,
)
from ascend_onnx.ops.element_types import FLOAT, Array

MOST_POINTS = 256  # of one query, for the kernel's single pass; also the most levels
POINT_AXIS = 3
_FLOATS = frozenset({FLOAT})

T = TypeVar("T")


def _maps_of(attributes: Attributes) -> tuple[Input, ...]:
    if not 1 <= attributes["levels"] <= MOST_POINTS:
        raise Malformed(f"levels is {attributes['levels']}, and must be from 1 to {MOST_POINTS}")
    return tuple(Input(f"{name}{level}") for level in range(attributes["levels"]) for name in ("data", "grid"))


def _levels(maps: Sequence[T]) -> Iterator[tuple[T, T]]:
    return zip(maps[::2], maps[1::2], strict=True)


def _shape(attributes: Attributes, weights: Operand, *maps: Operand) -> Sizes | None:
    for operand in (weights, *maps):
        if operand.shape is not None and len(operand.shape) != 4:
            raise Malformed(f"every input must have rank 4, but one has shape {list(operand.shape)}")
    shapes = [sampled_shape(attributes, *level) or (None,) * 4 for level in _levels(maps)]
    if any(shapes_conflict(shapes[0][:POINT_AXIS], each[:POINT_AXIS]) for each in shapes):
        raise Malformed("the levels must have the same numbers of images, channels and queries")
    points = [each[POINT_AXIS] for each in shapes]
    total = sum(points) if all(isinstance(each, int) for each in points) else None
    return broadcast_shape((*shapes[0][:POINT_AXIS], total), weights.shape or (None,) * 4)[:POINT_AXIS]


def _compute(attributes: Attributes, weights: Array, *maps: Array) -> Array:
    samples = np.concatenate([sample(attributes, *level) for level in _levels(maps)], POINT_AXIS)
    with np.errstate(all="ignore"):
        return np.asarray((samples * weights).sum(POINT_AXIS))


def _body(b: Builder[V], attributes: Attributes, weights: V, *maps: V) -> V:
    samples = [write_sample(b, attributes, *level) for level in _levels(maps)]
    joined = b.op("Concat", *samples, axis=POINT_AXIS) if len(samples) > 1 else samples[0]
    return b.reduced("ReduceSum", b.op("Mul", joined, weights), POINT_AXIS)


DEFORMABLE_ATTENTION = Definition(
    name="DeformableAttention",
    summary="For each query, the weighted sum of its samples from all levels. The samples are not stored.",
    inputs=(Input("weights", bears_guard=True), Input("maps", _FLOATS, variadic=True)),
    attributes=(*SAMPLING_ATTRIBUTES, Attribute("levels", shapes_body=True), flag("reorder", 0)),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
    element_types=_FLOATS,
    body_opset=lambda element, attributes: GRID_SAMPLE_OPSET,
    variadic_inputs=_maps_of,
    name_count=16,
)
