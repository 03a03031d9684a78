"""One node as the forward pass sees it, and the table of what each operator does to facts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir

from ascend_onnx.graph.analysis.facts import Fact, Facts
from ascend_onnx.graph.analysis.sizes import Symbols, is_static
from ascend_onnx.graph.analysis.views import View
from ascend_onnx.ops.domain.definition import Size, Sizes


class Unknown(Exception):
    """A transfer cannot tell. onnx's own inference gets the node instead."""


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Unknown
    return axis % rank


@dataclass(frozen=True)
class Step:
    facts: Facts
    node: ir.Node

    @property
    def symbols(self) -> Symbols:
        return self.facts.symbols

    def input(self, at: int) -> ir.Value | None:
        return self.node.inputs[at] if at < len(self.node.inputs) else None

    def fact(self, at: int) -> Fact:
        return self.facts[self.input(at)]

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.facts.attribute(self.node, name, default)

    def shape(self, at: int) -> Sizes:
        if (shape := self.fact(at).shape) is None:
            raise Unknown
        return shape

    def view(self, at: int) -> View:
        if (view := self.facts.plain_view(self.input(at))) is None:
            raise Unknown
        return view

    def sizes(self, at: int) -> list[Size]:
        """The elements of an input that gives a shape, axes or bounds."""
        items = self.facts.items(self.input(at))
        if items is None or items.ndim > 1 or any(each is None or isinstance(each, bool) for each in items.flat):
            raise Unknown
        return list(items.flat)

    def integers(self, at: int, name: str) -> list[int] | None:
        """A constant list that newer opsets take as an input and older ones as an attribute; None if absent."""
        if self.input(at) is None:
            attribute = self.attribute(name)
            return None if attribute is None else list(attribute)
        if not all(map(is_static, numbers := self.sizes(at))):
            raise Unknown
        return numbers


# A None in a resulting shape or items becomes a new symbol.
Transfer = Callable[[Step], Fact]
TRANSFERS: dict[str, Transfer] = {}


def transfer(*op_types: str) -> Callable[[Transfer], Transfer]:
    def register(function: Transfer) -> Transfer:
        TRANSFERS.update(dict.fromkeys(op_types, function))
        return function

    return register
