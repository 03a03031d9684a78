"""Writes an operator as an ONNX function, for the nodes that one model has."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial, reduce
from itertools import count, islice
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ascend_onnx.ops.domain.builder import Builder, Reference, unused_outputs
from ascend_onnx.ops.domain.definition import DOMAIN, Attributes, Definition
from ascend_onnx.ops.element_types import ALL_TYPES

_MISFIT = "the function was written for other attributes: convert the model again"


class _FunctionBuilder(Builder[str]):
    def __init__(
        self, opset: int, elements: Collection[int], calls: Sequence[Attributes] | None, *, nested: bool
    ) -> None:
        super().__init__(opset, elements, calls, nested=nested)
        self.nodes: list[onnx.NodeProto] = []
        self.makers: dict[str, onnx.NodeProto] = {}
        self._outputs: dict[bytes, str] = {}
        self._names = map("t{}".format, count())

    def _subgraph(self, scalar_types: Sequence[int], build: Callable[..., Sequence[str]]) -> onnx.GraphProto:
        outer = self.nodes, self._outputs
        self.nodes, self._outputs = [], dict(self._outputs)
        inputs = [helper.make_tensor_value_info(next(self._names), each, ()) for each in scalar_types]
        results = build(*(each.name for each in inputs))
        own = {node.output[-1] for node in self.nodes}
        outputs = [onnx.ValueInfoProto(name=each if each in own else self.op("Identity", each)) for each in results]
        graph = helper.make_graph(self.nodes, next(self._names), inputs, outputs)
        self.nodes, self._outputs = outer
        return graph

    def node(self, op_type: str, inputs: Sequence[str], attributes: Mapping[str, Any]) -> str:
        node = helper.make_node(op_type, [each or "" for each in inputs], [])
        for name, value in attributes.items():
            if isinstance(value, Reference):
                node.attribute.add(name=name, type=value.type, ref_attr_name=value.name)
            else:
                value = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
                node.attribute.append(helper.make_attribute(name, value))
        # Bodies ask for the same constants and shapes again and again; one node serves all.
        key = node.SerializeToString()
        if key not in self._outputs:
            self._outputs[key] = next(self._names)
            node.output.extend([*islice(self._names, unused_outputs(op_type)), self._outputs[key]])
            if op_type in ("Slice", "Gather"):
                # Before 1.22, onnxruntime fuses these into a Split that it names after them, and two names may clash.
                node.name = self._outputs[key]
            self.nodes.append(node)
            self.makers[node.output[-1]] = node
        return self._outputs[key]


def _has_value(b: _FunctionBuilder, attribute: Reference, value: float | str) -> str:
    if isinstance(value, int):
        return b.op("Equal", b.integer(attribute), int(value))
    if isinstance(value, float):
        return b.op("Equal", b.op("Constant", value_float=attribute), np.array([value], np.float32))
    # Equal takes strings only from opset 19 on.
    both = b.join(*(b.flatten(b.op("Constant", value_string=each)) for each in (attribute, value)))
    return b.op("Equal", b.op("Shape", b.op("Unique", both)), 1)


def _guarded(
    b: _FunctionBuilder, value: str, references: Mapping[str, Reference], assumptions: Sequence[Sequence[Attributes]]
) -> str:
    """The same value, or an error for a call that breaks an assumption. onnxruntime folds the check away otherwise."""

    def has_all(wanted: Attributes) -> str:
        return reduce(partial(b.op, "And"), (_has_value(b, references[name], each) for name, each in wanted.items()))

    faults = [b.op("Not", reduce(partial(b.op, "Or"), map(has_all, options))) for options in assumptions]
    zero = b.failing_if([0], *faults)
    b.makers[b.makers[zero].input[1]].name = _MISFIT  # onnxruntime quotes the name of the node that fails
    return b.waiting_for(zero, value)


def _left_to_check(
    assumptions: Sequence[Sequence[Attributes]], references: Mapping[str, Reference], known: Attributes
) -> list[list[Attributes]]:
    """Each assumption in terms of the attributes that the body reads from its caller, unless it always holds."""
    left: list[list[Attributes]] = [[known]] if known else []
    for options in assumptions:
        own: list[Attributes] = [
            {name: value for name, value in wanted.items() if name in references and name not in known}
            for wanted in options
        ]
        if all(own) and own not in left:
            left.append(own)
    return left


def function_for(
    op: Definition,
    opset: int,
    elements: Collection[int] = ALL_TYPES,
    calls: Sequence[Attributes] | None = None,
    *,
    nested: bool = True,
    delayed: bool = False,
    is_guarded: bool = True,
) -> onnx.FunctionProto:
    """The operator in standard operators of `opset`, for any rank. `Builder` explains the other arguments.

    Attributes that shape the body are those of the first call. Merging two models can bring the function a call that it
    was not written for, and with `is_guarded` it then fails.
    """
    known = {each.name: calls[0][each.name] for each in op.attributes if each.shapes_body and calls}
    specs = op.fitted(calls[0] if calls else {}).inputs
    references = {each.name: Reference(each.name, each.kind) for each in op.attributes}
    types, inputs = op.element_types.intersection(elements), [each.name for each in specs]
    # The check comes first in the function, so the body is written twice: the draft shows what it assumes.
    draft, builder = (_FunctionBuilder(opset, types, calls, nested=nested) for _ in range(2))
    op.body(draft, references | known, *inputs)
    builder.mergeable.update(inputs)
    values = [builder.delayed(each) if delayed else each for each in inputs]
    if is_guarded and (assumptions := _left_to_check(draft.assumptions, references, known)):
        # The data's buffer must stay free for a write in place, so the check goes on indices or the like.
        at = max(range(len(specs)), key=lambda at: (specs[at].bears_guard, bool(specs[at].types)))
        values[at] = _guarded(builder, values[at], references, assumptions)
    written = op.body(builder, references | known, *values)
    outputs = written if op.has_many_outputs else [written]
    for output in outputs:
        if output in builder.mergeable:
            builder.pin(output)
    imports = [helper.make_opsetid("", opset)]
    return helper.make_function(
        DOMAIN, op.name, inputs, outputs, builder.nodes, imports, list(references), doc_string=op.summary
    )
