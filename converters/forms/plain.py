"""The plainest standard form of each operator, for known attributes, types and ranks.

An operator needs none. Its function body serves wherever a form is absent, returns None or declines.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Declined
from ascend_onnx.converters.engine.editor import INT64, Editor
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.ops.domain.bag_bodies import Bags, Mode
from ascend_onnx.ops.domain.builder import CAST_LIKE_OPSET
from ascend_onnx.ops.domain.definition import FIRST_FUNCTION_OPSET, Attributes, Size, Sizes, Spelling
from ascend_onnx.ops.domain.gather_bodies import Gather
from ascend_onnx.ops.domain.gather_reduce import weighted
from ascend_onnx.ops.domain.gather_v2 import gather_axes
from ascend_onnx.ops.domain.masked_fill import WHERE_TYPES
from ascend_onnx.ops.domain.one_hot import one_hot_shape
from ascend_onnx.ops.domain.one_hot_bodies import AS_SCATTERED, STANDARD_TYPES, Hot
from ascend_onnx.ops.domain.registry import OPS
from ascend_onnx.ops.domain.repeat_interleave import SPREADERS, by_number
from ascend_onnx.ops.domain.scatter_bodies import Scatter, has_scatter_nd
from ascend_onnx.ops.element_types import DTYPES

_FIRST_OPSET = 11
_NEED_THEIR_BODYS_OPSET = ("IndexReduce", "GatherReduce", "EmbeddingBag", "RepeatInterleave")


def _shape(b: Editor, value: ir.Value) -> Sizes:
    shape = b.facts[value].shape
    assert shape is not None
    return shape


def _wide(b: Editor, indices: ir.Value) -> ir.Value:
    return indices if b.facts[indices].type == INT64 else b.int64(indices)


def _scalar_size(b: Editor, size: Size) -> ir.Value:
    return b.constant(size) if is_static(size) else b.scalar(b.size(size))


def _holds(b: Editor, value: ir.Value, number: int) -> bool:
    constant = b.facts.scalar(value)
    return constant is not None and constant.tobytes() == np.array(number, constant.dtype).tobytes()


def _past_end_if_negative(b: Editor, indices: ir.Value, length: ir.Value) -> ir.Value:
    return b.op("Where", b.op("Less", indices, 0), length, indices)


def _one_hot(
    b: Editor, attributes: Attributes, indices: ir.Value, classes: ir.Value, on: ir.Value, off: ir.Value
) -> ir.Value:
    rank, element, size = len(_shape(b, indices)), b.facts[on].type, b.facts.number(classes)
    axis = attributes["axis"] % (rank + 1)
    known_shape = b.shape(one_hot_shape(_shape(b, indices), size, axis)) if is_static(size) else None
    hot = Hot(b, attributes, indices, classes, on, off, known_shape)
    if AS_SCATTERED.items() <= attributes.items():
        return hot.as_scattered()
    count = b.constant(size) if is_static(size) else b.scalar(classes)
    if not b.facts.symbols.nonnegative(size):
        count = b.failing_if(count, b.op("Less", count, 0))
    positions, numbers = _wide(b, indices), b.op("Range", 0, count, 1)
    if attributes["strict"]:
        positions = positions if attributes["wrap_negative"] else _past_end_if_negative(b, positions, count)
        positions = b.op("Gather", numbers, positions)
    never_empty = rank > 0 and is_static(size) and size > 0
    if attributes["wrap_negative"] and never_empty and element in STANDARD_TYPES:
        return b.op("OneHot", positions, count, hot.off_and_on(), axis=axis)
    if not (_holds(b, on, 1) and _holds(b, off, 0)):
        return hot.general()
    if attributes["wrap_negative"]:
        positions = b.from_end(positions, count)
    hits = b.op("Equal", b.unsqueeze(positions, [axis]), b.unsqueeze(numbers, list(range(1, rank - axis + 1))))
    return hits if element == ir.DataType.BOOL else b.op("Cast", hits, to=element)


def _gather(b: Editor, attributes: Attributes, params: ir.Value, indices: ir.Value) -> ir.Value | None:
    shape, index_shape, element = _shape(b, params), _shape(b, indices), b.facts[params].type
    axis, batch_dims = gather_axes(attributes["axis"], attributes["batch_dims"], len(shape), len(index_shape))
    if batch_dims and b.opset < 12:
        return None
    positions, length = _wide(b, indices), _scalar_size(b, shape[axis])
    if not attributes["strict"] and attributes["spelling"] == Spelling.SLICES and b.opset >= CAST_LIKE_OPSET:
        return Gather(b, attributes, params, indices).with_strays_overwritten()
    if not attributes["strict"]:
        # An index out of range picks an extra slice of zeros.
        zero = b.constant(np.zeros((), DTYPES[element or 0]))
        params = b.op("Concat", params, b.repeated(zero, b.shape((*shape[:axis], 1, *shape[axis + 1 :]))), axis=axis)
        positions = b.from_end(positions, length) if attributes["wrap_negative"] else positions
        positions = b.op("Where", b.outside(positions, 0, length), length, positions)
    elif not attributes["wrap_negative"]:
        positions = _past_end_if_negative(b, positions, length)
    if batch_dims == 0:
        return b.op("Gather", params, positions, axis=axis)

    picks, pairs = len(index_shape) - batch_dims, list(zip(shape, index_shape[:batch_dims], strict=False))
    if attributes["broadcast_batch"] and any(own != other for own, other in pairs):
        positions = b.op("Expand", positions, b.shape((*shape[:batch_dims], *[1] * picks)))
        pairs = [(own, b.facts.symbols.broadcast(own, other)) for own, other in pairs]
    b.require_equal(*pairs)
    positions = b.guarded(positions)
    if picks == 1 and batch_dims == len(shape) - 1:
        return b.op("GatherElements", params, positions, axis=axis)
    # GatherND indexes the axis right after the batch axes.
    between, after = list(range(batch_dims, axis)), len(shape) - axis - 1
    params = b.transpose(params, [*range(batch_dims), axis, *between, *range(axis + 1, len(shape))])
    result = b.op("GatherND", params, b.unsqueeze(positions, [len(index_shape)]), batch_dims=batch_dims)
    moved, picked = [each + picks for each in between], range(batch_dims, batch_dims + picks)
    return b.transpose(result, [*range(batch_dims), *moved, *picked, *range(axis + picks, axis + picks + after)])


def _shape_with_axes(b: Editor, value: ir.Value) -> Sizes:
    if not _shape(b, value):
        raise Declined("a scalar counts as one slice, which only the function body can express")
    return _shape(b, value)


def _updates_shape(b: Editor, attributes: Attributes, data: ir.Value, index: ir.Value) -> Sizes:
    shape = list(_shape_with_axes(b, data))
    shape[attributes["dim"]] = (*_shape(b, index), 1)[0]
    return tuple(shape)


def _scatter(b: Editor, attributes: Attributes, data: ir.Value, index: ir.Value, updates: ir.Value) -> ir.Value:
    shape, dim = _updates_shape(b, attributes, data, index), attributes["dim"] % len(_shape(b, data))
    if attributes["spelling"] == Spelling.SLICES and b.opset >= FIRST_FUNCTION_OPSET and has_scatter_nd(b, attributes):
        scatter = Scatter(b, attributes, data, b.guarded(index), lambda wanted: updates)
        return scatter.by_slices() if dim else scatter.by_rows()
    if 0 in shape:
        raise Declined("onnxruntime's optimiser would remove an Expand to length 0")
    new_axes = [axis for axis in range(len(shape)) if axis != dim or not _shape(b, index)]
    targets = b.unsqueeze(b.guarded(_wide(b, index)), new_axes)
    targets = b.op("Expand", targets, b.shape(shape)) if len(shape) > 1 else targets
    reduction = {"reduction": attributes["reduction"]} if "reduction" in attributes else {}
    return b.op("ScatterElements", data, targets, updates, axis=dim, **reduction)


def _write_slices(b: Editor, attributes: Attributes, data: ir.Value, index: ir.Value, source: ir.Value) -> ir.Value:
    _shape_with_axes(b, source)
    return _scatter(b, attributes, data, index, source)


def _fill(b: Editor, attributes: Attributes, data: ir.Value, index: ir.Value, value: ir.Value) -> ir.Value:
    single = b.scalar(value) if _shape(b, value) else value
    return _scatter(
        b, attributes, data, index, b.spread(single, b.facts[data].type, _updates_shape(b, attributes, data, index))
    )


def _gather_reduce(
    b: Editor,
    attributes: Attributes,
    data: ir.Value,
    index: ir.Value,
    source: ir.Value,
    picks: ir.Value,
    weight: ir.Value,
) -> ir.Value:
    shape, dim = _updates_shape(b, attributes, data, index), attributes["dim"] % len(_shape(b, data))
    # A weight could broadcast messages of a wrong size to the right one.
    for axis, size in enumerate(_shape_with_axes(b, source)):
        b.require_equal(((*_shape(b, picks), 1)[0] if axis == dim else size, shape[axis]))
    messages = b.op("Gather", source, picks if _shape(b, picks) else b.flatten(picks), axis=dim)
    if not _holds(b, weight, 1) or b.facts[weight].static_size != 1:
        messages = weighted(b, messages, weight)
    return _scatter(b, attributes, data, index, messages)


def _embedding_bag(
    b: Editor,
    attributes: Attributes,
    table: ir.Value,
    ids: ir.Value,
    starts: ir.Value,
    ends: ir.Value,
    weights: ir.Value,
) -> ir.Value:
    way, shape = (Mode(attributes["mode"]), bool(attributes["weighted"])), _shape(b, ids)
    b.require_equal(*zip(shape if attributes["weighted"] else (0,), _shape(b, weights), strict=True))
    if len(shape) > 1:
        b.require_equal((0, _shape(b, starts)[0]))
    bags, ids = Bags(b, table, ids, starts, ends, weights), b.guarded(ids)
    if len(shape) > 1:
        return bags.padded(ids, *way)
    ids = bags.with_every_index_checked(ids) if attributes["strict"] else ids
    return bags.ragged(ids, [way[0]], lambda pool: pool(*way))


def _repeat(b: Editor, attributes: Attributes, data: ir.Value, repeats: ir.Value) -> ir.Value | None:
    """By one count: Unsqueeze, Expand or Tile, and Reshape. By a count for each slice, the body beats any export."""
    shape, count = _shape(b, data), b.facts.number(repeats)
    axis, is_positive = attributes["axis"] % len(shape), is_static(count) and count > 0
    # onnxruntime's optimiser removes an Expand to length 0, so the general spelling takes one only for more.
    spreader = SPREADERS.get(attributes["spelling"], "Expand" if is_positive else None)
    if attributes["cumulative"] or count is None or spreader is None or b.facts[data].type == ir.DataType.BFLOAT16:
        return None
    merged = OPS["RepeatInterleave"].infer(attributes, [b.facts.operand(each) for each in (data, repeats)]).shape
    if not is_positive or merged is None or merged[axis] is None:
        return by_number(b, attributes, data, repeats, spreader)
    factors = [*[1] * (axis + 1), count, *[1] * (len(shape) - axis - 1)]
    repeated = b.op(spreader, b.unsqueeze(data, [axis + 1]), factors)
    if all(is_static(size) and size > 0 for size in shape[axis + 1 :]):
        return b.reshape_in_line(repeated, b.shape(merged))
    return b.reshape(repeated, b.shape(merged))


def _select(b: Editor, attributes: Attributes, data: ir.Value, mask: ir.Value) -> ir.Value | None:
    """What a mask selects from the numbers of its own places is its NonZero."""
    view, shape = b.facts.view(data), _shape(b, mask)
    counts_places = view is not None and view.counts_from() == (1, 0) and view.shape == (1, *shape)
    is_listing = counts_places and len(shape) == 1 and attributes["axis"] == 1 and b.facts[data].type == INT64
    return b.op("NonZero", mask) if is_listing else None


def _masked_fill(b: Editor, attributes: Attributes, data: ir.Value, mask: ir.Value, value: ir.Value) -> ir.Value | None:
    if attributes["spelling"] != Spelling.ELEMENTS or b.facts[data].type not in WHERE_TYPES:
        return None
    new_axes = range(len(_shape(b, mask)), len(_shape(b, data)))
    return b.op("Where", b.unsqueeze(mask, list(new_axes)), value, data)


_FORMS: dict[str, Callable[..., ir.Value | None]] = {
    "OneHot": _one_hot,
    "GatherV2": _gather,
    "IndexFill": _fill,
    "IndexCopy": _write_slices,
    "IndexReduce": _write_slices,
    "GatherReduce": _gather_reduce,
    "EmbeddingBag": _embedding_bag,
    "RepeatInterleave": _repeat,
    "MaskedSelect": _select,
    "MaskedFill": _masked_fill,
}


def plain_form(b: Editor, op_type: str, attributes: Attributes, inputs: list[Any]) -> ir.Value | None:
    if op_type == "GatherV2" and attributes["strict"] and attributes["wrap_negative"] and not attributes["batch_dims"]:
        return b.op("Gather", *inputs, axis=attributes["axis"])
    facts = [b.facts[each] for each in inputs if each is not None]
    if op_type not in _FORMS or b.opset < _FIRST_OPSET or any(not fact.type or fact.shape is None for fact in facts):
        return None
    if op_type in _NEED_THEIR_BODYS_OPSET and b.opset < OPS[op_type].body_opset(facts[0].type, attributes):
        return None
    return _FORMS[op_type](b, attributes, *inputs)
