"""MaskedFill(data, mask, value)."""

from ascend_onnx.ops.domain.builder import Builder, Shortcut, V
from ascend_onnx.ops.domain.definition import (
    SPELLING,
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
from ascend_onnx.ops.element_types import DOUBLE, FLOAT, INT32, INT64, UINT8, Array

# Those for which onnxruntime has a Where of their own.
WHERE_TYPES = frozenset({FLOAT, DOUBLE, INT32, INT64, UINT8})


def _shape(attributes: Attributes, data: Operand, mask: Operand, value: Operand) -> Sizes | None:
    wanted = slice_shape(data, mask)
    if value.shape and wanted is not None and shapes_conflict(value.shape, wanted):
        raise Malformed(f"value has shape {list(value.shape)}, but needs [] or {list(wanted)}")
    return data.shape


def _compute(attributes: Attributes, data: Array, mask: Array, value: Array) -> Array:
    out = data.copy()
    out[picked(data, mask)] = value
    return out


def _checked(b: Builder[V], data: V, mask: V, value: V) -> V:
    masked = Masked(b, data, mask, b.constant([0]))
    misfits = b.op("And", b.op("Not", b.has_rank(value, 0)), b.shapes_differ(b.op("Shape", value), masked.slice))
    return masked.replaced_by(b.expanded(value, b.failing_if(b.join(masked.count, masked.slice), misfits)))


def by_coordinates(b: Builder[V], data: V, mask: V, value: V) -> V:
    places = coordinates(b, mask)
    return b.op("ScatterND", data, places, b.expanded(value, picked_shape(b, data, places)))


def _by_where(b: Builder[V], data: V, mask: V, value: V) -> V:
    masked = Masked(b, data, mask, b.constant([0]))
    # The data's sizes, so that inference finds no misfit here for a mask that takes another branch.
    shape = b.join(masked.sizes, b.filled(b.op("Shape", masked.slice), 1))
    return b.op("Where", b.reshape_in_line(mask, shape), value, data)


def _body(b: Builder[V], attributes: Attributes, *inputs: V) -> V:
    shortcuts = [Shortcut({"spelling": Spelling.SLICES}, lambda: by_coordinates(b, *inputs))]
    if WHERE_TYPES.issuperset(b.elements):
        shortcuts.append(Shortcut({"spelling": Spelling.ELEMENTS}, lambda: _by_where(b, *inputs)))
    return b.fastest(attributes, inputs[0], shortcuts, lambda: _checked(b, *inputs))


MASKED_FILL = Definition(
    name="MaskedFill",
    summary="A copy of `data` in which the slices at which `mask` is true hold `value`.",
    inputs=(Input("data"), MASK, Input("value")),
    attributes=(SPELLING,),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
    in_place=True,
)
