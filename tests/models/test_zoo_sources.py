"""Sources, manifests and archives."""

import hashlib
import io
import shutil
import sys
import tarfile
from pathlib import Path

import huggingface_hub
import pytest
from zoo_tools import FILL, pack, save_data_set, save_sum

from ascend_onnx import validate_zoo
from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.io.hub import HubFile
from ascend_onnx.models.zoo.archives import unpack
from ascend_onnx.models.zoo.jobs import prepare
from ascend_onnx.models.zoo.manifest import Entry, read_manifest
from ascend_onnx.models.zoo.results import Unfinished
from ascend_onnx.models.zoo.settings import Settings, byte_count
from ascend_onnx.models.zoo.sources import find_models

SAMPLE = Path(__file__).parents[1] / "formats" / "zoo_manifest_1.toml"


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def names(*sources):
    return [entry.name for entry in find_models(sources)]


def test_a_folder_is_searched_recursively(tmp_path):
    touch(tmp_path, "a.onnx", "x/B.ONNX", "x/y/c.tar.gz", "._a.onnx", "__MACOSX/a.onnx", ".venv/d.onnx", "notes.txt")
    (tmp_path / "x" / "loop").symlink_to(tmp_path)
    assert names(tmp_path) == ["a.onnx", "x/B.ONNX", "x/y/c.tar.gz"]


def test_namesakes_get_names_that_do_not_depend_on_the_order(tmp_path):
    touch(tmp_path, "a/v1/model.onnx", "b/v1/model.onnx", "b/v1/other.onnx")
    a, b = tmp_path / "a" / "v1", tmp_path / "b" / "v1"
    assert names(a, b) == names(b, a / "model.onnx") == ["a/v1/model.onnx", "b/v1/model.onnx", "other.onnx"]


