"""ArgTopK(data, k)."""

import numpy as np

from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import (
    Attribute,
    Attributes,
    Definition,
    Input,
    Malformed,
    Operand,
    Sizes,
    axis_in_range,
    check_one_element,
    flag,
)
from ascend_onnx.ops.element_types import DOUBLE, FLOAT, FLOAT16, INT32, INT64, Array


def _shape(attributes: Attributes, data: Operand, k: Operand) -> Sizes | None:
    check_one_element("k", k)
    if data.shape is None:
        return None
    axis = axis_in_range("axis", attributes["axis"], len(data.shape))
    length = data.shape[axis]
    if isinstance(k.number, int) and (k.number < 0 or (isinstance(length, int) and k.number > length)):
        raise Malformed(f"k {k.number} is outside [0, {length}]")
    return *data.shape[:axis], k.number, *data.shape[axis + 1 :]


def _compute(attributes: Attributes, data: Array, k: Array) -> Array:
    # NumPy too puts NaN last, and takes -0.0 for 0.0.
    ranks = np.unique(data, return_inverse=True)[1].reshape(data.shape)
    order = np.argsort(-ranks if attributes["largest"] else ranks, attributes["axis"], stable=True)
    return order.take(np.arange(k.item()), attributes["axis"]).astype(np.int64)


def top_positions(b: Builder[V], attributes: Attributes, data: V, k: V) -> V:
    return b.op("TopK", data, b.op("Reshape", k, [1]), axis=attributes["axis"], largest=attributes["largest"])


def _body(b: Builder[V], attributes: Attributes, data: V, k: V) -> V:
    return b.with_hidden_sizes(top_positions(b, attributes, data, k))


ARG_TOP_K = Definition(
    name="ArgTopK",
    summary="The positions of the `k` largest or smallest elements along `axis`, the best first.",
    inputs=(Input("data"), Input("k", frozenset({INT64}))),
    attributes=(Attribute("axis", -1), flag("largest", 1)),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
    element_types=frozenset({FLOAT, DOUBLE, FLOAT16, INT32, INT64}),
    result=INT64,
)
