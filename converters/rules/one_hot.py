"""To OneHot: the standard OneHot, and Equal against a range, with the Casts, Transposes and arithmetic that follow."""

from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine import float16
from ascend_onnx.converters.engine.context import Declined
from ascend_onnx.converters.engine.editor import INT64, Editor
from ascend_onnx.converters.engine.emit import Plan, decline_unless_worthwhile
from ascend_onnx.converters.rules import table_product
from ascend_onnx.graph.analysis.evaluate import EVALUATED, evaluate
from ascend_onnx.graph.analysis.facts import INTEGER_TYPES
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.graph.analysis.views import View
from ascend_onnx.ops.domain.definition import Size
from ascend_onnx.ops.element_types import DTYPES, INDEX_TYPES, Array

Level = Array | ir.Value  # the on or the off value: a constant, or a scalar of the run

# What may be repeated on two run-time scalars with the same result as on a whole tensor.
_EXACT_ON_SCALARS = ("Add", "Sub", "Mul", "Neg")


@dataclass(frozen=True)
class Hot:
    """A one-hot tensor. `index` is a view with its rank that repeats along `axis`; or, for an unknown rank, a value."""

    index: View | ir.Value
    axis: int
    classes: Size  # or a value
    on: Level
    off: Level
    wrap_negative: int = 0
    strict: int = 0
    first_class: int = 0


def level_of(editor: Editor, value: ir.Value | None) -> Level | None:
    """The one value that all of the tensor's elements have."""
    if (constant := editor.facts.scalar(value)) is not None:
        return constant
    view = editor.facts.view(value)
    return editor.tensor(view.arranged(()), editor.facts[value].type) if view is not None and view.uniform else None


def as_value(editor: Editor, level: Level) -> ir.Value:
    return level if isinstance(level, ir.Value) else editor.constant(level)


def _after(editor: Editor, reader: ir.Node, value: ir.Value, level: Level) -> Level | None:
    """What an element-wise reader makes of the elements that are `level`."""
    facts, result_type = editor.facts, editor.facts[reader.outputs[0]].type
    inputs = reader.inputs[:1] if reader.op_type == "CastLike" else reader.inputs
    operands = [level if each is value else level_of(editor, each) for each in inputs]
    known = [each for each in operands if each is not None]
    arrays = [each for each in known if isinstance(each, np.ndarray)]
    if len(known) < len(operands) or result_type not in DTYPES:
        return None
    if len(arrays) == len(known):
        return evaluate(reader.op_type, arrays, result_type)
    is_float = result_type in (ir.DataType.FLOAT, ir.DataType.DOUBLE)
    exact = reader.op_type in _EXACT_ON_SCALARS or (is_float and reader.op_type in ("Div", "Cast"))
    if not exact or float16.FLOAT16 in (result_type, facts[value].type):
        return None
    return editor.repeat_node(reader, [as_value(editor, each) for each in known])


def _absorb(editor: Editor, hot: Hot, reader: ir.Node, value: ir.Value) -> Hot | None:
    facts = editor.facts
    if reader.op_type == "Identity":
        return hot
    if reader.op_type == "Transpose" and isinstance(hot.index, View):
        perm = list(facts.attribute(reader, "perm", range(len(hot.index.shape))[::-1]))
        fits = sorted(perm) == list(range(len(hot.index.shape)))
        return replace(hot, index=hot.index.arranged(perm), axis=perm.index(hot.axis)) if fits else None
    if reader.op_type not in EVALUATED or not float16.can_absorb(editor.context, reader):
        return None
    others = [facts[each].shape for each in reader.inputs if each is not value]
    shape = facts[value].shape
    grows = any(each != () for each in others) if shape is None else facts[reader.outputs[0]].shape != shape
    if (grows and reader.op_type != "CastLike") or (reader.op_type == "CastLike" and reader.inputs[0] is not value):
        return None
    on, off = (_after(editor, reader, value, level) for level in (hot.on, hot.off))
    return None if on is None or off is None else replace(hot, on=on, off=off)


