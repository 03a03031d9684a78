"""What the rules of one round share: the facts, the user's choices, fresh names and the record of changes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any, TypeVar, cast

import onnx_ir as ir

from ascend_onnx.converters.engine.fusions import Fusions
from ascend_onnx.converters.engine.scopes import Scopes, settled_depths
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.ops.domain.definition import (
    DOMAIN,
    FIRST_FUNCTION_OPSET,
    Attributes,
    Malformed,
    Operand,
    Sizes,
)
from ascend_onnx.ops.domain.registry import BY_NODE_TYPE, OPS
from ascend_onnx.ops.element_types import type_name

Shared = TypeVar("Shared")


class Declined(Exception):
    """A rule leaves its node alone. The message is the reason, in the user's terms."""


class Plain(Declined):
    """The node is nothing special. This reason gives way to that of an earlier rule, which saw more in it."""


class Names:
    """Names that no node or value of the model has."""

    def __init__(self, model: ir.Model) -> None:
        self._numbers = count()
        self._taken: set[str | None] = set()
        for graph in (each for root in structure.roots(model) for each in structure.graphs_within(root)):
            self._taken.update(graph.initializers, (value.name for value in graph.inputs))
            for node in graph:
                self._taken.update(
                    (node.name, *(each.name for each in (*node.inputs, *node.outputs) if each is not None))
                )

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            name = f"{stem}_{next(self._numbers)}"
        self._taken.add(name)
        return name

    def give_back(self, name: str | None) -> None:
        """For a fresh name that never reached the model."""
        self._taken.discard(name)


@dataclass
class Changes:
    """What has happened since the analysis. Only the engine writes here."""

    # Nodes whose work a new node has taken over.
    absorbed: set[ir.Node] = field(default_factory=set)
    # Nodes that the analysis has not seen, each with the index checks of old nodes that it repeats.
    made: dict[ir.Node, Collection[Hashable]] = field(default_factory=dict)
    # Values that lost a reader, and may now be dead.
    released: set[ir.Value] = field(default_factory=set)


@dataclass
class Context:
    model: ir.Model
    facts: Facts
    names: Names
    allowed_ops: Collection[str] = tuple(OPS)
    excluded: Mapping[ir.Node, str] = field(default_factory=dict)  # each with the reason
    require_library: bool = False
    # What a Loop that runs zero times takes for the shape of each of its body's stacked outputs.
    row_shapes: Mapping[ir.Value, Sizes] = field(default_factory=dict)
    implied_opset: int = 0  # the one that a model gets which imports no standard opset
    standard_only: bool = False

    def __post_init__(self) -> None:
        self.call_depths = structure.call_depths(self.model)
        # Each graph inside a function, with that function.
        self.function_graphs = {
            graph: each for each in self.call_depths for graph in structure.graphs_within(each.graph)
        }
        self.kept = self.excluded  # without those that `leave_fused_nodes` adds
        self.scopes = Scopes(self.model)
        self.changes = Changes()
        # What a reading has found out about all the readers of a node, so that each of them need not look again.
        self.verdicts: dict[Hashable, bool] = {}
        self._shared: dict[Hashable, Any] = {}
        self.variants = defaultdict[str, set[Hashable]](set)  # those that each operator's nodes have
        for node in structure.all_nodes(self.model):
            self.note_variant(node)

    def shared(self, key: Hashable, make: Callable[[], Shared]) -> Shared:
        """Something that a rule makes once for the whole round."""
        if key not in self._shared:
            self._shared[key] = make()
        return cast(Shared, self._shared[key])

    def note_variant(self, node: ir.Node) -> None:
        if node.domain == DOMAIN and (op := BY_NODE_TYPE.get(node.op_type)) is not None and op.name_count > 1:
            self.variants[op.name].add(op.variant(structure.attribute_values(node)))

    @cached_property
    def fusions(self) -> Fusions:
        return Fusions(self.model, self.facts)

    @cached_property
    def settled_depths(self) -> Counter[ir.Graph | None]:
        return settled_depths(self.model, self.facts)

    def may_branch(self, node: ir.Node) -> bool:
        """Whether a new If is safe here. onnxruntime can crash on one in a function or a branch that it inlines."""
        return not self.settled_depths[node.graph] and node.graph not in self.function_graphs

    def leave_fused_nodes(self) -> None:
        """Excludes the nodes that onnxruntime would fuse with other roundings."""
        self.excluded = {**self.fusions.reasons, **self.excluded}

    @property
    def opset(self) -> int:
        return self.model.opset_imports.get("", self.implied_opset)

    def permit(self, op_type: str, element: int | None, attributes: Attributes) -> None:
        """Declines unless a rewrite may produce this operator here."""
        op = OPS[op_type]
        if self.standard_only:
            raise Declined(f"it would become {op_type}, and you asked for standard nodes only")
        if op_type not in self.allowed_ops:
            raise Declined(f"{op_type} is not among the operators that you asked for")
        if element is None:
            raise Declined("the type of its data is not known before the model runs")
        if element not in op.element_types:
            raise Declined(f"{op_type} does not take the type {type_name(element)}")
        needed = max(FIRST_FUNCTION_OPSET, op.body_opset(element, attributes))
        if self.opset < needed and not self.require_library:
            raise Declined(
                f"at opset {self.opset} the result would run only with the kernel library: export at opset {needed} or "
                "later, or pass --require-library (require_library=True)"
            )
        # One name stays spare, for a node that `bound_buffers` gives another spelling.
        if op.name_count > 1 and len(self.variants[op_type] | {op.variant(attributes)}) >= op.name_count:
            raise Declined(f"the model has as many different {op_type} programs as it can hold")
        try:
            op.infer(attributes, [Operand(None if spec.types else element) for spec in op.fitted(attributes).inputs])
        except Malformed as error:
            raise Declined(f"in {op_type}, {error}") from None

    def only_reader(self, value: ir.Value) -> ir.Node | None:
        """The only node that reads the value's elements, if it lies in the same graph."""
        readers: set[ir.Node] = set()
        for node in element_readers(self.facts, value):
            readers.add(node)
            if len(readers) > 1:
                return None
        if value.is_graph_output() or not readers:
            return None
        (reader,) = readers
        return reader if reader.graph is value.graph else None

    def sole_reader(self, value: ir.Value) -> ir.Node | None:
        """The same, if a rewrite may absorb it."""
        reader = self.only_reader(value)
        return reader if reader and reader not in self.excluded and self.facts.is_a(reader, reader.op_type) else None


def element_readers(facts: Facts, value: ir.Value) -> Iterator[ir.Node]:
    return (use.node for use in value.uses() if not facts.is_a(use.node, "Shape", "Size"))
