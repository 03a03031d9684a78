"""One graph of a model, seen by its names, and parts of it as models that run alone."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ascend_onnx.graph import walk
from ascend_onnx.graph.io.files import StoredModel

Constant = onnx.TensorProto | onnx.SparseTensorProto | onnx.NodeProto
Values = Mapping[str, Any]

_READ_ONLY_A_SHAPE = ("Shape", "Size")
_FREE_INITIALIZERS_IR_VERSION = 4  # before it, each initializer is listed as an input, and is a constant all the same


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def is_standard(node: onnx.NodeProto, *op_types: str) -> bool:
    return node.op_type in op_types and not _domain(node.domain)


def _bound(function: onnx.FunctionProto, call: onnx.NodeProto) -> onnx.GraphProto:
    """The function as this call runs it: with the call's attributes, and without the inputs that it leaves out."""
    given = {each.name: each for each in (*function.attribute_proto, *call.attribute)}
    passed = {name for name, argument in zip(function.input, call.input, strict=False) if argument}
    omitted = set(function.input) - passed
    inputs, outputs = ([onnx.ValueInfoProto(name=name) for name in each] for each in (function.input, function.output))
    graph = helper.make_graph(function.node, function.name, inputs, outputs)
    for node in [each for outer in graph.node for each in walk.with_bodies(outer)]:
        node.input[:] = ["" if name in omitted else name for name in node.input]
        for attribute in [each for each in node.attribute if each.ref_attr_name]:
            if (value := given.get(attribute.ref_attr_name)) is None:
                node.attribute.remove(attribute)
            else:
                name = attribute.name
                attribute.CopyFrom(value)
                attribute.name = name
    return graph


class Scope:
    """The main graph, the body of an If or a Loop, or a function in one of its calls."""

    def __init__(
        self,
        model: StoredModel,
        graph: onnx.GraphProto,
        opsets: Mapping[str, int],
        *,
        outer: "Scope | None" = None,
        fed: Collection[str] = (),
    ) -> None:
        """`fed` are the inputs that get a value. Any other input that has a default is a constant."""
        self.model, self.graph, self.opsets, self._outer = model, graph, opsets, outer
        self.nodes = list(graph.node)
        own: dict[str, Constant] = {each.name: each for each in graph.initializer if each.name not in fed}
        own |= {each.values.name: each for each in graph.sparse_initializer}
        own |= {name: node for node in self.nodes if is_standard(node, "Constant") for name in node.output}
        self.inputs = [each.name for each in graph.input if each.name not in own]
        self.outputs = [each.name for each in graph.output]
        # For each computed value, the place of its node.
        self.places = {
            name: at for at, node in enumerate(self.nodes) for name in node.output if name and name not in own
        }
        self.defined = {*self.inputs, *own, *self.places}
        inherited = outer.constants if outer else {}
        self.constants: dict[str, Constant] = {
            name: each for name, each in inherited.items() if name not in self.defined
        } | own

    @classmethod
    def of(cls, model: StoredModel, fed: Collection[str] = ()) -> "Scope":
        opsets = {_domain(each.domain): each.version for each in model.proto.opset_import}
        return cls(model, model.proto.graph, opsets, fed=fed)

    @cached_property
    def _functions(self) -> dict[walk.FunctionKey, onnx.FunctionProto]:
        return {walk.function_key(each.domain, each.name, each.overload): each for each in self.model.proto.functions}

    def callee(self, node: onnx.NodeProto) -> onnx.FunctionProto | None:
        return self._functions.get(walk.function_key(node.domain, node.op_type, node.overload))

    def bodies_of(self, node: onnx.NodeProto) -> dict[str, "Scope"]:
        """By the names of their attributes. A function's body has the empty name."""
        if (function := self.callee(node)) is not None:
            opsets = {**self.opsets, **{_domain(each.domain): each.version for each in function.opset_import}}
            return {"": Scope(self.model, _bound(function, node), opsets)}
        graphs = {each.name: each.g for each in node.attribute if each.HasField("g")}
        return {name: Scope(self.model, graph, self.opsets, outer=self) for name, graph in graphs.items()}

    def functions_for(self, nodes: Iterable[onnx.NodeProto]) -> list[onnx.FunctionProto]:
        """Those that the nodes call, at any depth."""
        found: dict[int, onnx.FunctionProto] = {}
        pending = list(nodes)
        while pending:
            for function in filter(None, map(self.callee, walk.with_bodies(pending.pop()))):
                if id(function) not in found:
                    found[id(function)] = function
                    pending += function.node
        return list(found.values())

    @cached_property
    def reads(self) -> list[set[str]]:
        """For each node, the names that it reads."""
        return list(map(walk.names_read_by, self.nodes))

    @cached_property
    def varying(self) -> set[str]:
        """The values that depend on the numbers in the inputs, and not only on their shapes."""
        readers = defaultdict(list)
        for node, names in zip(self.nodes, self.reads, strict=True):
            if not is_standard(node, *_READ_ONLY_A_SHAPE):
                for name in names:
                    readers[name].append(node)
        pending = [*self.inputs, *(self._outer.varying - self.defined if self._outer else ())]
        pending += [name for node in self.nodes if node.op_type in walk.RANDOM_OPS for name in node.output]
        found = set()
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += (output for node in readers[name] for output in node.output)
        return found

    def part(self, results: Collection[str], is_given: Callable[[str], bool]) -> "Part":
        """The nodes that compute the results from constants and from given values."""
        places, reached, pending = set(), set(results), list(results)
        while pending:
            if (at := self.places.get(pending.pop())) is not None and at not in places:
                places.add(at)
                pending += (name for name in self.reads[at] if not is_given(name))
                reached |= self.reads[at]
        nodes = [self.nodes[at] for at in sorted(places)]
        unmade = sorted(reached.difference(*(node.output for node in nodes)))
        inputs = [name for name in unmade if name not in self.constants]
        constants = [self.constants[name] for name in unmade if name in self.constants]
        return Part(self, nodes, constants, inputs, list(results))


