"""Finds the nodes that compute a value, and are needed for nothing but some of its rows."""

import heapq
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.rules.moves.axes import PRODUCTS, RESHAPES, Place, ends_within_a_vector, places_in_inputs
from ascend_onnx.converters.rules.moves.sizes import NamedSizes, typical_count
from ascend_onnx.graph.analysis import structure
from ascend_onnx.ops.domain.definition import Size

# Costs are counted in passes over one element, of about a third of a nanosecond.
_PRODUCTS_PER_PASS = 16
# Other rules take a Transpose into a gather. Two picks that counted as work would overtake each other for ever.
_FREE = (*RESHAPES, "Identity", "Transpose", "Gather", "Slice")
_MOST_RETREATS = 32

# The nodes that read only some rows of a value, each with the place of that input. None for all its readers.
Takers = Collection[tuple[ir.Node, int]] | None


@dataclass(frozen=True)
class Rows:
    """Where a tensor's rows lie. If each entry of a batch has its own index, `batch` says where those lie."""

    place: Place
    batch: Place | None = None


@dataclass
class Cone:
    """The `nodes` can run on fewer rows of `root`, once those are gathered from the `sources`."""

    root: ir.Value
    length: Size  # by its name
    rows: dict[ir.Value, Rows] = field(default_factory=dict)  # of the root, and of the nodes' outputs
    # From last to first, each with the rows that it reads of each input. None for an input that is read whole.
    nodes: dict[ir.Node, list[Rows | None]] = field(default_factory=dict)

    @property
    def sources(self) -> list[tuple[ir.Node, ir.Value, Rows]]:
        """Each with the node that reads it."""
        reads = ((node, *pair) for node, rows in self.nodes.items() for pair in zip(node.inputs, rows, strict=True))
        return [
            (node, value, rows) for node, value, rows in reads if value and rows and value.producer() not in self.nodes
        ]

    @property
    def products(self) -> list[ir.Node]:
        return [node for node in self.nodes if node.op_type in PRODUCTS]


