"""What the analysis claims must hold in onnxruntime, on every operator whose shapes it believes."""

import random
from collections import Counter

import numpy as np
import onnx
import onnx_ir as ir
from model_tools import floats, ints
from old_faults import FEWER_CONTRIB_KERNELS
from op_cases import newest_opset
from runtime_claims import compare, model_of, variants

from ascend_onnx.graph.analysis.forward import analyse
from ascend_onnx.graph.analysis.transfers.contrib import CONTRIB_TRANSFERS, MICROSOFT, ML, NCHWC
from ascend_onnx.graph.analysis.transfers.trust import CHECKED_RANKS, CHECKED_SIZES, POOLS

X, IMAGE, MATRIX, CHANNELS = floats(2, 3, 4), floats(1, 4, 5, 6), floats(4, 4), floats(3)
BYTES, SCALE, ZERO = np.ones((4, 4), np.uint8), np.float32(0.5), np.uint8(0)
QUANTIZED_IMAGE, QUANTIZED_KERNEL = np.ones((1, 2, 5, 6), np.uint8), np.ones((2, 2, 3, 2), np.uint8)
WINDOW = "<kernel_shape=[3, 2], strides=[2, 2]>"
REDUCTIONS = " ".join(sorted(name for name in CHECKED_SIZES if name.startswith("Reduce")))

