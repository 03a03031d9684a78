"""IndexFill(data, index, value)."""

from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import (
    SPELLING,
    Attribute,
    Attributes,
    Definition,
    Input,
    Operand,
    Sizes,
    check_one_element,
)
from ascend_onnx.ops.domain.scatter_bodies import Scatter
from ascend_onnx.ops.domain.scatters import ALONG_DIM, index_length, positions_in, shape_with, slices_of
from ascend_onnx.ops.element_types import FILL_INDEX_TYPES, Array


def _shape(attributes: Attributes, data: Operand, index: Operand, value: Operand) -> Sizes | None:
    check_one_element("value", value)
    shape_with(attributes, data, index_length("index", index))
    return data.shape


def _compute(attributes: Attributes, data: Array, index: Array, value: Array) -> Array:
    out = data.copy()
    slices = slices_of(out, attributes["dim"])
    slices[positions_in(slices, index)] = value.reshape(())
    return out


def _body(b: Builder[V], attributes: Attributes, data: V, index: V, value: V) -> V:
    return Scatter(b, attributes, data, index, lambda shape: b.repeated(value, shape())).body()


INDEX_FILL = Definition(
    name="IndexFill",
    summary="A copy of `data` in which the slices `index` along `dim` hold `value`.",
    inputs=(Input("data"), Input("index", FILL_INDEX_TYPES, ALONG_DIM), Input("value")),
    attributes=(Attribute("dim"), SPELLING),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
    in_place=True,
)
