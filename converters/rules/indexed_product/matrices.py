"""Follows a gather's result through reshapes and transposes to the products that take it as a stack of matrices."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Declined, element_readers
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.rules.readings.steps import RESHAPES
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static, product
from ascend_onnx.ops.domain.definition import Sizes

_MOST_NODES = 64

Change = Callable[[Editor, ir.Value], ir.Value]


class Reader(NamedTuple):
    """A node that does more with the gathered elements than rearrange them, or None for a graph's output."""

    between: tuple[ir.Node, ...]
    value: ir.Value
    node: ir.Node | None


class Use(NamedTuple):
    """A product, and the nodes through which the gathered matrices reach it."""

    between: tuple[ir.Node, ...]
    product: ir.Node
    on_left: bool


@dataclass(frozen=True)
class Matrices:
    """A product's operand as `weights[indices]`, once the gather's inputs have been changed in these ways."""

    sizes: Sizes  # of one matrix, as the gather reads it
    per_index: int = 1  # how many matrices one index of the gather picks
    index_changes: tuple[Change, ...] = ()
    weight_changes: tuple[Change, ...] = ()
    transposes_weights: bool = False


def readers_of(facts: Facts, gather: ir.Node) -> Iterator[Reader]:
    pending: list[tuple[ir.Node, ...]] = [()]
    while pending:
        between = pending.pop()
        value = (gather, *between)[-1].outputs[0]
        if value.is_graph_output():
            yield Reader(between, value, None)
        for node in dict.fromkeys(element_readers(facts, value)):
            rearranges = facts.is_a(node, *RESHAPES, "Transpose") and node.inputs[0] is value
            if rearranges and node.graph is gather.graph and len(between) < _MOST_NODES:
                pending.append((*between, node))
            else:
                yield Reader(between, value, node)


def use_by(facts: Facts, gather: ir.Node, reader: Reader) -> Use:
    """Declines if the reader needs the gathered matrices in memory."""
    between, value, node = reader
    if node is None:
        obstacle = f"{value.name!r} is also an output"
    elif not facts.is_a(node, "MatMul"):
        obstacle = f"the {node.op_type} {structure.label(node)!r} reads them, and only a MatMul can do without"
    elif node.inputs[0] is node.inputs[1]:
        obstacle = f"the MatMul {structure.label(node)!r} multiplies them by themselves"
    elif len(shape_of(facts, value)) < 2:
        obstacle = f"the MatMul {structure.label(node)!r} reads them as a vector"
    elif node.graph is not gather.graph:
        obstacle = f"the MatMul {structure.label(node)!r} lies in another graph"
    else:
        return Use(between, node, node.inputs[0] is value)
    raise Declined(f"it copies the matrices that it picks, because {obstacle}")


def shape_of(facts: Facts, value: ir.Value | None) -> Sizes:
    if (shape := facts[value].shape) is None:
        raise Declined("it picks matrices for a product, but their rank is not known before the model runs")
    return shape


def permutation(facts: Facts, transpose: ir.Node) -> list[int]:
    rank = len(shape_of(facts, transpose.inputs[0]))
    return [axis % rank for axis in facts.attribute(transpose, "perm", range(rank)[::-1])]


def _misfit() -> Declined:
    return Declined("the matrices of its product are not whole matrices of its data, or their sizes are not known")


def _matrix_axes(shape: Sizes, elements: int | None) -> int:
    """How many of the last axes hold one matrix."""
    counts = [count for count in range(1, len(shape) + 1) if product(shape[-count:]) == elements]
    if elements is None or not counts:
        raise _misfit()
    return 2 if 2 in counts else counts[0]


def _batch_reshape(facts: Facts, value: ir.Value, axes: int) -> Change:
    """To the value's shape without its last `axes` axes."""
    batch = shape_of(facts, value)[:-axes]
    free = [size for size in batch if not is_static(size)]
    if len(free) <= 1 and 0 not in batch:
        return lambda editor, indices: editor.op(
            "Reshape", indices, [size if is_static(size) else -1 for size in batch]
        )
    return lambda editor, indices: editor.reshape(indices, editor.shape(batch))


def _transpose(order: Sequence[int]) -> Change:
    return lambda editor, value: editor.transpose(value, order)


def _stack_of(sizes: Sizes) -> Change:
    if not all(map(is_static, sizes)):
        raise _misfit()
    return lambda editor, weights: editor.op("Reshape", weights, [-1, *sizes])


def _before_transpose(facts: Facts, node: ir.Node, found: Matrices) -> Matrices:
    order, shape = permutation(facts, node), shape_of(facts, node.inputs[0])
    first = len(order) - len(found.sizes)
    if any(axis < first for axis in order[first:]):
        raise _misfit()
    found = replace(found, sizes=shape[first:], index_changes=(_transpose(order[:first]), *found.index_changes))
    if order[first:] == sorted(order[first:]):
        return found
    within = _transpose([0, *(axis - first + 1 for axis in order[first:])])
    return replace(found, weight_changes=(within, *found.weight_changes), transposes_weights=True)


def _before_reshape(facts: Facts, after: ir.Value, before: Sizes, found: Matrices) -> Matrices:
    sizes, batch = before[-_matrix_axes(before, product(found.sizes)) :], shape_of(facts, after)[: -len(found.sizes)]
    if batch != before[: -len(sizes)]:
        found = replace(found, index_changes=(_batch_reshape(facts, after, len(found.sizes)), *found.index_changes))
    if sizes != found.sizes:
        found = replace(found, sizes=sizes, weight_changes=(_stack_of(found.sizes), *found.weight_changes))
    return found


def matrices_of(facts: Facts, gather: ir.Node, between: Sequence[ir.Node]) -> Matrices:
    """Goes from the product back to the gather, and splits each node into what it does to indices and to matrices."""
    values = [each.outputs[0] for each in (gather, *between)]
    one_slice = shape_of(facts, gather.inputs[0])[1:]
    found, reshaped = Matrices(shape_of(facts, values[-1])[-2:]), None
    for node, value in zip(reversed(between), reversed(values), strict=False):
        if node.op_type != "Transpose":
            reshaped = reshaped or value  # several reshapes in a row count as one
            continue
        if reshaped is not None:
            found, reshaped = _before_reshape(facts, reshaped, shape_of(facts, value), found), None
        found = _before_transpose(facts, node, found)
    if reshaped is None and found.sizes == one_slice:
        return found
    elements, whole = product(found.sizes), product(one_slice)
    if elements == whole:
        return _before_reshape(facts, reshaped or values[0], shape_of(facts, values[0]), found)
    if not is_static(elements) or not is_static(whole) or not 0 < elements < whole or whole % elements:
        raise _misfit()
    index_changes = (_batch_reshape(facts, reshaped or values[0], len(found.sizes)), *found.index_changes)
    weight_changes = (_stack_of(found.sizes), *found.weight_changes)
    return replace(found, per_index=whole // elements, index_changes=index_changes, weight_changes=weight_changes)


def numbers_of_matrices(editor: Editor, weights: ir.Value, indices: ir.Value, per_index: int) -> ir.Value:
    """For each index, the numbers of all the matrices in its slice. A Gather checks the indices, as before."""
    length = shape_of(editor.facts, weights)[0]
    if is_static(length):
        return editor.op("Gather", np.arange(length * per_index).reshape(length, per_index), indices)
    numbers = editor.count_up(editor.size(length * per_index))
    return editor.op("Gather", editor.op("Reshape", numbers, [-1, per_index]), indices)
