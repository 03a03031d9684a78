"""Each operator that an index may move through gives a row the same bits, whichever rows are computed with it."""

import numpy as np
import pytest
from model_tools import Trial, parse
from op_cases import newest_opset

from ascend_onnx.converters.rules.moves import earlier
from ascend_onnx.converters.rules.moves.axes import RULES

MS = "com.microsoft."
UNARY = ("Neg", "Abs", "Sqrt", "LeakyRelu", "Relu", "IsNaN", "IsInf", "Cast<to=11>")
BINARY = ("Add", "Sub", "Mul", "Div", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
APPROXIMATE = (
    "Floor",
    "Ceil",
    "Exp",
    "Log",
    "Tanh",
    "Sigmoid",
    "Erf",
    "Gelu",
    "Softplus",
    "Elu",
    "HardSigmoid",
    "Reciprocal",
    "Sin",
    "Cos",
)
REDUCTIONS = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceSumSquare")
# Nodes from `x` and `z`, both [B, T, width], to `h`. These move at any width.
ANY_WIDTH = [
    *(f"h = {op}(x)" for op in (*UNARY, "Softmax", "LogSoftmax")),
    *(f"h = {op}(x, {other})" for op in BINARY for other in ("z", "row", "three")),
    *(f"l = Less(x, z) r = Less(x, row) h = {op}(l, r)" for op in ("And", "Or", "Xor")),
    "l = Less(x, z) h = Not(l)",
    "l = Less(x, z) h = Where(l, three, x)",
    "h = LayerNormalization(x, row, row)",
    "h = RMSNormalization(x, row)",
    "h = SimplifiedLayerNormalization(x, row)",
    f"h = {MS}SkipLayerNormalization(x, z, row, row)",
    f'n, "", "", s = {MS}SkipSimplifiedLayerNormalization(x, z, row) h = Add(n, s)',
    "h = MatMul(x, matrix)",
    "h = MatMul(x, column)",
    "t = Neg(matrix) h = MatMul(x, t)",
    "t = Transpose<perm=[0, 2, 1]>(z) h = MatMul(x, t)",
    f"h = {MS}FusedMatMul<transB=1, alpha=0.3>(x, z)",
    "s = Shape(x) f = Flatten<axis=2>(x) g = Gemm<transB=1, alpha=0.3>(f, matrix, row) h = Reshape(g, s)",
    "u = Unsqueeze(x, first) t = Transpose<perm=[0, 2, 1, 3]>(u) n = Neg(t) s = Squeeze(n, first) "
    "h = Transpose<perm=[1, 0, 2]>(s)",
    "c = Concat<axis=2>(x, z) l, r = Split<axis=2, num_outputs=2>(c) h = Sub(l, r)",
    "n = Identity(x) h = Neg(n)",
    "n = Slice(x, first, last, last) h = Neg(n)",
    "n = Gather<axis=2>(x, last) h = Neg(n)",
]
# And these only where a row is whole vectors.
WHOLE_VECTORS = [
    *(f"h = {op}(x)" for op in (*APPROXIMATE, MS + "Gelu", MS + "FastGelu", MS + "QuickGelu")),
    *(f"h = {op}(x, {other})" for op in ("Pow", "Min", "Max", "PRelu") for other in ("z", "row", "three")),
    *(f"h = {op}(x, last)" for op in REDUCTIONS),
    f"h = {MS}BiasGelu(x, row)",
    "h = Clip(x, zero, three)",
    "l = Less(z, row) h = Where(l, x, z)",
]


def numbers(rng, *shape, odd=False):
    values = rng.standard_normal(shape, np.float32) * 3
    if odd:
        values.flat[::7] = rng.choice(np.float32([0, -0.0, 0, -0.0, 1e-40, np.inf, np.nan]), values.flat[::7].size)
    return values


def trial(nodes, width):
    rng = np.random.default_rng(0)
    shapes = {"row": (width,), "matrix": (width, width), "column": (width, 1)}
    constants = {name: numbers(rng, *shape) for name, shape in shapes.items()}
    constants |= {"three": np.float32(3), "zero": np.float32(0), "first": [0], "last": [-1]}
    text = f"(float[B, T, {width}] x, float[B, T, {width}] z, int64 at) => (y) {{ {nodes} y = Gather<axis=1>(h, at) }}"
    opset = 23 if "RMS" in nodes else 20
    if opset > newest_opset():
        pytest.skip(f"this onnxruntime lacks opset {opset}")
    return Trial(parse(text, opset, imports=', "com.microsoft": 1', **constants), standard_only=True)


@pytest.fixture(autouse=True)
def whatever_it_saves(monkeypatch):
    monkeypatch.setattr(earlier, "_LEAST_SAVING", -(10**12))


@pytest.mark.parametrize(
    ("nodes", "width"),
    [*((each, width) for each in ANY_WIDTH for width in (3, 301)), *((each, 48) for each in WHOLE_VECTORS)],
)
def test_a_row_keeps_its_bits(nodes, width):
    moved, rng = trial(nodes, width), np.random.default_rng(1)
    (rewrite,) = moved.result.rewrites
    assert {"h", "n" if nodes.startswith("n") else "h"} <= set(rewrite.absorbed)
    for batch, tokens in ((1, 1), (1, 2), (3, 1), (3, 3), (1, 13), (2, 29), (3, 14)):
        for odd in (False, True):
            x, z = (numbers(rng, batch, tokens, width, odd=odd) for _ in range(2))
            for at in {0, tokens // 2, -1, -min(2, tokens), -min(3, tokens)}:
                moved.agrees(x=x, z=z, at=np.array(at))


@pytest.mark.parametrize("nodes", WHOLE_VECTORS)
def test_rows_that_end_within_a_vector_stay(nodes):
    assert not trial(nodes, 50).result.rewrites


def test_every_operator_has_a_case():
    text = " ".join((*ANY_WIDTH, *WHOLE_VECTORS))
    missing = {
        op for domain, op in RULES if not any(f" {domain + '.' * bool(domain)}{op}{end}" in text for end in "(<")
    }
    assert missing == {"DequantizeLinear"}  # it moves only on a table: see test_moves.py
