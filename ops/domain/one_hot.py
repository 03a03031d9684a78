"""OneHot(indices, num_classes, on_value, off_value)."""

import numpy as np

from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import (
    SPELLING,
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
from ascend_onnx.ops.domain.one_hot_bodies import Hot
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


def _body(b: Builder[V], attributes: Attributes, *inputs: V) -> V:
    return Hot(b, attributes, *inputs).body()


ONE_HOT = Definition(
    name="OneHot",
    summary="`on_value` where the class along `axis` equals the index, `off_value` elsewhere.",
    inputs=(
        Input("indices", INDEX_TYPES, Indexes("num_classes", None)),
        Input("num_classes", frozenset({INT64})),
        Input("on_value"),
        Input("off_value"),
    ),
    attributes=(Attribute("axis", -1), flag("wrap_negative", 0), flag("strict", 0), SPELLING),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
    body_opset=lambda element, attributes: 11,  # torch_npu exports at 11
)
