"""The nodes that onnxruntime folds into a neighbour, or runs in a better layout. Their bits would not change."""

import onnx_ir as ir

from ascend_onnx.converters.engine.context import element_readers
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static

_WINDOWS = ("Conv", "MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool")
_KEEP_CHANNEL_BLOCKS = ("Add", "Sum", "Mul", "Relu", "Sigmoid", "Tanh", "Concat", "BatchNormalization", "Resize")
_ACTIVATIONS = ("Relu", "LeakyRelu", "Sigmoid", "Tanh")
_TO_CHANNELS_FIRST, _TO_CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def _feeds_a_window(facts: Facts, node: ir.Node) -> bool:
    return any(facts.is_a(each, *_WINDOWS) for each in element_readers(facts, node.outputs[0]))


def _is_a_bias(facts: Facts, node: ir.Node | None) -> bool:
    if node is None or not facts.is_a(node, "Add"):
        return False
    shape = facts[node.outputs[0]].shape or ()
    if len(shape) != 2 and not all(map(is_static, shape)):
        return False  # onnxruntime makes a Gemm of other ranks only where it knows the sizes
    return any(facts.maker(one, "MatMul") and facts[other].fixed for one, other in (node.inputs, node.inputs[::-1]))


def _ends_a_layer(facts: Facts, node: ir.Node) -> bool:
    """A bias or an activation that Gemm applies for free."""
    if _is_a_bias(facts, node):
        return True
    source = node.inputs[0] if facts.is_a(node, *_ACTIVATIONS) else None
    if source is None or len(source.uses()) > 1:
        return False
    return facts.maker(source, "Gemm") is not None or _is_a_bias(facts, source.producer())


def _reorders_channels(facts: Facts, node: ir.Node, blocked: set[ir.Value]) -> bool:
    """A Transpose that becomes part of the change to or from blocks of channels."""
    order = tuple(facts.attribute(node, "perm", ())) if facts.is_a(node, "Transpose") else ()
    if order == _TO_CHANNELS_FIRST and _feeds_a_window(facts, node):
        channels = (facts[node.outputs[0]].shape or (None, None))[1]
        return is_static(channels) and channels >= 8 and channels % 4 == 0
    return order == _TO_CHANNELS_LAST and node.inputs[0] in blocked


def better_left(facts: Facts, graph: ir.Graph) -> set[ir.Node]:
    left: set[ir.Node] = set()
    blocked: set[ir.Value] = set()  # between convolutions, onnxruntime keeps images in blocks of channels
    for node in graph:
        images = [each for each in node.inputs if each is not None and not facts[each].fixed]
        stays_blocked = facts.is_a(node, *_KEEP_CHANNEL_BLOCKS) and bool(images) and blocked.issuperset(images)
        if stays_blocked or (facts.is_a(node, *_WINDOWS) and len(facts[node.outputs[0]].shape or ()) == 4):
            blocked.update(node.outputs)
        pads_a_window = facts.is_a(node, "Pad") and _feeds_a_window(facts, node)
        if stays_blocked or pads_a_window or _ends_a_layer(facts, node) or _reorders_channels(facts, node, blocked):
            left.add(node)
    return left
