"""The command line, as a user meets it."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from command_line import INDEX, MODEL, X
from model_tools import ascend_ops, floats, ints, op_types, parse
from op_cases import assert_same_bits
from structures import BAD_STRUCTURES

import ascend_onnx
from ascend_onnx.converters.rules import gather


def test_convert_shows_verifies_times_and_writes(cli):
    status, printed = cli("convert m.onnx -o out.onnx --dim B=9")
    assert status == 0
    expected = ["1 x GatherV2, at [bold]pick", "embedding look-up", "x [9, 5]", "the same bits", "without the library"]
    assert [each for each in expected if each not in printed] == []
    assert ascend_ops(onnx.load("out.onnx")) == ["GatherV2"]


@pytest.mark.parametrize(("layers", "reader"), [(1, "The Sqrt 'root0' after"), (3, "The Sqrt after")])
def test_layers_that_are_left_for_one_reason_share_a_line(cli, layers, reader):
    nodes = " ".join(f'g{at} = Gather(x{at}, i) ["root{at}"] y{at} = Sqrt(g{at})' for at in range(layers))
    tables, results = (", ".join(f"float[?, 64] {name}{at}" for at in range(layers)) for name in "xy")
    onnx.save(parse(f"(int64[K] i, {tables}) => ({results}) {{ {nodes} }}"), "layers.onnx")
    _, printed = cli("convert layers.onnx -o out.onnx --no-verify")
    assert (f"{layers} x Gather:" in printed, printed.count(reader)) == (True, 1)


def test_the_json_report_is_complete(cli):
    status, printed = cli("convert m.onnx --dry-run --json --dim B=2000 --dim K=500")
    report = json.loads(printed)
    assert (status, report["output"], report["verification"]["status"]) == (0, None, "same")
    assert report["rewrites"] == [{"op": "GatherV2", "node": "[bold]pick", "absorbed": [], "holds": ""}]
    assert [(each["node"], each["op_type"]) for each in report["skipped"]] == [("rows", "Gather")]
    assert set(report["profile"]["nodes"]) == {"[bold]pick", "rows"}
    assert report["profile"]["rewritten"] + report["profile"]["left_alone"] == pytest.approx(1)
    times = {"original", "with_library", "without_library"}
    assert set(report["timing"]) == {"threads", *times, "speedup", "gain", "gain_without_library"}
    assert report["timing"]["gain"]["low"] <= report["timing"]["speedup"] <= report["timing"]["gain"]["high"]
    assert [each["op_type"] for each in report["profile"]["before"]] == ["Gather"]
    assert {each["op_type"] for each in report["profile"]["after"]} == {"Gather", "GatherV2"}
    assert {each.name for each in Path().iterdir()} == {"m.onnx", "x.npy", "i.npy"}


def test_the_json_report_keeps_every_field_of_format_1(cli):
    def outline(entry):
        if isinstance(entry, dict):
            return {(key, *below) for key, each in entry.items() for below in outline(each)}
        return set().union(*map(outline, entry)) | {("list",)} if isinstance(entry, list) else {(type(entry),)}

    released = json.loads((Path(__file__).parent / "formats" / "convert_report_1.json").read_text())
    report = json.loads(cli("convert m.onnx --dry-run --json --dim B=2000 --dim K=500")[1])
    assert report["format"] == released["format"]
    assert outline(report) >= outline(released)


@pytest.mark.parametrize("command", ["run", "convert"])
@pytest.mark.parametrize("arguments", ["--input x=x.npy", "--input x=link.npy", "--inputs data.npz"])
def test_no_output_replaces_an_input_file(cli, command, arguments):
    np.savez("data.npz", x=X)
    Path("link.npy").symlink_to("x.npy")
    target = Path("data.npz" if "npz" in arguments else "x.npy")
    before = target.read_bytes()
    status, printed = cli(f"{command} m.onnx {arguments} -o {target}")
    assert (status, "holds inputs" in printed, target.read_bytes()) == (2, True, before)


@pytest.mark.parametrize("command", ["convert", "lower"])
def test_every_file_written_is_named(cli, command):
    onnx.save(parse(MODEL, w=floats(999)), "external.onnx", save_as_external_data=True)
    assert cli(f"{command} external.onnx -o out.onnx")[1].endswith("Wrote out.onnx and out.onnx.data\n")


@pytest.mark.parametrize("line", ["convert {} -o out", "lower {} -o out", "run {} -o out", "verify {0} {0}"])
def test_every_command_takes_a_hub_address(cli, monkeypatch, line):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda repo, file, revision: file)
    assert cli(line.format("hf://org/repo/m.onnx"))[0] == 0


def test_a_wrong_rewrite_writes_nothing(cli, monkeypatch):
    honest = gather._from

    def forgets_negative_indices(*arguments):
        match = honest(*arguments)
        return replace(match, attributes={**match.attributes, "wrap_negative": 0, "strict": 0})

    monkeypatch.setattr(gather, "_from", forgets_negative_indices)
    before = Path("m.onnx").read_bytes()
    status, printed = cli("convert m.onnx -o m.onnx --input x=x.npy --input i=i.npy")
    assert (status, Path("m.onnx").read_bytes()) == (1, before)
    assert "output 'y' at [0, 1] is 0.0" in printed


@pytest.mark.parametrize(("flag", "cause"), [("--no-verify", "--no-verify"), ("--input i=far.npy", "does not run")])
def test_an_unverified_result_is_written_and_called_so(cli, flag, cause):
    np.save("far.npy", ints(99))
    status, printed = cli(f"convert m.onnx -o out.onnx {flag}")
    assert (status, Path("out.onnx").exists(), "Verified" in printed) == (0, True, False)
    assert "not verified" in printed
    assert cause in printed


def test_lower_verify_and_library_path(cli):
    assert cli("convert m.onnx -o c.onnx --no-verify")[0] == cli("lower c.onnx -o l.onnx")[0] == 0
    assert op_types(onnx.load("l.onnx")) == ["Gather", "Gather"]
    assert cli("verify m.onnx c.onnx")[0] == 0
    onnx.save(parse(MODEL.replace("Gather(x, i)", "Neg(x)")), "other.onnx")
    assert cli("verify m.onnx other.onnx")[0] == 1
    np.save("far.npy", ints(99))
    status, printed = cli("verify m.onnx c.onnx --input i=far.npy")
    assert (status, printed.startswith("not verified")) == (1, True)
    assert cli("library-path") == (0, ascend_onnx.library_path() + "\n")


def write(name, content):
    if name.endswith(".npy"):
        np.save(name, content)
    elif name.endswith(".npz"):
        np.savez(name, **content)
    elif name.endswith(".pb"):
        onnx.save_tensor(onnx.numpy_helper.from_array(content), name)
    else:
        Path(name).write_bytes(content)


@pytest.mark.parametrize(
    ("name", "content", "is_cast"),
    [
        ("in.npy", np.asfortranarray(X), False),
        ("in.npy", X.astype(">f4"), False),
        ("in.npy", X.astype(np.float64), True),
        ("in.npz", {"anything": X}, False),
        ("in.npz", {"i": INDEX, "x": X}, False),
        ("in.pb", X, False),
        *(("in.json", json.dumps(X.tolist()).encode(each), False) for each in ("utf-8", "utf-8-sig", "utf-16")),
    ],
    ids=range(9),
)
def test_inputs_as_they_come(cli, name, content, is_cast):
    write(name, content)
    status, printed = cli(f"run m.onnx -o out.npz --input x={name} --input i=i.npy")
    assert (status, "cast from float64 to float32" in printed) == (0, is_cast)
    with np.load("out.npz") as outputs:
        assert_same_bits(outputs["y"], X[:, INDEX])
        assert_same_bits(outputs["file"], X[INDEX])


@pytest.mark.parametrize("name", ["all.npz", "all.json"])
def test_all_inputs_in_one_file(cli, name):
    arrays = {"x": X, "i": INDEX.astype(np.int32)}
    write(
        name, arrays if name == "all.npz" else json.dumps({key: each.tolist() for key, each in arrays.items()}).encode()
    )
    status, printed = cli(f"run m.onnx -o out.npz --inputs {name}")
    assert (status, "cast from int32 to int64" in printed, "generated" in printed) == (0, name == "all.npz", False)
    with np.load("out.npz") as outputs:
        assert_same_bits(outputs["y"], X[:, INDEX])


EXPECTS = "expects x (float32 [B, 5]), i (int64 [K])"


@pytest.mark.parametrize(
    ("arguments", "file", "cause"),
    [
        ("--input z=x.npy", None, EXPECTS),
        ("--input x=i.npy", None, EXPECTS),
        ("--input x.npy", None, "NAME=FILE"),
        ("--input x=gone.npy", None, "cannot read gone.npy"),
        ("--inputs x.npy", None, "no name"),
        ("--dim T=3", None, EXPECTS),
        ("--dim B=many", None, "NAME=SIZE"),
        ("--input i=f.npy", ("f.npy", np.array([1.5])), "cannot hold"),
        ("--input i=f.npy", ("f.npy", np.array([2**63], np.uint64)), "cannot hold"),
        ("--input x=f.npy", ("f.npy", np.full((1, 5), 1e300)), "cannot hold"),
        ("--input i=f.npy", ("f.npy", np.array([{}], object)), "pickle"),
        ("--inputs f.npz", ("f.npz", {"i": np.array([{}], object)}), "pickle"),
        ("--input i=f.bin", ("f.bin", pickle.dumps([1])), "pickle"),
        ("--input i=f.json", ("f.json", b"[[1], [2, 3]]"), "ragged"),
        ("--input i=f.json", ("f.json", b"[1, null]"), "cannot hold"),
        ("--input i=f.json", ("f.json", b"[1,"), "not valid JSON"),
        ("--input i=f.bin", ("f.bin", b"\x93NUMPY\x01"), "truncated"),
    ],
    ids=range(17),
)
@pytest.mark.parametrize("command", ["run", "convert"])
def test_bad_input_is_one_line_that_names_the_cause(cli, command, arguments, file, cause):
    if file:
        write(*file)
    status, printed = cli(f"{command} m.onnx -o out {arguments}")
    assert (status, printed.count("\n"), Path("out").exists()) == (2, 1, False)
    assert cause in printed


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("convert m.onnx", "-o OUT"),
        ("convert gone.onnx -o out.onnx", "cannot read gone.onnx"),
        ("convert m.onnx -o nowhere/out.onnx", "does not exist"),
        ("convert m.onnx -o .", "is a folder"),
        ("convert m.onnx -o out.onnx --ops Gather", "choose from"),
        ("run m.onnx -o m.onnx", "the model itself"),
        ("lower x.npy -o out.onnx", "not an ONNX model"),
        ("run m.onnx", "--output"),
        ("run m.onnx -o out.npz --bogus", "ascend-onnx run --help"),
        ("convert m.onnx -o out.onnx --threads 0", "--threads"),
        ("frobnicate", "No such command"),
        ("run m.onnx -o out.npz --input x=~no-such-user/x.npy", "cannot read"),
        ("zoo ~no-such-user/m.onnx --report out", "does not exist"),
        pytest.param(f"run m.onnx -o out.npz --dim B={10**400}", "over the limit", id="huge size"),
    ],
)
def test_bad_usage(cli, line, cause):
    status, printed = cli(line)
    assert (status, printed.count("\n")) == (2, 1)
    assert cause in printed


def test_help_and_version(cli):
    assert [cli(line)[0] for line in ("--help", "run --help", "--version")] == [0, 0, 0]
    assert "Commands:\n" in cli("")[1]


COMMANDS = ["convert {} -o out", "lower {} -o out", "run {} -o out", "verify {} m.onnx", "verify m.onnx {}"]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("fault", BAD_STRUCTURES)
def test_a_bad_structure_is_one_line(cli, command, fault):
    model, cause = BAD_STRUCTURES[fault]
    onnx.save(model, "bad.onnx")
    status, printed = cli(command.format("bad.onnx"))
    assert (status, printed.count("\n"), Path("out").exists()) == (2, 1, False)
    assert "bad.onnx" in printed
    assert cause in printed


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("model", ["loop", "loop/m.onnx", "external.onnx"])
def test_a_loop_of_links_is_one_line(cli, command, model):
    onnx.save(parse(MODEL, w=floats(999)), "external.onnx", save_as_external_data=True, location="loop")
    Path("loop").unlink()
    Path("loop").symlink_to("loop")
    status, printed = cli(command.format(model))
    assert (status, printed.count("\n")) == (2, 1)


@pytest.mark.parametrize("command", ["convert", "lower", "run"])
def test_no_output_replaces_the_models_weights(cli, command):
    onnx.save(parse(MODEL, w=floats(999)), "external.onnx", save_as_external_data=True, location="weights")
    status, printed = cli(f"{command} external.onnx -o weights")
    assert (status, Path("weights").read_bytes()) == (2, floats(999).tobytes())
    assert "external data" in printed


@pytest.mark.parametrize(("offset", "value"), [(8, 1), (10, 99)], ids=["encrypted", "unknown compression"])
def test_an_archive_that_cannot_be_unpacked_is_one_line(cli, offset, value):
    np.savez("f.npz", x=X)
    content = bytearray(Path("f.npz").read_bytes())
    content[content.rindex(b"PK\x01\x02") + offset] = value
    Path("f.npz").write_bytes(content)
    status, printed = cli("run m.onnx -o out --inputs f.npz")
    assert (status, printed.count("\n"), "f.npz" in printed) == (2, 1, True)


@pytest.mark.parametrize("command", ["convert --no-verify", "lower", "run"])
@pytest.mark.parametrize("external", [False, True])
def test_a_write_that_runs_out_of_room_names_the_file_and_keeps_the_old_one(cli, command, external):
    resource = pytest.importorskip("resource")
    large = parse("() => (float[9999] y) { y = Neg(w) }", w=floats(9999))
    onnx.save(large, "large.onnx", save_as_external_data=external)
    Path("out").write_text("old")
    before, limits = set(Path().iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        status, printed = cli(f"{command} large.onnx -o out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, printed) == (2, "error: out: File too large\n")
    assert (Path("out").read_text(), set(Path().iterdir())) == ("old", before)


def test_names_stay_text_on_any_terminal(tmp_path):
    model = parse(MODEL)
    model.graph.node[0].name = "\x1b[2J名前\n"
    onnx.save(model, path := tmp_path / "a b 模型.onnx")
    command = [sys.executable, "-m", "ascend_onnx", "convert", str(path), "-o", str(path), "--no-verify"]
    done = subprocess.run(command, capture_output=True, env={"PYTHONIOENCODING": "ascii"}, check=True)
    assert rb"\x1b[2J\u540d\u524d\n" in done.stdout
    assert ascend_ops(onnx.load(path)) == ["GatherV2"]


def test_reordered_sums_are_offered_and_then_verified_as_close(cli):
    text = "(int64[B, L] ids) => (float[B, 1, 12] y) { rows = Gather(table, ids) y = ReduceSum(rows, one) }"
    onnx.save(parse(text, table=floats(11, 12), one=[1]), "pooled.onnx")
    assert "--reorder-sums would add 1 rewrite" in cli("convert pooled.onnx -o out.onnx")[1]
    for line in ("convert pooled.onnx -o out.onnx --reorder-sums --no-timing", "verify pooled.onnx out.onnx"):
        status, printed = cli(line)
        assert (status, "the tolerance 0.0001" in printed, "same bits" in printed) == (0, True, False)
    report = json.loads(cli("convert pooled.onnx --dry-run --json --reorder-sums --no-timing")[1])
    assert (report["reordered"], report["reorderable"]) == (report["rewrites"], [])
    assert (report["verification"]["status"], report["verification"]["tolerance"]) == ("close", 1e-4)
