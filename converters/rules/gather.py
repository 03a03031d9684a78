"""To GatherV2: Gather on an inner axis, GatherElements with a repeated index, GatherND with batch coordinates."""

from functools import partial

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Declined, element_readers
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.emit import Plan, decline_unless_worthwhile
from ascend_onnx.converters.rules import padded_lookup
from ascend_onnx.converters.rules.readings.slicing import (
    Slicing,
    reordered,
    require_sizes,
    slicing_of,
    transposes_after,
    untransposed,
)
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static, product
from ascend_onnx.graph.analysis.views import Iota
from ascend_onnx.ops.element_types import DTYPES

# Up to this size, onnxruntime spends longer on finding a slice than on copying it.
_NARROW_SLICE_BYTES = 32


def _decline_what_onnxruntime_does_well(facts: Facts, node: ir.Node, slicing: Slicing) -> None:
    """For a node that has nothing around it to absorb."""
    data, indices = node.inputs[:2]
    assert data is not None and indices is not None
    if node.op_type == "GatherElements" or slicing.batched:
        return
    if facts[indices].static_size in (0, 1):
        raise Declined("it takes a single slice, which onnxruntime does well and fuses with its neighbours")
    if node.op_type == "Gather" and (isinstance(slicing.index.source, Iota) or facts.is_a(indices.producer(), "Range")):
        raise Declined("it takes a range, which onnxruntime turns into a Slice")
    if slicing.dim == 0:
        inner, dtype = product(slicing.data[1:]), DTYPES.get(facts[data].type or 0)
        narrow = dtype is not None and is_static(inner) and inner * dtype.itemsize <= _NARROW_SLICE_BYTES
        computed = data.producer() is not None and not facts[data].fixed
        if not (narrow and computed):
            raise Declined("it is a plain embedding look-up, which onnxruntime does at full speed and may fuse")


def _plan(editor: Editor, node: ir.Node, slicing: Slicing, data: ir.Value, data_order: list[int]) -> Plan | None:
    """The gather from `data`, whose axes are the node's data axes `data_order`; None if that order cannot work."""
    axis = data_order.index(slicing.dim)
    batch_dims = max((data_order.index(each) + 1 for each in slicing.batched), default=0)
    order = slicing.grid_order(data_order, slicing.picks)
    followers = transposes_after(editor.context, node, order)
    if batch_dims > axis or followers is None:
        return None
    if data_order == sorted(data_order) and all(each.op_type == "Identity" for each in followers):
        _decline_what_onnxruntime_does_well(editor.facts, node, slicing)

    batch = [along if along in slicing.index.varying else None for along in order[:batch_dims]]
    shared = any(along is None and slicing.data[each] != 1 for along, each in zip(batch, data_order, strict=False))
    require_sizes(editor, slicing)
    if not shared:  # the kernel then compares the batch sizes itself
        for each in slicing.batched:
            editor.equalities.give(slicing.data[each], editor.built_size(slicing.index, slicing.whole[each] or 0))
    return Plan(
        "GatherV2",
        editor.facts[data].type,
        [data, editor.indices(slicing.index.arranged([*batch, *slicing.picks]))],
        {"axis": axis, "batch_dims": batch_dims, "broadcast_batch": int(shared), "strict": 1},
        followers,
        checks=[(slicing.index, slicing.data[slicing.dim])],
        old_output=partial(reordered, shape=slicing.grid, order=order) if followers else None,
    )


def _stands_between_quantization(facts: Facts, data: ir.Value, output: ir.Value) -> bool:
    producer = data.producer()
    if producer is None or producer.op_type != "DequantizeLinear":
        return False
    return any(reader.op_type == "QuantizeLinear" for reader in element_readers(facts, output))


def rewrite(editor: Editor, node: ir.Node) -> Plan:
    facts, data = editor.facts, node.inputs[0]
    assert data is not None
    decline_unless_worthwhile(facts, node)
    if _stands_between_quantization(facts, data, node.outputs[0]):
        raise Declined("onnxruntime fuses it with the quantization around it, and gathers the integers")
    slicing = slicing_of(facts, node)
    if (padded := padded_lookup.rewrite(editor, node, slicing)) is not None:
        return padded
    for source, data_order in untransposed(facts, data):
        if (plan := _plan(editor, node, slicing, source, data_order)) is not None:
            return plan
    if any(axis > slicing.dim for axis in slicing.batched):
        raise Declined("its index changes from element to element within a slice, so it moves no whole slices")
    raise Declined("its output's axes are not in the order of its data's")
