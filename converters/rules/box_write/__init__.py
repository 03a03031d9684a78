"""To StridedSliceAssign: scatters into a box on several axes. A box that is only read back needs no write at all."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region
from ascend_onnx.converters.rules.box_write.boxes import (
    Box,
    box_of,
    is_plain,
    piece_axes,
    readers_of_view,
    scatter_fed_by,
)
from ascend_onnx.converters.rules.readings.slicing import Pairs
from ascend_onnx.converters.rules.readings.writes import Destination, destination_of
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static, product
from ascend_onnx.graph.analysis.views import View
from ascend_onnx.ops.domain.definition import Size, Spelling

_OP = "StridedSliceAssign"
# With fewer constant coordinates, onnxruntime's scatter takes no longer than a call of ours.
_LEAST_COORDINATES = 64
# In standard nodes, coordinates pay for slices of this many elements, or a box this many times smaller than the data.
_WIDE_SLICE, _SMALL_BOX = 16, 16


def _own_sizes(value: View) -> list[Size]:
    return [1 if own is None else value.source.shape[own] for own in value.axes]


def _unchecked_sizes(facts: Facts, box: Box) -> Pairs:
    """A scatter takes updates of exactly the box's shape, but the operator would broadcast a size of 1."""
    return tuple(
        (given, wanted)
        for own, given, wanted in zip(_own_sizes(box.value), box.value.shape, box.shape, strict=True)
        if not (is_static(own) and own > 1) and given not in (wanted, facts.symbols.broadcast(own, wanted))
    )


def _spelling(box: Box, destination: Destination) -> Spelling:
    last_cut = max(map(destination.order.index, box.cut_axes))
    width = product(box.data[axis] for axis in destination.order[last_cut + 1 :])
    sizes = [(box.shape[axis], box.data[axis]) for axis in box.cut_axes]
    own, whole = (product(pair[side] for pair in sizes if all(map(is_static, pair))) for side in (0, 1))
    is_cheap = not is_static(width) or width >= _WIDE_SLICE or whole is None or own * _SMALL_BOX <= whole
    return Spelling.SLICES if destination.suits_shortcuts and is_cheap else Spelling.GENERAL


def _check_gain(facts: Facts, box: Box) -> None:
    indices = facts[box.nodes[0].inputs[1]]
    if len(box.nodes) == 1 and indices.fixed and (indices.static_size or 0) < _LEAST_COORDINATES:
        raise Declined("it writes so few places that onnxruntime does it as fast")


def reading_of(context: Context, node: ir.Node) -> Box | None:
    """A box on one axis is a write of whole slices, and has other rules."""
    box = box_of(context, node)
    if box is None or _OP not in context.allowed_ops:
        return box if box and len(box.nodes) == 1 and len(box.cut_axes) > 1 else None
    outer = box_of(context, scatter_fed_by(context, node))
    if outer is not None and node in outer.nodes and len(outer.cut_axes) > 1 and outer.nodes[0] not in context.excluded:
        raise Declined("it writes part of a box, together with the next scatter")
    return box if len(box.cut_axes) > 1 else None


def match(context: Context, box: Box) -> Match:
    facts, node = context.facts, box.nodes[0]
    _check_gain(facts, box)
    destination = destination_of(context, node)
    order, element = destination.order, facts[destination.data].type
    axes = order[: max(map(order.index, box.cut_axes)) + 1]
    value, broadcasts = box.value.arranged(order), tuple(_own_sizes(box.value)) != box.value.shape

    def inputs(editor: Editor) -> list[ir.Value]:
        editor.require_equal(*box.must_equal, *(_unchecked_sizes(facts, box) if broadcasts else ()))
        smallest = (
            value.arranged(()) if value.uniform and broadcasts else replace(value, shape=tuple(_own_sizes(value)))
        )
        updates = editor.tensor(smallest, element)
        starts, ends = zip(*(box.spans[axis].bounds(editor, box.data[axis]) for axis in axes), strict=True)
        steps = editor.constant(np.array([box.spans[axis].step for axis in axes]))
        return [destination.data, editor.guarded(editor.vector(starts)), editor.vector(ends), steps, updates]

    attributes = {"broadcast": int(broadcasts), "spelling": int(_spelling(box, destination))}
    return destination.as_match(_OP, inputs, attributes, feeders=box.nodes[1:])


def match_read_back(context: Context, node: ir.Node) -> Match | None:
    """`x[box] = y`, of which only `x[box]` is read: the new exporter's way to write into a view."""
    facts, chain = context.facts, readers_of_view(context, node)
    if not chain or chain[-1].op_type != "Slice" or _OP not in context.allowed_ops:
        return None
    box, piece = box_of(context, node), chain[-1].outputs[0]
    if box is None or any(span.listed for span in box.spans) or facts[piece].type == ir.DataType.FLOAT16:
        return None
    axes = piece_axes(facts, piece, box, node.outputs[0])
    if axes is None or not is_plain(box.value) or not all(map(facts.symbols.agree, box.value.shape, box.shape)):
        return None

    def inputs(editor: Editor) -> list[ir.Value]:
        editor.require_equal(*box.must_equal, *zip(box.value.shape, box.shape, strict=True))
        return [editor.tensor(box.value.arranged(axes), facts[piece].type)]

    return Match(Region(node, box.nodes[1:], tuple(chain)), "Identity", facts[piece].type, inputs, domain="")
