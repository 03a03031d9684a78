"""Scatters of whole slices: one value is IndexFill; a tensor is IndexCopy, or with a reduction IndexReduce."""

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match
from ascend_onnx.converters.rules.readings.levels import level_of
from ascend_onnx.converters.rules.readings.writes import Write
from ascend_onnx.graph.analysis.sizes import product


def match_fill(context: Context, write: Write) -> Match | None:
    value = level_of(context.facts, write.slicing.node.inputs[2]) if write.reduction == "none" else None
    return None if value is None else write.as_match("IndexFill", lambda editor: [editor.value(value)])


def _source(editor: Editor, write: Write) -> ir.Value:
    """The updates in the data's order of axes, with the picks merged into one."""
    slicing, updates, picks = write.slicing, write.updates, write.slicing.long_picks
    source = editor.tensor(updates.arranged(slicing.grid_order(write.order, picks or [None])), write.element)
    if len(picks) <= 1:
        # The kernel compares the source's shape with the data's and the index's.
        for axis, along in slicing.whole.items():
            if along is not None:
                editor.equalities.give(slicing.data[axis], editor.built_size(updates, along))
        for along in picks:
            editor.equalities.give(editor.built_size(slicing.index, along), editor.built_size(updates, along))
        return source
    count = product(slicing.grid[axis] for axis in picks)
    if count is None:
        raise Declined("its number of updates is too large")
    shape = tuple(count if axis == slicing.dim else slicing.data[axis] for axis in write.order)
    return editor.reshape(source, editor.shape(shape))


def match_slices(context: Context, write: Write) -> Match:
    op = "IndexCopy" if write.reduction == "none" else "IndexReduce"
    return write.as_match(op, lambda editor: [_source(editor, write)])