# Operators, attributes, inputs, number of outputs.
SEEDS = [
    ("Acos Acosh Asin Asinh Atan Atanh Cos Cosh Sin Sinh Tan Ceil Floor Round Sign IsInf IsNaN Shrink", "", [X], 1),
    ("Celu Selu HardSigmoid HardSwish Mish Softplus Softsign ThresholdedRelu Trilu NonZero Size", "", [X], 1),
    ("Hardmax LogSoftmax LpNormalization ArgMax ArgMin Flatten", "<axis=1>", [X], 1),
    ("Shape", "<start=1>", [X], 1),
    ("Dropout", "", [X], 2),
    ("DynamicQuantizeLinear", "", [X], 3),
    ("Unique", "<axis=1>", [X], 4),
    ("CumSum", "", [X, np.int64(1)], 1),
    ("BitwiseAnd BitwiseOr BitwiseXor MatMulInteger", "", [BYTES, BYTES], 1),
    ("BitwiseNot", "", [BYTES], 1),
    ("BitShift", '<direction="LEFT">', [BYTES, BYTES], 1),
    ("Sum Mean MatMul Pow PRelu", "", [X, floats(4)], 1),
    ("LRN", "<size=3>", [IMAGE], 1),
    ("InstanceNormalization", "", [X, CHANNELS, CHANNELS], 1),
    ("GroupNormalization", "<num_groups=3>", [X, CHANNELS, CHANNELS], 1),
    ("BatchNormalization", "", [X, *[CHANNELS] * 4], 1),
    ("LayerNormalization", "<axis=-1>", [X, floats(4)], 3),
    ("RMSNormalization", "<axis=-1>", [X, floats(4)], 1),
    ("RotaryEmbedding", "", [IMAGE, floats(1, 5, 3), floats(1, 5, 3)], 1),
    ("QuantizeLinear", "", [X, SCALE, ZERO], 1),
    ("DequantizeLinear", "", [BYTES, SCALE, ZERO], 1),
    ("QLinearMatMul", "", [BYTES, SCALE, ZERO, BYTES, SCALE, ZERO, SCALE, ZERO], 1),
    ("Gemm", "<transB=1>", [floats(3, 4), MATRIX, floats(4)], 1),
    ("TopK", "<axis=1>", [X, ints(2)], 2),
    (REDUCTIONS, "<keepdims=0>", [X, ints(1)], 1),
    ("ReduceSum ReduceMax", "<noop_with_empty_axes=1>", [X, ints()], 1),
    ("Constant", "<value_floats=[1.0, 2.0]>", [], 1),
    ("EyeLike", "", [MATRIX], 1),
    ("Range", "", np.float32([1, 7, 2]), 1),
    ("Range", "", ints(1, 7, 2), 1),
    ("Pad", "", [X, ints(0, 1, 2, 0, -1, 1)], 1),
    ("Split", "<axis=2>", [X, ints(1, 3)], 2),
    ("Split", "<axis=2, num_outputs=2>", [X], 2),
    ("DepthToSpace SpaceToDepth", "<blocksize=2>", [floats(1, 4, 4, 6)], 1),
    ("Resize", '<mode="nearest">', [IMAGE, floats(0), np.float32([1, 1, 2, 0.7])], 1),
    ("Resize", '<mode="nearest">', [IMAGE, floats(0), floats(0), ints(1, 4, 3, 7)], 1),
    ("Upsample", "", [IMAGE, np.float32([1, 1, 2, 1.7])], 1),
    (" ".join(POOLS), WINDOW, [IMAGE], 1),
    (" ".join(POOLS), "<kernel_shape=[3, 2], strides=[2, 3], ceil_mode=1>", [IMAGE], 1),
    ("Conv ConvTranspose", WINDOW, [IMAGE, floats(4, 4, 3, 2)], 1),
    ("ConvInteger", WINDOW, [QUANTIZED_IMAGE, QUANTIZED_KERNEL], 1),
    ("QLinearConv", WINDOW, [QUANTIZED_IMAGE, SCALE, ZERO, QUANTIZED_KERNEL, SCALE, ZERO, SCALE, ZERO], 1),
    ("GlobalAveragePool GlobalMaxPool", "", [IMAGE], 1),
    ("GridSample", "", [IMAGE, floats(1, 3, 7, 2)], 1),
    ("ConstantOfShape", "", [ints(2, 3)], 1),
    ("Expand Tile", "", [floats(2, 1, 4), ints(2, 3, 1)], 1),
    ("Reshape", "", [X, ints(0, -1, 2)], 1),
    ("Slice", "", [X, ints(1, -1), ints(3, 0), ints(1, 2), ints(1, -2)], 1),
    ("Concat", "<axis=1>", [ints(1, 2)[:, None]] * 2, 1),
    ("Attention", "", [IMAGE] * 3, 1),
    ("RNN", "<hidden_size=2>", [X, floats(1, 2, 4), floats(1, 2, 2)], 2),
    ("GRU", "<hidden_size=2>", [X, floats(1, 6, 4), floats(1, 6, 2)], 2),
    ("LSTM", "<hidden_size=2>", [X, floats(1, 8, 4), floats(1, 8, 2)], 3),
    ("ReverseSequence", "<batch_axis=0, time_axis=1>", [X, ints(1, 2)], 1),
    ("Compress", "<axis=1>", [X, np.array([True, False, True])], 1),
    ("NonMaxSuppression", "", [X, floats(2, 1, 3), ints(2)], 1),
    ("RoiAlign", "<output_height=2>", [IMAGE, np.float32([[0, 0, 2, 2]]), ints(0)], 1),
    ("Swish Bernoulli RandomNormalLike RandomUniformLike", "", [X], 1),
    ("MeanVarianceNormalization GlobalLpPool", "", [IMAGE], 1),
    ("RandomNormal RandomUniform", "<shape=[2, 3]>", [], 1),
    ("Multinomial", "<sample_size=3>", [np.abs(MATRIX)], 1),
    ("Det", "", [floats(2, 3, 3)], 1),
    ("SwiGLU", "", [X, X], 1),
    ("CumProd", "", [X, np.int64(1)], 1),
    ("BitCast", "<to=6>", [X], 1),
    ("TensorScatter", "<axis=1>", [X, floats(2, 1, 4), ints(0, 2)], 1),
    ("LinearAttention", '<q_num_heads=2, kv_num_heads=2, update_rule="linear">', [X] * 3, 2),
    ("CausalConvWithState", "", [X, floats(3, 1, 2)], 2),
    ("AffineGrid", "", [floats(1, 2, 3), ints(1, 4, 5, 6)], 1),
    ("CenterCropPad", "", [X, ints(2, 2, 6)], 1),
    ("Col2Im", "", [floats(1, 4, 4), ints(3, 3), ints(2, 2)], 1),
    ("DeformConv", "", [IMAGE, floats(2, 4, 2, 2), floats(1, 8, 4, 5)], 1),
    ("DFT", "", [floats(2, 4, 1)], 1),
    ("STFT", "", [floats(1, 16, 1), np.int64(4), floats(8)], 1),
    ("MaxRoiPool", "<pooled_shape=[2, 2]>", [IMAGE, np.float32([[0, 0, 0, 2, 2]])], 1),
    ("MaxUnpool", "<kernel_shape=[2, 2], strides=[2, 2]>", [floats(1, 1, 1, 2), ints([[[0, 2]]])], 1),
]
OPSETS = {"Upsample": 9, "RoiAlign": 16, "GridSample": 20, "Swish": 24, "TensorScatter": 24, "CumProd": 26}
OPSETS |= {"BitCast": 26, "LinearAttention": 27, "CausalConvWithState": 27, "SwiGLU": 28}
OPSETS |= dict.fromkeys(("Bernoulli", "GlobalLpPool", "Multinomial", "MaxRoiPool", "MaxUnpool"), 21)
OPSETS |= dict.fromkeys(("RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike"), 21)

