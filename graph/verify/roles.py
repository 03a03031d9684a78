"""Which numbers suit each input of a model, as far as its graph tells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ascend_onnx.graph import walk
from ascend_onnx.graph.io.files import StoredModel

# The analysis is imported late, so that running a model on given inputs does not wait for onnx-ir.
if TYPE_CHECKING:
    import onnx_ir as ir


@dataclass(frozen=True)
class Roles:
    """By the inputs' names."""

    indices: dict[str, int] = field(default_factory=dict)  # the length of the axis
    offsets: dict[str, int] = field(default_factory=dict)  # the length of the list that they divide into bags
    categories: dict[str, dict[int | None, list[Any]]] = field(default_factory=dict)  # by column; None: all columns


class RoleFinder:
    def __init__(self, model: StoredModel) -> None:
        self._stored = model
        self._op_types = {node.op_type for node in walk.own_nodes(model.proto)}
        self._may_have_bags = not self._op_types.isdisjoint(("Loop", "EmbeddingBag"))

    @cached_property
    def _model(self) -> "ir.Model":
        from ascend_onnx.graph.analysis import fused_nodes
        from ascend_onnx.graph.io import roundtrip

        model = roundtrip.to_ir(self._stored)
        fused_nodes.as_calls(model)
        return model

    @cached_property
    def list_axes(self) -> dict[tuple[str, int], str]:
        """The free axes along which an input lists the members of bags, each with the input that has the offsets."""
        if not self._may_have_bags:
            return {}
        from ascend_onnx.graph.analysis import forward, index_ranges, sizes

        facts = forward.analyse(self._model)
        lengths = index_ranges.offset_ranges(self._model, facts)
        return {
            (value.name or "", axis): offsets
            for offsets, length in lengths.items()
            for value in self._model.graph.inputs
            for axis, size in enumerate(facts[value].shape or ())
            if not sizes.is_static(size) and facts.symbols.agree(size, length)
        }

    @cached_property
    def compared(self) -> dict[str, list[float]]:
        """The constants with which the model compares each input."""
        from ascend_onnx.graph.analysis import comparisons, forward

        if self._op_types.isdisjoint(comparisons.COMPARING):
            return {}
        return comparisons.compared_constants(self._model, forward.analyse(self._model))

    def for_shapes(self, shapes: Mapping[str, Sequence[int]], *, has_integers: bool) -> Roles:
        if not has_integers and self._op_types.isdisjoint(("OneHotEncoder", "LabelEncoder")):
            return Roles()
        from ascend_onnx.graph.analysis import columns, forward, index_ranges, sizes

        model, facts = self._model, forward.analyse(self._model, shapes)
        lengths = index_ranges.offset_ranges(model, facts) if self._may_have_bags else {}
        offsets = {name: each for name, each in lengths.items() if sizes.is_static(each)}
        roles = Roles(index_ranges.index_ranges(model, facts), offsets)
        for (matrix, position), categories in columns.known_categories(facts, model.graph).items():
            roles.categories.setdefault(matrix.name or "", {})[position] = categories
        return roles
