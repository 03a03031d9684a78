"""A pick of a few rows moves up the graph, so that the other rows are never computed."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region, standard_match
from ascend_onnx.converters.rules.moves import extra_rows
from ascend_onnx.converters.rules.moves.axes import Place, has_its_matrix_at_hand, is_weight
from ascend_onnx.converters.rules.moves.cone import Cone, Planner, Rows
from ascend_onnx.converters.rules.moves.narrowing import Narrowing, is_narrowed, name_as_narrowed
from ascend_onnx.converters.rules.moves.picks import FEW_ROWS, Pick, pick_of
from ascend_onnx.converters.rules.moves.sizes import typical_count
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.ops.domain.definition import Size
from ascend_onnx.ops.element_types import DTYPES, Array

# About 15 microseconds, which is what the nodes for sizes and checks take.
_LEAST_SAVING = 50_000
_COST_OF_A_SLICE = 10  # for onnxruntime's Gather to find it
# With 64 columns or fewer, onnxruntime may sum a product in longer blocks.
_LEAST_COLUMNS = 128
_VOCABULARY = 8192  # a run seldom looks up more rows than a table of this many has
_MOST_TAKERS = 64


@dataclass(frozen=True)
class _Move:
    """The `picks` are all that read the cone's root. If there are several, their positions are constant."""

    picks: list[Pick]
    cone: Cone
    picks_columns: bool  # of a matrix product's weights
    keeps_its_tail: bool  # for the sake of a Sqrt

    @property
    def listed(self) -> Array | None:
        lists = [each.listed for each in self.picks if each.listed is not None]
        return np.concatenate(lists) if lists else None

    @property
    def count(self) -> Size:
        return self.picks[0].count if self.listed is None else len(self.listed)

    @property
    def static_rows(self) -> int | None:
        """How many rows are computed, if that is known. `extra_rows` says why a product needs two."""
        if self.keeps_its_tail:
            return None
        if not is_static(self.count) or (self.cone.products and not is_static(self.cone.length)):
            return None
        return int(max(self.count, _LEAST_COLUMNS if self.picks_columns else 2) if self.cone.products else self.count)

    @property
    def index_axis(self) -> int:
        """The one along which the positions list the rows."""
        return int(self.picks[0].batch is not None)

    @property
    def dequantizes(self) -> bool:
        """Then a Gather must come last. onnxruntime would move a DequantizeLinear past a Reshape, and fuse it there."""
        return any(node.op_type == "DequantizeLinear" for node in self.cone.nodes)

    @property
    def is_padded(self) -> bool:
        return bool(self.cone.products) and not self.keeps_its_tail and self.static_rows != self.count


def _weight_columns(editor: Editor, value: ir.Value, axis: int, positions: Array) -> ir.Value:
    """As a constant, because onnxruntime multiplies by any other matrix in blocks of another length."""
    tensor = editor.facts[value].stored
    assert tensor is not None
    try:
        whole = np.asarray(tensor.numpy(), DTYPES[int(tensor.dtype)]).reshape(tensor.shape.numpy())
        return editor.constant(whole.take(positions, axis))
    except (ValueError, TypeError, OSError, IndexError):
        raise Declined("its weights cannot be read, or its index is out of range") from None


def _narrowed_root(editor: Editor, move: _Move) -> ir.Value:
    narrowing = Narrowing(editor, move.cone)
    positions = move.picks[0].positions(editor)
    if (listed := move.listed) is not None:
        positions = editor.constant(listed)
    axis, length, places = move.index_axis, narrowing.computable(move.cone.length), None
    if move.keeps_its_tail:
        positions, places = extra_rows.with_the_same_tail(editor, positions, axis, move.count, length)
    elif move.dequantizes and move.static_rows is None and not axis and typical_count([length]) < _VOCABULARY:
        positions, places = extra_rows.picked_or_all(editor, positions, editor.size(length))
    elif move.dequantizes:
        places = editor.count_up(editor.size(editor.size_of_axis(positions, axis)))
    elif move.is_padded and move.static_rows is not None:
        positions = extra_rows.repeated_to(editor, positions, axis, move.count, move.static_rows)
    elif move.is_padded:
        positions = extra_rows.one_or_several(editor, positions, axis, move.count, length)
    narrowing.require_named_sizes()
    positions = editor.guarded(positions)
    count = move.static_rows
    if count is None:
        count = editor.size_of_axis(positions, axis)

    def narrow(value: ir.Value, rows: Rows) -> ir.Value:
        if listed is not None and move.picks_columns and is_weight(editor.facts, value) and not rows.place.is_folded:
            return _weight_columns(editor, value, rows.place.axis, np.resize(listed, count))
        return narrowing.gathered(value, rows, positions, count)

    root, rows = narrowing.write(count, narrow), move.cone.rows[move.cone.root]
    if places is None:
        return root
    rows = rows if move.keeps_its_tail else Rows(rows.place)
    picked = narrowing.gathered(move.cone.root, rows, places, move.count, instead=root)
    name_as_narrowed(editor, picked, move.cone.root, rows.place.axis)
    return picked


def _in_the_shape_of_its_index(editor: Editor, pick: Pick, rows: ir.Value) -> ir.Value:
    if not pick.shape:
        return editor.squeeze(rows, [pick.axis])
    shape = editor.op("Shape", rows)
    before, after = editor.part(shape, [0], [pick.axis]), editor.part(shape, [pick.axis + 1])
    return editor.reshape(rows, editor.join(before, editor.shape(pick.shape), after))


