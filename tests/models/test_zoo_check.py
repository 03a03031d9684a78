"""One model's check and its resume key, without the process around them."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from model_tools import parse
from structures import BAD_STRUCTURES
from zoo_tools import FILL, pack, save_data_set, save_sum, save_text

from ascend_onnx.converters import examination, lower
from ascend_onnx.converters.convert import stored_result
from ascend_onnx.graph.verify import enlarge
from ascend_onnx.models.zoo import check
from ascend_onnx.models.zoo.jobs import prepare
from ascend_onnx.models.zoo.manifest import Entry
from ascend_onnx.models.zoo.settings import Settings
from ascend_onnx.models.zoo.store import ResultStore

PICK = "(float[B, 5] x, int64[K] i) => (float[B, K] y) { y = Gather<axis=1>(x, i) }"
SETTINGS = Settings({}, False, 60.0, 8 << 30, 1 << 30, 0.0)


@pytest.fixture
def checked():
    def run(path, settings=SETTINGS, **entry):
        job = prepare(Entry("model", path, **entry), settings, shares_machine=False)
        return check.ModelCheck(job, lambda step: None).run()

    return run


def runs_compared(result):
    return [each.partition(" gives the original's bits")[0] for each in result.checks if "original's bits" in each]


def test_a_rewritten_model_is_run_three_ways_and_timed(checked):
    result = checked(FILL, dims={"B": 2, "T": 9, "K": 3})
    assert (result.status, [each.op for each in result.rewrites]) == ("passed", ["IndexFill"])
    assert runs_compared(result) == [
        "the converted model with the library",
        "the converted model without the library",
        "the lowered model",
        "each changed region",
    ]
    assert result.speedup == result.timing.original / result.timing.converted == result.timing.gain.speedup
    assert "the two give the same bits with onnxruntime's default optimisations" in result.checks


def test_generated_inputs_grow_for_the_timing(checked, monkeypatch):
    monkeypatch.setattr(enlarge, "_ENOUGH_SECONDS", 99)
    monkeypatch.setattr(enlarge, "_MOST_BYTES", 1 << 20)
    assert checked(FILL, dims={"T": 9, "K": 3}).input_shapes == {"a": [16, 9, 768], "b": [3]}


def test_a_result_that_needs_the_library_is_not_run_without_it(checked, tmp_path):
    onnx.save(parse(PICK, opset=11, ir_version=6), tmp_path / "m.onnx")
    result = checked(tmp_path / "m.onnx", replace(SETTINGS, require_library=True))
    assert (result.status, runs_compared(result)) == (
        "passed",
        ["the converted model with the library", "the lowered model", "each changed region"],
    )


def test_a_random_model_passes_region_by_region(checked, tmp_path):
    onnx.save(
        parse(PICK.replace("y = Gather<axis=1>(x", "r = RandomNormalLike(x) y = Gather<axis=1>(r")), tmp_path / "m.onnx"
    )
    result = checked(tmp_path / "m.onnx")
    assert (result.status, runs_compared(result)) == ("passed", ["each changed region"])


def test_a_wrong_function_is_a_mismatch(checked, monkeypatch):
    convert = examination.convert

    def with_idle_function(*args, **kwargs):
        conversion = convert(*args, **kwargs)
        for function in stored_result(conversion).proto.functions:
            del function.node[:]
            function.node.append(onnx.helper.make_node("Identity", function.input[:1], function.output))
        return conversion

    monkeypatch.setattr(examination, "convert", with_idle_function)
    result = checked(FILL)
    assert (result.status, result.difference.run) == ("mismatch", "the converted model without the library")
    # With the scatter excluded, the nodes that stack its coordinates are fused, and that function is idle too.
    assert result.at_fault == ["/ScatterND", "/Concat"]
    assert result.reason.endswith("Convert again with --exclude-nodes /ScatterND --exclude-nodes /Concat")


def test_a_wrong_lowering_is_a_mismatch(checked, monkeypatch):
    honest = lower.lower_stored

    def negated(model):
        graph = (lowered := honest(model)).proto.graph
        (last,) = (node for node in graph.node if node.output[0] == graph.output[0].name)
        last.output[0] = "before"
        graph.node.append(onnx.helper.make_node("Neg", ["before"], [graph.output[0].name]))
        return lowered

    monkeypatch.setattr(lower, "lower_stored", negated)
    result = checked(FILL)
    assert (result.status, result.difference.run, result.timing) == ("mismatch", "the lowered model", None)


@pytest.mark.parametrize(
    ("node", "status", "reason"),
    [("Identity", "mismatch", "the outputs are ['other']"), ("NoSuchOp", "failed", "cannot load the lowered model")],
)
def test_other_outputs_are_a_mismatch_and_an_error_is_a_failure(checked, monkeypatch, node, status, reason):
    honest = lower.lower_stored

    def extended(model):
        graph = (lowered := honest(model)).proto.graph
        graph.node.append(onnx.helper.make_node(node, [graph.output[0].name], ["other"]))
        graph.output[0].name = "other"
        return lowered

    monkeypatch.setattr(lower, "lower_stored", extended)
    result = checked(FILL)
    assert (result.status, result.difference) == (status, None)
    assert reason in result.reason


def test_an_error_in_the_converter_is_a_failure(checked, monkeypatch):
    monkeypatch.setattr(examination, "convert", lambda *args, **kwargs: 1 / 0)
    result = checked(FILL)
    assert (result.status, result.reason) == ("failed", "ZeroDivisionError while converting: division by zero")


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("error", "tolerance", "status"),
    [(1e-4, {}, "unchanged"), (0.5, {}, "baseline-failed"), (0.5, {"atol": 1}, "unchanged")],
)
def test_stored_outputs_count_within_a_tolerance(checked, tmp_path, packed, error, tolerance, status):
    model = save_sum(tmp_path / "sum" / "model.onnx", external=True)
    save_data_set(model.parent, 0)
    save_data_set(model.parent, 1, error)
    result = checked(pack(model.parent, tmp_path / "sum.tar.gz") if packed else model, tolerance=tolerance)
    assert result.status == status
    assert "the original on test_data_set_0 matches its stored outputs" in result.checks
    if status == "baseline-failed":
        assert (result.difference.run, result.difference.index) == ("the original on test_data_set_1", [0, 0])
    else:
        assert (result.input_shapes, result.speedup) == ({"x": [2, 3]}, None)


def test_stored_tensors_with_names_go_by_them(checked, tmp_path):
    model = save_text(tmp_path / "m.onnx", "g (float a, float b) => (float y) { y = Sub(a, b) }")
    (folder := tmp_path / "test_data_set_0").mkdir()
    for file, name, value in (("input_0", "b", 1), ("input_1", "a", 5), ("output_0", "y", 4)):
        onnx.save_tensor(onnx.numpy_helper.from_array(np.array(value, np.float32), name), folder / f"{file}.pb")
    assert checked(model).status == "unchanged"
    (folder / "input_1.pb").unlink()
    assert checked(model).reason == "test_data_set_0: no file holds the input 'a'"


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        ("g (float[9] x) => (float[9] y) { y = NoSuchOp(x) }", "cannot load the original"),
        ("g (float[N] x) => (float[7] y) <int64[1] s = {7}> { y = Reshape(x, s) }", "does not run"),
        ("g (float[100000, 100000] x) => (float[] y) { y = Neg(x) }", "over the limit"),
    ],
)
def test_an_original_with_no_answer(checked, tmp_path, graph, reason):
    result = checked(save_text(tmp_path / "m.onnx", graph))
    assert result.status == "baseline-failed"
    assert reason in result.reason


@pytest.mark.parametrize("fault", BAD_STRUCTURES)
def test_an_original_with_a_bad_structure(checked, tmp_path, fault):
    model, cause = BAD_STRUCTURES[fault]
    onnx.save(model, tmp_path / "m.onnx")
    result = checked(tmp_path / "m.onnx")
    assert result.status == "baseline-failed"
    assert cause in result.reason


def test_inputs_and_dimensions(checked, tmp_path):
    model = save_sum(tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.ones((5, 3), np.float32))
    np.savez(tmp_path / "all.npz", x=np.ones((6, 3), np.float32))
    for_all = replace(SETTINGS, dims={"N": 7, "elsewhere": 1})
    assert checked(model, inputs={"x": [[1, 2, 3]]}).input_shapes == {"x": [1, 3]}
    assert checked(model, inputs={"x": tmp_path / "x.npy"}).input_shapes == {"x": [5, 3]}
    assert checked(model, input_file=tmp_path / "all.npz").input_shapes == {"x": [6, 3]}
    assert checked(model, for_all).input_shapes == {"x": [7, 3]}
    assert checked(model, for_all, dims={"N": 8}).input_shapes == {"x": [8, 3]}
    for mistake in ({"dims": {"M": 1}}, {"inputs": {"z": [1]}}):
        result = checked(model, **mistake)
        assert result.status == "failed"
        assert "The model expects x" in result.reason


def test_the_resume_key_covers_all_that_a_result_depends_on(tmp_path):
    model = save_sum(tmp_path / "m.onnx", external=True)
    save_data_set(tmp_path)
    (tmp_path / "x.json").write_text("[[1, 2, 3]]")
    entry = Entry("m", model, inputs={"x": tmp_path / "x.json"})

    def key(entry=entry, settings=SETTINGS, version="1", shares_machine=False):
        store = ResultStore(tmp_path, {"ascend-onnx": version})
        return store.key(prepare(entry, settings, shares_machine=shares_machine))

    assert key() == key(shares_machine=True)
    keys = [key(), key(version="2"), key(settings=replace(SETTINGS, require_library=True))]
    keys += [key(replace(entry, dims={"N": 1})), key(replace(entry, tolerance={"atol": 1}))]
    for name in ("weights.bin", "test_data_set_0/input_0.pb", "test_data_set_0/output_0.pb", "x.json", "m.onnx"):
        with (tmp_path / name).open("ab") as file:
            file.write(b"\x28\x01")  # in a model, its version
        keys.append(key())
    assert len(set(keys)) == len(keys)


def test_stored_sequences(checked, tmp_path):
    model = save_text(
        tmp_path / "m.onnx", "g (seq(float[2]) s, float[2] x) => (seq(float[2]) y) { y = SequenceInsert(s, x) }"
    )
    (folder := tmp_path / "test_data_set_0").mkdir()
    one, two = np.ones(2, np.float32), np.full(2, 2, np.float32)
    (folder / "input_0.pb").write_bytes(onnx.numpy_helper.from_list([one]).SerializeToString())
    onnx.save_tensor(onnx.numpy_helper.from_array(two), folder / "input_1.pb")
    for last, status in ((two, "unchanged"), (one, "baseline-failed")):
        (folder / "output_0.pb").write_bytes(onnx.numpy_helper.from_list([one, last]).SerializeToString())
        assert checked(model).status == status
