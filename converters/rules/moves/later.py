"""A gather that makes more rows than it reads moves down the graph: the layers after it run on the table instead."""

import heapq

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region, standard_match
from ascend_onnx.converters.rules.moves import extra_rows
from ascend_onnx.converters.rules.moves.axes import PRODUCTS, RESHAPES, Place, has_its_matrix_at_hand, is_weight
from ascend_onnx.converters.rules.moves.cone import Planner, Rows
from ascend_onnx.converters.rules.moves.narrowing import Narrowing, is_narrowed, name_as_narrowed
from ascend_onnx.converters.rules.moves.picks import Pick, pick_of
from ascend_onnx.converters.rules.readings.counts import at_most
from ascend_onnx.graph.analysis.facts import read
from ascend_onnx.graph.analysis.sizes import AxisOf, is_static, tidy
from ascend_onnx.ops.domain.definition import Size
from ascend_onnx.ops.element_types import FLOAT, Array

# A row must take this many products for each number that it gives, or gathering that number costs more than it saves.
_LEAST_DEPTH = 32
_LEAST_STATIC_SAVING = 1 << 20  # in products


def _has_fixed_sizes(context: Context, pick: Pick) -> bool:
    return is_static(pick.count) and is_static((context.facts[pick.data].shape or ())[pick.axis])


def _may_repeat_rows(context: Context, pick: Pick) -> bool:
    length = (context.facts[pick.data].shape or ())[pick.axis]
    if (
        pick.batch is not None
        or len(pick.shape) != 1
        or is_narrowed(pick.node.outputs[0])
        or pick.node.op_type == "Slice"
    ):
        return False
    if is_static(pick.count):
        return bool(is_static(length) and length > 1 and 2 * pick.count >= 3 * length)
    symbols, count = context.facts.symbols, at_most(context.facts, pick.count)
    has_no_fewer = symbols.nonnegative(tidy(symbols.nominal(length) - symbols.nominal(count)))
    # A stored vocabulary has more rows than are looked up.
    return not has_no_fewer and not context.facts[pick.data].fixed


def _last_layer(context: Context, planner: Planner, pick: Pick, length: Size) -> tuple[ir.Value, int] | None:
    """The last value that depends on the gathered rows alone, and is all that is needed of them. And its axis."""
    axes, unread, best = {pick.node.outputs[0]: pick.axis}, 0, None
    pending: list[tuple[int, ir.Node]] = []
    value, has_product = pick.node.outputs[0], False
    while not value.is_graph_output() and all(planner.is_movable(node, pick.node.graph) for node, _ in value.uses()):
        unread += len(value.uses())
        for reader in {use.node for use in value.uses()} - {node for _, node in pending}:
            heapq.heappush(pending, (planner.order[reader], reader))
        if not pending or (node := heapq.heappop(pending)[1]).op_type in RESHAPES or len(node.outputs) != 1:
            break
        value = node.outputs[0]
        wanted = [Rows(Place(axes[each])) if each in axes else None for each in node.inputs]
        rank = len(context.facts[value].shape or ())
        axis = next((each for each in range(rank) if planner.reads(node, Rows(Place(each)), length) == wanted), None)
        if (
            axis is None
            or node.op_type == "Sqrt"
            or (node.op_type in PRODUCTS and (axis == rank - 1 or not _is_deep(planner, node)))
        ):
            break
        axes[value], has_product = axis, has_product or node.op_type in PRODUCTS
        unread -= sum(map(bool, wanted))
        if has_product and not unread and not any((value, use.node) in context.fusions.joints for use in value.uses()):
            best = value, axis
    return best


def _is_deep(planner: Planner, product: ir.Node) -> bool:
    depth = (planner.sizes.shape(product.inputs[0]) or (0,))[-1]
    return bool(is_static(depth) and depth >= _LEAST_DEPTH)


def _is_too_small(planner: Planner, nodes: list[ir.Node]) -> bool:
    shapes = [(planner.facts[each.outputs[0]].static_size, planner.sizes.shape(each.inputs[0]) or ()) for each in nodes]
    return (
        all(size is not None for size, _ in shapes)
        and sum((size or 0) * shape[-1] for size, shape in shapes) < _LEAST_STATIC_SAVING
    )


