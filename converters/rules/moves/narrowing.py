"""Writes a cone's nodes again, for fewer rows."""

from collections.abc import Callable
from typing import cast

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Declined
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.rules.moves.axes import RESHAPES, Place
from ascend_onnx.converters.rules.moves.cone import Cone, Planner, Rows
from ascend_onnx.graph.analysis.sizes import is_static, product
from ascend_onnx.ops.domain.definition import Size, Sizes

_MARK = "_rows_on_axis_"


def name_as_narrowed(editor: Editor, new: ir.Value, old: ir.Value, axis: int) -> None:
    """The name outlasts saving, and tells a later conversion that there is nothing more to move."""
    new.name = editor.context.names.fresh(f"{old.name}{_MARK}{axis}_")


def is_narrowed(value: ir.Value | None, axis: int | None = None) -> bool:
    return value is not None and (_MARK if axis is None else f"{_MARK}{axis}_") in (value.name or "")


class Narrowing:
    def __init__(self, editor: Editor, cone: Cone) -> None:
        self._editor, self._cone, self._sizes = editor, cone, Planner.of(editor.context).sizes
        self._graph = next(iter(cone.nodes)).graph
        for symbol in (each for node in cone.nodes for each in self._sizes.born_at(node)):
            editor.substitute(symbol, self.computable(symbol))

    def computable(self, size: Size) -> Size:
        if (found := self._sizes.computable(size, self._graph)) is None:
            raise Declined("one of its sizes cannot be recomputed")
        return found

    def shape(self, value: ir.Value, place: Place | None = None, count: Size = None) -> Sizes:
        """The value's shape, or with a `place`, its shape with `count` rows."""
        sizes = list(map(self.computable, self._editor.facts[value].shape or ()))
        if place is not None:
            sizes[place.axis] = product([self.computable(place.outer), count, self.computable(place.inner)])
        return tuple(sizes)

    def require_named_sizes(self) -> None:
        """Of the sources. Each is asked for its own shape: a new reader of an earlier tensor could spoil a fusion."""
        for value in dict.fromkeys(value for _, value, _ in self._cone.sources):
            for axis, (own, named) in enumerate(
                zip(self._editor.facts[value].shape or (), self.shape(value), strict=True)
            ):
                if own != named:
                    self._editor.require_equal((self._editor.size_of_axis(value, axis), named))

    def gathered(
        self, value: ir.Value, rows: Rows, positions: ir.Value, count: Size, instead: ir.Value | None = None
    ) -> ir.Value:
        """The rows at `positions`, which is a vector, or a matrix with a row for each entry of the batch.

        They are taken from the value, or `instead` from a tensor that differs only in its number of rows.
        """
        editor, place, data = self._editor, rows.place, instead or value
        if rows.batch is not None:
            shape, axes = self.shape(value, place, count), (rows.batch.axis, place.axis)
            ordered = editor.transpose(positions, [0, 1] if axes[0] < axes[1] else [1, 0])
            spread = editor.unsqueeze(ordered, [axis for axis in range(len(shape)) if axis not in axes])
            return editor.op("GatherElements", data, editor.op("Expand", spread, editor.shape(shape)), axis=place.axis)
        if not place.is_folded:
            return editor.op("Gather", data, positions, axis=place.axis)
        shape = self.shape(value)
        parts = map(self.computable, (place.outer, self._cone.length, place.inner))
        unfolded = editor.reshape(value, editor.shape((*shape[: place.axis], *parts, *shape[place.axis + 1 :])))
        picked = editor.op("Gather", unfolded, positions, axis=place.axis + 1)
        return editor.reshape(picked, editor.shape(self.shape(value, place, count)))

    def _describe(self, new: ir.Value, old: ir.Value, place: Place, count: Size) -> None:
        """Passes on the declared shape. onnxruntime fuses some nodes only if it knows that their shapes are equal."""
        editor, known = self._editor, self._editor.facts[old]
        name_as_narrowed(editor, new, old, place.axis)
        if old.shape is None or known.shape is None or len(old.shape) != len(known.shape) or not known.type:
            return
        if self._graph in editor.context.function_graphs:
            return
        pairs = zip(old.shape, self.shape(old), strict=True)
        sizes: list[Size] = [None if isinstance(own, int) and own != size else own for own, size in pairs]
        rows = count if is_static(count) else editor.once(("rows", count), editor.value_name)
        sizes[place.axis] = None if place.is_folded else rows
        new.type, new.shape = ir.TensorType(ir.DataType(known.type)), ir.Shape(sizes)

    def write(self, count: Size, narrow: Callable[[ir.Value, Rows], ir.Value]) -> ir.Value:
        """The root with `count` rows. `narrow` gives those of a source."""
        editor, cone = self._editor, self._cone
        made: dict[tuple[ir.Value, Rows], ir.Value] = {}

        def read(value: ir.Value | None, rows: Rows | None) -> ir.Value | None:
            if value is None or rows is None:
                return value
            if (value, rows) not in made:
                made[value, rows] = narrow(value, rows)
                if editor.is_new(made[value, rows]):
                    self._describe(made[value, rows], value, rows.place, count)
            return made[value, rows]

        for node, reads in reversed(cone.nodes.items()):
            inputs, rows = list(map(read, node.inputs, reads)), cone.rows[node.outputs[0]]
            if node.op_type in RESHAPES:
                shape = editor.shape(self.shape(node.outputs[0], rows.place, count))
                outputs = [editor.reshape(cast(ir.Value, inputs[0]), shape)]
            else:
                outputs = editor.copy_of(node, inputs)
            for old, new in zip(node.outputs, outputs, strict=True):
                if old.name:
                    made[old, rows] = new
                    self._describe(new, old, rows.place, count)
        return made[cone.root, cone.rows[cone.root]]
