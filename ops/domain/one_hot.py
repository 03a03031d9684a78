"""OneHot(indices, num_classes, on_value, off_value)."""

import numpy as np

from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import (
    Attribute,
    Attributes,
    Definition,
    Indexes,
    Input,
    Malformed,
    Operand,
    Size,
    Sizes,
    check_one_element,
    flag,
    in_range,
)
from ascend_onnx.ops.element_types import INDEX_TYPES, INT64, Array


def check_classes(name: str, classes: Size) -> None:
    if isinstance(classes, int) and classes < 0:
        raise Malformed(f"{name} is {classes}, and must not be negative")


def one_hot_axis(axis: int, rank: int | None) -> int:
    """Where the class axis goes among the `rank` axes of the indices."""
    if axis < -1 or (rank is not None and axis > rank):
        raise Malformed(f"axis {axis} is outside [-1, {'the rank of indices' if rank is None else rank}]")
    return rank if axis == -1 and rank is not None else axis


def one_hot_shape(indices: Sizes, classes: Size, axis: int) -> Sizes:
    return (*indices[:axis], classes, *indices[axis:])


def _shape(attributes: Attributes, indices: Operand, classes: Operand, on: Operand, off: Operand) -> Sizes | None:
    check_one_element("num_classes", classes)
    check_one_element("on_value", on)
    check_one_element("off_value", off)
    check_classes("num_classes", classes.number)
    axis = one_hot_axis(attributes["axis"], None if indices.shape is None else len(indices.shape))
    return None if indices.shape is None else one_hot_shape(indices.shape, classes.number, axis)


def _compute(attributes: Attributes, indices: Array, classes: Array, on: Array, off: Array) -> Array:
    count = classes.item()
    positions, _ = in_range(indices, count, wrap_negative=attributes["wrap_negative"], strict=attributes["strict"])
    hits = np.moveaxis(np.equal.outer(positions, np.arange(count)), -1, attributes["axis"])
    return np.where(hits, on.reshape(()), off.reshape(()))


def _body(b: Builder[V], attributes: Attributes, indices: V, classes: V, on: V, off: V) -> V:
    shape = b.op("Shape", indices)
    slots = b.op("Add", b.op("Shape", shape), 1)
    given_axis = b.integer(attributes["axis"])
    axis = b.from_end(given_axis, slots)
    count = b.op("Reshape", classes, [1])

    flat = b.flatten(b.int64(indices))
    positions = b.from_end(flat, b.op("Mul", count, b.integer(attributes["wrap_negative"])))
    strays = b.outside(positions, 0, count)
    rejected = b.op("And", b.flag(attributes["strict"]), b.any_outside(positions, 0, count))
    count = b.unless(count, rejected, b.op("Less", count, 0), b.outside(given_axis, -1, slots))

    # Each index writes one element into a tensor of `off`. A stray one writes `off` too, to the first class.
    before, after = b.part(shape, [0], axis), b.part(shape, axis)
    column = b.join(before, [1], after)
    in_range = b.int64(b.op("Not", strays))
    targets = b.reshape(b.op("Mul", positions, in_range), column)
    # Gather stands in for Where, which onnxruntime lacks for many types.
    updates = b.reshape(b.op("Gather", b.join(b.op("Reshape", off, [1]), b.op("Reshape", on, [1])), in_range), column)
    targets, updates = (b.op("Slice", each, [0], count, axis) for each in (targets, updates))  # none, with no class
    background = b.repeated(off, b.join(before, count, after))
    return b.op("ScatterElements", background, targets, updates, axis=attributes["axis"])


ONE_HOT = Definition(
    name="OneHot",
    summary="`on_value` where the class along `axis` equals the index, `off_value` elsewhere.",
    inputs=(
        Input("indices", INDEX_TYPES, Indexes("num_classes", None)),
        Input("num_classes", frozenset({INT64})),
        Input("on_value"),
        Input("off_value"),
    ),
    attributes=(Attribute("axis", -1), flag("wrap_negative", 0), flag("strict", 0)),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
    body_opset=lambda element, attributes: 11,  # torch_npu exports at 11
)
