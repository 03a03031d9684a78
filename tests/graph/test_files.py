"""Model files as they come: external data, wrong formats, and writes that must be whole or absent."""

import codecs
import gzip
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import onnxruntime as ort
import pytest
from model_tools import ascend_ops, floats, ints, parse, session
from old_faults import NO_DATA_FOLDER, UNPRINTED_TENSORS
from op_cases import assert_same_bits

import ascend_onnx
from ascend_onnx.graph.io import external_data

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
    NO_DATA_FOLDER.skip_test()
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
    scaled(tmp_path, "out.onnx", 2)
    before = {each.name: each.read_bytes() for each in tmp_path.iterdir() if each.is_file()}
    real_replace = Path.replace

    def fail(*arguments):
        if failing == "rename" and arguments[1] != target:
            return real_replace(*arguments)
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(*((external_data.Span, "copy_to") if failing == "copy" else (Path, "replace")), fail)
    with pytest.raises(OSError, match="No space"):
        result.save(target)
    files = {each.name: each.read_bytes() for each in tmp_path.iterdir() if each.is_file()}
    assert files == before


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


def scaled(folder, name, scale):
    """Its data lies under the name that `save` would choose."""
    folder.mkdir(exist_ok=True)
    model = parse("(int64[K] i) => (float[300, K] y) { y = Gather<axis=1>(w, i) }", w=WEIGHTS * np.float32(scale))
    onnx.save(model, folder / name, save_as_external_data=True, location=f"{name}.data")
    return folder / name


@pytest.mark.parametrize("keep", [shutil.move, shutil.copy])
def test_a_model_put_aside_keeps_its_weights(tmp_path, keep):
    live, new = scaled(tmp_path / "live", "m.onnx", 1), scaled(tmp_path / "new", "m.onnx", 2)
    keep(live, live.with_name("old.onnx"))
    for _ in range(2):
        assert ascend_onnx.convert(new).save(live) == [live, live.with_name("m.onnx.1.data")]
    assert_runs(live.with_name("old.onnx"))
    with pytest.raises(ValueError, match=r"holds the external data of .*old\.onnx"):
        ascend_onnx.convert(new).save(live.with_name("m.onnx.data"))


