"""To IndexMatMul: a gather of matrices, and the products that read them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region
from ascend_onnx.converters.rules.indexed_product.matrices import (
    Use,
    matrices_of,
    numbers_of_matrices,
    permutation,
    readers_of,
    shape_of,
    use_by,
)
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.addressing import plain_gather_axis
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static, product
from ascend_onnx.ops.element_types import FLOAT

# Smaller slices are copied faster than they are sorted.
_LEAST_ELEMENTS = 256


class PickedMatrices(NamedTuple):
    gather: ir.Node
    uses: list[Use]


def _picks_along_the_first_axis(facts: Facts, node: ir.Node) -> bool:
    if node.op_type == "Gather":
        return plain_gather_axis(facts, node) == 0
    return facts.attribute(node, "batch_dims", 0) == 0 and (facts[node.inputs[1]].shape or ())[-1:] == (1,)


def _is_within_a_slice(facts: Facts, gather: ir.Node, operand: ir.Value) -> bool:
    """Whether each of the operand's matrices may come from one index. After an embedding, each of its rows does."""
    data, matrix = shape_of(facts, gather.inputs[0]), product((facts[operand].shape or ())[-2:])
    return len(data) > 2 or (is_static(matrix) and is_static(data[-1]) and matrix <= data[-1])


def products_of(context: Context, gather: ir.Node) -> PickedMatrices | None:
    facts, data = context.facts, context.facts[gather.inputs[0]].shape
    if data is None or len(data) < 2 or not _picks_along_the_first_axis(facts, gather):
        return None
    if is_static(elements := product(data[1:])) and elements < _LEAST_ELEMENTS:
        return None
    readers = list(readers_of(facts, gather))
    operands = (each.value for each in readers if facts.is_a(each.node, "MatMul", "Einsum"))
    if not any(len(facts[each].shape or ()) > 1 and _is_within_a_slice(facts, gather, each) for each in operands):
        return None
    return PickedMatrices(gather, [use_by(facts, gather, each) for each in readers])


def _is_fused_with(context: Context, value: ir.Value | None, reader: ir.Node | None) -> bool:
    return (value, reader) in context.fusions.joints


def _fused_elsewhere(use: Use) -> Declined:
    return Declined(
        "it copies the matrices that it picks, because onnxruntime may fuse the MatMul "
        f"{structure.label(use.product)!r} with its neighbours, and round differently"
    )


def _swaps_the_matrix_axes(facts: Facts, node: ir.Node) -> bool:
    order = permutation(facts, node) if node.op_type == "Transpose" else []
    return len(order) > 1 and order == [*range(len(order) - 2), len(order) - 1, len(order) - 2]


def _scaling(context: Context, use: Use) -> tuple[ir.Node, float] | None:
    """The Mul by a number that onnxruntime would fuse into the product. Declines if it would fuse more."""
    facts, result = context.facts, use.product.outputs[0]
    fused = [each.node for each in result.uses() if _is_fused_with(context, result, each.node)]
    # It makes a Gemm of a bias only where the right operand is one matrix.
    has_one_matrix = len(shape_of(facts, use.product.inputs[1])) <= 2
    if (
        not any(has_one_matrix or each.op_type != "Add" for each in fused)
        or (reader := context.only_reader(result)) is None
    ):
        return None
    factors = [each for each in reader.inputs if each is not result]
    if facts.is_a(reader, "Mul") and factors and facts[factors[0]].shape in ((), (1,)) and facts[result].type == FLOAT:
        scale, scaled = facts.scalar(factors[0]), reader.outputs[0]
        goes_on = any(
            _is_fused_with(context, scaled, each.node) and each.node.op_type != "Add" for each in scaled.uses()
        )
        if scale is not None and np.isfinite(scale) and not goes_on:
            return reader, float(scale)
    raise _fused_elsewhere(use)


def _may_be_folded(facts: Facts, value: ir.Value) -> bool:
    """Whether it is constant, if only once onnxruntime has inlined a call of its function."""
    if not facts.parameters:
        return facts[value].fixed
    pending, seen = [value], {value}
    while pending:
        each = pending.pop()
        if facts[each].fixed or each in facts.parameters:
            continue
        if (node := each.producer()) is None:
            return False
        sources = set(structure.values_read_by(node)) - seen
        seen |= sources
        pending += sources
    return True


def _match_use(context: Context, gather: ir.Node, use: Use, *, reorders: bool) -> Match:
    facts, (weights, indices) = context.facts, gather.inputs
    picked, x = use.product.inputs if use.on_left else use.product.inputs[::-1]
    assert weights is not None and indices is not None and x is not None
    if _may_be_folded(facts, gather.outputs[0]):
        raise Declined("a caller of its function fixes the matrices, which onnxruntime then lays out in advance")
    if _may_be_folded(facts, x):
        raise Declined("it picks matrices for a product with a constant, which onnxruntime lays out in advance")
    transposed = bool(use.between) and _swaps_the_matrix_axes(facts, use.between[-1])
    repeats_fusion = transposed and facts[x].type == FLOAT
    if repeats_fusion and use.on_left and len(shape_of(facts, x)) == 1:
        raise _fused_elsewhere(use)  # its fused kernel gets a vector wrong, and ours would not repeat that
    if any(_is_fused_with(context, each, use.product) for each in ([x] if repeats_fusion else [x, picked])):
        raise _fused_elsewhere(use)
    rank = len(shape_of(facts, picked))
    matrices = matrices_of(facts, gather, use.between[:-1] if transposed else use.between)
    if matrices.transposes_weights and not facts[weights].fixed:
        raise Declined(
            "it picks matrices that are then transposed and reshaped, and that would be done to all its data"
        )
    scaling = _scaling(context, use)

    def inputs(editor: Editor) -> list[ir.Value]:
        stack, numbers = weights, editor.squeeze(indices, [-1]) if gather.op_type == "GatherND" else indices
        if matrices.per_index > 1:
            numbers = numbers_of_matrices(editor, weights, numbers, matrices.per_index)
        for change in matrices.index_changes:
            numbers = change(editor, numbers)
        for change in matrices.weight_changes:
            stack = change(editor, stack)
        # onnxruntime's optimiser folds this node, which tells the kernel that it would also have fused the others.
        folded = [editor.op("Neg", np.ones((), np.float32))] if transposed or scaling else []
        return [stack, numbers, x, *folded]

    followers = (*use.between, use.product, *(scaling or ())[:1])
    attributes = {
        "on_left": int(use.on_left),
        "transposed_rank": rank if transposed else 0,
        "scale": scaling[1] if scaling else 1.0,
        "reorder": int(reorders),
    }
    region = Region(gather, followers=followers)
    return Match(region, "IndexMatMul", facts[weights].type, inputs, attributes, reorders=reorders, repeats_fusion=True)


def match(context: Context, picked: PickedMatrices, *, reorders: bool = False) -> Match:
    first, *others = (_match_use(context, picked.gather, use, reorders=reorders) for use in picked.uses)
    for each in others:
        context.permit(each.op, each.element, each.attributes)
        if reason := next(filter(None, map(context.kept.get, each.region.nodes)), None):
            raise Declined(reason)
    return replace(first, then=tuple(others))


def match_joined(context: Context, picked: PickedMatrices) -> Match | None:
    """One product for each matrix that is picked, however often. A single index has nothing to join."""
    return None if context.facts[picked.gather.inputs[1]].static_size == 1 else match(context, picked, reorders=True)