def test_a_model_that_two_sources_reach_is_listed_once(tmp_path):
    touch(tmp_path, "a/model.onnx")
    assert names(tmp_path, tmp_path / "a" / "model.onnx", tmp_path) == ["a/model.onnx"]


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ("absent.onnx", {}, "does not exist"),
        ("", {}, "does not exist"),
        (".", {}, "holds no .onnx"),
        ([], {}, "at least one"),
        ("hf://org/repo", {}, "must be hf://"),
        (FILL, {"jobs": 0}, "jobs"),
        (FILL, {"time_limit": float("nan")}, "time limit"),
        (FILL, {"memory_limit": "8"}, "with its unit"),
        (FILL, {"dims": {"N": -1}}, "dimension 'N'"),
        (FILL, {"scheduler": "nonsense://127.0.0.1:1"}, "cannot reach the Dask scheduler"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_written(tmp_path, monkeypatch, sources, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        validate_zoo(sources, report="report", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("module", "source", "options", "extra"),
    [
        ("jinja2", FILL, {}, "zoo"),
        ("huggingface_hub", "hf://org/repo/model.onnx", {}, "zoo"),
        ("distributed", FILL, {"scheduler": "tcp://127.0.0.1:1"}, "cluster"),
    ],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, module, source, options, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=rf"needs {module}: in ascend-onnx's clone, pip install '\.\[{extra}\]'"):
        validate_zoo(source, report=tmp_path / "report", **options)
    assert not list(tmp_path.iterdir())


def test_sizes():
    assert [byte_count(each, "") for each in (7, "2kB", "1.5 GiB", "8g")] == [7, 2000, 3 << 29, 8 << 30]


def test_a_manifest_of_format_1_still_opens():
    fill, hub = read_manifest(SAMPLE)
    assert (fill.name, fill.source.resolve(), fill.inputs) == ("fill", FILL.resolve(), {"b": [0, 2]})
    assert fill.tolerance == {"rtol": 0.01, "atol": 0.001}
    assert hub.source == HubFile("Xenova/all-MiniLM-L6-v2", "main", "onnx/model.onnx")
    assert hub.dims == {"batch_size": 1, "sequence_length": 128}


def test_the_shipped_manifest_pins_every_model():
    entries = find_models("builtin:public")
    assert len(entries) >= 3
    assert all(isinstance(entry.source, HubFile) and entry.sha256 and entry.dims for entry in entries)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_from_windows_reads_the_same(tmp_path, encoding):
    touch(tmp_path, "m/é.onnx", "x.npy")
    text = '[[model]]\nsource = "m/é.onnx"\ninputs = { x = "x.npy" }\n'
    (tmp_path / "plain.toml").write_bytes(text.encode())
    (tmp_path / "windows.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    (entry,) = read_manifest(tmp_path / "windows.toml")
    assert [entry] == read_manifest(tmp_path / "plain.toml")
    assert (entry.source, entry.inputs) == (tmp_path / "m" / "é.onnx", {"x": tmp_path / "x.npy"})


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("dim = { N = 1 }", "model 1: unknown key 'dim': did you mean 'dims'"),
        ("tolerance = { rtoll = 1 }", "did you mean 'rtol'"),
        ("tolerance = 0.1", "'tolerance' must be a table"),
        ("tolerance = { atol = nan }", "'atol' must be a number"),
        ('dims = { N = "4" }', "dimension 'N'"),
        ("dims = { N = true }", "dimension 'N'"),
        ('sha256 = "abc"', "64 hexadecimal digits"),
        ('inputs = { x = "absent.npy" }', "absent.npy does not exist"),
        ("inputs = { input.1 = [1] }", "quote a name with a dot"),
        ('[[models]]\nsource = "a.onnx"', "did you mean 'model'"),
        ("[[model]]", "model 2: 'source' is missing"),
        ('[[model]]\nsource = "a.onnx"', "its own 'name'"),
        ("name = ", "not valid TOML.*line 3"),
    ],
)
def test_a_mistake_in_a_manifest_is_named(tmp_path, lines, message):
    touch(tmp_path, "a.onnx")
    (tmp_path / "zoo.toml").write_text(f'[[model]]\nsource = "a.onnx"\n{lines}\n')
    with pytest.raises(InputError, match=f"zoo.toml.*{message}"):
        read_manifest(tmp_path / "zoo.toml")


def test_hub_models_bring_their_external_data_and_fail_one_by_one(tmp_path, monkeypatch):
    """The cache links a snapshot's files into a store of blobs."""
    remote = save_sum(tmp_path / "remote" / "onnx" / "model.onnx", external=True)
    (tmp_path / "blobs").mkdir()

    def download(repo, path, revision):
        if repo != "org/repo":
            raise ConnectionError("no route")
        link = tmp_path / "snapshots" / "main" / path
        if not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(shutil.copy(tmp_path / "remote" / path, tmp_path / "blobs" / path.encode().hex()))
        return str(link)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    checksum = hashlib.sha256(remote.read_bytes()).hexdigest()
    (tmp_path / "zoo.toml").write_text(
        "".join(
            f'[[model]]\nname = "{name}"\nsource = "hf://org/repo/onnx/model.onnx"\nsha256 = "{sha256}"\n'
            for name, sha256 in (("good", checksum.upper()), ("altered", "0" * 64))
        )
    )
    result = validate_zoo([tmp_path / "zoo.toml", "hf://org/gone/m.onnx"], tmp_path / "report", timing_seconds=0)
    altered, good, gone = result.models
    assert (good.status, good.reason) == ("unchanged", "")
    assert altered.status == gone.status == "failed"
    assert "wrong checksum" in altered.reason and checksum in altered.reason
    assert gone.reason == "cannot fetch hf://org/gone/m.onnx: no route"


def test_a_checksum_covers_the_external_data(tmp_path):
    model, data = save_sum(tmp_path / "m.onnx", external=True), tmp_path / "weights.bin"
    own, whole = (hashlib.sha256(model.read_bytes() + more).hexdigest() for more in (b"", data.read_bytes()))

    def notes(checksum):
        return prepare(Entry("m", model, checksum), Settings({}, False, 1, 1, 1, 0), shares_machine=False).notes

    assert notes(whole) == []
    assert notes(own) == [f'the checksum leaves out the external data: to cover it, write sha256 = "{whole}"']
    data.write_bytes(data.read_bytes()[::-1])
    with pytest.raises(Unfinished, match=r"wrong checksum: .* with its external data"):
        notes(whole)


def archive_of(path, *members):
    with tarfile.open(path, "w:gz") as archive:
        for name, fields in members:
            member = tarfile.TarInfo(name)
            for field, value in fields.items():
                setattr(member, field, value)
            archive.addfile(member, io.BytesIO(bytes(member.size)))
    return path


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("../out.onnx", {})], "escapes its folder"),
        ([("{tmp}/out.onnx", {})], "escapes its folder"),
        ([("up", {"type": tarfile.SYMTYPE, "linkname": ".."}), ("up/out.onnx", {})], "escapes its folder"),
        ([("m.onnx", {"type": tarfile.LNKTYPE, "linkname": "../m.tar.gz"})], "escapes its folder"),
        ([("m.onnx", {"type": tarfile.FIFOTYPE})], "special file"),
        ([("m.onnx", {"size": 600_000}), ("data", {"size": 600_000})], "more than the limit of 1 MiB"),
        ([(f"empty{n}", {}) for n in range(300)], "more than the limit"),
        ([("notes.txt", {})], "holds 0 .onnx files"),
        ([("a.onnx", {}), ("b.onnx", {})], "holds 2 .onnx files"),
    ],
)
def test_bad_archives_are_refused(tmp_path, members, message):
    archive = archive_of(tmp_path / "m.tar.gz", *((name.format(tmp=tmp_path), each) for name, each in members))
    with pytest.raises(InputError, match=message):
        unpack(archive, tmp_path / "unpacked", 1 << 20)
    assert {path.name for path in tmp_path.iterdir()} <= {"m.tar.gz", "unpacked"}
    assert sum(path.stat().st_size for path in tmp_path.glob("unpacked/*")) <= 1 << 20