def _indices(editor: Editor, hot: Hot) -> ir.Value:
    if isinstance(hot.index, ir.Value):
        return hot.index
    view = hot.index.arranged([axis for axis in range(len(hot.index.shape)) if axis != hot.axis])
    return editor.op("Sub", editor.tensor(view, INT64), hot.first_class) if hot.first_class else editor.indices(view)


def plan_for(editor: Editor, node: ir.Node, hot: Hot) -> Plan:
    """OneHot in place of the node, which gives `hot`, and of every follower that leaves the result one-hot."""
    context, followers, value = editor.context, list[ir.Node](), node.outputs[0]
    while (reader := context.sole_reader(value)) is not None and (after := _absorb(editor, hot, reader, value)):
        hot, value = after, reader.outputs[0]
        followers.append(reader)
    attributes = {"wrap_negative": hot.wrap_negative, "strict": hot.strict}
    is_last = hot.axis == -1 or (isinstance(hot.index, View) and hot.axis == len(hot.index.shape) - 1)
    plain = all(isinstance(each, np.ndarray) and each == number for each, number in ((hot.on, 1), (hot.off, 0)))
    if reader is not None and is_last and plain and (lookup := table_product.rows_of(editor, reader, value)):
        inputs = [lookup.table, _indices(editor, hot)]
        element = editor.facts[value].type
        return Plan(
            "GatherV2", element, inputs, {"axis": 0, **attributes}, [*followers, reader], epilogue=lookup.finish
        )
    if isinstance(hot.classes, ir.Value):
        classes = hot.classes
    else:
        classes = editor.constant(hot.classes) if is_static(hot.classes) else editor.size(hot.classes)
    inputs = [_indices(editor, hot), classes, as_value(editor, hot.on), as_value(editor, hot.off)]
    return Plan(
        "OneHot", editor.facts[value].type, inputs, {"axis": -1 if is_last else hot.axis, **attributes}, followers
    )


def from_standard_op(editor: Editor, node: ir.Node) -> Plan:
    facts, (indices, depth, values) = editor.facts, node.inputs
    assert indices is not None and depth is not None and values is not None
    decline_unless_worthwhile(facts, node)
    if facts[indices].type not in INTEGER_TYPES - {ir.DataType.UINT64}:
        raise Declined("its indices are not known to be integers, and runtimes round other indices differently")
    shape, view, axis = facts[node.outputs[0]].shape, facts.view(indices), facts.attribute(node, "axis", -1)
    if facts[values].static_size != 2 or facts[depth].static_size != 1 or len(facts[depth].shape or ()) > 1:
        raise Declined("its depth is not known to be one number, or its values to be two")
    index: View | ir.Value = indices if facts[indices].type in INDEX_TYPES else editor.int64(indices)
    classes: Size = depth if facts[depth].type == INT64 else editor.int64(depth)
    if (
        view is not None
        and shape is not None
        and len(shape) == len(view.shape) + 1
        and -len(shape) <= axis < len(shape)
    ):
        axis %= len(shape)
        index = view.arranged([*range(axis), None, *range(axis, len(view.shape))])
        classes = shape[axis] if is_static(shape[axis]) else classes
    elif axis < -1 or view is not None:
        raise Declined("its axis is out of range, or counts from the end of a rank that is not known")
    if is_static(classes) and classes == 0:
        raise Declined("its depth is 0, so the node cannot run")
    pair = facts.array(facts.view(values), values)
    off, on = (
        editor.op("Gather", editor.flatten(values), at) if pair is None else np.resize(pair, 2)[at, ...]
        for at in (0, 1)
    )
    return plan_for(editor, node, Hot(index, axis, classes, on, off, wrap_negative=1))


def from_comparison(editor: Editor, node: ir.Node) -> Plan | None:
    facts, output = editor.facts, editor.facts[node.outputs[0]]
    element = facts[node.inputs[0]].type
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
        return plan_for(editor, node, Hot(index, axis, output.shape[axis], on, off, first_class=first))
    return None
