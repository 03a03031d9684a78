"""MaskedScatter(data, mask, source)."""

from enum import IntEnum
from functools import partial

from ascend_onnx.ops.domain.builder import Builder, Shortcut, V
from ascend_onnx.ops.domain.definition import (
    SPELLING,
    Attribute,
    Attributes,
    Definition,
    Input,
    Malformed,
    Operand,
    Sizes,
    Spelling,
    shapes_conflict,
)
from ascend_onnx.ops.domain.masks import MASK, Masked, coordinates, picked, picked_shape, slice_shape
from ascend_onnx.ops.element_types import Array


class Taking(IntEnum):
    """Which of the source's elements are written."""

    FIRST = 0  # in order, as many as are needed
    ALL = 1  # in order, and none may be left
    MASKED = 2  # those at the same places


def _shape(attributes: Attributes, data: Operand, mask: Operand, source: Operand) -> Sizes | None:
    slice_shape(data, mask)
    if attributes["mode"] != Taking.MASKED or data.shape is None or source.shape is None:
        return data.shape
    if shapes_conflict(source.shape, data.shape):
        raise Malformed(f"source has shape {list(source.shape)}, but needs {list(data.shape)}")
    return data.shape


def _compute(attributes: Attributes, data: Array, mask: Array, source: Array) -> Array:
    out, places = data.copy(), picked(data, mask)
    old = data[places]
    if attributes["mode"] == Taking.MASKED:
        source = source[places]
    if source.size < old.size or (source.size > old.size and attributes["mode"] == Taking.ALL):
        raise Malformed(f"source has {source.size} elements, but the mask asks for {old.size}")
    out[places] = source.reshape(-1)[: old.size].reshape(old.shape)
    return out


def _checked(b: Builder[V], attributes: Attributes, data: V, mask: V, source: V) -> V:
    masked, flat = Masked(b, data, mask, b.constant([0])), b.flatten(source)
    width, given = b.product(masked.slice), b.op("Shape", flat)
    needed = b.op("Mul", masked.count, width)
    takes_masked = b.given(attributes, mode=Taking.MASKED)
    faults = (
        b.op("And", takes_masked, b.shapes_differ(b.op("Shape", source), b.op("Shape", data))),
        b.op("And", b.given(attributes, mode=Taking.ALL), b.differ(given, needed)),
        b.op("Less", given, needed),
    )
    length = b.failing_if(b.op("Where", takes_masked, given, needed), *faults)
    row_count = b.op("Where", takes_masked, b.product(masked.sizes), masked.count)
    rows = b.reshape(b.part(flat, [0], length), b.join(row_count, width))
    return masked.replaced_by(b.op("Gather", rows, b.op("Where", takes_masked, masked.rows, b.count_up(masked.count))))


def by_coordinates(b: Builder[V], mode: int, data: V, mask: V, source: V) -> V:
    """As the exporters write it."""
    places = coordinates(b, mask)
    if mode == Taking.MASKED:
        updates = b.op("GatherND", b.reshape(source, b.op("Shape", data)), places)
    else:
        shape = picked_shape(b, data, places)
        updates = b.reshape(source if mode == Taking.ALL else b.part(b.flatten(source), [0], b.product(shape)), shape)
    return b.op("ScatterND", data, places, updates)


def _body(b: Builder[V], attributes: Attributes, *inputs: V) -> V:
    shortcuts = [
        Shortcut({"spelling": Spelling.SLICES, "mode": mode}, partial(by_coordinates, b, mode, *inputs))
        for mode in Taking
        # In older opsets, inference rejects that Reshape for the sources of the other modes.
        if mode != Taking.MASKED or b.opset >= 14
    ]
    return b.fastest(attributes, inputs[0], shortcuts, lambda: _checked(b, attributes, *inputs))


MASKED_SCATTER = Definition(
    name="MaskedScatter",
    summary="A copy of `data` in which the slices at which `mask` is true hold elements of `source`.",
    inputs=(Input("data"), MASK, Input("source")),
    attributes=(Attribute("mode", 0, tuple(map(int, Taking))), SPELLING),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
    in_place=True,
)
