"""Reads a node as giving a one-hot tensor: OneHot, Equal against a range, or a scatter of one value per row."""

from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine import float16
from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import INT64, Draft, Editor
from ascend_onnx.converters.engine.match import Region
from ascend_onnx.converters.rules.readings.levels import Level, level_after, level_of
from ascend_onnx.converters.rules.readings.slicing import Pairs
from ascend_onnx.converters.rules.readings.writes import write_of
from ascend_onnx.graph.analysis.evaluate import EVALUATED, evaluate
from ascend_onnx.graph.analysis.facts import INTEGER_TYPES, Facts
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.graph.analysis.views import View
from ascend_onnx.ops.domain.definition import Size
from ascend_onnx.ops.element_types import INDEX_TYPES

# Each follower's level is drafted from that of the one before, by recursion.
_MAX_FOLLOWERS = 64


@dataclass(frozen=True)
class Hot:
    """`index` is a view with the tensor's rank that repeats along `axis`; or, for an unknown rank, a value."""

    region: Region
    index: View | ir.Value
    axis: int
    classes: Level
    on: Level
    off: Level
    wrap_negative: int = 0
    strict: int = 0
    first_class: int = 0
    must_equal: Pairs = ()
    checks: tuple[tuple[View, Size], ...] = ()

    @property
    def value(self) -> ir.Value:
        return self.region.last.outputs[0]

    @property
    def is_last(self) -> bool:
        return self.axis == -1 or (isinstance(self.index, View) and self.axis == len(self.index.shape) - 1)

    def indices(self, editor: Editor) -> ir.Value:
        editor.require_equal(*self.must_equal)
        if isinstance(self.index, ir.Value):
            return self.index if editor.facts[self.index].type in INDEX_TYPES else editor.int64(self.index)
        view = self.index.arranged([axis for axis in range(len(self.index.shape)) if axis != self.axis])
        if self.first_class:
            return editor.op("Sub", editor.tensor(view, INT64), self.first_class)
        return editor.indices(view)


def _count(size: Size) -> Level:
    return np.array(size, np.int64) if is_static(size) else lambda editor: editor.size(size)


def _from_standard_op(facts: Facts, node: ir.Node) -> Hot:
    indices, depth, values = node.inputs
    assert indices is not None and depth is not None and values is not None
    if facts[indices].type not in INTEGER_TYPES - {ir.DataType.UINT64}:
        raise Declined("its indices are not known to be integers, and runtimes round other indices differently")
    if facts[values].shape != (2,) or facts[depth].static_size != 1 or len(facts[depth].shape or ()) > 1:
        raise Declined("its depth is not known to be one number, or its values to be two")
    shape, view, axis = facts[node.outputs[0]].shape or (), facts.view(indices), facts.attribute(node, "axis", -1)
    if view is not None and len(shape) == len(view.shape) + 1 and -len(shape) <= axis < len(shape):
        axis %= len(shape)
        view = view.arranged([*range(axis), None, *range(axis, len(view.shape))])
    elif axis < -1 or view is not None:
        raise Declined("its axis is out of range, or counts from the end of a rank that is not known")
    count = None if view is None else shape[axis]
    if count == 0:
        raise Declined("its depth is 0, so the node cannot run")

    def given_depth(editor: Editor) -> ir.Value:
        """OneHot rejects a depth of 0. Ours takes that, but no negative one."""
        number = depth if facts[depth].type == INT64 else editor.int64(depth)
        return editor.op("Where", editor.op("Equal", number, 0), -1, number)

    def given_value(at: int) -> Draft:
        return lambda editor: editor.op("Gather", editor.flatten(values), at)

    pair = facts.array(facts.view(values), values)
    off, on = (given_value(at) if pair is None else np.resize(pair, 2)[at, ...] for at in (0, 1))
    classes = _count(count) if is_static(count) else given_depth
    return Hot(Region(node), view or indices, axis, classes, on, off, wrap_negative=1)


def _from_comparison(facts: Facts, node: ir.Node) -> Hot | None:
    output, element = facts[node.outputs[0]], facts[node.inputs[0]].type
    if output.shape is None or output.fixed or output.items is not None or element not in INTEGER_TYPES:
        return None
    views = [view.broadcast(output.shape) for each in node.inputs if (view := facts.view(each)) is not None]
    # Where both sides count, the classes are better off along the later axis.
    sides = [(counting, at) for at, view in enumerate(views) if (counting := view.counts_from()) is not None]
    for (axis, first), at in sorted(sides, reverse=True):
        index, numbers = views[1 - at], views[at]
        if axis in index.varying or numbers.stretches(axis) or numbers.assumes or abs(first) > 2**62:
            continue
        on, off = np.array(True), np.array(False)
        return Hot(Region(node), index, axis, _count(output.shape[axis]), on, off, first_class=first)
    return None


def _from_scatter(context: Context, node: ir.Node) -> Hot | None:
    off, on = (level_of(context.facts, node.inputs[at]) for at in (0, 2))
    if off is None or on is None:
        return None
    write = write_of(context, node)
    slicing = write.slicing
    if slicing.long_picks or (not slicing.batched and len(slicing.data) > 1):
        return None
    if write.reduction != "none":
        constants = [each for each in (off, on) if isinstance(each, np.ndarray)]
        on = evaluate(write.reduction.title(), constants, write.element) if len(constants) == 2 else None
    if on is None:
        return None
    index = slicing.index.arranged(slicing.grid_order(range(len(slicing.data)), [None]))
    hot = Hot(Region(node), index, slicing.dim, _count(slicing.length), on, off, wrap_negative=1, strict=1)
    return replace(hot, must_equal=write.must_equal, checks=(slicing.check,))


def _after(context: Context, hot: Hot, reader: ir.Node) -> Hot | None:
    """The reader's result, if that is still one-hot."""
    facts, value = context.facts, hot.value
    if reader.op_type == "Identity":
        return hot
    if reader.op_type == "Transpose" and isinstance(hot.index, View):
        perm = list(facts.attribute(reader, "perm", range(len(hot.index.shape))[::-1]))
        fits = sorted(perm) == list(range(len(hot.index.shape)))
        return replace(hot, index=hot.index.arranged(perm), axis=perm.index(hot.axis)) if fits else None
    if reader.op_type not in EVALUATED or not float16.can_absorb(context, reader):
        return None
    others = [facts[each].shape for each in reader.inputs if each is not value]
    shape = facts[value].shape
    grows = any(each != () for each in others) if shape is None else facts[reader.outputs[0]].shape != shape
    if (grows and reader.op_type != "CastLike") or (reader.op_type == "CastLike" and reader.inputs[0] is not value):
        return None
    on, off = (level_after(facts, reader, value, level) for level in (hot.on, hot.off))
    return None if on is None or off is None else replace(hot, on=on, off=off)


def hot_of(context: Context, node: ir.Node) -> Hot | None:
    """The region takes in every follower that leaves the result one-hot."""
    if node.op_type == "OneHot":
        hot: Hot | None = _from_standard_op(context.facts, node)
    else:
        hot = _from_comparison(context.facts, node) if node.op_type == "Equal" else _from_scatter(context, node)
    while hot is not None and len(hot.region.followers) < _MAX_FOLLOWERS:
        reader = context.sole_reader(hot.value)
        if reader is None or (after := _after(context, hot, reader)) is None:
            break
        hot = replace(after, region=Region(node, followers=(*hot.region.followers, reader)))
    return hot
