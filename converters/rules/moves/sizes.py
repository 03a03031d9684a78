"""Sizes as the model's inputs name them.

The analysis gives a new symbol to each size that could differ from its name in some run, such as after a Reshape of an
empty tensor. A move removes the very tensors that those symbols belong to. So it goes by the names, takes each size
from the first tensor that has it, and checks at run time that the rows which it reads have that size.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import onnx_ir as ir
import sympy

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.graph.analysis.sizes import AxisOf, ItemOf, Recipe, is_static, symbols_in, tidy
from ascend_onnx.ops.domain.definition import Size, Sizes

# For estimates only: what a size that the model leaves open is taken to be.
_TYPICAL_SIZE = 32


class NamedSizes:
    def __init__(self, context: Context) -> None:
        self._facts, self._symbols, self._scopes = context.facts, context.facts.symbols, context.scopes
        self.opset = context.opset

    @cached_property
    def _holders(self) -> dict[Size, list[tuple[sympy.Symbol, ir.Value]]]:
        """For each name, the symbols that have it, each with the value that gives it. The earliest comes first."""
        holders = defaultdict(list)
        for symbol, origin in sorted(self._symbols.origins.items(), key=lambda pair: self._symbols.birth(pair[0])):
            if isinstance(origin, AxisOf | ItemOf) and self._still_holds(symbol, origin):
                holders[self._symbols.nominal(symbol)].append((symbol, origin.value))
        return holders

    def _still_holds(self, symbol: sympy.Symbol, origin: AxisOf | ItemOf) -> bool:
        """A body is analysed several times, and only the symbols of the last time count."""
        if isinstance(origin, AxisOf):
            return symbol in (self._facts[origin.value].shape or ())
        items = self._facts.items(origin.value)
        return items is not None and symbol in list(items.flat)

    def shape(self, value: ir.Value | None) -> Sizes | None:
        shape = self._facts[value].shape
        return None if shape is None else tuple(map(self._symbols.nominal, shape))

    def computable(self, size: Size, graph: ir.Graph | None) -> Size:
        """The size in terms of the earliest symbols with the same names that `graph` can see. None if it sees none."""
        named = self._symbols.nominal(size)
        firsts = {}
        for name in symbols_in(named):
            visible = (symbol for symbol, value in self._holders.get(name, ()) if self._scopes.sees(graph, value))
            if (first := next(visible, None)) is None:
                return size if isinstance(self._symbols.origins.get(size), Recipe) else None
            firsts[name] = first
        return tidy(named.xreplace(firsts)) if firsts else named

    def born_at(self, node: ir.Node) -> list[sympy.Symbol]:
        """The symbols that only the node's outputs give."""
        sizes = (size for value in node.outputs for size in self._facts[value].shape or () if not is_static(size))
        origins = {size: self._symbols.origins.get(size) for size in sizes}
        return [size for size, each in origins.items() if isinstance(each, AxisOf) and each.value.producer() is node]

    def can_do_without(self, node: ir.Node) -> bool:
        """Whether all the sizes of the node's outputs can be had from elsewhere."""
        own = self.born_at(node)
        others = [self.computable(size, node.graph) for size in self._facts[node.outputs[0]].shape or ()]
        return None not in others and all(symbols_in(each).isdisjoint(own) for each in others)


def typical_count(sizes: Iterable[Size]) -> int:
    """An estimate of the product."""
    guesses = (
        size if is_static(size) else size.xreplace(dict.fromkeys(symbols_in(size), _TYPICAL_SIZE)) for size in sizes
    )
    return math.prod(max(int(each), 0) for each in guesses)