def test_a_data_file_of_no_model_stays(stored, tmp_path):
    (tmp_path / "out.onnx.data").write_text("notes")
    ascend_onnx.convert(stored).save(tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx.data").read_text() == "notes"
    assert_runs(tmp_path / "out.onnx")


OWN, SHARED = "models--org--m/blobs", "blobs"
LAYOUTS = [(f"{OWN}/a", f"{OWN}/b"), (f"{OWN}/a", f"{SHARED}/7f/b"), (f"{SHARED}/01/a", f"{OWN}/b")]


def in_hub_cache(cache, model, blobs):
    path = cache / "models--org--m/snapshots/r/onnx/model.onnx"
    path.parent.mkdir(parents=True)
    onnx.save(model, path, save_as_external_data=True, location="model.onnx.data")
    for file, blob in zip((path, path.with_name("model.onnx.data")), blobs, strict=True):
        (cache / blob).parent.mkdir(parents=True, exist_ok=True)
        file.symlink_to(os.path.relpath(file.rename(cache / blob), file.parent))
    return path


@pytest.mark.parametrize("blobs", LAYOUTS)
def test_a_hub_cache_converts_like_any_folder(tmp_path, blobs):
    text = "(int64[K] i) => (float[] y) { h = OneHot(i, depth, values) y = MatMul(h, w) }"
    path = in_hub_cache(tmp_path, parse(text, depth=300, values=np.float32([0, 1]), w=WEIGHTS), blobs)
    result = ascend_onnx.convert(path)
    assert ascend_ops(result.model) == ["GatherV2"]  # so the table was read
    assert ascend_onnx.verify(path, result.model).status == "same"
    assert ascend_onnx.validate_zoo(path, tmp_path / "report", timing_seconds=0).models[0].status == "passed"


@pytest.mark.parametrize("blobs", LAYOUTS)
def test_converting_in_place_through_links_leaves_the_blobs_and_a_model_that_loads(tmp_path, blobs):
    path = in_hub_cache(tmp_path, weighted(), blobs)
    before = [(tmp_path / blob).read_bytes() for blob in blobs]
    ascend_onnx.convert(path).save(path)
    assert [(tmp_path / blob).read_bytes() for blob in blobs] == before
    assert ascend_ops(onnx.load(path)) == ["GatherV2"]
    assert_runs(path)


@pytest.mark.parametrize("blob", ["token", "models--org--other/blobs/b"])
def test_a_link_from_a_hub_cache_to_anything_but_its_blobs_is_refused(tmp_path, blob):
    with pytest.raises(ValueError, match="outside the model's folder"):
        ascend_onnx.convert(in_hub_cache(tmp_path, weighted(), (f"{OWN}/a", blob)))


def test_a_hub_address_stands_for_a_path_everywhere(tmp_path, monkeypatch):
    path, asked = in_hub_cache(tmp_path, weighted(), LAYOUTS[1]), set()

    def download(repo, file, revision, repo_type="model"):
        asked.add((repo_type, repo, revision, file))
        return path.parents[1] / file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    address = "hf://datasets/org/m@refs/pr/3/onnx/model.onnx"
    for model in (address, ascend_onnx.lower(address), ascend_onnx.infer_shapes(address)):
        assert_runs(model)
    assert ascend_onnx.verify(address, ascend_onnx.convert(address).model).status == "same"
    commit = path.parents[1].name
    assert asked == {
        ("dataset", "org/m", *each) for each in (("refs/pr/3", "onnx/model.onnx"), (commit, "onnx/model.onnx.data"))
    }


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("suffix", [".textproto", ".pbtxt", ".json", ".onnxtxt"])
def test_text_formats_go_by_their_extension(tmp_path, suffix, external):
    if suffix == ".onnxtxt":
        UNPRINTED_TENSORS.skip_test()
    path, target = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    onnx.save(weighted(), path, save_as_external_data=external)
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    ascend_onnx.convert(path).save(target)
    assert ascend_ops(onnx.load(target)) == ["GatherV2"]
    assert_runs(target)
    assert_same_bits(session(onnx.load(target)).run(None, {"i": INDEX})[0], WEIGHTS[:, INDEX])


@pytest.mark.parametrize("suffix", [".textproto", ".json", ".onnxtxt"])
def test_text_that_is_no_model_is_named(tmp_path, suffix):
    (path := tmp_path / f"m{suffix}").write_text('{"x": [1, 2]}')
    with pytest.raises(ValueError, match=rf"m\{suffix} is not an ONNX model in"):
        ascend_onnx.convert(path)


def test_protobuf_under_a_text_extension_still_opens(tmp_path):
    (tmp_path / "m.json").write_bytes(weighted().SerializeToString())
    assert_runs(tmp_path / "m.json")


def test_a_model_that_onnxs_text_cannot_hold_is_not_written_in_it(tmp_path):
    model = weighted()
    parts = onnx.numpy_helper.from_array(floats(1), "sparse"), onnx.numpy_helper.from_array(ints(2))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [5]))
    with pytest.raises(ValueError, match="text format cannot hold"):
        ascend_onnx.convert(model).save(tmp_path / "m.onnxtxt")
    assert not list(tmp_path.iterdir())


WRITER = """import sys, pathlib
from ascend_onnx.graph.io.atomic import replacing
with replacing(pathlib.Path("out")) as (draft,):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.skipif(os.name == "nt", reason="sends signals")
@pytest.mark.parametrize(("name", "drafts_left"), [("SIGTERM", 0), ("SIGKILL", 1)])
def test_a_run_that_is_ended_leaves_no_draft_for_long(tmp_path, name, drafts_left):
    result, pipes = ascend_onnx.convert(weighted()), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER], cwd=tmp_path, **pipes) as writer:
        writer.stdout.readline()
        result.save(tmp_path / "m.onnx")
        assert len(list(tmp_path.glob(".*"))) == 1  # a running writer's is not taken
        writer.send_signal(signal.Signals[name])
        assert writer.wait() == -signal.Signals[name]
    assert len(list(tmp_path.glob(".*"))) == drafts_left
    result.save(tmp_path / "m.onnx")
    assert [each.name for each in tmp_path.iterdir()] == ["m.onnx"]
