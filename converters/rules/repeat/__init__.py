"""To RepeatInterleave: narrow slices repeated along a new axis, a gather by runs, and pieces expanded one by one."""

import onnx_ir as ir

from ascend_onnx.converters.engine import float16
from ascend_onnx.converters.engine.context import Context
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region
from ascend_onnx.converters.rules.repeat.repeats import Pieces, run_ends_of
from ascend_onnx.graph.analysis.addressing import plain_gather_axis
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static, product
from ascend_onnx.ops.domain.definition import Size, Spelling
from ascend_onnx.ops.element_types import DTYPES, INT64

_OP = "RepeatInterleave"
# onnxruntime repeats wider slices, or fewer, or each more often, at the speed of a copy.
_NARROW_SLICE_BYTES, _LEAST_SLICES, _MOST_COPIES = 64, 256, 64


def _sizes_wanted_by(facts: Facts, reshape: ir.Node) -> list[Size]:
    items = facts.items(reshape.inputs[1]) if reshape.op_type == "Reshape" else None
    return [] if items is None else list(items.flat)


def match_number(context: Context, node: ir.Node) -> Match | None:
    """An Expand or Tile of one axis of size 1, which a Reshape then merges."""
    facts, data, reshape = context.facts, node.inputs[0], context.sole_reader(node.outputs[0])
    old, new, dtype = facts[data].shape, facts[node.outputs[0]].shape, DTYPES.get(facts[data].type or 0)
    if data is None or old is None or new is None or dtype is None:
        return None
    if len(old) != len(new) or facts[node.outputs[0]].fixed:
        return None
    axes = [axis for axis in range(len(old)) if old[axis] != new[axis]]
    if reshape is None or reshape.op_type not in ("Reshape", "Flatten") or len(axes) != 1 or old[axes[0]] != 1:
        return None
    (axis,) = axes
    slices, width, count = product(old[:axis]), product(filter(is_static, old[axis:])), new[axis]
    if not is_static(width) or not 0 < width * dtype.itemsize <= _NARROW_SLICE_BYTES:
        return None
    if (is_static(slices) and slices < _LEAST_SLICES) or (is_static(count) and not 1 < count <= _MOST_COPIES):
        return None
    merged = (*old[: axis - 1], product(new[axis - 1 : axis + 1]), *old[axis + 1 :])
    # A Reshape that works out a size from -1 rejects an empty tensor, and the new nodes must too.
    wanted = _sizes_wanted_by(facts, reshape)
    inferred = [at for at, size in enumerate(wanted) if size == -1]
    may_be_empty = not all(is_static(size) for at, size in enumerate(merged) if at not in inferred)
    keeps_the_check = may_be_empty and inferred == [axis - 1] and 0 not in wanted[axis:]
    merges = facts[reshape.outputs[0]].shape == merged and (keeps_the_check or not (inferred and may_be_empty))
    view = facts.plain_view(data)
    assert view is not None
    unmerged = facts.current(view).arranged([each for each in range(len(old)) if each != axis])

    def inputs(editor: Editor) -> list[ir.Value]:
        if not merges:
            return [data, editor.size(count)]
        if keeps_the_check:
            return [editor.repeat_node(reshape, [data, reshape.inputs[1]]), editor.size(count)]
        return [editor.guarded(editor.tensor(unmerged, facts[data].type)), editor.size(count)]

    spelling = Spelling.ELEMENTS if node.op_type == "Tile" else Spelling.SLICES
    region = Region(node, followers=(reshape,) if merges else ())
    return Match(region, _OP, facts[data].type, inputs, {"axis": axis - merges, "spelling": int(spelling)})


def match_runs(context: Context, node: ir.Node) -> Match | None:
    """The new exporter finds each slice's run by comparing its number with every running sum of the counts."""
    facts, (data, indices) = context.facts, node.inputs
    if node.op_type == "Gather":
        axis, fits = plain_gather_axis(facts, node), len(facts[indices].shape or ()) == 1
    else:
        axis, fits = 0, (facts[indices].shape or ())[1:] == (1,) and not facts.attribute(node, "batch_dims", 0)
    found = run_ends_of(facts, indices) if axis is not None and fits and facts[data].shape else None
    if found is None:
        return None
    ends, nodes = found

    def inputs(editor: Editor) -> list[ir.Value | None]:
        return [data, editor.guarded(editor.tensor(ends, INT64))]

    return Match(Region(node, nodes), _OP, facts[data].type, inputs, {"axis": axis, "cumulative": 1})


def match_pieces(context: Context, pieces: Pieces) -> Match:
    float16.check_passes_through(context, pieces.data, pieces.region.last)

    def inputs(editor: Editor) -> list[ir.Value]:
        editor.require_equal(*pieces.must_equal)
        # To the exporter's Expand, -1 means "as it is".
        counts = editor.op("Where", editor.op("Equal", pieces.counts, -1), 1, pieces.counts)
        if context.facts[pieces.counts].static_size is None:  # ConcatFromSequence fails on an empty list
            is_empty = editor.int64(editor.op("Equal", editor.op("Shape", counts), 0))
            counts = editor.reshape_in_line(counts, editor.op("Gather", editor.op("Shape", counts), is_empty))
        return [pieces.data, editor.guarded(counts)]

    return Match(pieces.region, _OP, context.facts[pieces.data].type, inputs, {"axis": pieces.axis})