Q = [SCALE, ZERO]
TOKENS, HEADS, WIDE = np.int32([[0, 1, 2]]), floats(1, 3, 16), floats(1, 16, 5, 6)
SIGNED, SHORTS = BYTES.astype(np.int8), BYTES.astype(np.int16)
EXPERTS = [floats(3, 16), floats(3, 2)]
# Outside the standard domain. None is an omitted input.
CONTRIB_SEEDS = {
    "": [("SimplifiedLayerNormalization LayerNormalization", "<axis=-1>", [X, floats(4)], 1)],
    ML: [
        ("Binarizer", "<threshold=0.5>", [MATRIX], 1),
        ("Imputer", "<imputed_value_floats=[1.0]>", [MATRIX], 1),
        ("Scaler", "<offset=[1.0], scale=[2.0]>", [ints([1, 2])], 1),
        ("OneHotEncoder", "<cats_int64s=[1, 5, 7]>", [ints([1, 2])], 1),
        ("Normalizer", '<norm="L1">', [ints([1, 2])], 1),
    ],
    MICROSOFT: [
        ("Gelu FastGelu QuickGelu ScaledSiLU Trilu", "", [X], 1),
        ("BiasGelu", "", [X, floats(4)], 1),
        ("GatedRMSNorm", "", [X, floats(4), X], 1),
        ("RotaryEmbedding", "", [HEADS, ints([0, 1, 2]), floats(4, 4), floats(4, 4)], 1),
        ("SkipLayerNormalization SkipSimplifiedLayerNormalization", "", [X, X, floats(4)], "o0, , , o3"),
        ("MoE", '<k=1, activation_type="relu">', [*EXPERTS, floats(2, 16, 16), None, floats(2, 16, 16)], 1),
        (
            "QMoE",
            '<k=1, expert_weight_bits=8, activation_type="swiglu", swiglu_fusion=1>',
            [*EXPERTS, np.ones((2, 32, 16), "u1"), floats(2, 32), None, np.ones((2, 16, 16), "u1"), floats(2, 16)],
            1,
        ),
        ("QuantizeLinear", "", [X, *Q], 1),
        ("DequantizeLinear", "", [BYTES, *Q], 1),
        ("QLinearSigmoid QLinearLeakyRelu", "", [BYTES, *Q, *Q], 1),
        ("QLinearSoftmax", "<opset=13>", [BYTES, *Q, *Q], 1),
        ("QLinearAdd QLinearMul", "", [BYTES[:1], *Q, BYTES, *Q, *Q], 1),
        ("QLinearWhere", "", [BYTES > 0, BYTES[0], *Q, BYTES[:1], *Q, *Q], 1),
        ("QLinearConcat", "<axis=1>", [*Q, BYTES, *Q, BYTES[:, :2], *Q], 1),
        ("MatMulNBits", "<K=4, N=5, bits=4, block_size=16>", [X, np.ones((5, 1, 8), "u1"), floats(5)], 1),
        ("MatMulBnb4", "<K=4, N=8, quant_type=1, block_size=16>", [X, np.ones(16, "u1"), floats(2)], 1),
        ("DynamicQuantizeMatMul", "", [X, SIGNED, SCALE], 1),
        ("MatMulIntegerToFloat", "", [BYTES[:3], SIGNED, SCALE, SCALE], 1),
        ("MatMulInteger16", "", [SHORTS[:3], SHORTS], 1),
        ("FusedMatMul TransposeMatMul", "<transA=1>", [X, floats(3, 5)], 1),
        ("FusedMatMul", "<transBatchA=1, transB=1>", [X, floats(3, 5, 4)], 1),
        ("FusedGemm", '<transB=1, activation="Relu">', [floats(3, 4), floats(5, 4), floats(5)], 1),
        ("QGemm", "<transB=1>", [BYTES[:3], *Q, BYTES[:2], *Q], 1),
        ("QGemm", "<transA=1>", [BYTES[:, :3], *Q, BYTES, *Q, None, *Q], 1),
        ("GatherBlockQuantized", "<bits=4, block_size=16>", [np.ones((3, 8), "u1"), ints(0, 2), floats(3, 1)], 1),
        ("EmbedLayerNormalization", "", [TOKENS, None, MATRIX, MATRIX, None, floats(4), floats(4)], 3),
        (
            "QEmbedLayerNormalization",
            "",
            [
                TOKENS,
                None,
                BYTES,
                BYTES,
                None,
                *BYTES[:2],
                None,
                *(SCALE, SCALE, None, SCALE, SCALE),
                *(ZERO, ZERO, None, ZERO, ZERO),
            ],
            2,
        ),
        ("Attention", "<num_heads=2>", [X, floats(4, 12), floats(12)], 1),
        ("QAttention", "<num_heads=2>", [BYTES[None], np.ones((4, 12), "u1"), floats(12), SCALE, SCALE], 1),
        ("MultiHeadAttention", "<num_heads=2>", [X] * 3, 1),
        (
            "GroupQueryAttention",
            "<num_heads=2, kv_num_heads=2>",
            [*[HEADS] * 3, None, None, np.int32([2]), np.int32(3)],
            3,
        ),
        (
            "DynamicQuantizeLSTM",
            "<hidden_size=2>",
            [X, np.ones((1, 4, 8), "u1"), np.ones((1, 2, 8), "u1"), *[None] * 5, *[floats(1), BYTES[0, :1]] * 2],
            3,
        ),
        ("FusedConv", '<activation="Relu">', [IMAGE, floats(2, 4, 3, 2)], 1),
        ("NhwcMaxPool", WINDOW, [np.ones((1, 5, 6, 2), "u1")], 1),
        ("QLinearAveragePool", WINDOW, [QUANTIZED_IMAGE, *Q, *Q], 1),
        ("QLinearGlobalAveragePool", "", [QUANTIZED_IMAGE, *Q, *Q], 1),
        ("QLinearConv", WINDOW, [QUANTIZED_IMAGE, *Q, QUANTIZED_KERNEL, *Q, *Q], 1),
    ],
    NCHWC: [
        ("ReorderInput GlobalMaxPool GlobalAveragePool", "", [WIDE], 1),
        ("ReorderOutput", "<channels=16>", [WIDE], 1),
        ("MaxPool AveragePool", WINDOW, [WIDE], 1),
        ("Conv", "", [WIDE, floats(16, 16, 3, 2)], 1),
        ("Upsample", "<scales=[1, 1, 2, 2]>", [WIDE], 1),
    ],
}


