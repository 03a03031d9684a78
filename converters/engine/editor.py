"""Drafts nodes for an onnx-ir graph, and turns sizes and views back into values."""

import zlib
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any, TypeVar, cast

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine import opsets
from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.engine.equalities import Equalities
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.sizes import AxisOf, ItemOf, Recipe, is_static, terms
from ascend_onnx.graph.analysis.transfers.elementwise import ELEMENTWISE
from ascend_onnx.graph.analysis.views import Computed, Constant, Iota, View
from ascend_onnx.ops.domain.builder import Builder, Literal, Reference, unused_outputs
from ascend_onnx.ops.domain.definition import DOMAIN, Attributes, Size, Sizes, conflict
from ascend_onnx.ops.element_types import ALL_TYPES, DTYPES, INDEX_TYPES, ONNX_NUMBERS, Array

INT64 = int(ir.DataType.INT64)
_INTEGER_CONSTANT_OPSET = 9
_GROWING = ("Range", "Expand", "Tile", "ConstantOfShape")
_REARRANGING = ("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice")
_FEW_NUMBERS = 15  # as int64, they fit the 127 bytes that onnxruntime keeps inside a tensor's own record

# A value that nodes will compute, once there is an editor to write them.
Draft = Callable[["Editor"], ir.Value]
Written = TypeVar("Written")


def attribute_for(name: str, value: Any) -> ir.Attr:
    if isinstance(value, ir.Attr):
        return ir.Attr(name, value.type, value.value)
    if isinstance(value, ir.Graph):
        return ir.AttrGraph(name, value)
    if isinstance(value, Reference):
        return ir.RefAttr(name, value.name, ir.AttributeType(value.type))
    # onnx-ir's own conversion tests against protocols, which takes longer than all the rest of a rewrite.
    if isinstance(value, np.ndarray):
        return ir.AttrTensor(name, ir.Tensor(value))
    if isinstance(value, list | tuple):
        if any(isinstance(each, str) for each in value):
            return ir.AttrStrings(name, value)
        has_floats = any(isinstance(each, float) for each in value)
        return ir.AttrFloat32s(name, value) if has_floats else ir.AttrInt64s(name, value)
    if isinstance(value, float):
        return ir.AttrFloat32(name, value)
    return ir.AttrString(name, value) if isinstance(value, str) else ir.AttrInt64(name, int(value))


def detach(node: ir.Node) -> None:
    """Makes the node and its bodies read nothing."""
    for each in structure.with_bodies(node):
        for at in range(len(each.inputs)):
            each.replace_input_with(at, None)


