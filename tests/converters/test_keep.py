"""`keep` narrows an output as NumPy would."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from model_tools import floats, parse, session
from op_cases import assert_same_bits

import ascend_onnx

X = floats(3, 9, 256)
SAMPLE = Path(__file__).parents[1] / "formats" / "kept_1.onnx"


def model(shape="B, T, 256", opset=18):
    text = f"""(float[{shape}] x) => (float[{shape}] logits, float[{shape}] "other[0]") {{
        logits = MatMul(x, w) "other[0]" = Neg(x) }}"""
    return parse(text, opset, w=floats(256, 256))


def language_model():
    text = "(int64[B, T] ids) => (float[B, T, 2000] logits) { h = Gather(table, ids) logits = MatMul(h, w) }"
    return parse(text, table=floats(50, 256), w=floats(256, 2000))


@pytest.mark.parametrize("shape", ["B, T, 256", "3, 9, 256"])
@pytest.mark.parametrize(
    "index",
    [
        *("[:, -1]", "[0]", "[:, 0, :]", "[..., 7]", "[:, -2:]", "[:, 1:8:3, ::-1]", "[:, 5:2]", "[:, 100:]", "[:]"),
        *("[:, -1, [5, 200]]", "[0, :, [5, 200]]", "[[2, 0], ..., 1]", "[:, [0, -1]]", "[:, []]", "[1, 2, 3]"),
        *("[:, 7:-100:-2]", " [ :, +1 ]"),
    ],
)
def test_the_output_is_numpys_index_into_the_original(shape, index):
    original = model(shape)
    whole, other = session(original).run(None, {"x": X})
    kept = ascend_onnx.convert(original, keep=f"logits{index}").model
    onnx.checker.check_model(kept, full_check=True)
    assert [each.name for each in kept.graph.output] == ["logits", "other[0]"]
    for optimize in (False, True):
        narrowed, untouched = session(kept, optimize=optimize).run(None, {"x": X})
        assert_same_bits(narrowed, np.asarray(eval(f"whole{index}", {"whole": whole})))
        assert_same_bits(untouched, other)
    assert not ascend_onnx.convert(kept, keep=f"logits{index}").changed


@pytest.mark.parametrize(
    ("keep", "cause"),
    [
        (["logit[0]"], "has no output 'logit', only logits"),
        (["[0]"], "has no output ''"),
        (["logits[0, 0, 0, 0]"], "it indexes 4 axes, but the output has 3"),
        (["logits[:, :, 256]"], "position 256 is outside axis 2, which has 256"),
        (["logits[..., [0, -257]]"], "position -257 is outside axis 2"),
        (["logits[::0]"], "step cannot be 0"),
        (["logits[:, -3::-1]"], "cannot step backwards from a negative start"),
        (["logits[0]", "logits[:, 0]"], "that output has an index already"),
        *(
            ([f"logits{each}"], "integers, slices or one list of integers")
            for each in (
                "",
                "[",
                "[]",
                "[x]",
                "[1.5]",
                "[True]",
                "[None]",
                "[[0], [1]]",
                "[0][1]",
                f"[{2**63}]",
                "[\0]",
            )
        ),
    ],
)
def test_a_bad_index_is_named(keep, cause):
    with pytest.raises(ValueError, match=f"cannot keep .*{cause}"):
        ascend_onnx.convert(model(), keep=keep)


def test_an_index_must_be_text():
    with pytest.raises(TypeError, match="given as text, not as int"):
        ascend_onnx.convert(model(), keep=[1])


def test_several_outputs_and_an_output_that_is_read_inside():
    text = "(float[B, T, 256] x) => (float[B, T, 256] h, float[B, T, 256] y) { h = MatMul(x, w) y = Neg(h) }"
    original = parse(text, w=floats(256, 256))
    h, y = session(original).run(None, {"x": X})
    kept = ascend_onnx.convert(original, keep=["h[:, 0]", "y[1]"]).model
    for pair in zip(session(kept).run(None, {"x": X}), (h[:, 0], y[1]), strict=True):
        assert_same_bits(*pair)


def test_a_name_with_brackets_an_old_opset_and_the_pass():
    graph = ir.serde.deserialize_model(model(opset=9))
    assert ascend_onnx.ConvertPass(keep=["other[0][:, 1:3]"])(graph).modified
    assert_same_bits(session(ir.serde.serialize_model(graph)).run(None, {"x": X})[1], -X[:, 1:3])


def test_verify_applies_the_indices_that_the_result_lists():
    original = model()
    once = ascend_onnx.convert(original, keep=["logits[:, -2:]"]).model
    twice = ascend_onnx.convert(once, keep=["logits[:, 0]"]).model
    for pair in ((original, once), (original, twice), (once, twice)):
        assert ascend_onnx.verify(*pair, {"x": X}).status == "same"
    once.metadata_props[0].value = '["logits[:, :2]"]'
    assert ascend_onnx.verify(original, once, {"x": X}).status == "different"
    once.metadata_props[0].value = "{"
    with pytest.raises(ValueError, match=r"'ascend\.kept' is not a JSON list"):
        ascend_onnx.verify(original, once)


def test_a_stored_model_still_says_what_it_kept():
    original = parse("(float[B, T] x) => (float[B, T] y) { y = Neg(x) }", 18)
    assert ascend_onnx.verify(original, SAMPLE).status == "same"


def test_the_command(cli):
    onnx.save(language_model(), "lm.onnx")
    status, printed = cli("convert lm.onnx -o out.onnx --keep logits[:,-1] --standard-only --no-timing")
    assert status == 0
    for words in ("The result returns logits[:,-1]", "Verified: the same bits", "has no ascend node"):
        assert words in printed
    assert cli("verify lm.onnx out.onnx")[0] == 0
    status, printed = cli("convert lm.onnx -o bad.onnx --keep scores[0]")
    assert (status, "no output 'scores'" in printed, Path("bad.onnx").exists()) == (2, True, False)


def test_a_dry_run_suggests_an_index_and_times_it(cli):
    onnx.save(language_model(), "lm.onnx")
    profile = json.loads(cli("convert lm.onnx --dry-run --json --dim B=1 --dim T=64")[1])["profile"]
    assert profile["suggested_keep"] == "logits[:, -1]"
    assert "--keep 'logits[:, -1]' makes it" in profile["summary"]
    assert profile["gain_with_keep"]["speedup"] > 0
