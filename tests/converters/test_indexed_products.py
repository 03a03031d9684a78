"""Gathers of matrices before a MatMul become IndexMatMul, which borrows onnxruntime's kernel."""

import numpy as np
import onnx
import pytest
from model_tools import Trial, ascend_ops, floats, ints, op_types, pairs, parse
from op_cases import Case, assert_same_bits, run_model
from random_products import FORMS, indexed_product

import ascend_onnx
from ascend_onnx.ops.arrays import binding

SMALL = {"E": 4, "H": 48, "W": 80, "X": 1}
# Matrix times vector with and without whole blocks of rows, long and narrow products, and ones that threads would cut.
SIZES = [
    (256, 520, 1),
    (250, 515, 1),
    (1024, 40, 1),
    (600, 64, 4),
    (64, 600, 3),
    (300, 96, 40),
    (700, 700, 2),
    (17, 16, 1),
]


@pytest.mark.parametrize("on_left", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_keeps_its_bits_and_its_errors(form, on_left):
    model, feeds = indexed_product(form, on_left=on_left, sizes=SMALL, by_nd=on_left)
    trial = Trial(model)
    assert "IndexMatMul" in trial.ops
    assert "MatMul" not in op_types(trial.model)
    for tokens in (1, 40, 0):
        trial.check(feeds(tokens))
    for stray in (4, -5, 2**62):
        given = feeds(9)
        given["i"].flat[3] = stray
        trial.rejects(**given)


@pytest.mark.parametrize("scale", [None, 0.3])
@pytest.mark.parametrize("on_left", [True, False])
@pytest.mark.parametrize(("form", "sizes"), pairs(["as stored", "transposed"], SIZES))
def test_the_bits_are_the_originals_with_any_threads_and_optimisations(form, sizes, on_left, scale):
    model, feeds = indexed_product(
        form, on_left=on_left, sizes={"E": 5} | dict(zip("HWX", sizes, strict=True)), scale=scale
    )
    converted, given = ascend_onnx.convert(model).model, feeds(12)
    assert set(op_types(converted)) - {"Neg"} == {"IndexMatMul"}
    for settings in ({}, {"optimize": True}, {"optimize": True, "threads": 2}, {"optimize": True, "threads": 7}):
        expected = run_model(model, given, kernels=False, **settings)[0]
        for kernels in (True, False):
            assert_same_bits(run_model(converted, given, kernels=kernels, **settings)[0], expected, (settings, kernels))


@pytest.mark.parametrize("rows", [64, 66, 1])
@pytest.mark.parametrize(
    ("index", "x", "product"),
    [
        ((6,), (300, 1), "w, x"),
        ((6,), (300,), "w, x"),
        ((6,), (1, 300, 3), "w, x"),
        ((3, 2), (3, 1, 300, 1), "w, x"),
        ((3, 1), (3, 5, 300, 1), "w, x"),
        ((), (7, 300, 1), "w, x"),
        ((1,), (7, 2, None), "x, w"),
        ((6,), (None,), "x, w"),
        ((3, 1), (3, 5, 1, None), "x, w"),
    ],
)
def test_batch_axes_broadcast(index, x, product, rows):
    x = [size or rows for size in x]
    text = f"(int64{list(index) or ''} i, float{x} x) => (float[] y) {{ w = Gather(weights, i) y = MatMul({product}) }}"
    trial = Trial(parse(text, weights=floats(4, rows, 300)))
    assert trial.ops == ["IndexMatMul"]
    trial.agrees(i=(np.arange(np.prod(index, dtype=int)) % 4).reshape(index), x=floats(*x))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_weights_may_be_an_input(dtype):
    model, feeds = indexed_product("blocks", on_left=False, sizes=SMALL, is_constant=False, dtype=dtype)
    assert "IndexMatMul" in Trial(model).agrees(**feeds(30)).ops


def test_an_empty_batch_gives_an_empty_result():
    model, feeds = indexed_product("as stored", on_left=True, sizes=SMALL)
    assert Trial(model).check(feeds(0))[0].shape == (0, 48, 1)


def test_two_products_of_one_gather_are_both_rewritten():
    text = """(int64[T] i, float[T, 40, 1] x, float[T, 1, 32] z) => (float[T, 32, 1] a, float[T, 1, 40] b) {
        w = Gather(weights, i) a = MatMul(w, x) b = MatMul(z, w) }"""
    trial = Trial(parse(text, weights=floats(3, 32, 40))).agrees(
        i=np.arange(50) % 3, x=floats(50, 40, 1), z=floats(50, 1, 32)
    )
    assert sorted(op_types(trial.model)) == ["IndexMatMul", "IndexMatMul2"]


@pytest.mark.parametrize(("form", "on_left"), pairs(["as stored", "transposed", "blocks"], [True, False]))
@pytest.mark.parametrize("side", [1, 3])
def test_reordered_sums_are_close_and_only_on_request(form, on_left, side):
    model, feeds = indexed_product(form, on_left=on_left, sizes={"E": 3, "H": 300, "W": 260, "X": side}, scale=0.3)
    assert [each.op for each in ascend_onnx.convert(model).reorderable] == ["IndexMatMul"]
    result, given = ascend_onnx.convert(model, reorder_sums=True), feeds(40)
    assert [each.op for each in result.reordered] == ["IndexMatMul"]
    actual, expected = (
        run_model(result.model, given, kernels=True, threads=2)[0],
        run_model(model, given, kernels=False)[0],
    )
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4, strict=True)


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ('y = Einsum<equation = "tij,tjk->tik">(w, x)', "the Einsum 'y' reads them"),
        ("p = MatMul(w, x) y = Add(p, w)", "the Add 'y' reads them"),
        ("t = Transpose<perm=[0, 2, 1]>(x) y = MatMul(w, t)", "onnxruntime may fuse the MatMul 'y'"),
        ("p = MatMul(w, x) y = Div(p, three)", "onnxruntime may fuse the MatMul 'p'"),
        ("t = Transpose<perm=[0, 2, 1]>(w) v = ReduceMax<keepdims=0>(x, two) y = MatMul(t, v)", "may fuse the MatMul"),
        ("y = MatMul(w, w)", "multiplies them by themselves"),
        ("t = Transpose<perm=[1, 0, 2]>(w) y = MatMul(t, x)", "not whole matrices"),
    ],
)
def test_a_gather_of_matrices_that_stays_says_why(nodes, reason):
    text = f"(int64[T] i, float[T, 32, 32] x) => (float[] y) {{ w = Gather(weights, i) {nodes} }}"
    trial = Trial(
        parse(text, weights=floats(3, 32, 32), three=np.float32(3), two=[0, 1]), ops=["IndexMatMul", "GatherV2"]
    )
    assert trial.ops == []
    assert reason in trial.reasons


