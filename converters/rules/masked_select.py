"""To MaskedSelect: a gather at the coordinates of a mask, and the NonZero of a vector."""

from functools import partial

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined, element_readers
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region
from ascend_onnx.converters.rules.readings.masks import Mask, Masking
from ascend_onnx.converters.rules.readings.transposes import reordered, transposes_after, untransposed
from ascend_onnx.converters.rules.readings.writes import suits_shortcuts
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.ops.domain.definition import Spelling
from ascend_onnx.ops.element_types import INT64

# NonZero lists a shorter vector in the time that the call of a kernel of ours takes.
_LEAST_FLAGS = 256


def _from(context: Context, masking: Masking, data: ir.Value, data_order: list[int]) -> Match | None:
    """From `data`, whose axes are the node's data axes `data_order`; None if that order cannot work."""
    node, first, rank = masking.node, masking.axis, masking.rank
    axis, shape = data_order.index(first), context.facts[data].shape or ()
    if data_order[axis : axis + rank] != list(range(first, first + rank)):
        return None
    order = [each if each <= first else each - rank + 1 for each in data_order if not first < each < first + rank]
    if (followers := transposes_after(context, node, order)) is None:
        return None
    spelling = Spelling.ELEMENTS if rank == 1 else Spelling.SLICES if axis == 0 else Spelling.GENERAL
    return Match(
        Region(node, followers=followers),
        "MaskedSelect",
        context.facts[data].type,
        lambda editor: [data, masking.mask.flags(editor, rank)],
        {"axis": axis, "spelling": int(spelling if suits_shortcuts(context, node, shape) else Spelling.GENERAL)},
        old_output=partial(reordered, shape=context.facts[node.outputs[0]].shape or (), order=order)
        if followers
        else None,
    )


def match(context: Context, masking: Masking) -> Match | None:
    data = masking.node.inputs[0]
    assert data is not None
    return next(filter(None, (_from(context, masking, *each) for each in untransposed(context.facts, data))), None)


def match_positions(context: Context, node: ir.Node) -> Match:
    """A NonZero that no gather or scatter has taken in. For a vector, it selects from a range."""
    facts, mask = context.facts, Mask.of(context.facts, node.inputs[0])
    if mask is None:
        raise Declined("its input has no known rank or type, or is a scalar or float16")
    if mask.view.uniform:
        raise Declined("its input has one value throughout, so it only counts")
    if len(mask.view.shape) > 1:
        is_read = node.outputs[0].is_graph_output() or any(element_readers(facts, node.outputs[0]))
        raise Declined("the model needs the coordinates themselves" if is_read else "the model needs their number")
    (length,) = mask.view.shape
    if is_static(length) and length < _LEAST_FLAGS:
        raise Declined("its input is so short that onnxruntime lists it as fast")

    def inputs(editor: Editor) -> list[ir.Value]:
        flags = mask.flags(editor, 1)
        return [editor.unsqueeze(editor.count_up(editor.op("Shape", flags)), [0]), flags]

    return Match(Region(node), "MaskedSelect", INT64, inputs, {"axis": 1, "spelling": int(Spelling.ELEMENTS)})
