"""Model files as they come: external data, wrong formats, and writes that must be whole or absent."""

import gzip
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from model_tools import ascend_ops, floats, ints, parse, session
from op_cases import assert_same_bits

import ascend_onnx
from ascend_onnx.graph import external_data

WEIGHTS = floats(300, 70)
INDEX = ints(3, -1, 69)
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def weighted():
    return parse("(int64[K] i) => (float[300, K] y) { y = Gather<axis=1>(w, i) }", w=WEIGHTS)


@pytest.fixture
def stored(tmp_path):
    path = tmp_path / "мой folder" / "模型 1.onnx"
    path.parent.mkdir()
    onnx.save(weighted(), path, save_as_external_data=True, location="weights.bin")
    return path


def assert_runs(model, **options):
    assert_same_bits(ascend_onnx.InferenceSession(model, **options).run(None, {"i": INDEX})[0], WEIGHTS[:, INDEX])


def set_entry(path, key, value):
    model = onnx.load(path, load_external_data=False)
    next(each for each in model.graph.initializer[0].external_data if each.key == key).value = value
    path.write_bytes(model.SerializeToString())


def test_saving_twice_gives_one_self_contained_copy(stored, tmp_path):
    result, target = ascend_onnx.convert(stored), tmp_path / "out.onnx"
    result.save(target)
    result.save(target)
    shutil.rmtree(stored.parent)
    assert {each.name for each in tmp_path.iterdir()} == {"out.onnx", "out.onnx.data"}
    assert (tmp_path / "out.onnx.data").stat().st_size == WEIGHTS.nbytes
    assert_runs(target)


@pytest.mark.parametrize("form", ["path", "proto"])
def test_options_used_again_do_not_give_an_earlier_models_weights(stored, tmp_path, form):
    other = parse("(int64[K] i) => (float[300, K] y) { y = Gather<axis=1>(w, i) }", w=-WEIGHTS)
    onnx.save(other, tmp_path / "other.onnx", save_as_external_data=True, location="weights.bin")
    options = ort.SessionOptions()
    ascend_onnx.InferenceSession(other, options, base_dir=tmp_path)
    assert_runs(stored, sess_options=options, base_dir=stored.parent if form == "proto" else None)


def test_a_data_folder_that_the_caller_set_is_kept(stored):
    options = ort.SessionOptions()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(stored.parent))
    assert_runs(stored.read_bytes(), sess_options=options)


def test_saving_onto_the_input(stored):
    for _ in range(2):
        ascend_onnx.convert(stored).save(stored)
    assert {each.name for each in stored.parent.iterdir()} == {stored.name, "weights.bin"}
    assert ascend_ops(onnx.load(stored)) == ["GatherV2"]
    assert_runs(stored)


def test_saving_never_overwrites_the_inputs_data(stored):
    (stored.parent / "weights.bin").rename(stored.parent / "out.onnx.data")
    set_entry(stored, "location", "out.onnx.data")
    before = (stored.parent / "out.onnx.data").stat()
    ascend_onnx.convert(stored).save(stored.parent / "out.onnx")
    assert (stored.parent / "out.onnx.data").stat().st_ino == before.st_ino
    assert_runs(stored.parent / "out.onnx")


def test_a_model_from_a_path_has_its_weights_and_a_proto_keeps_its_references(stored):
    assert_runs(ascend_onnx.convert(stored).model)
    assert_runs(ascend_onnx.lower(stored))
    proto = onnx.load(stored, load_external_data=False)
    converted = ascend_onnx.convert(proto, base_dir=stored.parent).model
    assert converted.graph.initializer[0].data_location == onnx.TensorProto.EXTERNAL
    assert_runs(converted, base_dir=stored.parent)
    assert ascend_onnx.verify(proto, converted, base_dir=stored.parent).status == "same"
    with pytest.raises(ValueError, match="base_dir"):
        ascend_onnx.convert(proto).save(stored.parent / "out.onnx")


def test_a_table_in_external_data_is_read(tmp_path):
    text = "(int64[K] i) => (float[] y) { h = OneHot(i, depth, values) y = MatMul(h, w) }"
    model = parse(text, depth=300, values=np.float32([0, 1]), w=WEIGHTS)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True)
    assert ascend_ops(ascend_onnx.convert(tmp_path / "m.onnx").model) == ["GatherV2"]


