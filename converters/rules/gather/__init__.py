"""To GatherV2: Gather on an inner axis, GatherElements with a repeated index, GatherND with batch coordinates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined, Plain
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region
from ascend_onnx.converters.rules.readings.slicing import Slicing
from ascend_onnx.converters.rules.readings.steps import RESHAPES, steps_of
from ascend_onnx.converters.rules.readings.transposes import reordered, transposes_after, untransposed
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static, product
from ascend_onnx.graph.analysis.views import Iota
from ascend_onnx.ops.domain.definition import Spelling
from ascend_onnx.ops.element_types import DTYPES

# Up to this size, onnxruntime spends longer on finding a slice than on copying it.
_NARROW_SLICE_BYTES = 32
# With fewer picks, the call of a kernel of ours costs more than it saves.
_LEAST_PICKS = 256


@dataclass(frozen=True, kw_only=True)
class _Gather(Match):
    slicing: Slicing
    saves_a_transpose: bool
    why_not_fused: Callable[[], str]

    def check_gain(self, facts: Facts) -> None:
        slicing, node = self.slicing, self.slicing.node
        data, indices = node.inputs[:2]
        assert data is not None and indices is not None
        if self.saves_a_transpose or node.op_type == "GatherElements" or slicing.batched:
            return
        if facts[indices].static_size in (0, 1):
            raise Declined("it takes a single slice, and no work before it is needed for the other slices alone")
        is_prefix = isinstance(slicing.index.source, Iota) and slicing.index.source.is_plain
        if node.op_type == "Gather" and (is_prefix or facts.is_a(indices.producer(), "Range")):
            raise Declined("it takes a range, which onnxruntime turns into a Slice")
        if slicing.dim == 0:
            inner, dtype = product(slicing.data[1:]), DTYPES.get(facts[data].type or 0)
            is_narrow = dtype is not None and is_static(inner) and inner * dtype.itemsize <= _NARROW_SLICE_BYTES
            is_computed = data.producer() is not None and not facts[data].fixed
            if not is_computed and not (is_narrow and facts[data].fixed):
                plain = "it is a plain embedding look-up of wide rows, and our kernel would copy the same bytes"
                raise Plain(plain + self.why_not_fused())
            are_few = (facts[indices].static_size or _LEAST_PICKS) < _LEAST_PICKS
            if are_few and not (is_computed and is_narrow):
                raise Plain("it looks up so few rows that a call of our kernel would take longer")


def _why_not_fused(context: Context, gather: ir.Node) -> str:
    """The end of a sentence, which names the reader that no region may take. Empty if there is none."""
    reader = context.only_reader(gather.outputs[0])
    while reader is not None and context.facts.is_a(reader, *RESHAPES):
        reader = context.only_reader(reader.outputs[0])
    try:
        if reader is not None and reader.domain == "":
            steps_of(context, reader)
    except Declined as reason:
        assert reader is not None
        return f". The {reader.op_type} {structure.label(reader)!r} after it is not fused with it: {reason}"
    return ""


def _from(context: Context, slicing: Slicing, data: ir.Value, data_order: list[int]) -> Match | None:
    """The gather from `data`, whose axes are the node's data axes `data_order`; None if that order cannot work."""
    axis = data_order.index(slicing.dim)
    batch_dims = max((data_order.index(each) + 1 for each in slicing.batched), default=0)
    order = slicing.grid_order(data_order, slicing.picks)
    followers = transposes_after(context, slicing.node, order)
    if batch_dims > axis or followers is None:
        return None
    batch = [along if along in slicing.index.varying else None for along in order[:batch_dims]]
    shared = any(along is None and slicing.data[each] != 1 for along, each in zip(batch, data_order, strict=False))

    def inputs(editor: Editor) -> list[ir.Value]:
        editor.require_equal(*slicing.must_equal)
        if not shared:  # the kernel then compares the batch sizes itself
            for each in slicing.batched:
                editor.equalities.give(slicing.data[each], editor.built_size(slicing.index, slicing.whole[each] or 0))
        return [data, editor.indices(slicing.index.arranged([*batch, *slicing.picks]))]

    places, spelling = {"axis": axis, "batch_dims": batch_dims}, Spelling.SLICES
    if 0 in slicing.data:
        spelling = Spelling.GENERAL
    elif batch_dims and axis == len(data_order) - 1 and len(slicing.picks) == 1:
        # Counted from the end, these tell the function body that GatherElements will do.
        places = dict.fromkeys(places, -1)
        spelling = Spelling.ELEMENTS if batch_dims == axis and not shared else spelling

    return _Gather(
        Region(slicing.node, followers=followers),
        "GatherV2",
        context.facts[data].type,
        inputs,
        {**places, "broadcast_batch": int(shared), "strict": 1, "spelling": int(spelling)},
        checks=(slicing.check,),
        old_output=partial(reordered, shape=slicing.grid, order=order) if followers else None,
        slicing=slicing,
        why_not_fused=partial(_why_not_fused, context, slicing.node),
        saves_a_transpose=data_order != sorted(data_order) or any(each.op_type != "Identity" for each in followers),
    )


def match(context: Context, slicing: Slicing) -> Match:
    data = slicing.node.inputs[0]
    assert data is not None
    for source, data_order in untransposed(context.facts, data):
        if (found := _from(context, slicing, source, data_order)) is not None:
            return found
    if any(axis > slicing.dim for axis in slicing.batched):
        raise Declined("its index changes from element to element within a slice, so it moves no whole slices")
    raise Declined("its output's axes are not in the order of its data's")
