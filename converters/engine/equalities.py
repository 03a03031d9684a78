"""The sizes that a rewrite needs to be equal, reduced to the fewest that a run must compare."""

from ascend_onnx.graph.analysis.sizes import Recipe, Symbols
from ascend_onnx.ops.domain.definition import Size

_MAX_PARTS = 8


class Equalities:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._needed: list[tuple[Size, Size]] = []
        self._given: list[tuple[Size, Size]] = []

    def need(self, left: Size, right: Size) -> None:
        if left != right:
            self._needed.append((left, right))

    def give(self, left: Size, right: Size) -> None:
        """Drops the comparison of these sizes, because the new node's kernel makes it anyway."""
        self._given.append((left, right))

    def _parts(self, size: Size) -> list[Size]:
        """Splits a comparison with a broadcast, a minimum or a maximum into comparisons with each of its operands."""
        parts: list[Size] = []
        pending = [size]
        while pending:
            each = pending.pop()
            origin = self._symbols.origins.get(each)
            operands = origin.operands if isinstance(origin, Recipe) and origin.kind != "slice" else ()
            splits = operands and all(self._symbols.agree(part, each) for part in operands)
            if splits and len(parts) + len(pending) < _MAX_PARTS:
                pending += operands
            else:
                parts.append(each)
        return parts

    def take(self) -> list[tuple[Size, Size]]:
        """The pairs left to compare. They are then forgotten."""
        leaders: dict[Size, Size] = {}

        def leader(size: Size) -> Size:
            while size in leaders:
                size = leaders[size]
            return size

        def unite(left: Size, right: Size) -> bool:
            left, right = leader(left), leader(right)
            if left != right:
                leaders[right] = left
            return bool(left != right)

        for pair in self._given:
            unite(*pair)
        # Sizes that are known early come first: other nodes are likely to need the same check.
        needed = sorted(self._needed, key=lambda pair: max(map(self._symbols.birth, pair)))
        pairs = []
        for left, right in needed:
            if leader(left) != leader(right):
                first, *others = *self._parts(left), *self._parts(right)
                pairs += [(first, other) for other in others if unite(first, other)]
                unite(first, left)
                unite(first, right)
        self._needed.clear()
        # In the order of their axes, so that one Shape can give several.
        birth = self._symbols.birth
        ordered = [(left, right) if birth(left) <= birth(right) else (right, left) for left, right in pairs]
        return sorted(ordered, key=lambda pair: birth(pair[1]))
