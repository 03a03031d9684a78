"""Sizes as polynomials in symbols, on two levels.

Two sizes that compare equal are equal in every run. Two with the same *nominal* size are equal only while the inputs
keep the model's word that dimensions of one name agree, so a rewrite that relies on that must check it at run time.
Every symbol has an origin, from which nodes can recompute it.
"""

from collections import ChainMap
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

import onnx_ir as ir
import sympy

from ascend_onnx.ops.domain.definition import Size

_MAX_TERMS = 8
_MAX_DEGREE = 8
# Recipes are followed by recursion. A size past this many in a row is taken from the tensor that has it.
_MAX_RECIPE_DEPTH = 12


@dataclass(frozen=True)
class AxisOf:
    value: ir.Value
    axis: int


@dataclass(frozen=True)
class ItemOf:
    value: ir.Value
    position: int


@dataclass(frozen=True)
class Recipe:
    kind: str  # "broadcast", "min", "max", "same", or "slice": the length that (size, start, end, step) leave
    operands: tuple[Size, ...]
    depth: int = 1  # how many recipes stand in a row


Origin = AxisOf | ItemOf | Recipe


def is_static(size: Size) -> bool:
    return isinstance(size, int)


def terms(size: Size) -> dict[Size, Size]:
    """Each monomial's coefficient."""
    return dict(sympy.sympify(size).as_coefficients_dict())


def symbols_in(size: Size) -> set[sympy.Symbol]:
    return set() if size is None or is_static(size) else set(size.free_symbols)


def tidy(expression: Size) -> Size:
    """The canonical form, or None unless it is a small polynomial with int64 coefficients."""
    if not is_static(expression):
        if expression.is_Symbol:
            return expression
        expression = sympy.expand(expression)
        if expression.is_Integer:
            expression = int(expression)
    if is_static(expression):
        return expression if -(2**63) <= expression < 2**63 else None
    parts = terms(expression)
    powers = [power for term in parts for power in term.as_powers_dict().values()]
    small = len(parts) <= _MAX_TERMS and all(0 <= power <= _MAX_DEGREE for power in powers)
    whole = all(sympy.sympify(factor).is_Integer and abs(factor) < 2**63 for factor in parts.values())
    return expression if small and whole and len(powers) <= _MAX_TERMS * _MAX_DEGREE else None


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        if size is None or (result := tidy(result * size)) is None:
            return None
    return result


def exact_quotient(numerator: Size, denominator: Size) -> Size:
    """None unless the division leaves no remainder in any run."""
    if denominator == 0:
        return None
    if is_static(numerator) and is_static(denominator):
        return None if numerator % denominator else numerator // denominator
    return tidy(sympy.factor_terms(numerator) / sympy.factor_terms(denominator))


