"""IndexReduce(data, index, source)."""

from collections.abc import Callable

import numpy as np

from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import (
    SPELLING,
    Attribute,
    Attributes,
    Definition,
    Input,
    Kind,
    Malformed,
    Operand,
    Sizes,
)
from ascend_onnx.ops.domain.scatter_bodies import Scatter
from ascend_onnx.ops.domain.scatters import ALONG_DIM, positions_in, shape_after_update, slices_of
from ascend_onnx.ops.element_types import FLOAT16, INDEX_TYPES, REDUCIBLE_TYPES, Array

# max and min are onnxruntime's: a NaN is replaced by the next update, and of two zeros the later one wins.
_COMBINE: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add,
    "mul": np.multiply,
    "max": lambda old, new: np.where(old > new, old, new),
    "min": lambda old, new: np.where(old < new, old, new),
}
REDUCTIONS = tuple(_COMBINE)


def check_reduction(attributes: Attributes, data: Operand) -> None:
    if data.type == FLOAT16 and attributes["reduction"] in ("add", "mul"):
        raise Malformed("float16 takes only the reductions max and min")


def _shape(attributes: Attributes, data: Operand, index: Operand, source: Operand) -> Sizes | None:
    check_reduction(attributes, data)
    return shape_after_update(attributes, data, index, source)


def _compute(attributes: Attributes, data: Array, index: Array, source: Array) -> Array:
    out = data.copy()
    slices, combine = slices_of(out, attributes["dim"]), _COMBINE[attributes["reduction"]]
    with np.errstate(all="ignore"):
        for position, update in zip(positions_in(slices, index), slices_of(source, attributes["dim"]), strict=True):
            slices[position] = combine(slices[position], update)
    return out


def _body(b: Builder[V], attributes: Attributes, data: V, index: V, source: V) -> V:
    return Scatter(b, attributes, data, index, lambda shape: source).body()


INDEX_REDUCE = Definition(
    name="IndexReduce",
    summary="A copy of `data` in which slice `i` of `source` is combined into slice `index[i]` along `dim`, in order.",
    # A guard on `index` would keep onnxruntime from sharing the expanded index among a model's layers.
    inputs=(Input("data"), Input("index", INDEX_TYPES, ALONG_DIM), Input("source", bears_guard=True)),
    attributes=(Attribute("dim"), Attribute("reduction", choices=REDUCTIONS, kind=Kind.STRING), SPELLING),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
    in_place=True,
    element_types=REDUCIBLE_TYPES,
    body_opset=lambda element, attributes: 18 if attributes.get("reduction") in ("max", "min") else 16,
)
