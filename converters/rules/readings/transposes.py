"""Sees through the transposes before and after a gather or scatter."""

from collections.abc import Iterator, Sequence

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.graph.analysis.addressing import SCATTERS
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.views import Tensor, View
from ascend_onnx.ops.domain.definition import Sizes

_MAX_FOLLOWERS = 16


def untransposed(facts: Facts, value: ir.Value) -> Iterator[tuple[ir.Value, list[int]]]:
    """The value, and the tensors that it is a transposition of, the best first.

    Each comes with a list that says, for each of its axes, which axis of the value that is.
    """
    view = facts.plain_view(value)
    assert view is not None
    view = facts.current(view)
    if isinstance(view.source, Tensor) and facts[view.source.value].type == facts[value].type:
        perm = view.permutation()
        if perm is not None:
            yield view.source.value, [perm.index(axis) for axis in range(len(perm))]
    alias = None if isinstance(view.source, Tensor) else facts[value].alias
    yield alias or value, list(range(len(view.shape)))


def transposes_after(
    context: Context, node: ir.Node, order: Sequence[int | None], *, past_scatters: bool = False
) -> tuple[ir.Node, ...] | None:
    """The Transposes after the node that bring its output's axes into `order`.

    Empty if they are in that order already, and None if no such Transposes follow.
    """
    shape = context.facts[node.outputs[0]].shape or ()

    def without_ones(axes: Sequence[int | None]) -> list[int | None]:
        return [None if axis is None or shape[axis] == 1 else axis for axis in axes]

    axes, chain, wanted = list(range(len(shape))), list[ir.Node](), without_ones(order)
    best: tuple[ir.Node, ...] | None = () if without_ones(axes) == wanted else None
    value = node.outputs[0]
    while len(chain) < _MAX_FOLLOWERS and (reader := context.sole_reader(value)) is not None:
        if reader.inputs[0] is not value:
            # A scatter takes its updates in any order of axes.
            takes_any = past_scatters and reader.op_type in SCATTERS and reader.inputs[1] is not value
            return (*chain, reader) if best is None and takes_any else best
        if reader.op_type == "Transpose":
            perm = list(context.facts.attribute(reader, "perm", range(len(axes))[::-1]))
            if sorted(perm) != list(range(len(axes))):
                break
            axes = [axes[axis] for axis in perm]
        elif reader.op_type != "Identity" and not (past_scatters and best is None and reader.op_type in SCATTERS):
            break
        chain.append(reader)
        value = reader.outputs[0]
        if without_ones(axes) == wanted:
            best = tuple(chain)
    return best


def reordered(value: ir.Value, shape: Sizes, order: Sequence[int | None]) -> View:
    """A tensor of `shape` as a view of `value`, which holds its axes in `order`."""
    source = Tensor(value, tuple(1 if axis is None else shape[axis] for axis in order))
    return View.of(source).arranged([order.index(axis) if axis in order else None for axis in range(len(shape))])
