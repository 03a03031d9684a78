"""ScatterND and ScatterElements that write whole slices.

One value into a filled tensor, once per row, is OneHot; one value is IndexFill; a tensor is IndexCopy, or with a
reduction IndexReduce, or GatherReduce if the tensor is gathered.
"""

from functools import partial

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.emit import Plan, decline_unless_worthwhile
from ascend_onnx.converters.rules import message_passing
from ascend_onnx.converters.rules.one_hot import Hot, as_value, level_of, plan_for
from ascend_onnx.converters.rules.readings.slicing import (
    Slicing,
    flat_index,
    reordered,
    require_sizes,
    slicing_of,
    transposes_after,
    untransposed,
)
from ascend_onnx.graph.analysis.addressing import SCATTERS
from ascend_onnx.graph.analysis.evaluate import evaluate
from ascend_onnx.graph.analysis.sizes import product
from ascend_onnx.graph.analysis.views import Computed, Tensor, View
from ascend_onnx.ops.domain.index_reduce import INDEX_REDUCE

_REDUCTIONS = next(each.choices for each in INDEX_REDUCE.attributes if each.name == "reduction")


def _require_grid_shape(editor: Editor, slicing: Slicing, updates: View) -> None:
    for pair in (*zip(updates.shape, slicing.grid, strict=True), *sorted(updates.assumes, key=str)):
        editor.require_equal(*pair)


def _as_one_hot(editor: Editor, node: ir.Node, slicing: Slicing, updates: View, reduction: str) -> Plan | None:
    if any(slicing.grid[axis] != 1 for axis in slicing.picks) or (not slicing.batched and len(slicing.data) > 1):
        return None
    off, on = (level_of(editor, node.inputs[at]) for at in (0, 2))
    if reduction != "none":
        constants = [each for each in (off, on) if isinstance(each, np.ndarray)]
        element = editor.facts[node.outputs[0]].type
        on = evaluate(reduction.title(), constants, element) if len(constants) == 2 else None
    if on is None or off is None:
        return None
    _require_grid_shape(editor, slicing, updates)
    require_sizes(editor, slicing)
    index = slicing.index.arranged(slicing.grid_order(range(len(slicing.data)), [None]))
    length = slicing.data[slicing.dim]
    plan = plan_for(editor, node, Hot(index, slicing.dim, length, on, off, wrap_negative=1, strict=1))
    plan.checks.append((slicing.index, length))
    return plan


def _source(editor: Editor, slicing: Slicing, updates: View, data_order: list[int], element: int | None) -> ir.Value:
    """The updates in the data's order of axes, with the picks merged into one."""
    picks = [axis for axis in slicing.picks if slicing.grid[axis] != 1]
    source = editor.tensor(updates.arranged(slicing.grid_order(data_order, picks or [None])), element)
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
    shape = tuple(count if axis == slicing.dim else slicing.data[axis] for axis in data_order)
    return editor.reshape(source, editor.shape(shape))


def _updates_view(editor: Editor, slicing: Slicing, value: ir.Value) -> View:
    view, shape = editor.facts.plain_view(value), editor.facts[value].shape
    if view is None or shape is None:
        raise Declined("the rank of its updates is not known before the model runs")
    if len(shape) != len(slicing.grid):
        raise Declined("its shapes do not fit, so the node cannot run")
    return View.of(Tensor(value, shape)) if isinstance(view.source, Computed) else editor.facts.current(view)


def _oriented(editor: Editor, node: ir.Node) -> tuple[ir.Value, list[int], list[ir.Node]]:
    """The data from before any transposes that the followers undo."""
    assert node.inputs[0] is not None
    for data, order in untransposed(editor.facts, node.inputs[0]):
        if (followers := transposes_after(editor.context, node, order, past_scatters=True)) is not None:
            return data, order, followers
    raise AssertionError("the data as it stands always fits")


def rewrite(editor: Editor, node: ir.Node) -> Plan:
    facts, given_updates = editor.facts, node.inputs[2]
    assert given_updates is not None
    decline_unless_worthwhile(facts, node)
    reduction, element = facts.attribute(node, "reduction", "none"), facts[node.inputs[0]].type
    if reduction != "none" and reduction not in _REDUCTIONS:
        raise Declined(f"its reduction {reduction!r} is unknown")
    slicing = slicing_of(facts, node)
    updates = _updates_view(editor, slicing, given_updates)
    if (one_hot := _as_one_hot(editor, node, slicing, updates, reduction)) is not None:
        return one_hot
    if slicing.batched:
        raise Declined("its index changes from row to row, so it writes no whole slices")

    require_sizes(editor, slicing)
    data, order, followers = _oriented(editor, node)
    plan = Plan("IndexCopy", element, [data, flat_index(editor, slicing)], {"dim": order.index(slicing.dim)}, followers)
    plan.checks.append((slicing.index, slicing.data[slicing.dim]))
    if order != sorted(order):
        plan.old_output = partial(reordered, shape=slicing.data, order=order)
    if any(each.op_type in SCATTERS for each in followers):
        # The next scatter will see through this Transpose, and undo it with the last one.
        plan.followers, plan.epilogue = [], partial(editor.transpose, perm=np.argsort(order).tolist())

    _require_grid_shape(editor, slicing, updates)
    if reduction == "none" and (value := level_of(editor, given_updates)) is not None:
        plan.op, plan.inputs = "IndexFill", [*plan.inputs, as_value(editor, value)]
        return plan
    if reduction != "none":
        plan.op, plan.attributes = "IndexReduce", {**plan.attributes, "reduction": reduction}
        if message_passing.fuse(editor, node, plan, slicing, updates, order):
            return plan
    plan.inputs.append(_source(editor, slicing, updates, order, element))
    return plan
