"""IndexCopy(data, index, source)."""

from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import SPELLING, Attribute, Attributes, Definition, Input
from ascend_onnx.ops.domain.scatter_bodies import Scatter
from ascend_onnx.ops.domain.scatters import ALONG_DIM, positions_in, shape_after_update, slices_of
from ascend_onnx.ops.element_types import INDEX_TYPES, Array


def _compute(attributes: Attributes, data: Array, index: Array, source: Array) -> Array:
    out = data.copy()
    slices = slices_of(out, attributes["dim"])
    for position, update in zip(positions_in(slices, index), slices_of(source, attributes["dim"]), strict=True):
        slices[position] = update
    return out


def _body(b: Builder[V], attributes: Attributes, data: V, index: V, source: V) -> V:
    return Scatter(b, attributes, data, index, lambda shape: source).body()


INDEX_COPY = Definition(
    name="IndexCopy",
    summary="A copy of `data` in which slice `index[i]` along `dim` is slice `i` of `source`.",
    inputs=(Input("data"), Input("index", INDEX_TYPES, ALONG_DIM), Input("source")),
    attributes=(Attribute("dim"), SPELLING),
    shape_rule=shape_after_update,
    compute=_compute,
    body=_body,
    in_place=True,
)
