"""RoiSampler(data, rois, batch_indices): ONNX's RoiAlign."""

from itertools import product

import numpy as np

from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import (
    FIRST_FUNCTION_OPSET,
    Attribute,
    Attributes,
    Definition,
    Indexes,
    Input,
    Kind,
    Malformed,
    Operand,
    Sizes,
    in_range,
    shapes_conflict,
)
from ascend_onnx.ops.element_types import FLOAT, INT64, Array

COORDINATES = "coordinate_transformation_mode"
HALF_PIXEL_OPSET = 16  # before it, RoiAlign has no such attribute, and works as with this value:
OLD_COORDINATES = "output_half_pixel"

_MOST_SAMPLES = 2**28  # of one box
_ONE, _HALF = np.float32(1), np.float32(0.5)


def _shape(attributes: Attributes, data: Operand, rois: Operand, batch_indices: Operand) -> Sizes:
    bins = attributes["output_height"], attributes["output_width"]
    if min(bins) < 1:
        raise Malformed("output_height and output_width must be positive")
    if attributes["sampling_ratio"] < 0:
        raise Malformed("sampling_ratio must not be negative")
    if data.shape is not None and len(data.shape) != 4:
        raise Malformed(f"data must have rank 4, but has shape {list(data.shape)}")
    boxes = (None, 4) if rois.shape is None else rois.shape
    indices = (None,) if batch_indices.shape is None else batch_indices.shape
    if len(indices) != 1 or shapes_conflict(boxes, (*indices, 4)):
        raise Malformed(f"rois of shape {list(boxes)} do not fit batch_indices of shape {list(indices)}")
    return indices[0] if boxes[0] is None else boxes[0], data.shape and data.shape[1], *bins


class _Side:
    """One axis of a box."""

    def __init__(self, attributes: Attributes, ends: Array, bins: int, length: int) -> None:
        is_half_pixel = attributes[COORDINATES] == "half_pixel"
        start, end = ends * np.float32(attributes["spatial_scale"]) - _HALF * is_half_pixel
        self._bin_size = (end - start if is_half_pixel else max(end - start, _ONE)) / np.float32(bins)
        self._starts, self._length = start + np.arange(bins, dtype=np.float32) * self._bin_size, length
        adaptive = int(np.ceil(self._bin_size)) if abs(self._bin_size) < 2.0**63 else 0
        self.samples = attributes["sampling_ratio"] or adaptive

    def taps(self, sample: int) -> tuple[Array, list[tuple[Array, Array]]]:
        """For each bin, whether this sample lies inside, and the two pixels around it with their weights."""
        places = self._starts + (np.float32(sample) + _HALF) * self._bin_size / np.float32(self.samples)
        is_inside = (places >= -1) & (places <= self._length)
        places = np.where(is_inside & (places > 0), places, 0).clip(0, self._length - 1)
        low, part = places.astype(np.int64), places - np.floor(places)
        return is_inside, [(low, 1 - part), (np.minimum(low + 1, self._length - 1), part)]


def _larger(first: Array, second: Array) -> Array:
    return np.where(first < second, second, first)


def _pooled(attributes: Attributes, image: Array, box: Array) -> Array:
    bins = attributes["output_height"], attributes["output_width"]
    down, across = (_Side(attributes, box[1 - axis :: 2], bins[axis], image.shape[1 + axis]) for axis in (0, 1))
    if not 0 <= (count := down.samples * across.samples) * bins[0] * bins[1] <= _MOST_SAMPLES:
        raise Malformed("a box ends before it starts, or is so large that it would take over 2^28 samples")
    total = np.zeros((len(image), *bins), np.float32)
    for row, column in product(range(down.samples), range(across.samples)) if count else ():
        (is_in_rows, rows), (is_in_columns, columns) = down.taps(row), across.taps(column)
        is_inside = np.outer(is_in_rows, is_in_columns)
        # A sample outside the image is its first pixel, times 0.
        a, b, c, d = (
            np.where(is_inside, np.outer(y_weight, x_weight) * image[:, y[:, None], x], 0 * image[:, :1, :1])
            for (y, y_weight), (x, x_weight) in product(rows, columns)
        )
        if attributes["mode"] == "avg":
            total = total + (a + b + c + d)
        else:
            largest = _larger(_larger(_larger(a, b), c), d)
            total = _larger(total, largest) if row or column else largest
    return total / np.float32(max(count, 1)) if attributes["mode"] == "avg" else total


def _compute(attributes: Attributes, data: Array, rois: Array, batch_indices: Array) -> Array:
    images = in_range(batch_indices, len(data), wrap_negative=0, strict=1)[0]
    if not np.isfinite(rois).all():
        raise Malformed("rois must be finite")
    result = np.zeros((len(rois), data.shape[1], attributes["output_height"], attributes["output_width"]), np.float32)
    if result.size and not data.size:
        raise Malformed(f"data of shape {list(data.shape)} has no pixel to sample")
    with np.errstate(all="ignore"):
        for at in range(len(rois)) if result.size else ():
            result[at] = _pooled(attributes, data[images[at]], rois[at])
    return result


def _body(b: Builder[V], attributes: Attributes, data: V, rois: V, batch_indices: V) -> V:
    settings = dict(attributes)
    if b.opset < HALF_PIXEL_OPSET:
        del settings[COORDINATES]
    return b.op("RoiAlign", data, rois, batch_indices, **settings)


def _body_opset(element: int | None, attributes: Attributes) -> int:
    is_old = not attributes or ROI_SAMPLER.complete(attributes)[COORDINATES] == OLD_COORDINATES
    return FIRST_FUNCTION_OPSET if is_old else HALF_PIXEL_OPSET


ROI_SAMPLER: Definition = Definition(
    name="RoiSampler",
    summary="Each box of `rois` pooled into a grid of bins, as RoiAlign does it.",
    inputs=(Input("data"), Input("rois"), Input("batch_indices", frozenset({INT64}), Indexes("data", 0))),
    attributes=(
        Attribute("output_height", 1, shapes_body=True),
        Attribute("output_width", 1, shapes_body=True),
        Attribute("sampling_ratio", 0, shapes_body=True),
        Attribute("spatial_scale", 1.0, kind=Kind.FLOAT, shapes_body=True),
        Attribute("mode", "avg", ("avg", "max"), Kind.STRING, shapes_body=True),
        Attribute(COORDINATES, "half_pixel", ("half_pixel", OLD_COORDINATES), Kind.STRING, shapes_body=True),
    ),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
    element_types=frozenset({FLOAT}),
    body_opset=_body_opset,
    name_count=32,
)
