"""GridSampler(data, grid): ONNX's GridSample, linear or nearest."""

from itertools import product

import numpy as np

from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import (
    Attribute,
    Attributes,
    Definition,
    Input,
    Kind,
    Malformed,
    Operand,
    Sizes,
    conflict,
)
from ascend_onnx.ops.element_types import FLOAT, Array

GRID_SAMPLE_OPSET = 16
ANY_RANK_OPSET = 20  # before it, GridSample has rank 4, and calls its linear mode bilinear

# They shape the body, because onnx.reference misreads a 0 that a function hands on to GridSample or RoiAlign.
SAMPLING_ATTRIBUTES = (
    Attribute("mode", "linear", ("linear", "nearest"), Kind.STRING, shapes_body=True),
    Attribute("padding_mode", "zeros", ("zeros", "border", "reflection"), Kind.STRING, shapes_body=True),
    Attribute("align_corners", 0, (0, 1), shapes_body=True),
)


def sampled_shape(attributes: Attributes, data: Operand, grid: Operand) -> Sizes | None:
    if data.shape is not None and len(data.shape) not in (4, 5):
        raise Malformed(f"data must have rank 4 or 5, but has shape {list(data.shape)}")
    if data.shape is None or grid.shape is None:
        return None
    images, channels, *pixels = data.shape
    if len(grid.shape) != len(data.shape) or conflict(grid.shape[0], images) or conflict(grid.shape[-1], len(pixels)):
        raise Malformed(f"a grid of shape {list(grid.shape)} does not fit data of shape {list(data.shape)}")
    return images, channels, *grid.shape[1:-1]


def _places(attributes: Attributes, coordinates: Array, length: int) -> Array:
    """In pixels. One that is NaN or out of all reach is the low border."""
    if attributes["align_corners"]:
        places, border = (coordinates + 1) / 2 * (length - 1), 0.0
    else:
        places, border = ((coordinates + 1) * length - 1) / 2, -0.5
    return np.where(np.abs(places) <= 2.0**62, places, np.float32(border))


def _padded(attributes: Attributes, pixels: Array, length: int) -> Array:
    """The pixels that stand for these. `length` stands for a 0."""
    if attributes["padding_mode"] == "zeros":
        return np.where((pixels >= 0) & (pixels < length), pixels, length)
    if attributes["padding_mode"] == "border":
        return pixels.clip(0, length - 1)
    repeats_edge = 1 - attributes["align_corners"]
    period = max(2 * (length - 1 + repeats_edge), 1)
    return np.asarray(np.minimum(pixels % period, period - repeats_edge - pixels % period))


def _taps(attributes: Attributes, coordinates: Array, length: int) -> list[tuple[Array, Array]]:
    """The pixels around each coordinate, with their weights."""
    places = _places(attributes, coordinates, length)
    if attributes["mode"] == "nearest":
        return [(_padded(attributes, np.rint(places).astype(np.int64), length), np.ones_like(places))]
    low = np.floor(places).astype(np.int64)
    weights = ((low + 1).astype(np.float32) - places, places - low.astype(np.float32))
    return [(_padded(attributes, low + step, length), weight) for step, weight in enumerate(weights)]


def sample(attributes: Attributes, data: Array, grid: Array) -> Array:
    sizes = data.shape[2:]
    if 0 in sizes and grid.size and data.shape[1]:
        raise Malformed(f"data of shape {list(data.shape)} has no pixel to sample")
    pixels = np.moveaxis(np.pad(data, [(0, 0), (0, 0), *[(0, 1)] * len(sizes)]), 1, -1)
    images = np.arange(len(data)).reshape(-1, *[1] * len(sizes))
    with np.errstate(all="ignore"):
        taps = [_taps(attributes, grid[..., -1 - axis], length) for axis, length in enumerate(sizes)]
        corners = [pixels[(images, *(place for place, _ in corner))] for corner in product(*taps)]
        for (_, low), (_, high) in reversed(taps) if attributes["mode"] == "linear" else ():
            pairs = zip(corners[::2], corners[1::2], strict=True)
            corners = [low[..., None] * first + high[..., None] * second for first, second in pairs]
    return np.ascontiguousarray(np.moveaxis(corners[0], -1, 1))


def write_sample(b: Builder[V], attributes: Attributes, data: V, grid: V) -> V:
    mode = "bilinear" if attributes["mode"] == "linear" and b.opset < ANY_RANK_OPSET else attributes["mode"]
    others = {name: attributes[name] for name in ("padding_mode", "align_corners")}
    return b.op("GridSample", data, grid, mode=mode, **others)


GRID_SAMPLER = Definition(
    name="GridSampler",
    summary="The samples of `data` at the points of `grid`, as GridSample gives them.",
    inputs=(Input("data"), Input("grid", bears_guard=True)),
    attributes=SAMPLING_ATTRIBUTES,
    shape_rule=sampled_shape,
    compute=sample,
    body=write_sample,
    element_types=frozenset({FLOAT}),
    body_opset=lambda element, attributes: GRID_SAMPLE_OPSET,
    name_count=16,
)
