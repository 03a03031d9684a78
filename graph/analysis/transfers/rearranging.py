"""Transfers for the operators that create, rearrange or repeat elements."""

import math
from dataclasses import replace
from functools import reduce
from itertools import zip_longest

import numpy as np
import onnx_ir as ir

from ascend_onnx.graph.analysis.facts import INTEGER_TYPES, MAX_ITEMS, Fact, Stack, items_of, read, stored_fact
from ascend_onnx.graph.analysis.sizes import Symbols, exact_quotient, is_static, product, symbols_in, tidy
from ascend_onnx.graph.analysis.transfers.step import Step, Unknown, axis_of, transfer
from ascend_onnx.graph.analysis.views import Constant, Iota, View
from ascend_onnx.ops.domain.definition import Size, Sizes
from ascend_onnx.ops.element_types import Array

INT64 = int(ir.DataType.INT64)
_LITERAL_TYPES = {"value_int": "int64", "value_ints": "int64", "value_float": "float32", "value_floats": "float32"}


def broadcast_shapes(symbols: Symbols, *shapes: Sizes) -> Sizes:
    columns = zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(reversed([reduce(symbols.broadcast, column) for column in columns]))


def is_small(shape: Sizes) -> bool:
    return all(is_static(size) and 0 <= size <= MAX_ITEMS for size in shape) and math.prod(shape) <= MAX_ITEMS


def _spread(items: Array | None, shape: Sizes) -> Array | None:
    return np.broadcast_to(items, shape) if items is not None and is_small(shape) else None


def _valid(shape: Sizes) -> Sizes:
    if any(is_static(size) and size < 0 for size in shape):
        raise Unknown
    return shape


@transfer("Constant")
def _constant(step: Step) -> Fact:
    if len(step.node.attributes) != 1:
        return Fact()
    for name, dtype in _LITERAL_TYPES.items():
        if (literal := step.attribute(name)) is not None:
            return stored_fact(ir.Tensor(np.array(literal, dtype)))
    if (tensor := step.attribute("value")) is None:
        raise Unknown
    return stored_fact(tensor)


@transfer("Identity")
def _identity(step: Step) -> Fact:
    return replace(step.fact(0), view=step.view(0), alias=step.fact(0).alias or step.input(0))


@transfer("Shape")
def _shape(step: Step) -> Fact:
    sizes = step.shape(0)[step.attribute("start", 0) : step.attribute("end")]
    return Fact(INT64, (len(sizes),), items=items_of(sizes), fixed=step.fact(0).static_size is not None)


@transfer("Size")
def _size(step: Step) -> Fact:
    size = product(step.shape(0))
    return Fact(INT64, (), items=items_of([size], ()), fixed=is_static(size))


@transfer("ConstantOfShape")
def _constant_of_shape(step: Step) -> Fact:
    tensor = step.attribute("value") or ir.Tensor(np.zeros(1, np.float32))
    shape, element = _valid(tuple(step.sizes(0))), read(tensor)
    if element is None or element.size != 1:
        raise Unknown
    items = stored_fact(tensor).items
    view = View.of(Constant(element.reshape(()))).broadcast(shape)
    return Fact(int(tensor.dtype), shape, view, items=None if items is None else _spread(items.reshape(()), shape))


