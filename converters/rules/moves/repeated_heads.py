"""Grouped-query attention copies each head of keys and values for a group of queries. A product can share it."""

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region, standard_match
from ascend_onnx.converters.rules.moves.axes import RESHAPES, Place
from ascend_onnx.converters.rules.moves.cone import Planner, Rows
from ascend_onnx.converters.rules.moves.narrowing import Narrowing
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static, product

_LEAST_STATIC_COPY = 1 << 16  # in elements
_MOST_STEPS = 8


def _expand_before(facts: Facts, value: ir.Value | None) -> ir.Node | None:
    for _ in range(_MOST_STEPS):
        if (
            node := facts.maker(value, "Expand", "Transpose", "Mul", "Div", *RESHAPES)
        ) is None or node.op_type == "Expand":
            return node
        value = next((each for each in node.inputs if not facts[each].fixed), None)
    return None


def match(context: Context, node: ir.Node) -> Match | None:
    """The queries of a group become more rows of one product. One row and several round differently."""
    facts, planner = context.facts, Planner.of(context)
    queries, keys = node.inputs
    if queries is None or keys is None or (expand := _expand_before(facts, keys)) is None or expand.inputs[0] is None:
        return None
    values = (queries, keys, expand.inputs[0], expand.outputs[0])
    left, right, few, many = (planner.sizes.shape(each) or () for each in values)
    if (len(left), len(right), len(few), len(many)) != (4, 4, 5, 5) or left[:2] != right[:2]:
        return None
    heads, group = many[1:3]
    if not is_static(group) or group < 2 or few != (*many[:2], 1, *many[3:]) or product([heads, group]) != right[1]:
        return None
    is_small = (facts[keys].static_size or _LEAST_STATIC_COPY) < _LEAST_STATIC_COPY
    if (
        is_small
        or keys.graph is not node.graph
        or not planner.is_movable(expand, node.graph)
        or not planner.sizes.can_do_without(node)
    ):
        return None
    cone = planner.cone(keys, Rows(Place(1, outer=heads)), group, takers=[(node, 1)], stops=[expand])
    if {source[1:] for source in cone.sources} != {(expand.outputs[0], Rows(Place(2)))}:
        return None
    source = expand.inputs[0]

    def write(editor: Editor) -> ir.Value:
        narrowing = Narrowing(editor, cone)
        for symbol in (*planner.sizes.born_at(expand), *planner.sizes.born_at(node)):
            editor.substitute(symbol, narrowing.computable(symbol))
        batch, _, rows, depth = narrowing.shape(queries)
        stacked = editor.reshape(
            queries, editor.shape((batch, narrowing.computable(heads), product([group, rows]), depth))
        )
        result = editor.op("MatMul", stacked, narrowing.write(1, lambda *_: source))
        return editor.reshape(result, editor.shape(narrowing.shape(node.outputs[0])))

    return standard_match(Region(node, (*cone.nodes, expand)), "MatMul", write, reorders=True)
