"""How much of onnx's shape inference holds in onnxruntime. Of an operator not listed here, only the types.

An operator joins a list once tests/graph/test_runtime_claims.py finds no disagreement on it.
"""

from collections.abc import Iterable

import numpy as np

from ascend_onnx.graph.analysis.facts import Fact, small_constant
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.graph.analysis.transfers.step import Step

POOLS = ("MaxPool", "AveragePool", "LpPool")
_WINDOWED = (*POOLS, "Conv", "ConvInteger", "QLinearConv", "ConvTranspose")

# Rank and sizes hold, but for the disputed axes below.
CHECKED_SIZES = frozenset(
    {
        *("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan"),
        *("Ceil", "Floor", "Round", "Sign", "IsInf", "IsNaN", "Shrink", "Dropout", "CumSum", "Trilu"),
        *("Celu", "Selu", "HardSigmoid", "HardSwish", "Mish", "Softplus", "Softsign", "ThresholdedRelu"),
        *("BitShift", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Sum", "Mean"),
        *("Hardmax", "LogSoftmax", "LRN", "LpNormalization", "InstanceNormalization", "GroupNormalization"),
        *("BatchNormalization", "LayerNormalization", "RMSNormalization", "RotaryEmbedding"),
        *("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"),
        *("MatMul", "MatMulInteger", "QLinearMatMul", "Gemm"),
        *("ArgMax", "ArgMin", "TopK", "NonZero", "ReduceMax", "ReduceMin", "ReduceMean", "ReduceProd", "ReduceSum"),
        *("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare"),
        *("Constant", "EyeLike", "Range", "Pad", "Split", "DepthToSpace", "SpaceToDepth", "Resize", "Upsample"),
        *(*_WINDOWED, "GlobalAveragePool", "GlobalMaxPool", "GridSample", "RoiAlign"),
        *("Swish", "SwiGLU", "CumProd", "BitCast", "TensorScatter", "MeanVarianceNormalization", "GlobalLpPool"),
        *("Bernoulli", "RandomNormalLike", "RandomUniformLike", "RandomNormal", "RandomUniform", "Det"),
    }
)
# Only the rank holds. The first row has transfers, and comes here when those cannot tell.
CHECKED_RANKS = frozenset(
    {
        *("ConstantOfShape", "Expand", "Flatten", "Reshape", "Shape", "Size", "Tile"),
        *("Attention", "GRU", "LSTM", "RNN", "ReverseSequence"),
        *("Compress", "NonMaxSuppression", "Unique"),
        *("LinearAttention", "CausalConvWithState", "AffineGrid", "CenterCropPad", "Col2Im", "DeformConv", "DFT"),
        *("MaxRoiPool", "MaxUnpool", "Multinomial", "STFT"),
    }
)
# Of opset 29, which no onnxruntime loads, so that there is nothing to compare with. Only ONNX's ranks are taken.
_NEWER_THAN_ONNXRUNTIME = ("GroupedMatMul", "Pack", "Unpack", "DequantizePacked")
# onnx takes any number but 0 for true in some of these, and onnxruntime only 1.
_FLAGS = ("ceil_mode", "keepdims", "noop_with_empty_axes", "transA", "transB")


def _inexactly_scaled_axes(step: Step, rank: int) -> Iterable[int]:
    """onnxruntime multiplies a size by its scale in float32 and onnx in float64, so 10 * 0.7 is 7 or 6."""
    if step.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        return range(rank)
    given = step.fact(1 if len(step.node.inputs) == 2 else 2)
    scales = step.attribute("scales", small_constant(given))
    if scales is None or (shape := step.fact(0).shape) is None:
        return ()
    scaled = zip(step.attribute("axes", range(rank)), np.ravel(scales).tolist(), strict=False)
    products = {axis % rank: shape[axis] * scale for axis, scale in scaled if is_static(shape[axis])}
    return [axis for axis, exact in products.items() if np.floor(np.float32(exact)) != np.floor(exact)]


def _is_small_whole_number(fact: Fact) -> bool:
    constant = small_constant(fact)
    return constant is not None and all(abs(each) < 2**20 and each % 1 == 0 for each in constant.ravel().tolist())


def _has_plain_windows(step: Step) -> bool:
    """Whether onnx and onnxruntime agree on the padding. They differ where `auto_pad` meets other attributes."""
    auto_pad = step.attribute("auto_pad", "NOTSET")
    if auto_pad == "NOTSET":
        return True
    if any(step.attribute("pads", ())) or any(step.attribute("output_padding", ())) or step.attribute("ceil_mode"):
        return False
    return auto_pad == "VALID" or set(step.attribute("dilations", ())) <= {1}


def _axes_with_a_stray_window(step: Step) -> Iterable[int]:
    """The two round a negative number of steps differently. And whether a last window counts that starts in the
    padding depends on onnx's opset and on onnxruntime's release.
    """
    kernel, sizes = step.attribute("kernel_shape"), (step.fact(0).shape or ())[2:]
    dilations, strides = (step.attribute(name) or [1] * len(kernel) for name in ("dilations", "strides"))
    pads = step.attribute("pads") or [0] * 2 * len(kernel)
    axes = zip(sizes, kernel, dilations, strides, pads, pads[len(kernel) :], strict=False)
    for at, (size, width, dilation, stride, before, after) in enumerate(axes):
        if not is_static(size):
            continue
        room = before + size + after - (width - 1) * dilation - 1
        last_start = room + -room % max(stride, 1)
        if room < 0 or (step.attribute("ceil_mode") and last_start >= before + size):
            yield 2 + at


def _disputed_axes(step: Step, rank: int) -> Iterable[int]:
    """Output axes to which onnxruntime may give another size than onnx's inference does."""
    op_type = step.node.op_type
    if op_type not in CHECKED_SIZES:
        return range(rank)
    if op_type in ("Resize", "Upsample"):
        return _inexactly_scaled_axes(step, rank)
    if op_type == "Range" and not all(_is_small_whole_number(step.fact(at)) for at in range(3)):
        return [0]  # the two round the count in different types
    if op_type == "NonZero" and step.fact(0).shape == ():
        return [0]
    if op_type in _WINDOWED and not _has_plain_windows(step):
        return range(2, rank)
    return _axes_with_a_stray_window(step) if op_type in POOLS else ()


def _rank_holds(step: Step) -> bool:
    op_type = step.node.op_type
    return (
        step.node.domain == ""
        and (op_type in CHECKED_SIZES or op_type in CHECKED_RANKS or op_type in _NEWER_THAN_ONNXRUNTIME)
        and all(step.attribute(flag, 0) in (0, 1) for flag in _FLAGS)
    )


def believed(step: Step, inferred: Fact) -> Fact:
    """The part of what onnx infers for one of the node's outputs that holds in onnxruntime."""
    if inferred.shape is None or not _rank_holds(step):
        return Fact(inferred.type)
    if step.node.op_type == "ConvTranspose" and step.attribute("output_shape") is not None:
        shape = step.fact(0).shape  # onnx drops the axes on which the result is smaller than the input
        return Fact(inferred.type, shape and (None,) * len(shape))
    disputed = set(_disputed_axes(step, len(inferred.shape)))
    return Fact(inferred.type, tuple(None if axis in disputed else size for axis, size in enumerate(inferred.shape)))
