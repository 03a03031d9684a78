"""Reads a scatter as writing whole slices, and finds the tensor that it really writes into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region
from ascend_onnx.converters.rules.readings.slicing import Pairs, Slicing, slicing_of
from ascend_onnx.converters.rules.readings.transposes import reordered, transposes_after, untransposed
from ascend_onnx.graph.analysis.addressing import SCATTERS
from ascend_onnx.graph.analysis.sizes import is_static, product
from ascend_onnx.graph.analysis.views import Computed, Tensor, View
from ascend_onnx.ops.domain.definition import Attributes, Sizes, Spelling
from ascend_onnx.ops.domain.index_reduce import REDUCTIONS

# In elements. onnxruntime writes shorter slices faster one element at a time.
_LEAST_SCATTER_ND_SLICE = 8


def suits_shortcuts(context: Context, node: ir.Node, data: Sizes) -> bool:
    """Whether the function body may use a fast spelling. Those fail on empty data and on some fixed shapes."""
    is_open = node.graph in context.function_graphs or any(
        context.facts.follows_inputs(size, context.model.graph) for size in data
    )
    return 0 not in data and (is_open or all(map(is_static, data)))


@dataclass(frozen=True)
class Destination:
    node: ir.Node
    data: ir.Value  # from before any transposes that the followers undo
    element: int | None
    shape: Sizes  # as the scatter sees it
    order: tuple[int, ...]  # the scatter's axis that lies at each of the data's
    followers: tuple[ir.Node, ...]
    suits_shortcuts: bool

    def as_match(
        self,
        op: str,
        inputs: Callable[[Editor], Sequence[ir.Value]],
        attributes: Attributes,
        feeders: tuple[ir.Node, ...] = (),
    ) -> Match:
        order = list(self.order)

        def transposed(editor: Editor, result: ir.Value) -> ir.Value:
            return editor.transpose(result, np.argsort(order).tolist())

        # The next scatter will see through a Transpose, and undo it with the last one.
        is_chained = any(each.op_type in SCATTERS for each in self.followers)
        return Match(
            Region(self.node, feeders, () if is_chained else self.followers),
            op,
            self.element,
            inputs,
            attributes,
            epilogue=transposed if is_chained else None,
            old_output=None if order == sorted(order) else partial(reordered, shape=self.shape, order=order),
        )


def destination_of(context: Context, node: ir.Node) -> Destination:
    given, fact = node.inputs[0], context.facts[node.inputs[0]]
    assert given is not None and fact.shape is not None
    for data, order in untransposed(context.facts, given):
        if (followers := transposes_after(context, node, order, past_scatters=True)) is not None:
            suits = suits_shortcuts(context, node, fact.shape)
            return Destination(node, data, fact.type, fact.shape, tuple(order), followers, suits)
    raise AssertionError("the data as it stands always fits")


@dataclass(frozen=True)
class Write:
    slicing: Slicing
    updates: View  # over the grid
    reduction: str
    destination: Destination

    @property
    def element(self) -> int | None:
        return self.destination.element

    @property
    def order(self) -> tuple[int, ...]:
        return self.destination.order

    @property
    def dim(self) -> int:
        return self.order.index(self.slicing.dim)

    @property
    def must_equal(self) -> Pairs:
        updates, slicing = self.updates, self.slicing
        return (*slicing.must_equal, *zip(updates.shape, slicing.grid, strict=True), *sorted(updates.assumes, key=str))

    @property
    def spelling(self) -> Spelling:
        """ScatterND loses updates on several threads, so only a model that had one gets one back."""
        if not self.destination.suits_shortcuts:
            return Spelling.GENERAL
        inner = product(self.slicing.data[axis] for axis in self.order[self.dim + 1 :])
        is_narrow = self.dim > 0 and is_static(inner) and inner < _LEAST_SCATTER_ND_SLICE
        return Spelling.SLICES if self.slicing.node.op_type == "ScatterND" and not is_narrow else Spelling.ELEMENTS

    def as_match(self, op: str, updates: Callable[[Editor], Sequence[ir.Value]]) -> Match:
        """For an operator that takes the data, the list of slices, and then what `updates` gives."""
        slicing = self.slicing
        if slicing.batched:
            raise Declined("its index changes from row to row, so it writes no whole slices")

        def inputs(editor: Editor) -> list[ir.Value]:
            editor.require_equal(*self.must_equal)
            index = editor.indices(slicing.index.arranged(slicing.long_picks or [None]))
            flat = editor.flatten(index) if len(slicing.long_picks) > 1 else index
            return [self.destination.data, flat, *updates(editor)]

        reduction = {} if self.reduction == "none" else {"reduction": self.reduction}
        attributes = {"dim": self.dim, "spelling": int(self.spelling), **reduction}
        return replace(self.destination.as_match(op, inputs, attributes), checks=(slicing.check,))


def write_of(context: Context, node: ir.Node) -> Write:
    facts, given_updates = context.facts, node.inputs[2]
    assert given_updates is not None
    reduction = facts.attribute(node, "reduction", "none")
    if reduction not in ("none", *REDUCTIONS):
        raise Declined(f"its reduction {reduction!r} is unknown")
    slicing, view = slicing_of(context, node), facts.plain_view(given_updates)
    if view is None:
        raise Declined("the rank of its updates is not known before the model runs")
    if len(view.shape) != len(slicing.grid):
        raise Declined("its shapes do not fit, so the node cannot run")
    whole = View.of(Tensor(given_updates, facts[given_updates].shape or ()))
    updates = whole if isinstance(view.source, Computed) else facts.current(view)
    return Write(slicing, updates, reduction, destination_of(context, node))


def overwriting_of(context: Context, node: ir.Node) -> Write | None:
    return write_of(context, node) if context.facts.attribute(node, "reduction", "none") == "none" else None


def reducing_of(context: Context, node: ir.Node) -> Write | None:
    return None if context.facts.attribute(node, "reduction", "none") == "none" else write_of(context, node)
