"""Compares sizes that depend on how many of a mask's elements are true.

Exporters count those several times over: by the shape of a NonZero, or by a sum of the mask, repeated or not.
"""

import onnx_ir as ir

from ascend_onnx.converters.rules.readings.masks import Mask
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import AxisOf, ItemOf, exact_quotient, product, symbols_in, tidy
from ascend_onnx.ops.domain.definition import Size
from ascend_onnx.ops.element_types import BOOL, INT64

KEEP_THE_ORDER = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")


def before_reshapes(facts: Facts, value: ir.Value | None) -> ir.Value | None:
    """The earliest value with the same elements in the same order."""
    while value is not None and (node := value.producer()) is not None and facts.is_a(node, *KEEP_THE_ORDER):
        value = node.inputs[0]
    return value


def _summed_flags(facts: Facts, total: ir.Value) -> ir.Value | None:
    node = total.producer()
    if node is None or not facts.is_a(node, "ReduceSum") or facts[total].static_size != 1:
        return None
    cast = (before_reshapes(facts, node.inputs[0]) or total).producer()
    if cast is None or not facts.is_a(cast, "Cast") or (facts[cast.inputs[0]].type, facts[total].type) != (BOOL, INT64):
        return None
    return before_reshapes(facts, cast.inputs[0])


def _listed_flags(facts: Facts, origin: AxisOf) -> ir.Value | None:
    node = facts.maker(origin.value, "NonZero")
    return node.inputs[0] if node is not None and origin.axis == 1 else None


def _selecting_flags(facts: Facts, origin: AxisOf) -> ir.Value | None:
    node = origin.value.producer()
    if node is None or not facts.is_ours(node, "MaskedSelect"):
        return None
    return node.inputs[1] if origin.axis == facts.attribute(node, "axis", 0) else None


def at_most(facts: Facts, size: Size) -> Size:
    """The size, or if it counts what a mask picks, the mask's own size."""
    origin = facts.symbols.origins.get(size)
    if not isinstance(origin, AxisOf):
        return size
    shape = facts[_listed_flags(facts, origin) or _selecting_flags(facts, origin)].shape
    return size if shape is None else product(shape) or size


class Counts:
    """Tells whether a size is the number of a mask's true flags. What it assumes is collected in `must_equal`."""

    def __init__(self, facts: Facts, mask: Mask) -> None:
        self._facts, self._mask = facts, mask
        self._trues = facts.symbols.fresh()  # in the mask's source
        self.must_equal: list[tuple[Size, Size]] = []

    def _mask_counted_by(self, symbol: Size) -> Mask | None:
        facts, origin, flags = self._facts, self._facts.symbols.origins.get(symbol), None
        if isinstance(origin, ItemOf):
            flags = _summed_flags(facts, origin.value)
        elif isinstance(origin, AxisOf):
            flags = _listed_flags(facts, origin)
        mask = Mask.of(facts, flags)
        return mask if mask is not None and mask.view.source == self._mask.view.source else None

    def _per_true(self, size: Size) -> tuple[Size, list[tuple[Size, Size]]]:
        """The size for each true element of the source; None unless it is proportional to their number."""
        must_equal = list[tuple[Size, Size]]()
        for symbol in sorted(symbols_in(size), key=str):
            if size is not None and (mask := self._mask_counted_by(symbol)) is not None:
                view = mask.view
                repeats = product(each for each, own in zip(view.shape, view.axes, strict=True) if own is None)
                size = None if repeats is None else tidy(size.subs(symbol, self._trues * repeats))
                must_equal += mask.must_equal
        share = exact_quotient(size, self._trues) if self._trues in symbols_in(size) else None
        return None if self._trues in symbols_in(share) else share, must_equal

    def same(self, left: Size, right: Size) -> bool:
        if left is None or right is None or left == right:
            return left is not None and right is not None
        (own, own_pairs), (other, other_pairs) = self._per_true(left), self._per_true(right)
        if own is None or other is None or not self._facts.symbols.agree(own, other):
            return False
        self.must_equal += [(own, other), *own_pairs, *other_pairs]
        return True