class Symbols:
    def __init__(self) -> None:
        self.origins: dict[sympy.Symbol, Origin] = {}
        self.names: dict[sympy.Symbol, str] = {}  # what the model's inputs call a symbol
        self._numbers = count()
        self._birth: dict[sympy.Symbol, int] = {}
        self._nominal: dict[sympy.Symbol, Size] = {}
        self._signed: set[sympy.Symbol] = set()
        self._derived: ChainMap[Hashable, sympy.Symbol] = ChainMap()
        self._labels: dict[Hashable, sympy.Symbol] = {}

    def fresh(self, nominal: Size = None, *, signed: bool = False) -> Size:
        number = next(self._numbers)
        symbol = sympy.Symbol(f"s{number}")
        self._birth[symbol] = number
        if nominal is not None:
            self._nominal[symbol] = nominal
        if signed:
            self._signed.add(symbol)
        return symbol

    def label(self, key: Hashable) -> Size:
        """A symbol for a size that the model only names, as with `batch`. Equal keys give the same symbol."""
        if key not in self._labels:
            self._labels[key] = self.fresh()
        return self._labels[key]

    def nominal(self, size: Size) -> Size:
        if is_static(size) or size.is_Symbol:
            return self._nominal.get(size, size)
        nominal = tidy(size.xreplace({each: sympy.sympify(self.nominal(each)) for each in size.free_symbols}))
        return size if nominal is None else nominal

    def birth(self, size: Size) -> int:
        """When the analysis first met the size: a larger number means later."""
        return max((self._birth[each] for each in symbols_in(size)), default=-1)

    def agree(self, left: Size, right: Size) -> bool:
        """Equal, at least nominally."""
        return bool(left == right or self.nominal(left) == self.nominal(right))

    def nonnegative(self, size: Size) -> bool:
        if size is None or is_static(size):
            return size is not None and size >= 0
        return self._signed.isdisjoint(size.free_symbols) and all(factor >= 0 for factor in terms(size).values())

    def derive(
        self, name: Hashable, simplify: Callable[..., Size], *operands: Size, signed: bool = False, recipe: str = ""
    ) -> Size:
        """`simplify(*operands)`; where that is None, a symbol that is the same for the same name and operands."""
        if (exact := simplify(*operands)) is not None:
            return exact
        if all(map(is_static, operands)):
            return self.fresh(signed=signed)  # a function's body must not share it with the main graph
        if (name, operands) not in self._derived:
            nominals = tuple(map(self.nominal, operands))
            nominal = simplify(*nominals)
            symbol = self.fresh(self.label((name, nominals)) if nominal is None else nominal, signed=signed)
            self._derived[name, operands] = symbol
            if recipe and (depth := 1 + self._recipe_depth(operands)) <= _MAX_RECIPE_DEPTH:
                self.origins[symbol] = Recipe(recipe, operands, depth)
        return self._derived[name, operands]

    def _recipe_depth(self, sizes: Iterable[Size]) -> int:
        origins = (self.origins.get(symbol) for size in sizes for symbol in symbols_in(size))
        return max((each.depth for each in origins if isinstance(each, Recipe)), default=0)

    def broadcast(self, left: Size, right: Size) -> Size:
        """A static size other than 1 wins: with any other partner the run fails."""
        if left == 1 or left == right or (is_static(right) and right != 1):
            return right
        if right == 1 or is_static(left):
            return left
        parts = {*self._broadcast_parts(left), *self._broadcast_parts(right)}
        if len(parts) > _MAX_TERMS:
            return self.fresh(self.nominal(left) if self.agree(left, right) else None)
        size = self.derive("broadcast", _only, *sorted(parts, key=str), recipe="broadcast")
        if size not in (left, right) and size in self._nominal and self.agree(left, right):
            self._nominal[size] = self.nominal(left)  # their parts need not agree with each other
        elif size not in (left, right) and size in self._nominal:
            names = {self.nominal(each) for each in parts}
            if len(whole := {self._before_cutting(each, names) for each in parts}) == 1:
                self._nominal[size] = whole.pop()
        return size

    def _before_cutting(self, size: Size, names: Container[Size]) -> Size:
        """The nominal size, or for `min(n, limit)` that of `n`, if it is among these names.

        Such is a table of positions, cut to the number of tokens. It broadcasts with them only if it is as long.
        """
        origin = self.origins.get(size)
        if isinstance(origin, Recipe) and origin.kind == "min":
            limit, wanted = origin.operands
            if is_static(limit) and limit > 0 and self.nominal(wanted) in names:
                return self.nominal(wanted)
        return self.nominal(size)

    def longest(self, sizes: Iterable[Size], expected: Size) -> Size:
        """The largest of several sizes that should all equal `expected`.

        It is recorded so that a long chain of such nodes does not make ever longer recipes.
        """
        distinct = sorted(set(sizes), key=str)
        parts = (symbol for size in distinct for part in self._broadcast_parts(size) for symbol in symbols_in(part))
        if len(distinct) > _MAX_TERMS or any(isinstance(self.origins.get(each), Recipe) for each in parts):
            return self.fresh(self.nominal(expected))
        size = self.derive(("max", self.nominal(expected)), lambda *_: None, *distinct, recipe="max")
        self._nominal[size] = self.nominal(expected)
        return size

    def _broadcast_parts(self, size: Size) -> tuple[Size, ...]:
        origin = self.origins.get(size)
        return origin.operands if isinstance(origin, Recipe) and origin.kind == "broadcast" else (size,)

    @contextmanager
    def scope(self) -> Iterator[Callable[[Size], Size]]:
        """For a body, whose values are invisible outside. Yields a function that makes a size fit to leave it."""
        first, outer = next(self._numbers), self._derived
        self._derived = outer.new_child()

        def export(size: Size) -> Size:
            if self.birth(size) < first:
                return size
            return self.fresh(self.nominal(size), signed=not self.nonnegative(size))

        try:
            yield export
        finally:
            self._derived = outer


def _only(*sizes: Size) -> Size:
    distinct = set(sizes) - {1} or {1}
    return distinct.pop() if len(distinct) == 1 else None