class Planner:
    """For one round."""

    def __init__(self, context: Context) -> None:
        self._context, self.facts, self.sizes = context, context.facts, NamedSizes(context)

    @classmethod
    def of(cls, context: Context) -> "Planner":
        return context.shared(cls.__name__, lambda: cls(context))

    @cached_property
    def order(self) -> dict[ir.Node, int]:
        return {node: at for at, node in enumerate(structure.all_nodes(self._context.model))}

    def is_movable(self, node: ir.Node | None, graph: ir.Graph | None) -> bool:
        changes = self._context.changes
        is_fresh = node in self.order and node not in changes.made and node not in changes.absorbed
        return node is not None and is_fresh and node.graph is graph and node not in self._context.excluded

    def element_readers(self, value: ir.Value) -> list[tuple[ir.Node, int]]:
        """Without the Shape nodes that can get their answer from elsewhere."""
        return [
            (node, at)
            for node, at in value.uses()
            if not (self.facts.is_a(node, "Shape", "Size") and self.is_movable(node, value.graph))
        ]

    def reads(self, node: ir.Node, rows: Rows, length: Size, batch: Size = None) -> list[Rows | None] | None:
        """The rows of each input that these rows of the output need. None if they need more."""
        places = places_in_inputs(self.facts, self.sizes, node, rows.place, length)
        if places is None or rows.batch is None:
            return None if places is None else [None if each is None else Rows(each) for each in places]
        batches = places_in_inputs(self.facts, self.sizes, node, rows.batch, batch)
        if batches is None or any(own and not other for own, other in zip(places, batches, strict=True)):
            return None
        return [None if own is None else Rows(own, other) for own, other in zip(places, batches, strict=True)]

    def _wanted(self, cone: Cone, value: ir.Value, takers: Takers) -> Rows | None:
        """The rows that all the value's readers want, if they agree."""
        if value is cone.root and takers is None:
            return cone.rows[value]
        wants = {
            cone.nodes[node][at] if node in cone.nodes else None
            for node, at in self.element_readers(value)
            if (node, at) not in (takers or ())
        }
        if value is cone.root:
            wants.add(cone.rows[value])
        return wants.pop() if len(wants) == 1 and not value.is_graph_output() else None

    def _grown(self, root: ir.Value, rows: Rows, length: Size, takers: Takers, stops: Collection[ir.Node]) -> Cone:
        cone, graph = Cone(root, length, {root: rows}), root.graph
        batch = rows.batch and (self.sizes.shape(root) or ())[rows.batch.axis]
        pending: list[tuple[int, ir.Node]] = []
        seen: set[ir.Node | None] = set(stops)

        def visit_later(node: ir.Node | None) -> None:
            if node is not None and node not in seen and self.is_movable(node, graph):
                seen.add(node)
                heapq.heappush(pending, (-self.order[node], node))

        visit_later(root.producer())
        while pending:  # last first, so that all of a node's readers are settled before it
            node = heapq.heappop(pending)[1]
            outputs = [each for each in node.outputs if structure.is_needed(each)]
            wants = {
                self._wanted(cone, each, takers)
                for each in outputs
                if each.is_graph_output() or self.element_readers(each)
            }
            has_statistics = node.op_type != "Split" and any(each in outputs for each in node.outputs[1:3])
            if len(wants) != 1 or (wanted := wants.pop()) is None or has_statistics:
                continue
            if (reads := self.reads(node, wanted, length, batch)) is not None:
                cone.nodes[node] = reads
                cone.rows.update(dict.fromkeys(node.outputs, wanted))
                for value, read in zip(node.inputs, reads, strict=True):
                    visit_later(value.producer() if value and read else None)
        return cone

    def _cannot_gather(self, reader: ir.Node, value: ir.Value, rows: Rows) -> bool:
        """Whether no gather can stand between the value and its reader."""
        if rows.batch is not None and (rows.place.is_folded or rows.batch.is_folded):
            return True
        is_dequantized = (maker := value.producer()) is not None and maker.op_type == "DequantizeLinear"
        is_unshared = len({node for node, _ in self.element_readers(value)}) == 1 and not value.is_graph_output()
        # onnxruntime copies a DequantizeLinear for each reader, and fuses those.
        return is_dequantized or (is_unshared and (value, reader) in self._context.fusions.joints)

    def cone(self, root: ir.Value, rows: Rows, length: Size, takers: Takers, stops: Collection[ir.Node] = ()) -> Cone:
        """The cone ends before `stops`, and never within a fusion."""
        stops = set(stops)
        for _ in range(_MOST_RETREATS):
            cone = self._grown(root, rows, length, takers, stops)
            blocked = {source[0] for source in cone.sources if self._cannot_gather(*source)}
            # A product with quantized weights becomes another kernel. It may take fewer rows, but no other weights.
            if any(node.op_type == "DequantizeLinear" for node in cone.nodes):
                blocked.update(cone.products)
            if not blocked:
                return cone
            stops |= blocked
        raise Declined("onnxruntime may fuse the nodes before it")

    def ragged_roots(self, cone: Cone) -> list[ir.Node]:
        """The Sqrts whose result depends on a row's distance from the tensor's end."""
        roots = ((node, node.outputs[0]) for node in cone.nodes if node.op_type == "Sqrt")
        return [
            node for node, value in roots if ends_within_a_vector(self.sizes.shape(value) or (), cone.rows[value].place)
        ]

    def cost(self, node: ir.Node) -> int:
        if node.op_type in _FREE:
            return 0
        elements = typical_count(self.sizes.shape(node.outputs[0]) or ())
        if node.op_type not in PRODUCTS:
            return elements
        return elements * (1 + typical_count((self.sizes.shape(node.inputs[0]) or ())[-1:]) // _PRODUCTS_PER_PASS)
