"""With onnxruntime's default optimisations too, a converted model gives the original's bits."""

import numpy as np
import pytest
from model_tools import floats, ints, op_types, parse, session
from op_cases import assert_same_bits

import ascend_onnx

RNG = np.random.default_rng(1)
WIDE = 300


def drawn(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


CONSTANTS = {
    **{name: np.float32(number) for name, number in {"c": 0.3, "zero": 0, "unit": 1, "two": 2, "three": 3}.items()},
    **{"half": np.float32(0.5), "root": np.float32(2**0.5), "tiny": np.float32(1e-5), "alpha": np.float32(1.702)},
    **{"cubic": np.float32(0.044715), "slope": np.float32(0.7978845834732056), "step": np.float32(0.05)},
    **{"w": drawn(16, 16), "narrow": drawn(8, 16), "tall": drawn(WIDE, 16), "gain": drawn(16), "bias": drawn(16)},
    **{"first": ints(0), "second": ints(1), "third": ints(2), "last": ints(-1), "eight": ints(8), "depth": 16},
    **{"rows": ints(0, 16), "squares": ints(0, 4, 4), "levels": np.float32([0, 1]), "middle": np.uint8(128)},
    **{"kernel": drawn(16, 16, 1), "per_channel": drawn(16, 1), "whole": RNG.integers(-60, 60, (16, 16), np.int8)},
}
INPUTS = {
    "float[N,16] x": drawn(50, 16),
    "float[N,2,16] cube": drawn(50, 2, 16),
    "float[N,16,2] signal": drawn(50, 16, 2),
    "float[E,16] e": drawn(400, 16),
    f"float[E,{WIDE}] long": drawn(400, WIDE),
    "float[E,1] degree": drawn(400, 1),
    "float[E,16,2] wave": drawn(400, 16, 2),
    f"float[{WIDE},8] varying": drawn(WIDE, 8),
    "float[N,20,30] block": drawn(50, 20, 30),
    "int64[E] s": RNG.integers(0, 50, 400),
    "int64[E] d": RNG.integers(0, 50, 400),
    f"int64[{WIDE}] picks": RNG.integers(0, 50, WIDE),
    "int64[K] labels": RNG.integers(0, 16, 400),
}
FEEDS = {declaration.split()[1]: array for declaration, array in INPUTS.items()}
GATHERS = "a = Gather(x, s) b = Gather(x, d) "
EDGES = GATHERS + "m = Sub(a, b) "
HOT = "h = OneHot(labels, depth, levels) "
SCATTER = ' t = Unsqueeze(d, second) size = Shape(u) k = Expand(t, size) y = ScatterElements<reduction="add">(x, k, u)'
VARIANCE = "q = Pow(o, two) v = ReduceMean(q, last) f = Add(v, tiny) r = Sqrt(f) "


def quantized(name, source):
    return f"{name}_q = QuantizeLinear({source}, step, middle) {name} = DequantizeLinear({name}_q, step, middle) "


CHAINS = {
    "scale, product": EDGES + "n = Mul(m, c) y = MatMul(n, w)",
    "divisor, product": EDGES + "n = Div(m, c) y = MatMul(n, w)",
    "two scales, product": EDGES + "o = Mul(c, m) n = Div(o, root) y = MatMul(n, w)",
    "scale, copies, product": EDGES + "n = Mul(m, c) o = Identity(n) p = Cast<to=1>(o) y = MatMul(p, w)",
    "scale, folded constant, product": EDGES + "f = Sqrt(c) n = Mul(m, f) y = MatMul(n, w)",
    "scale, slice, product": EDGES + "n = Mul(m, c) o = Slice(n, first, eight, second) y = MatMul(o, narrow)",
    "scale, reshapes, product": EDGES + "n = Mul(m, c) o = Reshape(n, squares) p = Reshape(o, rows) y = MatMul(p, w)",
    "scale, transpose, product": EDGES + "n = Mul(m, c) o = Transpose(n) y = MatMul(w, o)",
    "scale, product, quantization": EDGES
    + "n = Mul(m, c) p = MatMul(n, w) q, u, v = DynamicQuantizeLinear(p) y = DequantizeLinear(q, u, v)",
    "product, divisor": GATHERS + "p = MatMul(e, w) n = Div(p, c) m = Sub(a, b) y = Add(n, m)",
    "one-hot, scale, product": HOT + "n = Div(h, c) y = MatMul(n, w)",
    "one-hot, product, scale": HOT + "p = MatMul(h, w) y = Mul(p, c)",
    "one-hot, product, divisor": HOT + "p = MatMul(h, w) y = Div(p, c)",
    "one-hot, product, scale, product": HOT + "p = MatMul(h, w) n = Mul(p, c) y = MatMul(n, w)",
    "long product, sum": EDGES + "p = MatMul(long, tall) n = Add(p, a) y = Mul(n, m)",
    "short product, sum": EDGES + "p = MatMul(e, w) n = Add(p, a) y = Mul(n, m)",
    "transpose, product": "p = Transpose(x) q = Gather<axis=1>(p, s) g = Gather(x, picks) t = Transpose(g) "
    "y = MatMul(t, varying) z = Neg(q)",
    "transposes around a gather, product": "p = MatMul(x, w) o = Transpose(p) f = Exp(o) n = Transpose(f) "
    "g = Gather(n, picks) t = Transpose(g) y = MatMul(t, varying)",
    "transposes around a gather, sum": "p = Transpose<perm=[0,2,1]>(block) g = Gather(p, s) "
    "t = Transpose<perm=[0,2,1]>(g) y = ReduceSum(t, third)",
    "transpose for a sum and for a region": "g = Gather(block, s) t = Transpose<perm=[0,2,1]>(g) "
    "o = ReduceSum(t, last) z = Mul(t, t) l = Less(z, unit) p = Where(l, z, unit) y = Add(p, o)",
    "negated flags, choice": EDGES + "l = Less(m, e) n = Not(l) f = Mul(m, zero) o = Neg(f) y = Where(n, f, o)",
    "negated flags, choice of rows": EDGES + "l = Less(degree, zero) n = Not(l) f = Mul(m, zero) y = Where(n, zero, f)",
    "reciprocal, product of edges": EDGES + "r = Div(unit, m) y = Mul(r, e)",
    "reciprocal for two products": EDGES + "r = Div(unit, m) p = Mul(r, e) y = Mul(r, a) z = Exp(p)",
    "reciprocal weight": "a = Gather(x, s) r = Div(unit, degree) u = Mul(a, r)" + SCATTER,
    "repeated reciprocal weight": "a = Gather(x, s) r = Div(unit, degree) l = Shape(a) o = Expand(r, l) u = Mul(a, o)"
    + SCATTER,
    "zero added": EDGES + "n = Mul(m, zero) o = Add(n, zero) y = Neg(o)",
    "Gelu": EDGES + "n = Div(m, root) f = Erf(n) o = Add(f, unit) p = Mul(m, o) q = Mul(p, half) y = Mul(q, a)",
    "Gelu, halved first": "m = Gather(x, s) p = Mul(m, half) n = Div(m, root) f = Erf(n) o = Add(f, unit) "
    "u = Mul(p, o)" + SCATTER,
    "Gelu, halved last": "m = Gather(x, s) n = Div(m, root) f = Erf(n) o = Add(f, unit) p = Mul(o, half) "
    "u = Mul(m, p)" + SCATTER,
    "FastGelu by products": "m = Gather(x, s) p = Mul(m, half) n = Mul(m, cubic) o = Mul(m, n) q = Add(o, unit) "
    "l = Mul(m, slope) r = Mul(l, q) f = Tanh(r) v = Add(f, unit) u = Mul(p, v)" + SCATTER,
    "FastGelu": "m = Gather(x, s) p = Mul(m, half) n = Pow(m, three) o = Mul(n, cubic) q = Add(m, o) "
    "r = Mul(q, slope) f = Tanh(r) v = Add(f, unit) u = Mul(p, v)" + SCATTER,
    "QuickGelu": "m = Gather(x, s) n = Mul(m, alpha) f = Sigmoid(n) u = Mul(m, f)" + SCATTER,
    "Silu": "m = Gather(x, s) f = Sigmoid(m) u = Mul(m, f)" + SCATTER,
    "layer normalisation": "g = Gather(x, s) l = ReduceMean(g, last) o = Sub(g, l) "
    + VARIANCE
    + "n = Div(o, r) p = Mul(n, gain) u = Add(p, bias)"
    + SCATTER,
    "root mean square": "o = Gather(x, s) " + VARIANCE + "n = Div(o, r) u = Mul(n, gain)" + SCATTER,
    "root mean square by its reciprocal": "o = Gather(x, s) "
    + VARIANCE
    + "i = Div(unit, r) n = Mul(o, i) u = Mul(n, gain)"
    + SCATTER,
    "residual, layer normalisation": "a = Gather(cube, s) b = Gather(cube, d) m = Add(a, b) "
    "y = LayerNormalization(m, gain, bias)",
    "convolution, weights": "o = Conv(wave, kernel) p = Mul(o, per_channel) q = Add(p, per_channel) "
    "a = Gather(signal, s) b = Gather(signal, d) m = Sub(a, b) y = Mul(q, m)",
    "quantized sum": quantized("p", "x")
    + quantized("o", "e")
    + "g = Gather(p, s) "
    + quantized("a", "g")
    + "m = Add(a, o) "
    + quantized("u", "m")
    + SCATTER,
    "integer product": EDGES + "q, u, v = DynamicQuantizeLinear(e) p = MatMulInteger(q, whole, v) "
    "f = Cast<to=1>(p) k = Mul(u, step) n = Mul(f, k) o = Add(n, bias) y = Mul(o, m)",
    "scale before a function": EDGES + "n = Mul(m, c) y = local.Product(n, w)",
    "scale in a settled branch": """yes = Less(zero, unit) n = If(yes) <
        then_branch = one () => (float[E,16] o) { a = Gather(x, s) b = Gather(x, d) m = Sub(a, b) o = Mul(m, c) },
        else_branch = other () => (float[E,16] p) { p = Neg(e) }> y = MatMul(n, w)""",
    "mean by one count": "u = Gather(x, s)"
    + SCATTER.replace("y =", "o =")
    + " l = Shape(o) f = Expand(c, l) n = Div(o, f) y = MatMul(n, w)",
}
FUNCTIONS = """
    <domain: "local", opset_import: ["": 20]> Product (n, w) => (y) { y = MatMul(n, w) }
    <domain: "local", opset_import: ["": 20]> Scaled (x, s, d, c) => (n) {
        a = Gather(x, s) b = Gather(x, d) m = Sub(a, b) n = Mul(m, c) }"""


def model_of(nodes):
    outputs = "float[] y, float[] z" if " z = " in nodes else "float[] y"
    text = f"({', '.join(INPUTS)}) => ({outputs}) {{ {nodes} }} {FUNCTIONS if 'local.' in nodes else ''}"
    model = parse(text, imports=', "local": 1', **CONSTANTS)
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return model


def assert_same_bits_when_optimised(model, feeds):
    converted = ascend_onnx.convert(model).model
    assert ascend_onnx.convert(converted).model == converted
    expected = session(model, optimize=True).run(None, feeds)
    ways = {
        "kernels": (converted, True),
        "function": (converted, False),
        "lowered": (ascend_onnx.lower(converted), False),
    }
    for way, (result, kernels) in ways.items():
        for pair in zip(session(result, kernels, optimize=True).run(None, feeds), expected, strict=True):
            assert_same_bits(*pair, way)


@pytest.mark.parametrize("chain", CHAINS)
def test_a_chain_that_onnxruntime_fuses_keeps_its_bits(chain):
    assert_same_bits_when_optimised(model_of(CHAINS[chain]), FEEDS)


@pytest.mark.parametrize(
    ("chain", "left"),
    [
        ("scale, product", ["Fused", "Mul", "MatMul"]),
        ("one-hot, product, scale", ["GatherV2", "Mul"]),
        ("short product, sum", ["MatMul", "Fused"]),
    ],
)
def test_the_work_around_it_is_still_rewritten(chain, left):
    found = op_types(ascend_onnx.convert(model_of(CHAINS[chain])).model)
    assert [each for each in found if each in (*left, "Add", "Sub", "OneHot")] == left


def test_a_scale_in_a_function_stays_for_the_product_of_its_caller():
    converted = ascend_onnx.convert(model_of("n = local.Scaled(x, s, d, c) y = MatMul(n, w)")).model
    assert {"Fused", "Mul"} <= set(op_types(converted))


def test_a_rewrite_opens_no_fusion():
    text = """(float[16,16] x, float[8,8] p) => (float[8,16] y) { n = Mul(p, c) u = ScatterND(x, corner, n)
        r = Slice(u, starts, ends) y = MatMul(r, w) }"""
    corner = np.argwhere(np.ones((8, 8))).reshape(8, 8, 2)
    model = parse(text, c=np.float32(0.3), corner=corner, starts=ints(0, 0), ends=ints(8, 8), w=floats(8, 16))
    assert_same_bits_when_optimised(model, {"x": drawn(16, 16), "p": drawn(8, 8)})
