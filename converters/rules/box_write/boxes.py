"""Reads a scatter as writing a box: evenly spaced positions on each axis, in every combination.

PyTorch's old exporter lists every coordinate. The new one writes one axis at a time: it cuts the box out of the data
axis by axis, and then scatters each piece back into the one before.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.converters.rules.readings.slicing import Pairs
from ascend_onnx.converters.rules.readings.spans import WHOLE, Span, span_of, spans_taken
from ascend_onnx.graph.analysis.addressing import SCATTERS, Addressing, Unreadable, addressing_of
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.views import Computed, Tensor, View
from ascend_onnx.ops.domain.definition import Sizes

_MAX_STEPS = 16


@dataclass(frozen=True)
class Box:
    """A write into a box. Its spans and views all count axes as the outermost scatter's data does."""

    nodes: tuple[ir.Node, ...]  # the scatters, the outermost first
    data: Sizes
    spans: tuple[Span, ...]
    shape: Sizes
    value: View
    must_equal: Pairs

    @property
    def cut_axes(self) -> list[int]:
        return [axis for axis, span in enumerate(self.spans) if span != WHOLE]


def _long_axes(shape: Sequence[object]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size != 1]


def _before_reshape(facts: Facts, updates: ir.Value, grid: Sizes) -> View | None:
    """The old exporter expands the value to the box's shape, and then reshapes it for the axes of size 1."""
    reshape = facts.maker(updates, "Reshape")
    expand = reshape and facts.maker(reshape.inputs[0], "Expand")
    if reshape is None or expand is None:
        return None
    view = facts.plain_view(expand.outputs[0])
    target, wanted = facts.items(expand.inputs[1]), facts.items(reshape.inputs[1])
    if view is None or target is None or wanted is None or tuple(wanted.flat) != grid:
        return None
    sizes = [*[1] * (len(view.shape) - target.size), *target.flat]
    axes = _long_axes(sizes)
    if [sizes[axis] for axis in axes] != [size for size in grid if size != 1] or set(view.varying) - set(axes):
        return None
    return view.arranged([None if size == 1 else axes.pop(0) for size in grid], grid)


def _updates(facts: Facts, updates: ir.Value, grid: Sizes) -> View | None:
    shape, view = facts[updates].shape, facts[updates].view or _before_reshape(facts, updates, grid)
    if shape is None or len(shape) != len(grid):
        return None
    if view is None or (isinstance(view.source, Computed) and not view.uniform):
        return View.of(Tensor(updates, shape))
    return facts.current(view)


def _spans(
    facts: Facts, addressing: Addressing, indices: ir.Value
) -> tuple[list[Span], list[int | None], Pairs] | None:
    """For each axis of the data, the span and the grid's axis that runs along it."""
    spans, runs_along, must_equal = [], list[int | None](), list(addressing.checks)
    for coordinate, length in zip(addressing.coordinates, addressing.data, strict=True):
        found = span_of(facts, coordinate, indices, length) if len(coordinate.varying) <= 1 else None
        if found is None:
            return None
        spans.append(found[0])
        runs_along.append(next(iter(coordinate.varying), None))
        must_equal += (*found[1], *sorted(coordinate.assumes, key=str))
        must_equal += (
            (coordinate.source.shape[coordinate.axes[at] or 0], addressing.grid[at]) for at in coordinate.varying
        )
    used = [axis for axis in runs_along if axis is not None]
    is_complete = len(set(used)) == len(used) and set(used) >= set(_long_axes(addressing.grid))
    if not is_complete or not all(facts.symbols.agree(*pair) for pair in must_equal):
        return None
    return spans, runs_along, tuple(must_equal)


def _own_box(context: Context, node: ir.Node | None) -> Box | None:
    facts = context.facts
    if node is None or not facts.is_a(node, *SCATTERS) or facts.attribute(node, "reduction", "none") != "none":
        return None
    _, indices, updates = node.inputs
    assert indices is not None and updates is not None
    try:
        addressing = addressing_of(facts, node)
    except Unreadable:
        return None
    found = _spans(facts, addressing, indices)
    if found is None or (value := _updates(facts, updates, addressing.grid)) is None:
        return None
    spans, runs_along, must_equal = found
    if set(value.varying) - set(runs_along):
        return None
    shape = tuple(1 if axis is None else addressing.grid[axis] for axis in runs_along)
    return Box((node,), addressing.data, tuple(spans), shape, value.arranged(runs_along), must_equal)


