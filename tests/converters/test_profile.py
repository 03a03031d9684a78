"""`profile`, and what `skipped` tells."""

import copy
import pickle

import numpy as np
import pytest
import trial_faults
from model_tools import floats, parse

import ascend_onnx
from ascend_onnx.converters.profile import _lost_fusions, _summary
from ascend_onnx.graph.runtime.breakdown import Cost
from ascend_onnx.graph.runtime.gain import Gain

MODEL = parse(
    """(float[300, 300] x, int64[300] i) => (float[] y, float[] z) {
        ["pick"] picked = Gather<axis=1>(x, i) y = Softplus(picked) ["rows"] z = Gather(x, i) }"""
)


def test_a_profile_has_operators_of_any_kind_before_and_after(capfd):
    found = ascend_onnx.profile(MODEL, {"x": floats(300, 300)}, ops=iter(["GatherV2"]), exclude_nodes=["rows"])
    assert {(each.op_type, each.nodes) for each in found.before} == {("Gather", 2), ("Softplus", 1)}
    assert {each.op_type for each in found.after} == {"Gather", "GatherV2", "Softplus"}
    assert [each.share for each in found.before] == sorted((each.share for each in found.before), reverse=True)
    before, after = (sum(each.seconds for each in costs) for costs in (found.before, found.after))
    assert before / after == pytest.approx(found.gain.speedup)
    assert found.nodes == pytest.approx({"pick": found.rewritten, "rows": found.left_alone})
    assert (found.verification.status, found.generated_inputs) == ("same", {"i": [300]})
    assert "1 x Softplus" in str(found) and str(found).endswith(found.summary)
    assert capfd.readouterr() == ("", "")


def test_a_profile_of_a_model_with_nothing_to_rewrite_names_what_takes_the_time():
    found = ascend_onnx.profile(parse("(float[N] x) => (float[N] y) { y = Softplus(x) }"), dims={"N": 99_999})
    assert (found.summary, found.after, found.gain) == (
        "Nothing to rewrite. Softplus takes 100% of the time.",
        [],
        None,
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"feeds": {"i": np.full(300, 999)}}, "does not run on the generated inputs.*`feeds`"),
        ({"dims": {"N": 1}}, "The model expects"),
        ({"threads": 0}, "threads must be"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        ascend_onnx.profile(MODEL, **arguments)


@pytest.mark.real_processes
def test_a_crash_is_an_error_and_spares_the_caller(tmp_path, monkeypatch):
    trial_faults.install(tmp_path / "faults", monkeypatch, "optimize", trial_faults.CRASH)
    with pytest.raises(RuntimeError, match=r"crashed .* while running the original, under onnxruntime's default opt"):
        ascend_onnx.profile(MODEL)


@pytest.mark.parametrize(
    ("converted", "reordered", "line"),
    [
        (2, None, "Converting makes it 3.0x faster (3.0x to 3.0x). Gemm takes 90% of what remains."),
        (6, None, "No gain shows: the nodes that convert replaces take 4%. Softplus takes 60% of the time, and Gemm"),
        (6, 1, "30%. With reordered sums it is 6.0x faster (6.0x to 6.0x)."),
    ],
)
def test_the_summary(converted, reordered, line):
    before, after = (
        [Cost("Softplus", 1, 0, 0.6), Cost("Gemm", 1, 0, 0.3)],
        [Cost("Gemm", 1, 0, 0.9), Cost("Add", 1, 0, 0.1)],
    )
    gain, gain_reordered = (time and Gain.of([6, 6], [time, time]) for time in (converted, reordered))
    rewritten = 0.7 if converted < 6 else 0.04
    assert line in _summary(gain, gain_reordered, before, after, rewritten)


@pytest.mark.parametrize(
    ("rewritten", "fused_after", "words"),
    [
        (0.01, 0, "took only 1%: the rest of that gain is onnxruntime no longer fusing 12 x SkipLayerNormalization."),
        (0.01, 12, "took only 1%: the rest of that gain is noise, or other nodes running quicker."),
        (0.12, 0, "(1.18x to 1.18x). MatMul takes"),
    ],
)
def test_a_gain_is_credited_only_as_far_as_the_rewrites_explain_it(rewritten, fused_after, words):
    before = [Cost("MatMul", 42, 0, 0.8), Cost("SkipLayerNormalization", 12, 0, 0.19), Cost("Gather", 3, 0, 0.01)]
    after = [Cost("MatMul", 42, 0, 0.9), Cost("SkipLayerNormalization", fused_after, 0, 0.1)][: 1 + bool(fused_after)]
    lost = _lost_fusions(before, after, {"MatMul", "Gather", "Add", "LayerNormalization"})
    assert words in _summary(Gain.of([100, 100], [85, 85]), None, before, after, rewritten, lost)


def test_a_skipped_node_has_its_type_and_is_still_a_pair():
    (skipped,) = ascend_onnx.convert(MODEL, exclude_nodes=["rows"]).skipped
    for each in (skipped, copy.deepcopy(skipped), pickle.loads(pickle.dumps(skipped))):
        node, reason = each
        assert (node, reason) == each == (each.node, each.reason) == ("rows", "you excluded it")
        assert each.op_type == "Gather"
    assert skipped._asdict() == {"node": "rows", "reason": "you excluded it"}
