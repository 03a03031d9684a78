"""MaskedSelect(data, mask)."""

from ascend_onnx.ops.domain.builder import Builder, Shortcut, V
from ascend_onnx.ops.domain.definition import (
    SPELLING,
    Attribute,
    Attributes,
    Definition,
    Input,
    Operand,
    Sizes,
    Spelling,
    axis_in_range,
)
from ascend_onnx.ops.domain.masks import MASK, Masked, coordinates, picked, slice_shape
from ascend_onnx.ops.element_types import Array


def _shape(attributes: Attributes, data: Operand, mask: Operand) -> Sizes | None:
    axis = 0 if data.shape is None else axis_in_range("axis", attributes["axis"], len(data.shape))
    after = slice_shape(data, mask, axis)
    return None if data.shape is None or after is None else (*data.shape[:axis], None, *after)


def _compute(attributes: Attributes, data: Array, mask: Array) -> Array:
    return data[picked(data, mask, attributes["axis"] % data.ndim)]


def by_vector(b: Builder[V], attributes: Attributes, data: V, mask: V) -> V:
    return b.op("Gather", data, b.flatten(b.op("NonZero", mask)), axis=attributes["axis"])


def _checked(b: Builder[V], attributes: Attributes, data: V, mask: V) -> V:
    axis = b.axis_of(attributes["axis"], data)
    masked, before = Masked(b, data, mask, axis), b.part(b.op("Shape", data), [0], axis)
    rows = b.reshape(data, b.join(*map(b.product, (before, masked.sizes, masked.slice))))
    return b.reshape(b.op("Gather", rows, masked.rows, axis=1), b.join(before, masked.count, masked.slice))


def _body(b: Builder[V], attributes: Attributes, data: V, mask: V) -> V:
    shortcuts = [
        Shortcut({"spelling": Spelling.ELEMENTS}, lambda: by_vector(b, attributes, data, mask)),
        Shortcut({"spelling": Spelling.SLICES, "axis": 0}, lambda: b.op("GatherND", data, coordinates(b, mask))),
    ]
    return b.fastest(attributes, data, shortcuts, lambda: _checked(b, attributes, data, mask))


MASKED_SELECT = Definition(
    name="MaskedSelect",
    summary="The slices of `data` at which `mask` is true. The mask lies over the axes from `axis` on.",
    inputs=(Input("data"), MASK),
    attributes=(Attribute("axis", 0), SPELLING),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
)
