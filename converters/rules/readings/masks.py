"""Reads the indices of a gather or scatter as the coordinates that NonZero lists for a mask."""

from dataclasses import dataclass

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, element_readers
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.rules.readings.slicing import Pairs
from ascend_onnx.graph.analysis.addressing import plain_gather_axis
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.views import Computed, Tensor, View
from ascend_onnx.ops.domain.definition import Sizes
from ascend_onnx.ops.element_types import BOOL, DTYPES, FLOAT16


@dataclass(frozen=True)
class Mask:
    """Each varying axis of `view` has the length of its source's, provided that `must_equal` holds."""

    view: View
    element: int | None

    @classmethod
    def of(cls, facts: Facts, value: ir.Value | None, over: Sizes = ()) -> "Mask | None":
        """A mask whose sizes are not those that it lies `over` is taken as it is, since spreading it may fail."""
        view, fact = facts.plain_view(value), facts[value]
        # onnxruntime may keep a float16 unrounded, and so above 0.
        if value is None or view is None or not view.shape or fact.type not in DTYPES or fact.type == FLOAT16:
            return None
        mask = cls(facts.current(view), fact.type)
        is_simple = isinstance(mask.view.source, Tensor | Computed) or mask.view.uniform
        pairs = (*mask.must_equal, *zip(view.shape, over, strict=False))
        if is_simple and all(facts.symbols.agree(*pair) for pair in pairs):
            return mask
        return cls(View.of(Tensor(value, view.shape)), fact.type)

    @property
    def must_equal(self) -> Pairs:
        view = self.view
        own = ((view.source.shape[view.axes[axis] or 0], view.shape[axis]) for axis in view.varying)
        return *own, *sorted(view.assumes, key=str)

    @property
    def least_rank(self) -> int:
        """The axes after these only repeat it."""
        return max(self.view.varying, default=0) + 1

    def flags(self, editor: Editor, rank: int) -> ir.Value:
        """Its first axes, as a bool tensor."""
        value = editor.tensor(self.view.arranged(range(rank)), self.element)
        return editor.guarded(value if self.element == BOOL else editor.op("Cast", value, to=BOOL), rank)


@dataclass(frozen=True)
class Masking:
    """A gather or scatter of the slices at which a mask is true. The mask lies over the data's axes from `axis` on."""

    node: ir.Node
    listing: ir.Node  # the NonZero
    mask: Mask
    axis: int

    @property
    def rank(self) -> int:
        return len(self.mask.view.shape)


def masking_of(facts: Facts, node: ir.Node | None) -> Masking | None:
    if node is None or not facts.is_a(node, "Gather", "GatherND", "ScatterND"):
        return None
    index, data = facts.plain_view(node.inputs[1]), facts[node.inputs[0]].shape
    listing = (
        facts.maker(index.source.value, "NonZero") if index is not None and isinstance(index.source, Tensor) else None
    )
    if index is None or data is None or listing is None:
        return None
    axis = plain_gather_axis(facts, node) if node.op_type == "Gather" else 0
    mask = Mask.of(facts, listing.inputs[0], data[axis:])
    if mask is None or mask.view.uniform or facts[listing.outputs[0]].fixed or listing.graph is not node.graph:
        return None
    rank, count = len(mask.view.shape), index.source.shape[1]
    if node.op_type == "Gather":
        fits = (rank, index.axes, index.shape) == (1, (1,), (count,))
    else:
        is_plain = facts.attribute(node, "batch_dims", 0) == 0 and facts.attribute(node, "reduction", "none") == "none"
        fits = is_plain and (index.axes, index.shape) == ((1, 0 if rank > 1 else None), (count, rank))
    if axis is None or not fits or index.assumes or axis + rank > len(data):
        return None
    # A list of rows is as good as a mask, and the other rules see through transposes around it.
    is_row_write = node.op_type == "ScatterND" and rank == 1 < len(data)
    return None if is_row_write else Masking(node, listing, mask, axis)


def _serves_only_as_a_mask(context: Context, listing: ir.Node) -> bool:
    facts, pending = context.facts, [listing.outputs[0]]
    while pending:
        value = pending.pop()
        if value.is_graph_output():
            return False
        for reader in element_readers(facts, value):
            view = facts[reader.outputs[0]].view
            if view is not None and isinstance(view.source, Tensor) and view.source.value is listing.outputs[0]:
                pending.append(reader.outputs[0])
                continue
            is_index = [at for at, each in enumerate(reader.inputs) if each is value] == [1]
            if reader in context.excluded or not is_index or masking_of(facts, reader) is None:
                return False
    return True


def whole_masking_of(context: Context, node: ir.Node) -> Masking | None:
    """As `masking_of`, but None if another node reads the coordinates too, since they must then be built anyway."""
    masking = masking_of(context.facts, node)
    if masking is None or masking.listing in context.excluded:
        return None
    key = (_serves_only_as_a_mask, masking.listing)
    if key not in context.verdicts:
        context.verdicts[key] = _serves_only_as_a_mask(context, masking.listing)
    return masking if context.verdicts[key] else None
