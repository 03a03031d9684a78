"""RepeatInterleave(data, repeats)."""

from functools import partial

import numpy as np

from ascend_onnx.ops.domain.builder import Builder, Shortcut, V
from ascend_onnx.ops.domain.definition import (
    SPELLING,
    Attribute,
    Attributes,
    Definition,
    Input,
    Malformed,
    Operand,
    Sizes,
    Spelling,
    axis_in_range,
    conflict,
    flag,
    in_range,
)
from ascend_onnx.ops.domain.scatters import index_length
from ascend_onnx.ops.element_types import BFLOAT16, INT64, ONNX_NUMBERS, Array

_MAX_LENGTH = 2**59 - 1  # as in the kernels


def _shape(attributes: Attributes, data: Operand, repeats: Operand) -> Sizes | None:
    entries = index_length("repeats", repeats)
    if data.shape is None:
        return None
    axis = axis_in_range("axis", attributes["axis"], len(data.shape))
    length, total = data.shape[axis], None
    if not attributes["cumulative"]:
        if conflict(entries, 1) and conflict(entries, length):
            raise Malformed(f"repeats has {entries} entries, but needs 1 or {length}")
        # To onnx's inference a symbol is a name, which cannot be multiplied.
        if isinstance(repeats.number, int) and repeats.number >= 0 and not isinstance(length, str | None):
            total = length * repeats.number
            total = None if isinstance(total, int) and total > _MAX_LENGTH else total
    return *data.shape[:axis], total, *data.shape[axis + 1 :]


def _compute(attributes: Attributes, data: Array, repeats: Array) -> Array:
    length, repeats = data.shape[attributes["axis"]], repeats.reshape(-1)
    if attributes["cumulative"]:
        total = max(int(repeats[-1]), 0) if repeats.size else 0
    elif (repeats < 0).any():
        raise Malformed(f"repeats holds {repeats.min()}, and none may be negative")
    else:
        repeats = np.broadcast_to(repeats, length)
        total, repeats = sum(repeats.tolist()), repeats.cumsum()
    if total > _MAX_LENGTH:
        raise Malformed("repeats asks for too many elements")
    index = np.searchsorted(np.sort(repeats), np.arange(total), side="right")
    return data.take(in_range(index, length, wrap_negative=0, strict=1)[0], attributes["axis"])


def by_number(b: Builder[V], attributes: Attributes, data: V, repeats: V, op_type: str) -> V:
    """As the exporters write it: a Tile or Expand of a new axis."""
    shape, axis, count = b.op("Shape", data), b.axis_of(attributes["axis"], data), b.op("Reshape", repeats, [1])
    before, length, after = b.part(shape, [0], axis), b.op("Gather", shape, axis), b.part(shape, b.op("Add", axis, 1))
    factors = b.join(b.filled(b.op("Add", axis, 1), 1), count, b.filled(b.op("Shape", after), 1))
    repeated = b.op(op_type, b.reshape(data, b.join(before, length, [1], after)), factors)
    return b.reshape(repeated, b.join(before, b.op("Mul", length, count), after))


def _run_bounds(b: Builder[V], attributes: Attributes, repeats: V, length: V) -> V:
    """0, and then where the run of each slice ends."""
    given, are_counts = b.flatten(repeats), b.op("Not", b.flag(attributes["cumulative"]))
    entries = b.op("Shape", given)
    misfits = b.op("And", are_counts, b.op("And", b.differ(entries, 1), b.differ(entries, length)))
    has_axes = b.op("Less", 1, b.op("Shape", b.op("Shape", repeats)))
    slices = b.count_up(b.failing_if(b.op("Where", are_counts, length, entries), misfits, has_axes))
    # No Expand: onnxruntime's optimiser removes one to length 0.
    each = b.join([0], b.op("Gather", given, b.op("Where", b.op("Equal", entries, 1), 0, slices)))
    sums = b.op("Where", are_counts, b.op("CumSum", each, 0), each)
    # A sum that overflows is negative at first.
    negatives = b.op("And", are_counts, b.op("Less", b.join(given, sums), 0))
    total = b.part(sums, [-1])
    total = b.failing_if(b.op("Where", b.op("Less", total, 0), 0, total), negatives, b.op("Less", _MAX_LENGTH, total))
    sums = b.op("Where", b.op("Less", sums, 0), 0, b.op("Where", b.op("Less", sums, total), sums, total))
    return b.op("Gather", sums, b.op("TopK", sums, b.op("Shape", sums), largest=0))


def by_index(b: Builder[V], attributes: Attributes, data: V, repeats: V) -> V:
    """The index is the running sum of its jumps, one at the start of each run that is not empty."""
    length = b.op("Gather", b.op("Shape", data), b.axis_of(attributes["axis"], data))
    bounds = _run_bounds(b, attributes, repeats, length)
    kept = b.flatten(b.op("NonZero", b.op("Less", b.part(bounds, [0], [-1]), b.part(bounds, [1]))))
    jumps = b.op("Sub", kept, b.part(b.join([0], kept), [0], [-1]))
    zeros = b.filled(b.failing_if(b.part(bounds, [-1]), b.outside(kept, 0, length)), 0)
    index = b.op("CumSum", b.op("ScatterElements", zeros, b.op("Gather", bounds, kept), jumps), 0)
    return b.op("Gather", data, index, axis=attributes["axis"])


SPREADERS = {Spelling.ELEMENTS: "Tile", Spelling.SLICES: "Expand"}


def _body(b: Builder[V], attributes: Attributes, data: V, repeats: V) -> V:
    shortcuts = [
        Shortcut({"spelling": spelling, "cumulative": 0}, partial(by_number, b, attributes, data, repeats, op_type))
        for spelling, op_type in SPREADERS.items()
        if ONNX_NUMBERS[BFLOAT16] not in b.elements
    ]
    # The Reshape copies into the model's output, which may then overlap the data.
    return b.fastest(attributes, data, shortcuts, lambda: b.with_hidden_sizes(by_index(b, attributes, data, repeats)))


REPEAT_INTERLEAVE = Definition(
    name="RepeatInterleave",
    summary="Each slice of `data` along `axis`, as often in a row as `repeats` says.",
    inputs=(Input("data"), Input("repeats", frozenset({INT64}))),
    attributes=(Attribute("axis"), flag("cumulative", 0), SPELLING),
    shape_rule=_shape,
    compute=_compute,
    body=_body,
)