def seed_cases(rng, count):
    for op_types, attributes, arrays, outputs in SEEDS:
        feeds = {f"i{at}": np.asarray(array) for at, array in enumerate(arrays)}
        for op_type in op_types.split():
            names = ", ".join(f"o{at}" for at in range(outputs))
            node = onnx.parser.parse_node(f"{names} = {op_type}{attributes}({', '.join(feeds)})")
            opset = OPSETS.get(op_type, min(23, newest_opset()))
            perturbed = count if attributes or len(feeds) > 1 else count // 4
            yield from variants([node], feeds, [onnx.helper.make_opsetid("", opset)], rng, perturbed)


def contrib_cases(rng, count):
    for domain, seeds in CONTRIB_SEEDS.items():
        opsets = [onnx.helper.make_opsetid(*each) for each in {domain: 1, "": 16}.items()]
        for op_types, attributes, arrays, outputs in seeds:
            feeds = {f"i{at}": np.asarray(array) for at, array in enumerate(arrays) if array is not None}
            inputs = ["" if array is None else f"i{at}" for at, array in enumerate(arrays)]
            names = outputs.split(", ") if isinstance(outputs, str) else [f"o{at}" for at in range(outputs)]
            for op_type in op_types.split():
                node = onnx.helper.make_node(op_type, inputs, names, domain=domain)
                node.attribute.extend(onnx.parser.parse_node(f"o = Op{attributes}()").attribute)
                yield from variants([node], feeds, opsets, rng, count)


