"""EmbeddingBag(table, indices, starts, ends, weights)."""

from functools import reduce

import numpy as np

from ascend_onnx.ops.domain.bag_bodies import Bags, Mode
from ascend_onnx.ops.domain.builder import Builder, V
from ascend_onnx.ops.domain.definition import (
    Attribute,
    Attributes,
    Definition,
    Indexes,
    Input,
    Malformed,
    Operand,
    Sizes,
    conflict,
    flag,
    in_range,
    shapes_conflict,
)
from ascend_onnx.ops.element_types import DOUBLE, FLOAT, FLOAT16, INDEX_TYPES, INT64, Array


def _check_weights(attributes: Attributes, weights: Sizes, indices: Sizes) -> None:
    wanted = indices if attributes["weighted"] else (0,)
    if shapes_conflict(weights, wanted):
        raise Malformed(f"weights has shape {list(weights)}, but needs {list(wanted)}")


def _shape(
    attributes: Attributes, table: Operand, indices: Operand, starts: Operand, ends: Operand, weights: Operand
) -> Sizes | None:
    for name, operand, rank in (("table", table, 2), ("starts", starts, 1), ("ends", ends, 1)):
        if operand.shape is not None and len(operand.shape) != rank:
            raise Malformed(f"{name} must have rank {rank}, but has shape {list(operand.shape)}")
    (_, width), (bags,), (end_count,) = table.shape or (None, None), starts.shape or (None,), ends.shape or (None,)
    if conflict(bags, end_count):
        raise Malformed(f"starts has {bags} entries, but ends has {end_count}")
    if indices.shape is None:
        return None
    if not indices.shape:
        raise Malformed("indices must have rank 1 or more")
    if weights.shape is not None:
        _check_weights(attributes, weights.shape, indices.shape)
    if len(indices.shape) == 1:
        return bags, width
    if conflict(bags, 0):
        raise Malformed("starts and ends must be empty, since each row of indices is a bag")
    return (*indices.shape[:-1], width)


def _pooled(mode: int, rows: Array, *, padded: bool) -> Array:
    count, width = rows.shape
    if mode == Mode.MAX:
        first = rows[0] if count else np.full(width, -np.inf, rows.dtype)
        return reduce(lambda old, new: np.where(new > old, new, old), rows, first)
    # onnxruntime starts a long sum with its first term, and a short one with 0.0. Only a sum of -0.0s shows it.
    is_long = count > 16 and max(count, width) > 256
    total = reduce(np.add, rows, np.full(width, -0.0 if is_long else 0.0, rows.dtype))
    total = total / rows.dtype.type(max(count, 1)) if mode == Mode.MEAN else total
    return total + rows.dtype.type(0) if padded else total


def _compute(attributes: Attributes, table: Array, indices: Array, starts: Array, ends: Array, weights: Array) -> Array:
    in_range(indices, len(table), wrap_negative=1, strict=attributes["strict"])
    wide = np.promote_types(table.dtype, np.float32)
    padded, weights = indices.ndim > 1, (weights if attributes["weighted"] else np.ones(indices.shape)).astype(wide)
    shape = indices.shape[:-1] if padded else starts.shape
    out = np.empty((*shape, table.shape[1]), table.dtype)
    for at in np.ndindex(shape):
        bag = at if padded else slice(starts[at], ends[at])
        positions, _ = in_range(indices[bag], len(table), wrap_negative=1, strict=1)
        with np.errstate(all="ignore"):
            out[at] = _pooled(attributes["mode"], table[positions].astype(wide) * weights[bag][:, None], padded=padded)
    return out


def _body(b: Builder[V], attributes: Attributes, *inputs: V) -> V:
    return Bags(b, *inputs).body(attributes)


EMBEDDING_BAG = Definition(
    name="EmbeddingBag",
    summary="For each bag of `indices`, the sum, mean or maximum of its rows of `table`, each times its weight.",
    inputs=(
        Input("table"),
        Input("indices", INDEX_TYPES, Indexes("table", 0)),
        Input("starts", frozenset({INT64})),
        Input("ends", frozenset({INT64})),
        Input("weights"),
    ),
    attributes=(Attribute("mode", 0, tuple(map(int, Mode))), flag("weighted", 0), flag("strict", 0)),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
    element_types=frozenset({FLOAT, DOUBLE, FLOAT16}),
)