@transfer("Range")
def _range(step: Step) -> Fact:
    start, limit, delta = bounds = [step.facts.number(step.input(at)) for at in range(3)]
    if None in bounds or delta == 0 or step.fact(0).type not in INTEGER_TYPES:
        raise Unknown

    def count(start: Size, limit: Size, delta: Size) -> Size:
        if all(map(is_static, (start, limit, delta))):
            return tidy(max(0, -((start - limit) // delta))) if delta else None
        span = tidy(limit - start)
        return span if delta == 1 and step.symbols.nonnegative(span) else None

    length = step.symbols.derive("range", count, start, limit, delta)
    fact = Fact(step.fact(0).type, (length,))
    if is_small((length,)) and all(map(is_static, bounds)):
        fact.items = items_of(range(start, limit, delta))
    if (start, delta) == (0, 1):
        fact.view = View.of(Constant(np.zeros(1, np.int64)) if length == 1 else Iota(length))
    elif is_static(delta) and fact.items is None:
        fact.view = View.of(Iota(length, start, delta, step.node.outputs[0]))
    return fact


def _reshaped(step: Step, shape: Sizes) -> Fact:
    data = step.fact(0)
    fact = Fact(data.type, _valid(shape))
    if data.shape is not None and None not in shape:
        fact.view = step.view(0).reshaped(shape)
    if data.items is not None and is_small(shape) and math.prod(shape) == data.items.size:
        fact.items = data.items.reshape(shape)
    return fact


def rearranged(step: Step, order: list[int | None]) -> Fact:
    """For a change of axes that cannot fail, and so needs no arithmetic on sizes."""
    data, view = step.fact(0), step.view(0).arranged(order)
    fact = Fact(data.type, view.shape, view)
    if data.items is not None:
        kept = [axis for axis in order if axis is not None]
        fact.items = data.items.transpose(kept + sorted(set(range(data.items.ndim)) - set(kept))).reshape(view.shape)
    if data.stack and data.stack.axis in order:
        fact.stack = Stack(order.index(data.stack.axis), tuple(part.arranged(order) for part in data.stack.parts))
    return fact


@transfer("Reshape")
def _reshape(step: Step) -> Fact:
    old, wanted, symbols = step.fact(0).shape, step.sizes(1), step.symbols

    def size_at(axis: int, size: Size) -> Size:
        if not symbols.nonnegative(size):
            return None
        if step.attribute("allowzero", 0) or (is_static(size) and size) or (old is not None and axis >= len(old)):
            return size
        if size == 0:
            return None if old is None else old[axis]
        if old is not None and _zero_is_harmless(old, wanted, axis):
            return size
        return symbols.fresh(symbols.nominal(size))

    shape = [size_at(axis, size) for axis, size in enumerate(wanted)]
    if wanted.count(-1) == 1 and old is not None:
        hole = wanted.index(-1)
        others, spare = shape[:hole] + shape[hole + 1 :], list(old)
        for size in [each for each in others if each in spare]:
            if size in spare:
                spare.remove(size)
                others.remove(size)
        if None not in (operands := (product(spare), product(others))):
            shape[hole] = symbols.derive("quotient", exact_quotient, *operands)
    return _reshaped(step, tuple(shape))


def _zero_is_harmless(old: Sizes, wanted: list[Size], axis: int) -> bool:
    """Whether a computed size of 0 in Reshape's shape really gives 0.

    To Reshape, a 0 means the input's size on that axis, so that size must then be 0 too.
    """
    size, copied = wanted[axis], old[axis]
    if size == copied or _divides(size, copied):
        return True
    # The tensor is then empty, so the node fails unless another axis is.
    others = wanted[:axis] + wanted[axis + 1 :]
    others_filled = all(each > 0 if is_static(each) else _divides(each, copied) for each in others)
    return others_filled and (total := product(old)) is not None and _divides(size, total)


def _divides(size: Size, total: Size) -> bool:
    return bool(symbols_in(size)) and total != 0 and exact_quotient(total, size) is not None


@transfer("Flatten")
def _flatten(step: Step) -> Fact:
    shape, axis = step.shape(0), step.attribute("axis", 1)
    return _reshaped(step, (product(shape[:axis]), product(shape[axis:])))


@transfer("Unsqueeze")
def _unsqueeze(step: Step) -> Fact:
    axes, old = step.integers(1, "axes") or [], iter(range(len(step.shape(0))))
    rank = len(step.shape(0)) + len(axes)
    new = {axis_of(axis, rank) for axis in axes}
    if len(new) != len(axes) or rank > MAX_ITEMS:
        raise Unknown
    return rearranged(step, [None if axis in new else next(old) for axis in range(rank)])


@transfer("Squeeze")
def _squeeze(step: Step) -> Fact:
    shape, axes = step.shape(0), step.integers(1, "axes")
    if not axes and (axes is not None or not all(map(is_static, shape))):
        return Fact(step.fact(0).type)
    gone = {axis_of(axis, len(shape)) for axis in axes} if axes else {at for at, size in enumerate(shape) if size == 1}
    kept = [axis for axis in range(len(shape)) if axis not in gone]
    if any(shape[axis] != 1 for axis in gone):
        return Fact(step.fact(0).type, tuple(shape[axis] for axis in kept))
    return rearranged(step, [*kept])


@transfer("Transpose")
def _transpose(step: Step) -> Fact:
    perm = step.attribute("perm")
    if perm and step.fact(0).shape is None:
        return Fact(step.fact(0).type, (None,) * len(perm))
    rank = len(step.shape(0))
    perm = list(reversed(range(rank)) if perm is None else perm)
    if sorted(perm) != list(range(rank)):
        raise Unknown
    return rearranged(step, [*perm])


@transfer("Expand")
def _expand(step: Step) -> Fact:
    old = step.shape(0)
    shape = broadcast_shapes(step.symbols, old, _valid(tuple(step.sizes(1))))
    if any(is_static(own) and own not in (1, size) for own, size in zip(old[::-1], shape[::-1], strict=False)):
        raise Unknown
    data = step.fact(0)
    fact = Fact(data.type, shape, step.view(0).broadcast(shape), items=_spread(data.items, shape))
    if data.stack:
        axis = data.stack.axis + len(shape) - len(old)
        part_shape = (*shape[:axis], 1, *shape[axis + 1 :])
        if shape[axis] == len(data.stack.parts):
            fact.stack = Stack(axis, tuple(part.broadcast(part_shape) for part in data.stack.parts))
    return fact


@transfer("Tile")
def _tile(step: Step) -> Fact:
    view, repeats = step.view(0), step.sizes(1)
    if len(repeats) != len(view.shape):
        raise Unknown
    shape = _valid(tuple(map(product, zip(view.shape, repeats, strict=True))))
    repeats_only = None not in shape and all(repeats[axis] == 1 for axis in view.varying)
    return Fact(step.fact(0).type, shape, view.broadcast(shape) if repeats_only else None)


def _common_size(symbols: Symbols, shapes: list[Sizes], at: int) -> Size:
    """The size at `at` of tensors joined along another axis. onnxruntime ignores that of an empty one."""
    column = [shape[at] for shape in shapes]
    expected = next(filter(is_static, column), column[0])
    filled = [shape[at] for shape in shapes if all(is_static(size) and size > 0 for size in shape)]
    if filled:
        return filled[0]
    if len(set(column)) == 1:
        return expected
    others = (size for shape in shapes for axis, size in enumerate(shape) if axis != at)
    if all(is_static(size) and size > 0 for size in others):
        return symbols.longest(column, expected)
    return symbols.fresh(symbols.nominal(expected))


def joined_shape(symbols: Symbols, shapes: list[Sizes], axis: int) -> Sizes:
    length = tidy(sum(shape[axis] for shape in shapes))
    return tuple(length if at == axis else _common_size(symbols, shapes, at) for at in range(len(shapes[0])))


@transfer("Concat")
def _concat(step: Step) -> Fact:
    count = len(step.node.inputs)
    shapes = [step.shape(at) for at in range(count)]
    if len({len(shape) for shape in shapes}) != 1:
        raise Unknown
    axis = axis_of(step.attribute("axis", 1), len(shapes[0]))
    sizes = joined_shape(step.symbols, shapes, axis)
    fact = Fact(step.fact(0).type, sizes)
    if count == 1:
        return _identity(step)
    if len(sizes) == 1 and is_small(sizes) and any(step.fact(at).items is not None for at in range(count)):
        parts = [step.facts.items(value) for value in step.node.inputs]
        if all(part is not None for part in parts):
            fact.items = items_of(item for part in parts if part is not None for item in part)
    if fact.type in INTEGER_TYPES and count <= MAX_ITEMS and all(shape[axis] == 1 for shape in shapes):
        fact.stack = Stack(axis, tuple(step.view(at) for at in range(count)))
    return fact


def slice_range(size: int, start: int, end: int, stride: int) -> range:
    start, end = (bound + size if bound < 0 else bound for bound in (start, end))
    if stride > 0:
        return range(min(max(start, 0), size), min(max(end, 0), size), stride)
    return range(min(max(start, 0), size - 1), min(max(end, -1), size - 1), stride)


def _slice_length(symbols: Symbols, size: Size, start: Size, end: Size, stride: int) -> Size:
    # onnxruntime reads the largest int32 as "to the end", like the largest int64.
    unbounded = is_static(end) and (end == 2**31 - 1 or end >= 2**62)

    def length(size: Size, start: Size, end: Size, stride: int) -> Size:
        if all(map(is_static, (size, start, end))):
            return len(slice_range(size, start, size if unbounded else end, stride))
        if stride != 1 or not (unbounded or end == size) or not is_static(start) or start < 0:
            return None
        rest = tidy(size - start)
        return rest if start == 0 or symbols.nonnegative(rest) else None

    if unbounded and stride < 0:
        return None
    is_prefix = (start, stride) == (0, 1) and symbols.nonnegative(end)
    if is_prefix and not unbounded:
        return symbols.derive("prefix", lambda size, end: length(size, 0, end, 1), size, end, recipe="min")
    return symbols.derive("slice", length, size, start, end, stride, recipe="slice")


def _part_of_range(step: Step, start: Size, stride: int, length: Size) -> View | None:
    """A forward slice of a range is a range. A start past the end does not matter: nothing is left then."""
    view = step.view(0)
    whole = view.source
    if not isinstance(whole, Iota) or view != View.of(whole) or stride < 0 or length is None:
        return None
    if is_static(start) and is_static(whole.length) and start < 0:
        start = max(start + whole.length, 0)
    first = tidy(whole.start + start * whole.step) if step.symbols.nonnegative(start) else None
    if first is None or tidy(whole.step * stride) is None:
        return None
    return View.of(Iota(length, first, whole.step * stride, step.node.outputs[0]))


def slice_bounds(step: Step) -> dict[int, tuple[Size, Size, int]]:
    """The start, end and stride on each axis that a Slice cuts."""
    starts, ends = (
        list(step.attribute(name, ())) if step.input(at) is None else step.sizes(at)
        for at, name in ((1, "starts"), (2, "ends"))
    )
    axes = [axis_of(axis, len(step.shape(0))) for axis in step.integers(3, "axes") or range(len(starts))]
    strides = step.integers(4, "steps") or [1] * len(starts)
    if not len(starts) == len(ends) == len(set(axes)) == len(axes) == len(strides) or 0 in strides:
        raise Unknown
    return dict(zip(axes, zip(starts, ends, strides, strict=True), strict=True))


@transfer("Slice")
def _slice(step: Step) -> Fact:
    data, view = step.fact(0), step.view(0)
    shape, items = list(view.shape), data.items
    try:
        bounds = slice_bounds(step)
    except Unknown:
        return Fact(data.type, (None,) * len(shape))
    is_view, assumes = True, set(view.assumes)
    for axis, (start, end, stride) in bounds.items():
        size = shape[axis]
        shape[axis] = length = _slice_length(step.symbols, size, start, end, stride)
        if items is not None:
            static = length is not None and is_static(start) and is_static(end)
            items = items.take(np.array(slice_range(size, start, end, stride), int), axis) if static else None
        if length is None:
            is_view = False
        elif view.axes[axis] is not None and (length != size or stride != 1):
            is_view = is_view and stride == 1 and not view.stretches(axis) and step.symbols.agree(length, size)
            assumes.add((size, length))
    sliced = replace(view, shape=tuple(shape), assumes=frozenset(assumes)) if is_view else None
    if sliced is None and items is None and len(shape) == 1:
        start, _, stride = bounds[0]
        sliced = _part_of_range(step, start, stride, shape[0])
    return Fact(data.type, tuple(shape), sliced, items=items)
