"""What is known of each value, and the questions that rules ask about it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from ascend_onnx.graph.analysis.evaluate import EVALUATED, evaluate
from ascend_onnx.graph.analysis.sizes import ItemOf, Recipe, Symbols, is_static, symbols_in
from ascend_onnx.graph.analysis.views import Computed, Constant, Iota, Tensor, View, compact
from ascend_onnx.graph.limits import MAX_CONSTANT_BYTES
from ascend_onnx.ops.domain.definition import DOMAIN, Operand, Size, Sizes
from ascend_onnx.ops.element_types import DTYPES, Array

MAX_ITEMS = 64
INTEGER_TYPES = frozenset(number for number, dtype in DTYPES.items() if dtype.kind in "iu")


@dataclass(frozen=True)
class Stack:
    """Tensors of size 1 along `axis`, concatenated: the coordinates that GatherND and ScatterND take."""

    axis: int
    parts: tuple[View, ...]


@dataclass(slots=True)
class Fact:
    type: int | None = None
    shape: Sizes | None = None  # None: not even the rank is known
    view: View | None = None  # None: only itself
    stack: Stack | None = None
    alias: ir.Value | None = None  # an earlier value that is this very tensor
    items: Array | None = None  # a small integer or bool tensor's elements, as sizes; None for an unknown bool
    stored: ir.TensorProtocol | None = None
    fixed: bool = False  # the same in every run, so onnxruntime computes it while loading

    @property
    def static_size(self) -> int | None:
        return math.prod(self.shape) if self.shape is not None and all(map(is_static, self.shape)) else None


def items_of(elements: Any, shape: Sizes = (-1,)) -> Array:
    return np.array(list(elements), dtype=object).reshape(shape)


def read(tensor: ir.TensorProtocol) -> Array | None:
    """The elements, if they are numbers and within the limit."""
    if int(tensor.dtype) not in DTYPES or not 0 <= tensor.nbytes <= MAX_CONSTANT_BYTES:
        return None
    try:
        return np.asarray(tensor.numpy(), DTYPES[int(tensor.dtype)]).reshape(tensor.shape.numpy())
    except (ValueError, TypeError, OSError):
        return None  # the data is elsewhere or malformed; whoever runs the model will say so


def stored_fact(tensor: ir.TensorProtocol) -> Fact:
    shape = tuple(tensor.shape.numpy())
    if any(size < 0 for size in shape):
        return Fact()
    fact = Fact(int(tensor.dtype), shape, stored=tensor, fixed=True)
    countable = fact.type in INTEGER_TYPES or fact.type == ir.DataType.BOOL
    if countable and max(shape, default=0) <= MAX_ITEMS >= math.prod(shape) and (array := read(tensor)) is not None:
        fact.items = items_of(array.reshape(-1).tolist(), shape)
    return fact


def small_constant(fact: Fact) -> Array | None:
    if fact.items is not None and fact.type in DTYPES and all(map(is_static, fact.items.flat)):
        return fact.items.astype(DTYPES[fact.type])
    return read(fact.stored) if fact.stored is not None and fact.stored.size <= MAX_ITEMS else None


class Facts:
    def __init__(self) -> None:
        self.symbols = Symbols()
        self.known: dict[ir.Value, Fact] = {}
        # Attributes with references resolved. A node that is absent here is not understood.
        self.attributes: dict[ir.Node, Mapping[str, ir.Attr]] = {}
        # Values that a rewrite has retired, as views of their successors.
        self.moved: dict[ir.Value, View] = {}
        # The inputs of functions for which some call passes a constant.
        self.parameters: set[ir.Value] = set()
        self._constants: dict[ir.Value, View | None] = {}
        self._invented: dict[ir.Value, Array] = {}

    def __getitem__(self, value: ir.Value | None) -> Fact:
        return (self.known.get(value) if value is not None else None) or Fact()

    def record(self, value: ir.Value, fact: Fact) -> None:
        self.known[value] = fact
        self._constants.pop(value, None)
        self._invented.pop(value, None)

    def is_a(self, node: ir.Node | None, *op_types: str) -> bool:
        """Whether this is a well-formed standard node of one of these types."""
        return node is not None and node.op_type in op_types and node.domain == "" and node in self.attributes

    def is_ours(self, node: ir.Node | None, op_type: str) -> bool:
        """Whether this is a well-formed `ascend` node of this type."""
        return node is not None and (node.domain, node.op_type) == (DOMAIN, op_type) and node in self.attributes

    def maker(self, value: ir.Value | None, *op_types: str) -> ir.Node | None:
        """The node that computes the value, if it is one of these."""
        node = None if value is None else value.producer()
        return node if self.is_a(node, *op_types) else None

    def attribute(self, node: ir.Node, name: str, default: Any = None) -> Any:
        attribute = self.attributes[node].get(name)
        return default if attribute is None else attribute.value

    def items(self, value: ir.Value | None) -> Array | None:
        """A small integer tensor's elements, with a symbol for each that only a run decides."""
        fact = self[value]
        if value is None or fact.items is not None or fact.type not in INTEGER_TYPES or fact.shape is None:
            return fact.items
        if not 0 < (size := fact.static_size or 0) <= MAX_ITEMS:
            return None
        # One number has one symbol, however it is reshaped.
        source = fact.view.source if fact.view is not None and size == 1 else None
        origin = source.value if isinstance(source, Tensor) and source.value not in self.moved else None
        if self[origin].static_size == 1 and (items := self.items(origin)) is not None:
            return items.reshape(fact.shape)
        if value not in self._invented:
            invented = [self.symbols.fresh(signed=True) for _ in range(size)]
            self.symbols.origins.update({symbol: ItemOf(value, at) for at, symbol in enumerate(invented)})
            self._invented[value] = items_of(invented, fact.shape)
        return self._invented[value]

    def plain_view(self, value: ir.Value | None) -> View | None:
        """The view as the forward pass left it, without reading any constant."""
        fact = self[value]
        if value is None or fact.shape is None:
            return None
        return fact.view or View.of(Tensor(value, fact.shape))

    def view(self, value: ir.Value | None) -> View | None:
        view = self.plain_view(value)
        return view and self.resolve(view)

    def current(self, view: View) -> View:
        """The same view, but if a rewrite has replaced its source, of the value that took its place."""
        while isinstance(view.source, Tensor) and view.source.value in self.moved:
            view = view.through(self.moved[view.source.value])
        return view

    def resolve(self, view: View) -> View:
        """The current view, with a constant source read and compacted."""
        view = self.current(view)
        source = view.source
        if not isinstance(source, Tensor | Computed):
            return view
        if source.value not in self._constants:
            self._constants[source.value] = self._fold(source)
        constant = self._constants[source.value]
        return view if constant is None else view.through(constant)

    def _fold(self, source: Tensor | Computed) -> View | None:
        fact, node = self[source.value], source.value.producer()
        # An empty result's items lack the element that its smaller source may have.
        items = None if isinstance(source, Computed) and fact.static_size == 0 else fact.items
        array = None
        if fact.stored is not None:
            array = read(fact.stored)
        elif items is not None and fact.type in DTYPES and all(map(is_static, items.flat)):
            array = items.astype(DTYPES[fact.type])
        elif isinstance(source, Computed) and node is not None and self.is_a(node, *EVALUATED):
            arrays = [self.array(*pair) for pair in zip(self.operands(View.of(source)), node.inputs, strict=False)]
            constants = [each for each in arrays if each is not None]
            if len(constants) == len(arrays) and 8 * math.prod(source.shape) <= MAX_CONSTANT_BYTES:
                array = evaluate(node.op_type, constants, fact.type)
        return None if array is None else compact(array, None if fact.stored is None else source.value)

    def operands(self, view: View) -> list[View | None]:
        """For the view of an element-wise node's result, the same view of each operand."""
        assert isinstance(view.source, Tensor | Computed)
        node, shape = view.source.value.producer(), self[view.source.value].shape
        assert node is not None and shape is not None
        views = [self.view(each) for each in node.inputs[: 1 if node.op_type == "CastLike" else None]]
        return [each and view.through(each.broadcast(shape)) for each in views]

    def array(self, view: View | None, value: ir.Value | None) -> Array | None:
        """A constant view's elements in the type of `value`, with size 1 along the axes that repeat."""
        if view is not None and isinstance(iota := view.source, Iota):
            is_known = is_static(iota.start) and is_static(iota.length) and 8 * iota.length <= MAX_CONSTANT_BYTES
            view = replace(view, source=Constant(iota.start + iota.step * np.arange(iota.length))) if is_known else None
        array, dtype = None if view is None else view.array(), DTYPES.get(self[value].type or 0)
        return None if array is None or dtype is None else array.astype(dtype, copy=False)

    def scalar(self, value: ir.Value | None) -> Array | None:
        """The constant that every element equals."""
        view = self.view(value)
        array = self.array(view, value) if view is not None and view.uniform else None
        return None if array is None else array.reshape(())

    def follows_inputs(self, size: Size, graph: ir.Graph) -> bool:
        """Whether the size is made of what the graph's inputs leave open, and so is known to change between runs."""

        def is_open(symbol: Size) -> bool:
            origin = self.symbols.origins.get(symbol)
            if isinstance(origin, Recipe):
                return any(self.follows_inputs(each, graph) for each in origin.operands)
            return origin is not None and origin.value.is_graph_input() and origin.value.graph is graph

        return not is_static(size) and all(map(is_open, symbols_in(size)))

    def operand(self, value: ir.Value | None) -> Operand | None:
        """What a shape rule gets to know of an input."""
        return None if value is None else Operand(self[value].type, self[value].shape, self.number(value))

    def number(self, value: ir.Value | None) -> Size:
        """The value of a one-element integer tensor, as a size."""
        items = self.items(value)
        return items.item() if items is not None and items.size == 1 else None
