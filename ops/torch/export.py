"""Puts an ascend node into the graph that `torch.onnx.export` is recording, with either exporter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ascend_onnx.ops.domain.definition import DOMAIN, VERSION, Attributes, Definition, Operand, Sizes
from ascend_onnx.ops.domain.registry import OPS
from ascend_onnx.ops.torch.arguments import is_jit_tracing


@dataclass(frozen=True)
class _Node:
    op: Definition
    attributes: Attributes
    dtype: torch.dtype
    classes: Any
    compute: Callable[..., Tensor]

    def shape(self, input_shapes: Sequence[Sequence[Any] | None]) -> Sizes | None:
        # Only OneHot's rule reads a number, and only that of num_classes.
        operands = [Operand(None, None if each is None else tuple(each), self.classes) for each in input_shapes]
        return self.op.shape_rule(self.attributes, *operands)


class _TracedNode(torch.autograd.Function):
    """The TorchScript exporter runs `forward` for the values, then asks `symbolic` for the node."""

    @staticmethod
    def forward(ctx: Any, node: _Node, *inputs: Tensor) -> Tensor:
        return node.compute(*inputs)

    @staticmethod
    def symbolic(graph: Any, node: _Node, *inputs: Any) -> Any:
        attributes = {f"{name}_i": value for name, value in node.attributes.items()}
        output = graph.op(f"{DOMAIN}::{node.op.name}", *inputs, **attributes)
        # Later nodes need the type and the rank. Sizes come from the inputs' types, so dynamic axes stay dynamic.
        shape = node.shape([each.type().varyingSizes() for each in inputs])
        result_type = torch.TensorType.get().with_dtype(node.dtype)  # type: ignore[attr-defined, unused-ignore]
        return output.setType(result_type if shape is None else result_type.with_sizes(list(shape)))


def record(
    op_type: str,
    inputs: Sequence[Tensor],
    attributes: Attributes,
    dtype: torch.dtype,
    compute: Callable[..., Tensor],
    classes: Any = None,
) -> Tensor:
    """The node's output. `compute` takes `inputs`; `classes` is OneHot's count, if it is an int or a symbol."""
    op = OPS[op_type]
    node = _Node(op, op.complete(attributes), dtype, classes, compute)
    if is_jit_tracing():
        traced: Tensor = _TracedNode.apply(node, *inputs)  # type: ignore[no-untyped-call, unused-ignore]
        return traced
    shape = node.shape([each.shape for each in inputs])
    assert shape is not None
    return torch.onnx.ops.symbolic(
        f"{DOMAIN}::{op_type}", inputs, dict(node.attributes), dtype=dtype, shape=shape, version=VERSION
    )
