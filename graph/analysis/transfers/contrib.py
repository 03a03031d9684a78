"""Transfers for operators outside the standard domain: those that quantizers and onnxruntime's optimisers write.

onnx has no schemas for most of them, so nothing has checked these nodes' inputs or attributes.
"""

from collections.abc import Callable

import onnx_ir as ir

from ascend_onnx.graph.analysis.facts import Fact
from ascend_onnx.graph.analysis.sizes import product
from ascend_onnx.graph.analysis.transfers.rearranging import broadcast_shapes, joined_shape
from ascend_onnx.graph.analysis.transfers.step import Step, Unknown, axis_of
from ascend_onnx.ops.domain.definition import Size, Sizes

MICROSOFT, NCHWC, ML = "com.microsoft", "com.microsoft.nchwc", "ai.onnx.ml"
FLOAT, INT32 = int(ir.DataType.FLOAT), int(ir.DataType.INT32)

# Each gives the facts of the first outputs.
ContribTransfer = Callable[[Step], list[Fact]]
CONTRIB_TRANSFERS: dict[tuple[str, str], ContribTransfer] = {}


def _contrib(domain: str, *op_types: str) -> Callable[[ContribTransfer], ContribTransfer]:
    def register(function: ContribTransfer) -> ContribTransfer:
        CONTRIB_TRANSFERS.update({(domain, op_type): function for op_type in op_types})
        return function

    return register


def _integer(step: Step, name: str, default: int | None = None) -> int:
    if not isinstance(value := step.attribute(name, default), int):
        raise Unknown
    return value


def _shape(step: Step, at: int, least_rank: int) -> Sizes:
    if len(shape := step.shape(at)) < least_rank:
        raise Unknown
    return shape


def _only_rank(step: Step) -> Sizes:
    return (None,) * len(step.shape(0))


@_contrib("", "SimplifiedLayerNormalization", "LayerNormalization")  # the second before opset 17
@_contrib(MICROSOFT, "Gelu", "FastGelu", "BiasGelu", "QuickGelu", "ScaledSiLU", "GatedRMSNorm", "Trilu", "MoE", "QMoE")
@_contrib(MICROSOFT, "QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax", "RotaryEmbedding")
@_contrib(ML, "Imputer", "Binarizer")
def _like_the_input(step: Step) -> list[Fact]:
    return [Fact(step.fact(0).type, step.fact(0).shape)]


@_contrib(ML, "Scaler", "Normalizer")
def _floats_like_the_input(step: Step) -> list[Fact]:
    return [Fact(FLOAT, step.fact(0).shape)]


@_contrib(ML, "OneHotEncoder")
def _one_hot_encoding(step: Step) -> list[Fact]:
    categories = step.attribute("cats_int64s") or step.attribute("cats_strings", ())
    return [Fact(FLOAT, (*step.shape(0), len(categories)))]


