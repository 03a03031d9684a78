"""Reads a ReduceSum as weighted sums of samples, however those were joined and shaped on their way.

A GridSample's result is a row of points for each image, channel and query. Reshapes keep those rows. So does a Concat
whose parts each bring their whole row, and so does a product with weights that all channels share.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.editor import Draft, Editor
from ascend_onnx.converters.rules.readings.steps import RESHAPES
from ascend_onnx.converters.rules.sampling.samples import Sample, check_size, sample_of
from ascend_onnx.graph.analysis.sizes import AxisOf, Recipe, Symbols, is_static, product, symbols_in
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
    substitutes: Mapping[Size, Size]  # for the sizes that only the tensors of samples had

    def inputs(self, editor: Editor) -> list[ir.Value | None]:
        for symbol, size in self.substitutes.items():
            editor.substitute(symbol, size)
        return [self.weights(editor), *(value for sample in self.terms.samples for value in sample.node.inputs)]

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
            terms = self._multiplied(node, steps_left - 1, is_last=reader.op_type == "ReduceSum")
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
        shapes = list(map(self.shape, node.inputs))
        # Then the Concat itself fails unless the parts have the same rows.
        shows_rows = all(self.agree(shape[:axis], part.rows) for shape, part in zip(shapes, parts, strict=True))
        for shape, part in zip(shapes, parts, strict=True):
            is_whole_row = self.count(shape[axis:]) == part.count
            has_same_rows = shows_rows or self.agree(part.rows, first.rows)
            is_alike = has_same_rows and part.samples[0].attributes == first.samples[0].attributes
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

    def _multiplied(self, node: ir.Node, steps_left: int, *, is_last: bool) -> Terms:
        for samples, weights in (node.inputs, node.inputs[::-1]):
            with suppress(Unknown):
                terms, shape = self.terms(samples, node, steps_left), self.shape(samples)
                if terms.weights is not None or weights is None:
                    break
                if is_last and self.agree(shape, (*terms.rows, terms.count)):
                    return self._broadcast(terms, weights, self.shape(node.outputs[0]))
                return replace(terms, weights=self._weights(terms, shape, weights))
        raise Unknown

    def _broadcast(self, terms: Terms, weights: ir.Value, product_shape: Sizes) -> Terms:
        """For the very product that the new node makes. It broadcasts alike, so the other sizes need not be known."""
        own = self.shape(weights)
        missing = list(range(POINT_AXIS + 1 - len(own)))
        if len(own) > POINT_AXIS + 1 or (*[1] * len(missing), *own)[1] != 1:
            raise Unknown
        return replace(
            terms, rows=product_shape[:POINT_AXIS], weights=lambda editor: editor.unsqueeze(weights, missing)
        )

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


def _sources(symbols: Symbols, sizes: Iterable[Size]) -> Iterator[Size]:
    """The symbols from which nodes would compute the sizes."""
    for symbol in (symbol for size in sizes for symbol in symbols_in(size)):
        origin = symbols.origins.get(symbol)
        yield from _sources(symbols, origin.operands) if isinstance(origin, Recipe) else [symbol]


def _substitutes(context: Context, terms: Terms, wanted: Sizes) -> dict[Size, Size]:
    """Gives the sizes that are wanted, and those that Shape nodes read, from the inputs' sizes of the same names.

    Otherwise the old nodes would stay, and take all samples again only to measure them.
    """
    facts, symbols = context.facts, context.facts.symbols
    shapes = (facts[value].shape or () for sample in terms.samples for value in sample.node.inputs)
    by_name = {symbols.nominal(size): size for shape in shapes for size in shape}
    readers = (use.node for node in terms.nodes for use in node.outputs[0].uses())
    measured = [facts[each.outputs[0]].items for each in readers if facts.is_a(each, "Shape", "Size")]
    if any(items is None for items in measured):
        raise Unknown
    sizes = [*wanted, *(size for items in measured if items is not None for size in items.flat)]
    found = {}
    for symbol in _sources(symbols, sizes):
        origin = symbols.origins.get(symbol)
        if origin is None or (isinstance(origin, AxisOf) and origin.value.producer() in terms.nodes):
            name = symbols.nominal(symbol)
            if (size := name if is_static(name) else by_name.get(name)) is None:
                raise Unknown
            found[symbol] = size
    return found


def _read(context: Context, node: ir.Node) -> WeightedSum:
    reader = _Reader(context)
    terms, shape = reader.terms(node.inputs[0], node), reader.shape(node.inputs[0])
    axes = sorted({axis_of(axis, len(shape)) for axis in Step(context.facts, node).integers(1, "axes") or ()})
    are_last = bool(axes) and axes[0] == len(shape) - len(axes)
    if not are_last or reader.count(shape[axes[0] :]) != terms.count or terms.count > MOST_POINTS or not terms.weights:
        raise Unknown
    check_size(context.facts, node.inputs[0])
    result = reader.shape(node.outputs[0])
    own_shape = None if reader.agree(result, terms.rows) else result
    return WeightedSum(node, terms, terms.weights, own_shape, _substitutes(context, terms, own_shape or ()))


def weighted_sum_of(context: Context, node: ir.Node) -> WeightedSum | None:
    """The samples of any other sum are left to their own rule, which also gives the reasons."""
    with suppress(Unknown, Declined):
        return _read(context, node)
    return None