@pytest.mark.parametrize("failing", ["copy", "rename"])
def test_a_failed_save_leaves_the_old_files(stored, tmp_path, monkeypatch, failing):
    target, result = tmp_path / "out.onnx", ascend_onnx.convert(stored)
    target.write_bytes(b"old model")
    (tmp_path / "out.onnx.data").write_bytes(b"old data")
    real_replace = Path.replace

    def fail(*arguments):
        if failing == "rename" and arguments[1] != target:
            return real_replace(*arguments)
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(*((external_data.Span, "copy_to") if failing == "copy" else (Path, "replace")), fail)
    with pytest.raises(OSError, match="No space"):
        result.save(target)
    files = {each.name: each.read_bytes() for each in tmp_path.iterdir() if each.is_file()}
    assert files == {"out.onnx": b"old model", "out.onnx.data": b"old data"}


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_outside_the_folder_is_refused(stored, tmp_path, way):
    outside = (stored.parent / "weights.bin").rename(tmp_path / "weights.bin")
    if way == "link":
        (stored.parent / "weights.bin").symlink_to(outside)
    else:
        set_entry(stored, "location", "../weights.bin" if way == "relative" else str(outside))
    with pytest.raises(ValueError, match="outside the model's folder"):
        ascend_onnx.convert(stored)


def test_a_download_cache_of_links_is_accepted(stored, tmp_path):
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to(stored)
    (snapshot / "weights.bin").symlink_to(stored.parent / "weights.bin")
    result = ascend_onnx.convert(snapshot / "model.onnx")
    assert_runs(result.model)
    assert ascend_onnx.verify(snapshot / "model.onnx", result.model).status == "same"


@pytest.mark.parametrize(("content", "cause"), [(None, "is missing"), (b"short", "is truncated"), (LFS, "Git LFS")])
def test_damaged_external_data_is_named(stored, content, cause):
    data = stored.parent / "weights.bin"
    data.unlink() if content is None else data.write_bytes(content)
    with pytest.raises(ValueError, match=rf"weights\.bin.*{cause}"):
        ascend_onnx.convert(stored)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (LFS, "Git LFS pointer"),
        (b"\x14\0\0\0ORTM" + bytes(40), r"\.ort format"),
        (weighted().SerializeToString()[:-2000], "truncated"),
        (weighted().SerializeToString()[:-6], "truncated"),
        (gzip.compress(b"model"), "gzip"),
        (b"<!DOCTYPE html>", "HTML"),
        (b"", "empty"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_model_is_named(tmp_path, content, cause):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(ValueError, match=rf"m\.onnx .*{cause}"):
        ascend_onnx.convert(tmp_path / "m.onnx")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_model_over_2_gb_converts_in_little_memory(tmp_path):
    rows, columns = 2**14, 40_000
    if shutil.disk_usage(tmp_path).free < 8 * rows * columns:
        pytest.skip("not enough disk")
    model = parse("(int64[K] i) => (float[] y) { y = Gather<axis=1>(w, i) }")
    weights = model.graph.initializer.add(name="w", data_type=1, dims=[rows, columns], data_location=1)
    weights.external_data.add(key="location", value="w.bin")
    (tmp_path / "big.onnx").write_bytes(model.SerializeToString())
    with (tmp_path / "w.bin").open("wb") as file:
        file.seek(4 * rows * columns - 4)
        file.write(np.float32(7).tobytes())
    code = (
        "import ascend_onnx; result = ascend_onnx.convert('big.onnx'); result.save('out.onnx'); result.model;"
        "print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"
    )
    try:
        peak = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True).stdout
        assert int(peak) * 1024 < 4 * rows * columns / 8
        assert ascend_onnx.InferenceSession(tmp_path / "out.onnx").run(None, {"i": ints(-1)})[0][-2:, 0].tolist() == [
            0,
            7,
        ]
    finally:
        for each in tmp_path.iterdir():
            each.unlink()


def test_a_stored_model_of_domain_version_1_still_runs():
    model = onnx.load(Path(__file__).parent / "formats" / "converted-v1.onnx")
    assert len(set(ascend_ops(model))) == 6
    x, index = np.arange(6, dtype=np.float32).reshape(2, 3), ints(2, 0)
    expected = [
        [[0, 0, 1], [1, 0, 0]],
        [[2, 0], [5, 3]],
        [[9, 1, 9], [9, 4, 9]],
        [[-1, 1, -1], [-1, 4, -1]],
        [[0, 1, 4], [6, 4, 10]],
        [[0, 1, 20], [30, 4, 50]],
    ]
    reconverted = ascend_onnx.convert(model).model
    for opened in (
        session(model, kernels=True),
        session(model),
        session(ascend_onnx.lower(model)),
        session(reconverted),
    ):
        assert [each.tolist() for each in opened.run(None, {"x": x, "i": index})] == expected
