"""Relative positions: each query times a table's row for its distance to each key.

The export gathers a row for every pair. The table has few, so it is less work to multiply by all and then gather.
"""

import re

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region, standard_match
from ascend_onnx.converters.rules.moves.cone import Planner
from ascend_onnx.converters.rules.moves.narrowing import is_narrowed, name_as_narrowed
from ascend_onnx.graph.analysis.addressing import plain_gather_axis
from ascend_onnx.graph.analysis.facts import read
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.ops.element_types import FLOAT

# Such as bhld,lrd->bhlr.
_EQUATION = re.compile(
    r"(?P<batch>\w+)(?P<query>\w)(?P<depth>\w),(?P=query)(?P<key>\w)(?P=depth)->(?P=batch)(?P=query)(?P=key)"
)
# Up to this depth onnxruntime sums a product in one block, whatever its other sizes.
_ONE_BLOCK = 128
_LEAST_DEPTH = 16


def _gather_before(context: Context, value: ir.Value | None, reader: ir.Node) -> list[ir.Node]:
    """The Gather that gives the value to this reader alone, then a Cast that changes nothing, if there is one."""
    nodes: list[ir.Node] = []
    for op_types in (("Cast", "Gather"), ("Gather",)):
        node = context.facts.maker(value, *op_types)
        if node is None or value is None or value.is_graph_output() or [use.node for use in value.uses()] != [reader]:
            return []
        if context.facts[node.inputs[0]].type != FLOAT or not Planner.of(context).is_movable(node, reader.graph):
            return []
        nodes.insert(0, node)
        if node.op_type == "Gather":
            break
        value, reader = node.inputs[0], node
    return nodes


def match(context: Context, node: ir.Node) -> Match | None:
    facts, equation = context.facts, context.facts.attribute(node, "equation").replace(" ", "")
    if not _EQUATION.fullmatch(equation) or len(set(equation)) != equation.index(",") + 4 or len(node.inputs) != 2:
        return None
    queries, chain = node.inputs[0], _gather_before(context, node.inputs[1], node)
    if queries is None or not chain or plain_gather_axis(facts, chain[0]) != 0 or is_narrowed(chain[0].outputs[0]):
        return None
    table, index = chain[0].inputs
    shape, pairs, stored = Planner.of(context).sizes.shape(queries) or (), facts[index].shape or (), facts[table].stored
    if (
        table is None
        or index is None
        or stored is None
        or (rows := read(stored)) is None
        or rows.ndim != 2
        or len(pairs) != 2
    ):
        return None
    # With two heads or more, the original never takes the kernel for a single row.
    has_heads = any(is_static(size) and size > 1 for size in shape[:-2])
    if not has_heads or shape[-1] != rows.shape[1] or not _LEAST_DEPTH <= shape[-1] <= _ONE_BLOCK or len(rows) < 2:
        return None
    if not facts.symbols.agree(shape[-2], pairs[0]) or (is_static(pairs[1]) and pairs[1] <= 2 * len(rows)):
        return None
    if not context.may_branch(node) or facts[node.outputs[0]].type != FLOAT:
        return None
    last = len(shape) - 1

    def on_the_table(editor: Editor) -> ir.Value:
        products = editor.op("MatMul", queries, rows.T.copy())
        starts = editor.op("Mul", editor.count_up(editor.part(editor.op("Shape", index), [0], [1])), len(rows))
        checked = editor.op("Gather", editor.count_up(editor.constant([len(rows)])), index)
        places = editor.op("Add", checked, editor.unsqueeze(starts, [1]))
        lengths = editor.op("Shape", products)
        flat = editor.reshape(
            products, editor.join(editor.part(lengths, [0], [-2]), editor.product(editor.part(lengths, [-2])))
        )
        return editor.op("Gather", flat, places, axis=last - 1)

    def as_exported(editor: Editor) -> ir.Value:
        gathered = editor.op("Gather", table, index)
        name_as_narrowed(editor, gathered, chain[0].outputs[0], 0)
        return editor.op("Einsum", queries, gathered, equation=equation)

    def write(editor: Editor) -> ir.Value:
        own, given = editor.op("Shape", queries), editor.op("Shape", index)
        has_many_keys = editor.op("Greater", editor.part(given, [1]), 2 * len(rows))
        fits = editor.op("Equal", editor.part(own, [-2], [-1]), editor.part(given, [0], [1]))  # or Einsum broadcasts
        return editor.branch(
            editor.op("And", has_many_keys, fits), lambda: on_the_table(editor), lambda: as_exported(editor)
        )

    if is_static(pairs[1]) and (facts[queries].shape or ())[-2] != pairs[0]:
        return None
    return standard_match(Region(node, tuple(chain)), "Gather", on_the_table if is_static(pairs[1]) else write)