@_contrib(MICROSOFT, "SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def _skip_normalization(step: Step) -> list[Fact]:
    """The last output is the sum before normalising."""
    return [*_like_the_input(step), Fact(), Fact(), *_like_the_input(step)]


@_contrib(MICROSOFT, "QuantizeLinear")
def _quantize(step: Step) -> list[Fact]:
    return [Fact(step.fact(2).type, step.shape(0))]


@_contrib(MICROSOFT, "DequantizeLinear")
def _dequantize(step: Step) -> list[Fact]:
    return [Fact(step.fact(1).type, step.shape(0))]


@_contrib(MICROSOFT, "QLinearAdd", "QLinearMul")
def _quantized_pair(step: Step) -> list[Fact]:
    return [Fact(step.fact(0).type, broadcast_shapes(step.symbols, step.shape(0), step.shape(3)))]


@_contrib(MICROSOFT, "QLinearWhere")
def _quantized_where(step: Step) -> list[Fact]:
    return [Fact(step.fact(1).type, broadcast_shapes(step.symbols, *map(step.shape, (0, 1, 4))))]


@_contrib(MICROSOFT, "QLinearConcat")
def _quantized_concat(step: Step) -> list[Fact]:
    shapes = [step.shape(at) for at in range(2, len(step.node.inputs), 3)]
    if len(set(map(len, shapes))) != 1:
        raise Unknown
    axis = axis_of(_integer(step, "axis"), len(shapes[0]))
    return [Fact(step.fact(1).type, joined_shape(step.symbols, shapes, axis))]


@_contrib(MICROSOFT, "MatMulNBits", "MatMulBnb4")
def _packed_product(step: Step) -> list[Fact]:
    width = _integer(step, "N") if _integer(step, "transB", 1) == 1 else None
    return [Fact(step.fact(0).type, (*_shape(step, 0, 1)[:-1], width))]


def _product(step: Step, left: Sizes, right: Sizes) -> Sizes:
    """As in NumPy's matmul, a vector loses its axis."""
    batch = broadcast_shapes(step.symbols, left[:-2], right[:-2])
    return (*batch, *left[-2:-1], *(right[-1:] if len(right) > 1 else ()))


@_contrib(MICROSOFT, "DynamicQuantizeMatMul", "MatMulIntegerToFloat", "MatMulInteger16")
def _integer_product(step: Step) -> list[Fact]:
    types = {"DynamicQuantizeMatMul": FLOAT, "MatMulIntegerToFloat": step.fact(2).type}
    return [Fact(types.get(step.node.op_type), _product(step, _shape(step, 0, 1), _shape(step, 1, 1)))]


def _as_multiplied(step: Step, at: int, side: str) -> Sizes:
    shape = _shape(step, at, 1)
    if _integer(step, f"transBatch{side}", 0) and len(shape) > 2:
        shape = (*shape[1:-1], shape[0], shape[-1])
    return (*shape[:-2], *shape[-2:][::-1]) if _integer(step, f"trans{side}", 0) else shape


@_contrib(MICROSOFT, "FusedMatMul", "TransposeMatMul", "FusedGemm")
def _fused_product(step: Step) -> list[Fact]:
    left, right = _as_multiplied(step, 0, "A"), _as_multiplied(step, 1, "B")
    if step.node.op_type == "FusedGemm" and (len(left), len(right)) != (2, 2):
        raise Unknown
    return [Fact(step.fact(0).type, _product(step, left, right))]


@_contrib(MICROSOFT, "QGemm")
def _quantized_gemm(step: Step) -> list[Fact]:
    left, right = _as_multiplied(step, 0, "A"), _as_multiplied(step, 3, "B")
    if (len(left), len(right)) != (2, 2):
        raise Unknown
    return [Fact(FLOAT if step.input(8) is None else step.fact(8).type, (left[0], right[1]))]


@_contrib(MICROSOFT, "GatherBlockQuantized")
def _quantized_gather(step: Step) -> list[Fact]:
    data: list[Size] = list(_shape(step, 0, 1))
    if step.fact(0).type == ir.DataType.UINT8:  # several codes to a byte
        data[-1] = product([data[-1], 8 // min(max(_integer(step, "bits", 4), 1), 8)])
    axis = axis_of(_integer(step, "gather_axis", 0), len(data))
    return [Fact(step.fact(2).type, (*data[:axis], *step.shape(1), *data[axis + 1 :]))]


@_contrib(MICROSOFT, "EmbedLayerNormalization", "QEmbedLayerNormalization")
def _embedding(step: Step) -> list[Fact]:
    shape = (*step.shape(0), _shape(step, 2, 1)[-1])
    element = step.fact(2).type if step.node.op_type == "EmbedLayerNormalization" else FLOAT
    return [Fact(element, shape), Fact(INT32), Fact(element, shape)]


@_contrib(MICROSOFT, "Attention", "QAttention", "MultiHeadAttention", "GroupQueryAttention")
def _attention(step: Step) -> list[Fact]:
    element = step.fact(2 if step.node.op_type == "QAttention" else 0).type
    return [Fact(element, (*_shape(step, 0, 3)[:2], None))]


@_contrib(MICROSOFT, "DynamicQuantizeLSTM")
def _quantized_lstm(step: Step) -> list[Fact]:
    return [Fact(FLOAT, (None,) * rank) for rank in (4, 3, 3)]


@_contrib(MICROSOFT, "FusedConv", "NhwcMaxPool", "QLinearAveragePool", "QLinearGlobalAveragePool")
@_contrib(
    NCHWC, "Conv", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool", "ReorderInput", "ReorderOutput"
)
def _windows(step: Step) -> list[Fact]:
    return [Fact(step.fact(0).type, (_shape(step, 0, 1)[0], *_only_rank(step)[1:]))]


@_contrib(NCHWC, "Upsample")
def _same_rank(step: Step) -> list[Fact]:
    return [Fact(step.fact(0).type, _only_rank(step))]


@_contrib(MICROSOFT, "QLinearConv")
def _quantized_convolution(step: Step) -> list[Fact]:
    return [Fact(step.fact(7).type, _windows(step)[0].shape)]