def test_links_in_an_archive_become_copies(tmp_path):
    archive = archive_of(
        tmp_path / "m.tar.gz",
        ("top/m.onnx", {"type": tarfile.SYMTYPE, "linkname": "hard"}),
        ("top/blobs/a", {"size": 3}),
        ("top/hard", {"type": tarfile.LNKTYPE, "linkname": "top/blobs/a"}),
        ("top/again", {"type": tarfile.SYMTYPE, "linkname": "../top/blobs"}),
        ("top/loop", {"type": tarfile.SYMTYPE, "linkname": "loop"}),
    )
    top = unpack(archive, tmp_path / "unpacked", 1 << 20).parent
    files = [path for path in top.rglob("*") if not path.is_dir()]
    assert {path.relative_to(top).as_posix() for path in files} == {"m.onnx", "hard", "blobs/a", "again/a"}
    assert all((path.lstat().st_size, path.lstat().st_nlink, path.is_symlink()) == (3, 1, False) for path in files)


def test_a_report_replaces_no_input(tmp_path):
    (tmp_path / "report.json").write_text('{"b": [0]}')
    (tmp_path / "zoo.toml").write_text(f"[[model]]\nsource = '{FILL}'\ninputs = 'report.json'\n")
    with pytest.raises(InputError, match="among this run's inputs"):
        validate_zoo(tmp_path / "zoo.toml", tmp_path)
    assert (tmp_path / "report.json").read_text() == '{"b": [0]}'


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[:-8] + bytes(8)])
def test_a_damaged_archive_is_named(tmp_path, damage):
    save_data_set(save_sum(tmp_path / "sum" / "model.onnx").parent)
    archive = pack(tmp_path / "sum", tmp_path / "sum.tar.gz")
    archive.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(InputError, match=r"sum\.tar\.gz is truncated or damaged"):
        unpack(archive, tmp_path / "unpacked", 1 << 20)
