"""The rewrites that change the order of a sum, and how that is recorded and verified."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from model_tools import BAD_INDEX, UNFUSED, ascend_ops, floats, op_types, parse, session
from op_cases import NODE_ERRORS, assert_same_bits

import ascend_onnx
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.verify.generate import candidate_feeds

RNG = np.random.default_rng(0)
TABLE = floats(11, 12)
PADDED = {"ids": RNG.integers(-11, 11, (5, 40)), "mask": RNG.integers(0, 2, (5, 40))}
COLUMN = "u = Unsqueeze(mask, last) m = Cast<to=1>(u)"
SPREAD = "u = Unsqueeze(mask, last) s = Shape(rows) e = Expand(u, s) m = Cast<to=1>(e)"
MEAN = "p = Mul(m, rows) t = ReduceSum<keepdims=0>(p, one) n = ReduceSum<keepdims=0>(m, one) y = Div(t, n)"
WHERE = "u = Unsqueeze(mask, last) m = Cast<to=9>(u) p = Where(m, rows, zero) y = ReduceSum(p, one)"


def pooling(body, table=TABLE, outputs="float[] y"):
    text = f"(int64[B, L] ids, int64[B, L] mask) => ({outputs}) {{ rows = Gather(table, ids) {body} }}"
    return parse(text, table=table, one=[1], last=[-1], zero=np.float32(0))


def reordered(model, *all_feeds):
    """The conversion, held close to the original, and to itself bit for bit in every way of running it."""
    plain, result = ascend_onnx.convert(model), ascend_onnx.convert(model, reorder_sums=True)
    assert "EmbeddingBag" not in ascend_ops(plain.model)
    assert (plain.reordered, plain.reorderable, result.reorderable) == ([], result.reordered, [])
    assert ascend_onnx.convert(result.model, reorder_sums=True).model == result.model
    later = ascend_onnx.convert(ascend_onnx.lower(plain.model), reorder_sums=True)
    assert ascend_ops(later.model).count("EmbeddingBag") == 1
    for feeds in all_feeds:
        ours = session(result.model, kernels=True).run(None, feeds)
        for actual, expected in zip(ours, session(model).run(None, feeds), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)
        for other in (result.model, ascend_onnx.lower(result.model)):
            for pair in zip(session(other).run(None, feeds), ours, strict=True):
                assert_same_bits(*pair)
    return result


@pytest.mark.parametrize(
    "body",
    [
        "y = ReduceSum(rows, one)",
        "y = ReduceMean<keepdims=0>(rows, one)",
        f"{COLUMN} {MEAN}",
        f"{SPREAD} {MEAN}",
        WHERE,
    ],
)
def test_padded_pooling(body):
    cuts = (np.s_[:], np.s_[:1], np.s_[:0], np.s_[:, :0])
    result = reordered(pooling(body), *({name: each[cut].copy() for name, each in PADDED.items()} for cut in cuts))
    assert "table" not in [name for node in result.model.graph.node if node.op_type == "Gather" for name in node.input]
    for kernels in (True, False):
        with pytest.raises(NODE_ERRORS, match=BAD_INDEX):
            session(result.model, kernels).run(None, {"ids": PADDED["ids"] + 11, "mask": 0 * PADDED["mask"]})


def test_a_mask_that_was_repeated_for_every_column_is_summed_once():
    result = ascend_onnx.convert(pooling(f"{SPREAD} {MEAN}"), reorder_sums=True)
    assert sorted(each.op for each in result.reordered) == ["EmbeddingBag", "ReduceSum"]
    assert op_types(result.model)[-3:] == ["ReduceSum", "Expand", "Div"]


@pytest.mark.parametrize(
    "model",
    [
        pooling("y = ReduceSum(rows, last)"),
        pooling("y = ReduceSum(rows, one)", outputs="float[] y, float[] rows"),
        pooling("p = Mul(rows, rows) y = ReduceSum(p, one)"),
        pooling("r = Gather(table, one) p = Mul(rows, r) y = ReduceSum(p, one)"),
        pooling(WHERE, np.where(TABLE > 2, np.float32("inf"), TABLE)),
        pooling("y = ReduceSum(rows, one)", TABLE.astype(np.float16), "float16[] y"),
    ],
    ids=["other axis", "rows needed", "square", "weight by column", "infinite table", "float16"],
)
def test_a_sum_that_would_change_by_more_than_its_order_stays(model):
    plain = ascend_onnx.convert(model, ops=UNFUSED).model
    assert ascend_onnx.convert(model, ops=UNFUSED, reorder_sums=True).model == plain


NUMBERS, WORDS = [7, *range(-30, 60, 3)], [f"word {at}" for at in range(40)]
FEATURES = {"x": RNG.choice([*NUMBERS, 1, 2**63 - 1, -(2**63)], (50, 2)), "z": floats(50, 2)}
FEATURES["text"] = RNG.choice(np.array([*WORDS, "other"], object), (50, 1))


def linear_model(kind, zeros=1, spoil=None):
    """Two columns of numbers, of which one drops a category, a column of words, and two dense features."""
    width, scores = 2 * len(NUMBERS) - 1 + len(WORDS) + 2, 3
    weights = floats(scores, width)
    weights[0, 5] = spoil or weights[0, 5]
    listed = f"coefficients = {weights.ravel().tolist()}, intercepts = [0.5, 1.0, 2.0]"
    labels = 'classlabels_ints = [4, 5, 6], post_transform = "SOFTMAX"'
    last, outputs = {
        "MatMul": ("y = MatMul(all, weights)", ""),
        "LinearRegressor": (f"y = ai.onnx.ml.LinearRegressor<{listed}, targets = 3>(all)", ""),
        "LinearClassifier": (
            f"label, y = ai.onnx.ml.LinearClassifier<{listed}, {labels}>(all)",
            "int64[?] label, ",
        ),
    }[kind]
    words = ", ".join(f'"{each}"' for each in WORDS)
    text = f"""(int64[?, 2] x, string[?, 1] text, float[?, 2] z) => ({outputs}float[?, 3] y) {{
        a = Gather<axis=1>(x, one) b = Gather<axis=1>(x, zero) cast = Cast<to=7>(b)
        ha = ai.onnx.ml.OneHotEncoder<cats_int64s = {NUMBERS}, zeros = {zeros}>(a)
        hb = ai.onnx.ml.OneHotEncoder<cats_int64s = {NUMBERS[::-1]}, zeros = {zeros}>(cast)
        ht = ai.onnx.ml.OneHotEncoder<cats_strings = [{words}], zeros = {zeros}>(text)
        fewer = Gather<axis=-1>(hb, kept) hot = Concat<axis=-1>(ha, ht, fewer) flat = Reshape(hot, rows)
        all = Concat<axis=1>(z, flat) {last} }}"""
    constants = {
        "zero": [0],
        "one": [1],
        "kept": np.arange(1, len(NUMBERS)),
        "rows": [-1, width - 2],
        "weights": weights.T,
    }
    return parse(text, imports=', "ai.onnx.ml": 1', **constants)


@pytest.mark.parametrize("kind", ["MatMul", "LinearRegressor", "LinearClassifier"])
def test_one_hot_columns_into_a_linear_model(kind):
    result = reordered(linear_model(kind), FEATURES, {name: each[:1] for name, each in FEATURES.items()})
    assert "OneHotEncoder" not in op_types(result.model)


def test_an_infinite_dense_feature_gives_the_originals_infinities():
    reordered(linear_model("LinearRegressor"), FEATURES | {"z": np.full((50, 2), [np.inf, 1], np.float32)})


def test_an_infinite_coefficient_reaches_every_sample_and_so_stays():
    assert not ascend_onnx.convert(linear_model("MatMul", spoil=np.inf), reorder_sums=True).reordered


@pytest.mark.parametrize(("name", "unknown"), [("x", 1), ("x", 99), ("x", -(2**63)), ("text", "other")])
def test_an_unknown_category_is_still_rejected(name, unknown):
    model = linear_model("LinearRegressor", zeros=0)
    feeds = next(candidate_feeds(StoredModel(model), {}, {}))
    converted = reordered(model, feeds).model
    feeds[name][1, 0] = unknown
    for opened in (session(model), session(converted), session(converted, kernels=True)):
        with pytest.raises(NODE_ERRORS, match=f"Unknown Category|{BAD_INDEX}"):
            opened.run(None, feeds)


def test_generated_inputs_come_from_the_encoders_lists():
    feeds = next(candidate_feeds(StoredModel(linear_model("MatMul")), {}, {}))
    assert set(feeds["x"].flat) < set(NUMBERS) and len(set(feeds["x"].flat)) > 4
    assert set(feeds["text"].flat) < set(WORDS)


def test_the_model_records_it_and_is_never_called_the_same():
    original = pooling("y = ReduceSum(rows, one)")
    converted = ascend_onnx.convert(original, reorder_sums=True).model
    assert {each.key: each.value for each in converted.metadata_props} == {"ascend.reordered_sums": '["y"]'}
    for model in (converted, ascend_onnx.lower(converted)):
        verdict = ascend_onnx.verify(original, model, PADDED)
        assert (verdict.status, verdict.tolerance) == ("close", 1e-4)
        ours, theirs = (session(each, True).run(None, PADDED)[0].astype(float) for each in (model, original))
        assert 0 < verdict.error == np.abs(ours - theirs).max() / np.abs(theirs).max()
    assert (
        ascend_onnx.verify(original, converted, {name: each[:, :1] for name, each in PADDED.items()}).status == "close"
    )
    assert ascend_onnx.verify(converted, ascend_onnx.lower(converted), PADDED).status == "same"


@pytest.mark.parametrize("factor", [1.001, np.inf, np.nan])
def test_an_error_past_the_tolerance_is_a_difference(factor):
    spoilt = pooling("y = ReduceSum(rows, one)", TABLE * np.float32(factor))
    verdict = ascend_onnx.verify(
        pooling("y = ReduceSum(rows, one)"), ascend_onnx.convert(spoilt, reorder_sums=True).model
    )
    assert (verdict.status, "reordered sums do not explain" in verdict.reason) == ("different", True)


def test_the_flag_alone_records_nothing():
    model = parse("(float[4, 4] x, int64[4] i) => (float[4, 4] y) { y = Gather<axis=1>(x, i) }")
    assert ascend_onnx.convert(model, reorder_sums=True).model == ascend_onnx.convert(model).model


def test_the_pass_takes_the_flag():
    model, rewrite = ir.from_proto(pooling("y = ReduceSum(rows, one)")), ascend_onnx.ConvertPass(reorder_sums=True)
    assert rewrite(model).modified
    assert [each.op for each in rewrite.reordered] == ["EmbeddingBag"]


def test_the_zoo_reports_the_error_and_claims_no_bits(tmp_path):
    onnx.save(pooling(f"{COLUMN} {MEAN}"), path := tmp_path / "pooled.onnx")
    (plain,), (loose,) = (
        ascend_onnx.validate_zoo(path, tmp_path / "report", reorder_sums=flag, timing_seconds=0).models
        for flag in (False, True)
    )
    assert (plain.status, plain.largest_error) == ("passed", None)
    assert "--reorder-sums would add EmbeddingBag at t" in plain.notes
    assert (loose.status, loose.resumed, loose.tolerance) == ("passed", False, 1e-4)
    assert 0 < loose.largest_error < 1e-5
    close = [each.partition(" is close")[0] for each in loose.checks if "is close to the original" in each]
    assert close == [
        *(f"the converted model {way} the library" for way in ("with", "without")),
        *("the lowered model", "each changed region"),
    ]
    assert "original's bits" not in (tmp_path / "report" / "index.html").read_text().replace("&#39;", "'")