def chain_cases(rng, count):
    """Random layout and element-wise nodes, on data and on shapes."""
    for _ in range(count):
        feeds, lines = {}, []

        def constant(*numbers, feeds=feeds):
            feeds[name := f"c{len(feeds)}"] = ints(*numbers)
            return name

        ranks = {"p": rng.randint(1, 3), "q": rng.randint(1, 2)}
        for name, rank in ranks.items():
            shape = [rng.choice([0, 1, 1, 1, 2, 2, 2, 2, 3]) for _ in range(rank)]
            feeds[name] = np.arange(np.prod(shape)).reshape(shape) - 1
        for at in range(rng.randint(2, 6)):
            a, b = rng.choice(list(ranks)[-2:]), rng.choice(list(ranks))
            rank, axis, bounds = ranks[a], rng.randrange(ranks[a]), [-9, -2, -1, 0, 0, 1, 2, 2**31 - 1, 2**63 - 1]
            cut = [constant(each) for each in (*rng.choices(bounds, k=2), axis, rng.choice([1, 1, 2, -1]))]
            arithmetic = rng.choice(["Add", "Sub", "Mul", "Min", "Max"])
            line, ranks[f"v{at}"] = rng.choice(
                [
                    (f"@ = Unsqueeze({a}, {constant(axis)})", rank + 1),
                    (f"@ = Transpose<perm={rng.sample(range(rank), rank)}>({a})", rank),
                    (f"@ = Slice({a}, {', '.join(cut)})", rank),
                    (f"@ = Tile({a}, {constant(*rng.choices([0, 1, 1, 1, 2], k=rank))})", rank),
                    (f"@ = Reshape({a}, {constant(*rng.sample([-1, 0, 1], 2))})", 2),
                    (f"@ = Flatten<axis={axis}>({a})", 2),
                    (f"@ = Concat<axis={axis}>({a}, {b if ranks[b] == rank else a})", rank),
                    (f"@ = {arithmetic}({a}, {b})", max(rank, ranks[b])),
                    (f"@ = {rng.choice([arithmetic, 'Div', 'Mod'])}({a}, {constant(rng.choice([-2, 1, 2]))})", rank),
                    (f"@ = Shape({a})", 1),
                    (f"@s = Shape({b}); @ = Expand({a}, @s)", max(rank, ranks[b])),
                    (f"@s = Shape({b}); @ = Reshape({a}, @s)", ranks[b]),
                    (f"@s = Size({a}); @ = Range(zero, @s, one)", 1),
                ]
            )
            lines += line.replace("@", f"v{at}").split(";")
        feeds |= {"zero": np.array(0), "one": np.array(1)}
        nodes, stored = list(map(onnx.parser.parse_node, lines)), [name for name in feeds if name not in ranks]
        yield model_of(nodes, feeds, [onnx.helper.make_opsetid("", 20)], stored, symbolic=rng.random() < 0.7)


def operators_that_ran(cases):
    results = [(model, faults) for model, faults in compare(cases) if faults is not None]
    assert [fault for _, faults in results for fault in faults] == []
    return Counter(model.graph.node[0].op_type for model, _ in results)


def test_every_believed_operator_has_a_seed():
    assert {op_type for op_types, *_ in SEEDS for op_type in op_types.split()} >= CHECKED_SIZES | CHECKED_RANKS


def test_claims_hold_on_perturbed_nodes():
    ran = operators_that_ran(seed_cases(random.Random(0), 16))
    assert ran.total() > 1000
    loadable = {each for each in CHECKED_SIZES | CHECKED_RANKS if onnx.defs.has(each, newest_opset())}
    assert len(loadable - ran.keys()) <= 5, loadable - ran.keys()  # an older onnxruntime lacks a few


def test_claims_hold_on_contrib_operators():
    seeded = {(domain, each) for domain, seeds in CONTRIB_SEEDS.items() for seed in seeds for each in seed[0].split()}
    assert seeded == CONTRIB_TRANSFERS.keys()
    ran = operators_that_ran(contrib_cases(random.Random(0), 8))
    missed = {op_type for _, op_type in seeded} - ran.keys()
    if FEWER_CONTRIB_KERNELS.is_present:
        missed -= {"MoE", "QMoE", "GatherBlockQuantized"}
    assert len(missed) <= 2, missed  # an older onnxruntime lacks a few


def test_the_rank_is_known_after_every_seed():
    for model, _ in (*contrib_cases(random.Random(0), 0), *seed_cases(random.Random(0), 0)):
        loaded = ir.from_proto(model)
        facts, node = analyse(loaded), loaded.graph[0]
        is_defined = onnx.defs.has(node.op_type, model.opset_import[0].version)  # an older onnx lacks a few
        if node.domain or (is_defined and len(model.graph.initializer)):  # a shape as an input must be a constant
            assert facts[node.outputs[0]].shape is not None, node


def test_claims_hold_on_random_chains():
    assert operators_that_ran(chain_cases(random.Random(0), 300)).total() > 150