def _plainly(facts: Facts, value: ir.Value | None) -> View | None:
    """The tensor of which the value is a transposition, perhaps with new axes of size 1. None if there is none."""
    view = facts.plain_view(value)
    view = view and facts.current(view)
    return view if view is not None and is_plain(view) else None


def is_plain(view: View) -> bool:
    repeats = set(_long_axes(view.shape)) - set(view.varying)
    return isinstance(view.source, Tensor) and not (repeats or view.assumes or any(map(view.stretches, view.varying)))


def piece_axes(facts: Facts, piece: ir.Value | None, box: Box, whole: ir.Value | None) -> list[int | None] | None:
    """If `piece` is the box of `whole`: for each of its axes, the box's that runs along it."""
    outer, view = _plainly(facts, whole), _plainly(facts, piece)
    if outer is None or view is None:
        return None
    # From the piece up to the whole, with the axis of the current tensor for each of the piece's.
    axes, spans = list(view.axes), dict[int, Span]()
    for _ in range(_MAX_STEPS):
        if view.source == outer.source:
            break
        assert isinstance(view.source, Tensor)
        maker = view.source.value.producer()
        if maker is None or (taken := spans_taken(facts, maker)) is None:
            return None
        (cuts, dropped), above = taken, _plainly(facts, maker.inputs[0])
        cuts = {axis: span for axis, span in cuts.items() if span != WHOLE}
        if above is None:
            return None
        kept = [axis for axis in range(len(above.shape)) if axis != dropped]
        earlier = {kept[axis]: span for axis, span in spans.items()}
        lifted = {above.axes[axis]: span for axis, span in (earlier | cuts).items()}
        spans = {axis: span for axis, span in lifted.items() if axis is not None}
        if len(spans) != len(earlier) + len(cuts):
            return None
        axes, view = [None if axis is None else above.axes[kept[axis]] for axis in axes], above
    wanted = {outer.axes[axis]: box.spans[axis] for axis in box.cut_axes}
    if view.source != outer.source or spans != wanted:
        return None
    return [None if axis is None else outer.axes.index(axis) for axis in axes]


def _merged(context: Context, outer: Box, depth: int) -> Box | None:
    """The box, if what it writes is its own old content with a smaller box written into it."""
    facts, value = context.facts, outer.value
    node = value.source.value.producer() if isinstance(value.source, Tensor) and is_plain(value) else None
    sizes = tuple(zip(value.shape, outer.shape, strict=True))
    if node is None or node.graph is not outer.nodes[0].graph or not all(facts.symbols.agree(*pair) for pair in sizes):
        return None
    inner = box_of(context, node, depth + 1) if scatter_fed_by(context, node) is outer.nodes[0] else None
    axes = piece_axes(facts, node.inputs[0], outer, outer.nodes[0].inputs[0]) if inner else None
    if inner is None or axes is None:
        return None
    order = [axes.index(axis) if axis in axes else None for axis in range(len(outer.spans))]
    if tuple(order) != value.axes or any(axes[axis] in (None, *outer.cut_axes) for axis in inner.cut_axes):
        return None
    spans = tuple(
        own if at not in inner.cut_axes else inner.spans[at or 0] for own, at in zip(outer.spans, order, strict=True)
    )
    shape = tuple(1 if at is None else inner.shape[at] for at in order)
    nodes, must_equal = (*outer.nodes, *inner.nodes), (*outer.must_equal, *inner.must_equal, *sizes)
    return Box(nodes, outer.data, spans, shape, inner.value.arranged(order), must_equal)


def box_of(context: Context, node: ir.Node | None, depth: int = 0) -> Box | None:
    """`depth` counts the scatters around this one."""
    box = _own_box(context, node) if depth < _MAX_STEPS else None
    return box and (_merged(context, box, depth) or box)


def readers_of_view(context: Context, node: ir.Node) -> list[ir.Node]:
    """The nodes that only rearrange the node's result, and then the first that does more. Each is the sole reader."""
    chain, value = list[ir.Node](), node.outputs[0]
    while len(chain) < _MAX_STEPS and (reader := context.sole_reader(value)) is not None:
        chain.append(reader)
        value = reader.outputs[0]
        if context.facts[value].view is None:
            break
    return chain


def scatter_fed_by(context: Context, node: ir.Node) -> ir.Node | None:
    """The scatter that alone reads the node's result, as its updates."""
    *_, before, last = node, node, *readers_of_view(context, node)
    takes_it = last is not node and last.op_type in SCATTERS and last.inputs.index(before.outputs[0]) == 2
    return last if takes_it else None