def _declaration(name: str, examples: Sequence[Any]) -> onnx.ValueInfoProto:
    """An input that takes all these values. Its sizes are free."""
    is_sequence = isinstance(examples[0], list)
    arrays = [each for example in examples for each in example] if is_sequence else examples
    if not arrays or not all(isinstance(each, np.ndarray) for each in arrays):
        raise TypeError(f"the value {name!r} is neither a tensor nor a sequence that holds one")
    element = helper.np_dtype_to_tensor_dtype(arrays[0].dtype)
    if is_sequence:
        return helper.make_tensor_sequence_value_info(name, element, None)
    ranks = {each.ndim for each in arrays}
    return helper.make_tensor_value_info(name, element, [None] * min(ranks) if len(ranks) == 1 else None)


@dataclass(frozen=True)
class Part:
    scope: Scope
    nodes: list[onnx.NodeProto]
    constants: list[Constant]
    inputs: list[str]
    outputs: list[str]

    def feeds(self, values: Values) -> dict[str, Any]:
        return {name: values[name] for name in self.inputs}

    def as_model(self, examples: Sequence[Values]) -> StoredModel:
        """A model that runs on each of the examples."""
        scope = self.scope
        ir_version = max(scope.model.proto.ir_version, _FREE_INITIALIZERS_IR_VERSION)
        imports = [helper.make_opsetid(*each) for each in scope.opsets.items()]
        model = onnx.ModelProto(ir_version=ir_version, opset_import=imports, functions=scope.functions_for(self.nodes))
        graph = model.graph
        graph.name = "part"
        graph.input.extend(self._input(name, [each[name] for each in examples]) for name in self.inputs)
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in self.outputs)
        graph.initializer.extend(each for each in self.constants if isinstance(each, onnx.TensorProto))
        graph.sparse_initializer.extend(each for each in self.constants if isinstance(each, onnx.SparseTensorProto))
        graph.node.extend([*(each for each in self.constants if isinstance(each, onnx.NodeProto)), *self.nodes])
        # Some operators infer no type, and rely on the declared one. Declared shapes may be stale.
        made = {name for node in self.nodes for name in node.output}
        for declared in (*scope.graph.value_info, *scope.graph.output):
            if declared.name in made and (element := declared.type.tensor_type.elem_type):
                graph.value_info.append(helper.make_tensor_value_info(declared.name, element, None))
        return scope.model.with_proto(model)

    def _input(self, name: str, examples: Sequence[Any]) -> onnx.ValueInfoProto:
        """A map or an empty sequence does not show its type, so the graph's own declaration comes first for those."""
        for declared in (*self.scope.graph.input, *self.scope.graph.value_info):
            if declared.name == name and declared.type.WhichOneof("value") not in (None, "tensor_type"):
                return declared
        return _declaration(name, examples)