def match_layers(context: Context, pick: Pick) -> Match | None:
    if not _may_repeat_rows(context, pick):
        return None
    planner, gathered = Planner.of(context), pick.node.outputs[0]
    length = (planner.sizes.shape(gathered) or ())[pick.axis]
    if (found := _last_layer(context, planner, pick, length)) is None or pick.node in context.fusions.reasons:
        return None
    cone = planner.cone(found[0], Rows(Place(found[1])), length, takers=None, stops=[pick.node])
    if {value for _, value, _ in cone.sources} != {gathered} or _is_too_small(planner, cone.products):
        return None

    is_fixed = _has_fixed_sizes(context, pick)
    if not is_fixed and not (context.may_branch(pick.node) and all(map(has_its_matrix_at_hand, cone.products))):
        return None

    def write(editor: Editor) -> ir.Value:
        narrowing, index = Narrowing(editor, cone), editor.guarded(pick.positions(editor))

        def layers_on(rows: ir.Value) -> ir.Value:
            return narrowing.write(editor.size_of_axis(rows, pick.axis), lambda *_: rows)

        def on_the_table() -> ir.Value:
            return editor.op("Gather", layers_on(pick.data), index, axis=found[1])

        def as_exported() -> ir.Value:
            return layers_on(editor.op("Gather", pick.data, index, axis=pick.axis))

        if is_fixed:
            return on_the_table()
        rows, count = editor.size(editor.size_of_axis(pick.data, pick.axis)), editor.op("Shape", index)
        # A table of one row would take another kernel than the original's many.
        has_fewer = editor.op("And", editor.op("Less", rows, count), editor.op("Less", 1, rows))
        return editor.branch(has_fewer, on_the_table, as_exported)

    return standard_match(Region(pick.node, followers=tuple(reversed(cone.nodes))), "Gather", write)


def _gathered_part(context: Context, value: ir.Value | None, reader: ir.Node) -> Pick | None:
    maker, planner = None if value is None else value.producer(), Planner.of(context)
    if maker is None or not planner.is_movable(maker, reader.graph) or (pick := pick_of(context, maker)) is None:
        return None
    width = (context.facts[value].shape or ())[-1]
    return pick if pick.axis == 0 and width >= _LEAST_DEPTH and _may_repeat_rows(context, pick) else None


def _gathered_product(editor: Editor, pick: Pick, matrix: Array) -> ir.Value:
    """`table[index] @ matrix`, on the fewer rows. With no If, the gather can still be fused with the nodes after it."""
    table, after = pick.data, editor.guarded(pick.positions(editor))
    if not _has_fixed_sizes(editor.context, pick):
        before, after = extra_rows.picked_or_all(editor, after, editor.size(editor.size_of_axis(table, 0)))
        table = editor.op("Gather", table, before, axis=0)
        name_as_narrowed(editor, table, pick.node.outputs[0], 0)
    return editor.op("Gather", editor.op("MatMul", table, matrix), after, axis=0)


def match_joined(context: Context, product: ir.Node) -> Match | None:
    """`cat([x[i], x[j], e]) @ W` as `(x @ W0)[i] + (x @ W1)[j] + e @ W2`, which reorders the sum."""
    facts, planner = context.facts, Planner.of(context)
    joined, matrix, *bias = product.inputs
    concat, stored = facts.maker(joined, "Concat"), facts[matrix].stored
    if (
        joined is None
        or concat is None
        or stored is None
        or not is_weight(facts, matrix)
        or facts[joined].type != FLOAT
    ):
        return None
    is_plain = (facts.attribute(product, "transA", 0), facts.attribute(product, "alpha", 1.0)) == (0, 1)
    if not is_plain or not planner.is_movable(concat, product.graph) or context.sole_reader(joined) is not product:
        return None
    shapes = [facts[each].shape or () for each in (*concat.inputs, matrix)]
    if facts.attribute(concat, "axis") not in (1, -1) or not all(
        len(each) == 2 and is_static(each[1]) for each in shapes
    ):
        return None
    picks = [_gathered_part(context, each, product) for each in concat.inputs]
    if not any(picks) or _is_too_small(planner, [product]) or (weights := read(stored)) is None:
        return None
    weights = weights.T if facts.attribute(product, "transB", 0) else weights
    widths = [shape[1] for shape in shapes[:-1]]
    if sum(widths) != len(weights) or not all(facts.symbols.agree(each[0], shapes[0][0]) for each in shapes[:-1]):
        return None
    blocks = np.split(weights, np.cumsum(widths)[:-1])

    def write(editor: Editor) -> ir.Value:
        editor.require_equal(*((shapes[0][0], shape[0]) for shape in shapes[1:-1]))
        rows = (facts[joined].shape or ())[0]
        if facts.symbols.origins.get(rows) == AxisOf(joined, 0):
            editor.substitute(rows, shapes[0][0])  # or later layers would keep the Concat alive for its size
        terms = []
        for pick, block in zip(picks, blocks, strict=True):
            if pick is not None:
                terms.append(_gathered_product(editor, pick, block))
        rest = [at for at, pick in enumerate(picks) if pick is None]
        offset, beta = next(iter(bias), None), facts.attribute(product, "beta", 1.0)
        if rest:
            parts = [value for at, value in enumerate(concat.inputs) if at in rest and value]
            own = parts[0] if len(parts) == 1 else editor.op("Concat", *parts, axis=1)
            block = np.concatenate([blocks[at] for at in rest])
            terms.append(
                editor.op("MatMul", own, block) if offset is None else editor.op("Gemm", own, block, offset, beta=beta)
            )
        elif offset is not None:
            terms.append(offset if beta == 1 else editor.op("Mul", offset, np.array(beta, np.float32)))
        total, *others = terms
        for term in others:
            total = editor.op("Add", total, term)
        return total

    gathers = [each.node for each in picks if each and context.sole_reader(each.node.outputs[0]) is concat]
    return standard_match(Region(product, (concat, *dict.fromkeys(gathers))), "Gather", write, reorders=True)
