"""To ArgTopK, or to a shorter TopK: a sort of which only a prefix is read, and the search for a few nearest."""

from dataclasses import dataclass, replace
from functools import reduce

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined, element_readers
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.emit import check_writable
from ascend_onnx.converters.engine.match import Match, Region
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.addressing import plain_gather_axis
from ascend_onnx.graph.analysis.sizes import is_static, product
from ascend_onnx.graph.analysis.transfers.rearranging import slice_bounds
from ascend_onnx.graph.analysis.transfers.step import Step, Unknown
from ascend_onnx.ops.domain.definition import Size, Sizes
from ascend_onnx.ops.element_types import FLOAT16

_OP = "ArgTopK"
# Outside these, the kernel is not twice as fast as onnxruntime's.
_LEAST_K, _MOST_K, _LEAST_ELEMENTS = 2, 160, 1024


@dataclass(frozen=True)
class Sort:
    node: ir.Node
    shape: Sizes
    axis: int
    k: Size
    ends: tuple[Size, ...] | None  # of the prefixes that are read; None if the whole may be

    @property
    def length(self) -> Size:
        return self.shape[self.axis]

    @property
    def wanted(self) -> int | None:
        """How many must be found at most, if that is known."""
        known = [max(self.ends)] if self.ends and all(map(is_static, self.ends)) else []
        return min([*known, self.k] if is_static(self.k) else known, default=None)

    @property
    def shortens(self) -> bool:
        """Whether the TopK can be given a smaller k. Only a static k or a full sort can, so it happens only once."""
        if is_static(self.k):
            return self.ends is not None and all(not is_static(end) or end < self.k for end in self.ends)
        return self.ends is not None and self.k == self.length

    def new_k(self, editor: Editor) -> ir.Value:
        if not self.shortens:
            return editor.size(self.k) if is_static(self.k) else editor.flatten(self.node.inputs[1] or editor.size(0))
        k, length = editor.size(self.k), editor.size(self.length)
        if self.wanted is not None and all(map(is_static, (self.k, self.length, *(self.ends or ())))):
            return editor.size(self.wanted)

        def reach(end: Size) -> ir.Value:
            """A negative end counts from the back."""
            value = editor.size(end)
            return editor.op("Where", editor.outside(value, 0, k), k, value)

        shorter = reduce(editor.greatest, map(reach, self.ends or ()))
        # A k that is too large must still fail.
        return shorter if self.k == self.length else editor.op("Where", editor.op("Less", length, k), k, shorter)


def _prefix_read_by(context: Context, reader: ir.Node, value: ir.Value, axis: int) -> Size:
    facts = context.facts
    if reader in context.excluded or reader.inputs[0] is not value or reader.inputs.count(value) > 1:
        return None
    if plain_gather_axis(facts, reader) == axis:
        index = facts.array(facts.view(reader.inputs[1]), reader.inputs[1])
        return int(index.max()) + 1 if index is not None and index.size and index.min() >= 0 else None
    try:
        start, end, step = slice_bounds(Step(facts, reader))[axis] if facts.is_a(reader, "Slice") else (None, None, 0)
    except (Unknown, KeyError):
        return None
    # An end from elsewhere may not have been computed yet when the sort runs.
    is_early = end is not None and (end >= 0 if is_static(end) else facts.follows_inputs(end, context.model.graph))
    return end if step > 0 and facts.symbols.nonnegative(start) and is_early else None


def sort_of(context: Context, node: ir.Node) -> Sort:
    facts = context.facts
    shape, axis = facts[node.inputs[0]].shape, facts.attribute(node, "axis", -1)
    if len(node.inputs) < 2:
        raise Declined(f"it would need a TopK whose k is an input, which opset {context.opset} lacks")
    if shape is None or (k := facts.number(node.inputs[1])) is None:
        raise Declined("the rank of its data, or the shape of its k, is not known before the model runs")
    if not -len(shape) <= axis < len(shape) or facts.attribute(node, "largest", 1) not in (0, 1):
        raise Declined("its attributes do not fit, so the node cannot run")
    if is_static(k) and (k < 0 or (is_static(shape[axis]) and k > shape[axis])):
        raise Declined("its k does not fit its data, so the node cannot run")
    if facts.attribute(node, "sorted", 1) != 1:
        raise Declined("it leaves the order of its results to onnxruntime")
    if _OP not in context.allowed_ops:
        raise Declined(f"{_OP} is not among the operators that you asked for")
    axis %= len(shape)
    ends = [
        _prefix_read_by(context, each, value, axis) for value in node.outputs for each in element_readers(facts, value)
    ]
    shape_readers = (use.node for value in node.outputs for use in value.uses())
    is_whole = any(each.is_graph_output() for each in node.outputs) or any(map(context.excluded.get, shape_readers))
    return Sort(node, shape, axis, k, None if is_whole or not ends or None in ends else tuple(dict.fromkeys(ends)))


def _new_shape(context: Context, sort: Sort) -> Sizes | None:
    if not sort.shortens:
        return None
    return *sort.shape[: sort.axis], context.facts.symbols.fresh(), *sort.shape[sort.axis + 1 :]


def _check_kernel_gains(context: Context, sort: Sort) -> None:
    element, size = context.facts[sort.node.inputs[0]].type, product(sort.shape)
    if sort.wanted is None or sort.wanted > _MOST_K:
        raise Declined(
            f"the model may read more than the first {_MOST_K} of its results, where onnxruntime is about as fast"
        )
    if sort.wanted < _LEAST_K or (is_static(size) and size < _LEAST_ELEMENTS):
        raise Declined("it finds so few that onnxruntime does it about as fast")
    if element == FLOAT16:
        raise Declined("onnxruntime may compare these float16 values without rounding them")


def _with_kernel(context: Context, sort: Sort, data: ir.Value) -> Match:
    facts, node = context.facts, sort.node

    def values(editor: Editor, positions: ir.Value) -> ir.Value:
        # After shortening, the readers of a shape get it from the sizes.
        old = node.outputs[0]
        is_read = any(element_readers(facts, old)) if sort.shortens else structure.is_needed(old)
        return editor.op("GatherElements", data, positions, axis=sort.axis) if is_read else editor.constant(0)

    return Match(
        Region(node),
        _OP,
        facts[data].type,
        lambda editor: [data, sort.new_k(editor)],
        {"axis": sort.axis, "largest": facts.attribute(node, "largest", 1)},
        epilogue=values,
        new_shape=_new_shape(context, sort),
    )


def match(context: Context, sort: Sort) -> Match:
    data = sort.node.inputs[0]
    assert data is not None
    found = _with_kernel(context, sort, data)
    try:
        _check_kernel_gains(context, sort)
        check_writable(context, found)
    except Declined:
        if not sort.shortens:
            raise
        # It keeps its own attributes, which are those that the opset has.
        return replace(found, op="TopK", domain="", attributes=context.facts.attributes[sort.node], epilogue=None)
    return found