def _taken(editor: Editor, move: _Move, number: int, root: ir.Value) -> ir.Value:
    """One pick's own result, from the rows that have been computed."""
    pick, sizes = move.picks[number], Planner.of(editor.context).sizes
    if len(move.picks) == 1 and not move.is_padded:
        result = root if len(pick.shape) == 1 else _in_the_shape_of_its_index(editor, pick, root)
    else:
        first = sum(each.count for each in move.picks[:number])
        if is_static(pick.count):
            places = editor.constant(first + np.arange(pick.count).reshape(pick.shape))
        else:
            places = editor.reshape(editor.count_up(editor.size(pick.count)), editor.shape(pick.shape))
        if move.is_padded and move.static_rows is None and move.count != 1:  # one row may have to serve them all
            length = editor.scalar(editor.size(sizes.computable(move.cone.length, pick.node.graph)))
            places = editor.op("Mul", places, editor.int64(editor.differ(length, 1)))
        result = editor.op("Gather", root, places, axis=pick.axis)
    for axis, (start, end, stride) in pick.other_cuts:
        result = editor.op("Slice", result, [start], [end], [axis], [stride])
    return result


def _all_picks(context: Context, planner: Planner, first: Pick) -> list[Pick] | None:
    """None unless the data has no other readers than constant picks on the same axis."""
    readers = planner.element_readers(first.data)
    if first.data.is_graph_output() or len(readers) > _MOST_TAKERS:
        return None
    if len(readers) == 1:
        return [first]
    if any(at or not planner.is_movable(node, first.node.graph) for node, at in readers):
        return None
    nodes = sorted((node for node, _ in readers), key=planner.order.__getitem__)
    if nodes[0] is not first.node or any(each in context.fusions.reasons for each in nodes):
        return None
    picks = [pick_of(context, node) for node in nodes]
    fitting = [
        each
        for each in picks
        if each and each.listed is not None and each.axis == first.axis and each.node.op_type in ("Gather", "Slice")
    ]
    return fitting if len(fitting) == len(picks) else None


def _column_products(cone: Cone, planner: Planner) -> list[ir.Node]:
    def last_axis(node: ir.Node) -> int:
        return len(planner.sizes.shape(node.outputs[0]) or ()) - 1

    return [node for node in cone.products if cone.rows[node.outputs[0]].place.axis == last_axis(node)]


def _plan(context: Context, planner: Planner, picks: list[Pick]) -> _Move:
    first = picks[0]
    length = (planner.sizes.shape(first.data) or ())[first.axis]
    rows = Rows(Place(first.axis), None if first.batch is None else Place(first.batch))
    takers = [(each.node, 0) for each in picks]
    cone = planner.cone(first.data, rows, length, takers)
    columns = _column_products(cone, planner)
    # In a function, a weight that the caller passes would stop being a constant.
    can_fold = first.listed is not None and is_static(length) and first.node.graph not in context.function_graphs
    if columns and not (
        can_fold and all(context.facts[each.inputs[1]].fixed and has_its_matrix_at_hand(each) for each in columns)
    ):
        cone, columns = planner.cone(first.data, rows, length, takers, stops=columns), []
    if columns and (roots := planner.ragged_roots(cone)):
        cone = planner.cone(first.data, rows, length, takers, stops=roots)
        columns = _column_products(cone, planner)
    return _Move(picks, cone, picks_columns=bool(columns), keeps_its_tail=bool(planner.ragged_roots(cone)))


def _widens_a_table(context: Context, cone: Cone) -> bool:
    def width(value: ir.Value) -> int:
        return DTYPES[context.facts[value].type or 0].itemsize

    is_narrower = any(
        is_weight(context.facts, value) and width(value) < width(cone.root) for _, value, _ in cone.sources
    )
    return is_narrower and context.facts[cone.root].fixed and not cone.products


def _pays(context: Context, planner: Planner, move: _Move) -> bool:
    cone, bounds = move.cone, [each.most for each in move.picks]
    work, length = sum(map(planner.cost, cone.nodes)), typical_count([cone.length])
    most = None if None in bounds else move.static_rows or max(sum(filter(None, bounds)), 2)
    if not work:
        return False
    if context.facts[cone.root].fixed:
        # onnxruntime computes other constants once, while loading. A narrow table stays so, to save memory.
        return _widens_a_table(context, cone) and work >= _LEAST_SAVING and (most is None or most < length)
    if most is None or 0 in bounds or (not is_static(cone.length) and most > FEW_ROWS) or 4 * most > 3 * length:
        return False
    gathering, most = 0, most + extra_rows.MOST_FOR_A_TAIL * move.keeps_its_tail
    for _, value, rows in cone.sources:
        shape = planner.sizes.shape(value) or ()
        gathering += typical_count(shape) + _COST_OF_A_SLICE * typical_count(shape[: rows.place.axis + 1])
    return work - (work + gathering) * most // length >= _LEAST_SAVING


def match(context: Context, pick: Pick) -> Match | None:
    planner = Planner.of(context)
    if is_narrowed(pick.data, pick.axis) or not planner.is_movable(pick.data.producer(), pick.node.graph):
        return None
    if pick.node in context.fusions.reasons or (picks := _all_picks(context, planner, pick)) is None:
        return None
    move = _plan(context, planner, picks)
    if not move.cone.nodes or not _pays(context, planner, move):
        return None
    roots: list[ir.Value] = []

    def write(number: int, editor: Editor) -> ir.Value:
        if number == 0:
            roots[:] = [_narrowed_root(editor, move)]
        return _taken(editor, move, number, roots[0])

    others = [standard_match(Region(each.node), "Gather", partial(write, at)) for at, each in enumerate(picks) if at]
    first = standard_match(Region(pick.node, tuple(move.cone.nodes)), "Gather", partial(write, 0))
    return replace(first, then=tuple(others))