def test_matrices_that_a_caller_fixes_are_left_for_onnxruntime_to_fold():
    text = """(float[4, 1, 16] x) => (float[4, 1, 16] y) { y = local.Part(weights, i, x) }
        <domain: "local", opset_import: ["": 20]> Part (weights, i, x) => (y) {
            j = Neg(i) w = Gather(weights, j) t = Transpose<perm=[0, 2, 1]>(w) y = MatMul(x, t) }"""
    model = parse(text, imports=', "local": 1', weights=floats(3, 16, 16), i=[0, 1, 2, 1])
    trial = Trial(model, ops=["IndexMatMul"])
    assert (trial.ops, "a caller of its function fixes" in trial.reasons) == ([], True)


def test_an_embedding_before_a_layer_is_no_stack_of_matrices():
    text = "(int64[B, T] i, float[512, 8] x) => (float[] y) { e = Gather(table, i) r = Reshape(e, s) y = MatMul(r, x) }"
    assert "embedding look-up" in Trial(parse(text, table=floats(9, 512), s=ints(-1, 512))).reasons


@pytest.mark.parametrize("name", ["w", "p", "y"])
def test_an_excluded_node_stays(name):
    model, _ = indexed_product("transposed", on_left=False, sizes=SMALL, scale=0.3)
    assert ascend_ops(ascend_onnx.convert(model, exclude_nodes=[name]).model) == []


def test_a_caller_that_lends_no_kernel_is_told_so():
    case = Case("IndexMatMul", [floats(2, 3, 4), ints(1), floats(1, 3)])
    with pytest.raises(ValueError, match="IndexMatMul runs only in a session"):
        binding.run(case.op, {}, [*case.inputs, floats(1)], np.zeros((1, 1, 4), "f"), binding.Output.ZEROED)


@pytest.mark.parametrize(
    ("inputs", "attributes", "cause"),
    [
        ([floats(2, 3), ints(1), floats(1, 3)], {}, "weights must have rank 3"),
        ([floats(2, 3, 4), ints(1), floats(1, 4)], {}, "does not fit matrices of shape"),
        ([floats(2, 3, 4), ints(1, 0), floats(3, 1, 3)], {}, "do not fit"),
        ([floats(2, 3, 4), ints(1), floats(1, 4)], {"transposed_rank": 4}, "transposed_rank must be 0"),
    ],
)
def test_a_malformed_node_names_its_fault(inputs, attributes, cause):
    case = Case("IndexMatMul", inputs, attributes)
    with pytest.raises(Exception, match=cause) as raised:
        run_model(case.model(function=False, shapes="unknown"), case.feeds, kernels=True)
    assert raised.typename == "InvalidArgument"
    with pytest.raises(ValueError, match=cause):
        ascend_onnx.infer_shapes(case.model(function=False))


def test_a_converted_model_passes_the_checker():
    model, _ = indexed_product("transposed", on_left=True, sizes=SMALL, scale=0.3)
    onnx.checker.check_model(ascend_onnx.convert(model).model, full_check=True)
