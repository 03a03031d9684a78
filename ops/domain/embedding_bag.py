"""EmbeddingBag(table, indices, starts, ends, weights)."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial, reduce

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
    Sizes,
    conflict,
    flag,
    in_range,
)
from ascend_onnx.ops.element_types import DOUBLE, FLOAT, FLOAT16, INDEX_TYPES, INT64, Array


class Mode(IntEnum):
    """Numbered as in CANN and PyTorch."""

    SUM = 0
    MEAN = 1
    MAX = 2


REDUCE_OPS = {Mode.SUM: "ReduceSum", Mode.MEAN: "ReduceMean", Mode.MAX: "ReduceMax"}


def _check_weights(weights: Sizes, indices: Sizes) -> None:
    if weights and (len(weights) != len(indices) or any(map(conflict, weights, indices))):
        raise Malformed(f"weights has shape {list(weights)}, and must be a scalar or {list(indices)}")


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
    _check_weights(weights.shape or (), indices.shape)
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
    padded, weights = indices.ndim > 1, np.broadcast_to(weights, indices.shape).astype(wide)
    shape = indices.shape[:-1] if padded else starts.shape
    out = np.empty((*shape, table.shape[1]), table.dtype)
    for at in np.ndindex(shape):
        bag = at if padded else slice(starts[at], ends[at])
        positions, _ = in_range(indices[bag], len(table), wrap_negative=1, strict=1)
        with np.errstate(all="ignore"):
            out[at] = _pooled(attributes["mode"], table[positions].astype(wide) * weights[bag][:, None], padded=padded)
    return out


def ragged_bags(b: Builder[V], mode: Mode, table: V, ids: V, starts: V, ends: V, weights: V | None) -> V:
    """One iteration for each bag. `ids` is a vector, and `weights` a column."""
    firsts, lasts = b.unsqueeze(starts, [1]), b.unsqueeze(ends, [1])

    def bag(number: V) -> V:
        first, last = b.op("Gather", firsts, number), b.op("Gather", lasts, number)
        rows = b.op("Gather", table, b.part(ids, first, last))
        rows = rows if weights is None else b.op("Mul", rows, b.part(weights, first, last))
        return b.reduced(REDUCE_OPS[mode], rows, 0)

    return b.stack(b.op("Size", starts), bag)


def padded_bags(b: Builder[V], mode: Mode, table: V, ids: V, weights: V | None) -> V:
    """`ids` and `weights` are matrices. onnxruntime adds in order only along the first axis, so the bags go there."""
    rows = b.op("Gather", table, b.transpose(ids, [1, 0]))
    rows = rows if weights is None else b.op("Mul", rows, b.unsqueeze(b.transpose(weights, [1, 0]), [2]))
    pooled = b.reduced(REDUCE_OPS[mode], rows, 0)
    zeros = b.reduced("ReduceSum", b.part(table, [0], [0]), 0)
    return pooled if mode == Mode.MAX else b.op("Add", pooled, zeros)


def any_stray(b: Builder[V], table: V, ids: V) -> V:
    rows = b.part(b.op("Shape", table), [0], [1])
    return b.any_outside(ids, b.op("Neg", rows), rows)


def _body(b: Builder[V], attributes: Attributes, table: V, indices: V, starts: V, ends: V, weights: V) -> V:
    shape, bags, width = b.op("Shape", indices), b.op("Shape", starts), b.part(b.op("Shape", table), [1])
    is_ragged = b.has_rank(indices, 1)
    faults = (
        b.op("Not", b.join(b.has_rank(table, 2), b.has_rank(starts, 1), b.has_rank(ends, 1))),
        b.has_rank(indices, 0),
        b.differ(bags, b.op("Shape", ends)),
        b.op("And", b.op("Not", is_ragged), b.differ(bags, 0)),
        b.op("And", b.op("Not", b.has_rank(weights, 0)), b.shapes_differ(b.op("Shape", weights), shape)),
        b.op("And", b.flag(attributes["strict"]), any_stray(b, table, b.flatten(indices))),
    )
    ids = b.op("Reshape", indices, b.unless([-1], *faults))

    sums, averages = b.given(attributes, mode=Mode.SUM), b.given(attributes, mode=Mode.MEAN)

    def in_mode(pool: Callable[[Mode], V]) -> V:
        others = partial(b.choose, averages, partial(pool, Mode.MEAN), partial(pool, Mode.MAX))
        return b.choose(sums, partial(pool, Mode.SUM), others)

    def ragged(factors: V | None) -> V:
        column = None if factors is None else b.unsqueeze(factors, [1])
        pooled = in_mode(lambda mode: ragged_bags(b, mode, table, ids, starts, ends, column))
        return b.reshape(pooled, b.join(bags, width))

    def padded(factors: V | None) -> V:
        leading = b.part(shape, [0], [-1])
        matrix = b.join(b.product(leading), b.part(shape, [-1]))
        rows, factors = b.reshape(ids, matrix), None if factors is None else b.reshape(factors, matrix)
        return b.reshape(in_mode(lambda mode: padded_bags(b, mode, table, rows, factors)), b.join(leading, width))

    def pool(factors: V | None) -> V:
        return b.choose(is_ragged, partial(ragged, factors), partial(padded, factors))

    return b.choose(b.is_one(weights), lambda: pool(None), lambda: pool(b.flatten(b.op("Expand", weights, shape))))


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
    attributes=(Attribute("mode", 0, tuple(map(int, Mode))), flag("strict", 0)),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
    element_types=frozenset({FLOAT, DOUBLE, FLOAT16}),
)
