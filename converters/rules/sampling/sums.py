"""Reads a ReduceSum as weighted sums of samples, however those were joined and shaped on their way.

A GridSample's result is a row of points for each image, channel and query. Reshapes keep those rows. So does a Concat
whose parts each bring their whole row, and so does a product with weights that all channels share.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Draft, Editor
from ascend_onnx.converters.rules.readings.steps import RESHAPES
from ascend_onnx.converters.rules.sampling.samples import Sample, check_size, sample_of
from ascend_onnx.graph.analysis.sizes import AxisOf, is_static, product, symbols_in
from ascend_onnx.graph.analysis.transfers.step import Step, Unknown, axis_of
from ascend_onnx.ops.domain.definition import Size, Sizes
from ascend_onnx.ops.domain.deformable_attention import MOST_POINTS, POINT_AXIS

_MOST_STEPS = 16  # from a sample to its sum


@dataclass(frozen=True)
class Terms:
    """A tensor whose elements, in order, are rows of `count` samples."""

    samples: tuple[Sample, ...]
    rows: Sizes  # images, channels and queries
    count: int
    nodes: tuple[ir.Node, ...]
    weights: Draft | None = None  # of shape [images, 1, queries, count], once the samples are multiplied


@dataclass(frozen=True)
class WeightedSum:
    node: ir.Node
    terms: Terms
    weights: Draft
    shape: Sizes | None  # of the result, if that is not `terms.rows`

    def in_its_own_shape(self, editor: Editor, sums: ir.Value) -> ir.Value:
        return sums if self.shape is None else editor.reshape(sums, editor.shape(self.shape))


class _Reader:
    """Raises `Unknown` for a value that is no rows of samples.

    Sizes need only agree by name, as the new node checks that its inputs fit each other.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._facts, self._symbols = context, context.facts, context.facts.symbols

    def shape(self, value: ir.Value | None) -> Sizes:
        if (shape := self._facts[value].shape) is None:
            raise Unknown
        return shape

    def agree(self, left: Sequence[Size], right: Sequence[Size]) -> bool:
        return len(left) == len(right) and all(map(self._symbols.agree, left, right))

    def count(self, sizes: Sequence[Size]) -> Size:
        return product(map(self._symbols.nominal, sizes))

    def terms(self, value: ir.Value | None, reader: ir.Node, steps_left: int = _MOST_STEPS) -> Terms:
        node = self._facts.maker(value, "GridSample", "Concat", "Mul", *RESHAPES)
        if value is None or node is None or node in self._context.excluded or not steps_left:
            raise Unknown
        if self._context.only_reader(value) is not reader or reader.inputs.count(value) > 1:
            raise Unknown
        if node.op_type == "GridSample":
            terms = self._sampled(node)
        elif node.op_type == "Concat":
            terms = self._joined(node, [self.terms(part, node, steps_left - 1) for part in node.inputs])
        elif node.op_type == "Mul":
            terms = self._multiplied(node, steps_left - 1)
        else:
            terms = self.terms(node.inputs[0], node, steps_left - 1)
        return replace(terms, nodes=(*terms.nodes, node))

    def _sampled(self, node: ir.Node) -> Terms:
        data, grid = map(self.shape, node.inputs)
        if len(grid) != 4 or not is_static(points := self._symbols.nominal(grid[2])):
            raise Unknown
        return Terms((sample_of(self._context, node),), (data[0], data[1], grid[1]), points, ())

    def _joined(self, node: ir.Node, parts: Sequence[Terms]) -> Terms:
        first, axis = parts[0], self._facts.attribute(node, "axis")
        for value, part in zip(node.inputs, parts, strict=True):
            is_whole_row = self.count(self.shape(value)[axis:]) == part.count
            is_alike = part.samples[0].attributes == first.samples[0].attributes and self.agree(part.rows, first.rows)
            if not is_whole_row or not is_alike or (part.weights is None) != (first.weights is None):
                raise Unknown
        drafts = [part.weights for part in parts if part.weights is not None]
        return Terms(
            tuple(sample for part in parts for sample in part.samples),
            first.rows,
            sum(part.count for part in parts),
            tuple(each for part in parts for each in part.nodes),
            (lambda editor: editor.op("Concat", *map(editor.value, drafts), axis=POINT_AXIS)) if drafts else None,
        )

    def _multiplied(self, node: ir.Node, steps_left: int) -> Terms:
        for samples, weights in (node.inputs, node.inputs[::-1]):
            with suppress(Unknown):
                terms = self.terms(samples, node, steps_left)
                if terms.weights is None and weights is not None:
                    return replace(terms, weights=self._weights(terms, self.shape(samples), weights))
        raise Unknown

    def _weights(self, terms: Terms, shape: Sizes, weights: ir.Value) -> Draft:
        """They must have the samples' shape, but for size 1 on the axes that the channels lie on."""
        (images, channels, queries), own = terms.rows, self.shape(weights)
        wanted = (images, 1, queries, terms.count)
        padded = (1,) * (len(shape) - len(own)) + own
        spans = ((start, end) for start in range(len(shape)) for end in range(start, len(shape)))
        if not any(
            self.agree(padded, (*shape[:start], *[1] * (end - start), *shape[end:]))
            and self.count(shape[:start]) == self.count([images])
            and self.count(shape[start:end]) == self.count([channels])
            for start, end in spans
        ):
            raise Unknown
        if self.agree(own, wanted):
            return lambda editor: weights
        return lambda editor: editor.reshape(weights, editor.shape(wanted))


def _is_known_without(context: Context, shape: Sizes, nodes: Sequence[ir.Node]) -> bool:
    origins = (context.facts.symbols.origins.get(symbol) for size in shape for symbol in symbols_in(size))
    return not any(isinstance(each, AxisOf) and each.value.producer() in nodes for each in origins)


def _read(context: Context, node: ir.Node) -> WeightedSum:
    reader = _Reader(context)
    terms, shape = reader.terms(node.inputs[0], node), reader.shape(node.inputs[0])
    axes = sorted({axis_of(axis, len(shape)) for axis in Step(context.facts, node).integers(1, "axes") or ()})
    are_last = bool(axes) and axes[0] == len(shape) - len(axes)
    if not are_last or reader.count(shape[axes[0] :]) != terms.count or terms.count > MOST_POINTS or not terms.weights:
        raise Unknown
    check_size(context.facts, node.inputs[0])
    # Where it can, the result takes its sizes from the inputs, as the tensors between them are to go.
    by_name = {context.facts.symbols.nominal(size): size for size in terms.rows}
    result = tuple(by_name.get(context.facts.symbols.nominal(size), size) for size in reader.shape(node.outputs[0]))
    if reader.agree(result, terms.rows):
        return WeightedSum(node, terms, terms.weights, None)
    if not _is_known_without(context, result, (*terms.nodes, node)):
        raise Unknown
    return WeightedSum(node, terms, terms.weights, result)


def weighted_sum_of(context: Context, node: ir.Node) -> WeightedSum | None:
    """The samples of any other sum are left to their own rule, which also gives the reasons."""
    with suppress(Unknown, Declined):
        return _read(context, node)
    return None