class Editor(Builder[ir.Value]):
    """Nothing reaches the graph before `replace`; `discard` forgets the new nodes.

    Writing a node that the model's opset lacks raises `Declined`.
    """

    def __init__(
        self, context: Context, node: ir.Node, element: int | None = None, attributes: Attributes | None = None
    ) -> None:
        """`element` and `attributes` are those of an `ascend` node whose body is to be written."""
        super().__init__(
            context.opset, ALL_TYPES if element is None else [element], [attributes] if attributes else None
        )
        self.context, self.facts = context, context.facts
        self._node, self._stem = node, structure.label(node)
        self._nodes: list[ir.Node] = []
        self._sizes: dict[Size, ir.Value] = {}
        self._constants: dict[tuple[Any, ...], ir.Value] = {}
        self._arrays: dict[ir.Value, Array] = {}  # what each constant holds
        self._types: dict[ir.Value | None, int | None] = {}  # of the new values
        self._drafted: dict[Hashable, Any] = {}
        self._substitutes: dict[Size, Size] = {}
        self.equalities = Equalities(self.facts.symbols)

    def node(
        self, op_type: str, inputs: Sequence[ir.Value | None], attributes: Attributes, domain: str = ""
    ) -> ir.Value:
        names = self.context.names
        converted = [attribute_for(name, value) for name, value in attributes.items()]
        name = names.fresh(f"{self._stem}/{op_type}")
        outputs = [ir.Value(name=self.value_name()) for _ in range(unused_outputs(op_type) + 1)]
        node = ir.Node(domain, op_type, inputs, converted, outputs=outputs, name=name)
        if domain != DOMAIN:
            self._admit(node)
        self._nodes.append(node)
        return outputs[-1]

    def copy_of(self, node: ir.Node, inputs: Sequence[ir.Value | None]) -> list[ir.Value]:
        """The outputs of the same node on other inputs of the same types. The model has it, so its opset does too."""
        outputs = [ir.Value(name=self.value_name() if each.name else "") for each in node.outputs]
        attributes = [attribute_for(name, value) for name, value in self.facts.attributes[node].items()]
        name = self.context.names.fresh(f"{self._stem}/{node.op_type}")
        self._nodes.append(ir.Node(node.domain, node.op_type, inputs, attributes, outputs=outputs, name=name))
        self._types.update((new, self.facts[old].type) for new, old in zip(outputs, node.outputs, strict=True))
        return outputs

    def is_new(self, value: ir.Value) -> bool:
        return (maker := value.producer()) is not None and maker.graph is None

    def branch(self, condition: ir.Value, then: Callable[[], ir.Value], otherwise: Callable[[], ir.Value]) -> ir.Value:
        """A plain If, for a condition that only a run decides."""
        first, second = (self._subgraph((), lambda write=write: [write()]) for write in (then, otherwise))
        return self.op("If", condition, then_branch=first, else_branch=second)

    def _admit(self, node: ir.Node) -> None:
        """Declines a standard node that the model could not load with, and notes the type of any other."""
        opset = self.context.model.opset_imports.get(node.domain, 0) if node.domain else self.opset
        types = [self._types.get(each) or self.facts[each].type for each in node.inputs]
        if (reason := opsets.why_not(node, types, opset)) is not None:
            detach(node)
            raise Declined(reason)
        self._types[node.outputs[-1]] = opsets.result_type(node, types, opset)

    def holds_a_large_constant(self) -> bool:
        """Whether a new node is a constant of more than a few numbers, or onnxruntime may fold one into such."""
        folded: set[ir.Value] = set()
        for node in self._nodes:
            inputs = [self.facts[each] for each in node.inputs if each is not None and each not in folded]
            if node.op_type in ("Shape", "Size"):
                if all(is_static(size) for each in inputs for size in each.shape or ()):
                    folded.update(node.outputs)
            elif all(each.fixed for each in inputs):
                if node.op_type in _GROWING or any((each.static_size or 0) > _FEW_NUMBERS for each in inputs):
                    return True
                folded.update(node.outputs)
        return any(array.size > _FEW_NUMBERS for array in self._arrays.values())

    def rearranges_a_dequantized_value(self) -> bool:
        """Whether a new node, or its function body, may reshape the result of a DequantizeLinear with no zero point."""
        readers = (node for node in self._nodes if node.domain == DOMAIN or node.op_type in _REARRANGING)
        values = (self.facts[value].alias or value for node in readers for value in node.inputs)
        makers = (self.facts.maker(value, "DequantizeLinear") for value in values)
        return any(each is not None and not any(each.inputs[2:]) for each in makers)

    def value_name(self) -> str:
        """A name for a new value. It holds a hash of the node's name, so it never repeats one that a pass removed."""
        return self.context.names.fresh(f"ascend_{zlib.crc32(self._stem.encode()):08x}")

    def _subgraph(self, scalar_types: Sequence[int], build: Callable[..., Sequence[ir.Value]]) -> ir.Graph:
        names, outer = self.context.names, (self._nodes, self._sizes, self._constants)
        self._nodes, self._sizes, self._constants = [], dict(self._sizes), {}
        types = [ir.TensorType(ir.DataType(each)) for each in scalar_types]
        inputs = [ir.Value(name=self.value_name(), type=each, shape=ir.Shape(())) for each in types]
        self._types.update(zip(inputs, scalar_types, strict=True))
        try:
            outputs = [each if each.producer() in self._nodes else self.op("Identity", each) for each in build(*inputs)]
            return ir.Graph(inputs, outputs, nodes=self._nodes, name=names.fresh("ascend"))
        except Declined:
            self.discard()
            raise
        finally:
            self._nodes, self._sizes, self._constants = outer

    def value(self, given: Array | Draft) -> ir.Value:
        return self.constant(given) if isinstance(given, np.ndarray) else self.once(given, lambda: given(self))

    def once(self, key: Hashable, write: Callable[[], Written]) -> Written:
        if key not in self._drafted:
            self._drafted[key] = write()
        return cast(Written, self._drafted[key])

    def let(self, symbol: Size, value: ir.Value) -> None:
        """Says which value holds a symbol that no tensor's shape gives. A longer vector gives a size per element."""
        self._sizes[symbol] = value

    def substitute(self, symbol: Size, size: Size) -> None:
        """For a symbol whose tensor is to go. Once the new nodes are in the graph, this holds for other editors too."""
        self._substitutes[symbol] = size

    def size_of_axis(self, value: ir.Value, axis: int) -> Size:
        """A new symbol, which is read from this very value."""
        symbol = self.facts.symbols.fresh()
        self.facts.symbols.origins[symbol] = AxisOf(value, axis)
        return symbol

    def constant(self, value: Literal) -> ir.Value:
        array = value if isinstance(value, np.ndarray) else np.array(value, np.int64)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = self._new_constant(array.copy())
            self._arrays[self._constants[key]] = array
        return self._constants[key]

    def _new_constant(self, array: Array) -> ir.Value:
        is_whole = array.dtype.kind in "biu"
        if self.opset < _INTEGER_CONSTANT_OPSET and is_whole and (np.abs(array.astype(np.float64)) < 2**53).all():
            return self.op("Cast", super().constant(array.astype(np.float64)), to=ONNX_NUMBERS[array.dtype])
        return super().constant(array)

    def least(self, left: ir.Value, right: ir.Value | Literal) -> ir.Value:
        """For integers. From 1.21 to 1.31, onnxruntime's Min, Max and Clip misorder int64s whose bit 31 is set."""
        return self.op("Where", self.op("Less", left, right), left, right)

    def greatest(self, left: ir.Value, right: ir.Value | Literal) -> ir.Value:
        """As `least`."""
        return self.op("Where", self.op("Greater", left, right), left, right)

    def repeat_node(self, node: ir.Node, inputs: Sequence[ir.Value | None]) -> ir.Value:
        """The same element-wise operation on other inputs."""
        if node.op_type == "CastLike":
            return self.node("Cast", inputs[:1], {"to": self.facts[node.outputs[0]].type})
        return self.node(node.op_type, inputs, self.facts.attributes[node])

    def size(self, size: Size) -> ir.Value:
        """A vector of one element that holds the size."""
        if is_static(size):
            return self.constant([size])
        if size not in self._sizes:
            self._sizes[size] = self._symbol(size) if size.is_Symbol else self._polynomial(size)
        return self._sizes[size]

    def _polynomial(self, size: Size) -> ir.Value:
        summands = []
        for monomial, coefficient in sorted(terms(size).items(), key=str):
            powers = [] if monomial == 1 else sorted(monomial.as_powers_dict().items(), key=str)
            factors = [self.size(symbol) for symbol, power in powers for _ in range(power)]
            factors += [] if coefficient == 1 and factors else [self.size(int(coefficient))]
            summands.append(reduce(lambda left, right: self.op("Mul", left, right), factors))
        return reduce(lambda left, right: self.op("Add", left, right), summands)

    def _symbol(self, symbol: Size) -> ir.Value:
        if symbol in self._substitutes:
            return self.size(self._substitutes[symbol])
        origin = self.facts.symbols.origins.get(symbol)
        # A size that only the node's own output gives would make the node depend on itself.
        if origin is None or (isinstance(origin, AxisOf | ItemOf) and origin.value.producer() is self._node):
            raise Declined("one of its sizes cannot be recomputed")
        if isinstance(origin, AxisOf):
            if self.opset >= 15:
                return self.op("Shape", origin.value, start=origin.axis, end=origin.axis + 1)
            return self.op("Gather", self.op("Shape", origin.value), [origin.axis])
        if isinstance(origin, ItemOf):
            return self.op("Gather", self.flatten(self.int64(origin.value)), [origin.position])
        operands = [self.size(each) for each in origin.operands]
        if origin.kind == "same":
            return operands[0]
        if origin.kind in ("min", "max"):
            return reduce(self.least if origin.kind == "min" else self.greatest, operands)
        if origin.kind == "slice":
            size, start, end, step = operands
            return self.op("Shape", self.op("Slice", self.count_up(size), start, end, [0], step))
        # Adding empty tensors broadcasts their sizes at no cost, and fails where the original would.
        empties = [self.op("ConstantOfShape", self.join(each, [0])) for each in operands]
        return self.op("Gather", self.op("Shape", reduce(lambda a, b: self.op("Add", a, b), empties)), [0])

    def shape(self, sizes: Sizes) -> ir.Value:
        if all(map(is_static, sizes)):
            return self.constant(list(sizes))
        runs: list[list[Size]] = []
        for size in sizes:
            if runs and self._is_next_axis(size, runs[-1][-1]):
                runs[-1].append(size)
            else:
                runs.append([size])
        parts = [self.size(run[0]) if len(run) == 1 else self._axes(run) for run in runs]
        return parts[0] if len(parts) == 1 else self.join(*parts)

    def _is_next_axis(self, size: Size, previous: Size) -> bool:
        """Whether one Shape node can give both."""
        origin, before = map(self.facts.symbols.origins.get, (size, previous))
        if not isinstance(before, AxisOf) or self.opset < 15 or before.value.producer() is self._node:
            return False
        if size in self._substitutes or previous in self._substitutes:
            return False
        return origin == AxisOf(before.value, before.axis + 1)

    def _axes(self, run: Sequence[Size]) -> ir.Value:
        first = self.facts.symbols.origins[run[0]]
        assert isinstance(first, AxisOf)
        return self.op("Shape", first.value, start=first.axis, end=first.axis + len(run))

    def vector(self, parts: Sequence[ir.Value]) -> ir.Value:
        """The parts joined: one constant, if they all are."""
        arrays = [self._arrays[each] for each in parts if each in self._arrays]
        return self.constant(np.concatenate(arrays)) if len(arrays) == len(parts) else self.join(*parts)

    def require_equal(self, *pairs: tuple[Size, Size]) -> None:
        """Notes sizes that must be equal for the new nodes to be right. `guarded` writes the run-time check."""
        for left, right in pairs:
            if conflict(left, right):
                raise Declined("its shapes do not fit, so the node cannot run")
            self.equalities.need(left, right)

    def guarded(self, value: ir.Value, rank: int | None = None) -> ir.Value:
        """The same value, once the sizes that must be equal are found to be. A Reshape copies nothing.

        Giving the value's `rank` can save nodes, each of which takes half a microsecond.
        """
        if not (pairs := self.equalities.take()):
            return value
        gaps = self.op("Abs", self.op("Sub", *(self.shape(sizes) for sizes in zip(*pairs, strict=True))))
        zeros = self.op("Gather", [0], gaps if len(pairs) in (1, rank) else self.op("ReduceSum", gaps))
        # onnxruntime quotes the name of the node that fails.
        self._nodes[-1].name = self.context.names.fresh(f"{self._stem}/input dimensions that must be equal are not")
        # To Reshape, a 0 means the size that the value has.
        return self.op(
            "Reshape", value, zeros if len(pairs) == rank else self.op("Add", self.op("Shape", value), zeros)
        )

    def _computed(self, view: View) -> ir.Value:
        assert isinstance(view.source, Computed)
        node = view.source.value.producer()
        if node is None or not self.facts.is_a(node, *ELEMENTWISE):
            raise Declined("an input of it has just been rewritten")
        operands = self.facts.operands(view)
        pairs = zip(operands, node.inputs, strict=False)
        inputs = [
            None if operand is None else self.compact(operand, self.facts[value].type) for operand, value in pairs
        ]
        result = self.repeat_node(node, inputs)
        # The forward pass reads no constant, so an axis that it saw vary may prove to repeat in every operand.
        lost = set(view.varying).difference(*(operand.varying for operand in operands if operand is not None))
        sizes = tuple(size if axis in lost else 1 for axis, size in enumerate(view.shape))
        return self.op("Expand", result, self.shape(sizes)) if lost else result

    def _aligned(self, view: View, element: int | None) -> ir.Value:
        """The source, with the view's rank and order of axes."""
        source = view.source
        if isinstance(source, Computed):
            return self._computed(view)
        as_it_is = _smallest(view).permutation() == list(range(len(view.shape)))
        if isinstance(source, Constant) and (source.value is None or view.uniform or not as_it_is):
            array = view.array()
            assert array is not None
            return self.constant(array.astype(DTYPES[element or 0]))
        value = source.value
        if isinstance(source, Iota) and value is None:
            value = self.count_up(self.size(source.length))
        assert value is not None
        if (perm := _smallest(view).permutation()) is not None:
            value = self.transpose(value, perm)
        else:
            used = [each for each in view.axes if each is not None]
            value = self.squeeze(value, [axis for axis in range(len(source.shape)) if axis not in used])
            value = self.transpose(value, [sorted(used).index(each) for each in used])
            value = self.unsqueeze(value, [axis for axis, each in enumerate(view.axes) if each is None])
        return value if element == self._source_type(view) else self.op("Cast", value, to=element)

    def _source_type(self, view: View) -> int | None:
        source = view.source
        if isinstance(source, Constant):
            return ONNX_NUMBERS[source.array.dtype]
        return INT64 if source.value is None else self.facts[source.value].type

    def tensor(self, view: View, element: int | None) -> ir.Value:
        """A value with the view's elements and shape."""
        if element not in DTYPES:
            raise Declined("the type of one of its inputs is not known, or is none that the ascend operators take")
        self.require_equal(*sorted(view.assumes, key=str))
        if view.uniform and view.shape and (isinstance(view.source, Computed) or set(view.shape) != {1}):
            return self.spread(self.tensor(view.arranged(()), element), element, view.shape)
        value = self._aligned(view, element)
        if isinstance(view.source, Computed) and element != self._source_type(view):
            value = self.op("Cast", value, to=element)
        sizes = tuple(size if self._expands(view, axis) else 1 for axis, size in enumerate(view.shape))
        for axis, own in enumerate(view.axes):
            if own is not None and not self._expands(view, axis):
                self.require_equal((view.source.shape[own], view.shape[axis]))
        if set(sizes) <= {1}:
            return value
        shape = self.shape(sizes)
        return self.expanded(value, shape) if element == ir.DataType.BFLOAT16 else self.op("Expand", value, shape)

    def _expands(self, view: View, axis: int) -> bool:
        """Where the source should have the view's size already, a check is cheaper than an Expand."""
        own = view.axes[axis]
        return own is None or not self.facts.symbols.agree(view.source.shape[own], view.shape[axis])

    def built_size(self, view: View, axis: int) -> Size:
        """The size that `tensor` gives the axis, before any check."""
        if isinstance(view.source, Computed):
            return self.facts.symbols.fresh()  # whatever its operands broadcast to
        if self._expands(view, axis):
            return view.shape[axis]
        return view.source.shape[view.axes[axis] or 0]

    def compact(self, view: View, element: int | None) -> ir.Value:
        """The smallest value that broadcasts to the view."""
        return self.tensor(view.arranged(()) if view.uniform else _smallest(view), element)

    def spread(self, scalar: ir.Value, element: int | None, sizes: Sizes) -> ir.Value:
        shape = self.shape(sizes)
        return self.repeated(scalar, shape) if element == ir.DataType.BFLOAT16 else self.op("Expand", scalar, shape)

    def indices(self, view: View) -> ir.Value:
        """As `tensor`, in whichever index type needs no Cast."""
        element = self._source_type(view)
        return self.tensor(view, element if element in INDEX_TYPES else INT64)

    def values_read(self) -> list[ir.Value]:
        """The values of the graph that the new nodes read."""
        return [value for node in self._nodes for value in node.inputs if value is not None and not self.is_new(value)]

    def insert_before(self, node: ir.Node) -> None:
        """Puts all the new nodes into the graph."""
        self.context.changes.made.update(dict.fromkeys(self._nodes, ()))
        if self._nodes:
            node.prepend(self._nodes)
        self._nodes = []

    def discard(self) -> None:
        for node in self._nodes:
            detach(node)
            self.context.names.give_back(node.name)
        self._nodes.clear()

    def replace(self, target: ir.Node, result: ir.Value) -> list[ir.Node]:
        """Makes `target` compute `result`, and returns it with the nodes that were added for that.

        Its output stays the same object, so that its readers need no change.
        """
        origins = self.facts.symbols.origins
        origins.update({symbol: Recipe("same", (size,)) for symbol, size in self._substitutes.items()})
        outputs = self._nodes[-1].outputs if self._nodes else ()
        if result not in outputs or len(outputs) > len(target.outputs) or (result.uses() and len(outputs) == 1):
            self.op("Identity", result)
        last = self._nodes.pop()
        self.context.changes.released.update(structure.values_read_by(target))
        detach(target)
        target.domain, target.op_type, target.name, target.overload = last.domain, last.op_type, last.name, ""
        target.resize_inputs(len(last.inputs))
        for at, value in enumerate(last.inputs):
            target.replace_input_with(at, value)
        target.attributes.clear()
        target.attributes.update(last.attributes)
        last.attributes.clear()
        detach(last)
        self.facts.attributes.pop(target, None)
        fact = self.facts[target.outputs[0]]
        fact.view = fact.stack = fact.alias = None

        needed = []
        for node in reversed(self._nodes):
            if any(map(structure.is_needed, node.outputs)) or node.outputs[-1] in self.pins:
                needed.append(node)
            else:
                detach(node)
        self._nodes.clear()
        self.context.changes.made.update(dict.fromkeys((target, *needed), ()))
        if needed:
            target.prepend(reversed(needed))
        for node in (*needed, target):
            self._reach_past_hiding_names(node)
        return [*needed, target]

    def hand_over(self, target: ir.Node, heir: ir.Value) -> None:
        """Makes `heir`'s new node produce the target's last output instead, so that this keeps its name and readers."""
        value, old = target.outputs[-1], heir.producer()
        assert old is not None
        readers = [*value.uses(), *heir.uses()]
        for node, at in readers:
            node.replace_input_with(at, None)
        target.resize_outputs(len(target.outputs) - 1)
        new = ir.Node(old.domain, old.op_type, old.inputs, old.attributes.values(), outputs=[value], name=old.name)
        self._nodes[self._nodes.index(old)] = new
        self._types[value] = self._types.get(heir)
        detach(old)
        for node, at in readers:
            node.replace_input_with(at, value)

    def _reach_past_hiding_names(self, node: ir.Node) -> None:
        for at, value in enumerate(node.inputs):
            if value is not None and (hider := self.context.scopes.hider(value, node.graph)) is not None:
                node.replace_input_with(at, self.op("Identity", value))
                renaming = self._nodes.pop()
                hider.prepend(renaming)
                self.context.changes.made[renaming] = ()


def _smallest(view: View) -> View:
    """The view with size 1 wherever it repeats."""
    sizes = tuple(1 if each is None else size for each, size in zip(view.axes, view.shape, strict=True))
    return view.arranged(range(len(sizes)), sizes)
