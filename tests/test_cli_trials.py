"""What `convert` says of its runs, and what it does when one of them fails."""

import json
import signal
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import onnx
import pytest
import trial_faults
from model_tools import floats, parse
from trial_faults import CRASH, NO_MEMORY
from zoo_tools import busy_child

from ascend_onnx._cli import terminal

SIZES = "--dim B=9 --dim K=3"


def test_nothing_is_called_verified_where_nothing_was_rewritten(cli):
    onnx.save(parse("(float[N] x) => (float[N] y) { y = Neg(x) }"), "plain.onnx")
    assert cli("convert plain.onnx -o out.onnx") == (0, "Nothing to rewrite\nWrote out.onnx\n")
    status, printed = cli("convert plain.onnx --dry-run --dim N=9999")
    assert (status, "erified" in printed, "Neg takes 100% of the time" in printed) == (0, False, True)


def test_no_timing_still_verifies(cli):
    report = json.loads(cli("convert m.onnx --dry-run --no-timing --json")[1])
    assert (report["verification"]["status"], report["optimised"]["status"]) == ("same", "same")
    assert (report["timing"], report["profile"]) == (None, None)


@pytest.mark.parametrize("line", ["convert {} -o out", "run {} -o out", "verify {0} {0}"])
def test_inputs_are_suggested_if_the_original_rejects_generated_ones(cli, line):
    text = "(float[B, 5] x, int64[K] i) => (float[] y) { g = Gather<axis=1>(x, i) y = Reshape(g, shape) }"
    onnx.save(parse(text, shape=[7, 11]), "fussy.onnx")
    printed = cli(line.format("fussy.onnx"))[1]
    assert "does not run on the generated inputs" in printed
    assert "Give real inputs with --inputs" in printed


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize(
    ("ending", "note"),
    [("SIGABRT", "not timed: the process crashed"), ("SIGKILL", "while timing: the machine may be out of memory")],
)
@pytest.mark.real_processes
def test_a_process_that_ends_while_timing_costs_the_timing_only(cli, monkeypatch, ending, note):
    def end_it_while_timing(doing):
        if doing == "timing: original, stretch 1":
            busy_child().send_signal(signal.Signals[ending])

    monkeypatch.setattr("ascend_onnx._cli.convert.showing_steps", lambda *_: nullcontext(end_it_while_timing))
    status, printed = cli(f"convert m.onnx -o out.onnx {SIZES}")
    assert (status, Path("out.onnx").exists(), "Verified: the same bits" in printed) == (0, True, True)
    assert (note in printed, "Time on" in printed) == (True, False)


@pytest.mark.parametrize(
    ("when", "fault", "note"),
    [
        ("timing and converted", NO_MEMORY, "not timed: the memory ran out while timing: bad_alloc"),
        ("optimize and not converted", CRASH, "not compared with optimisations: the process crashed"),
    ],
)
@pytest.mark.real_processes
def test_a_failure_while_timing_costs_the_timing_only(cli, tmp_path, monkeypatch, when, fault, note):
    trial_faults.install(tmp_path / "faults", monkeypatch, when, fault)
    status, printed = cli(f"convert m.onnx -o out.onnx {SIZES}")
    assert (status, Path("out.onnx").exists(), "Verified: the same bits" in printed) == (0, True, True)
    assert note in printed
    assert "Time on" not in printed


@pytest.mark.parametrize(
    ("when", "fault", "status", "words"),
    [
        ("converted", CRASH, 1, "Results differ: the process crashed"),
        ("converted and not kernels", CRASH, 1, "while loading the converted model without the library"),
        ("converted and optimize", CRASH, 1, "with the library, under onnxruntime's default optimisations"),
        ("converted", NO_MEMORY, 1, "has not been seen to load"),
        ("True", CRASH, 1, "Results differ: the process crashed"),
        ("converted and optimize", NO_MEMORY, 0, "not verified: the memory ran out"),
        ("model.proto.graph.node[0].name == '[bold]pick'", CRASH, 0, "not verified: the process crashed"),
    ],
)
@pytest.mark.real_processes
def test_a_failure_while_verifying_is_never_a_pass(cli, tmp_path, monkeypatch, when, fault, status, words):
    trial_faults.install(tmp_path / "faults", monkeypatch, when, fault)
    actual, printed = cli(f"convert m.onnx -o out.onnx --no-timing {SIZES}")
    assert (actual, Path("out.onnx").exists(), "Verified" in printed) == (status, status == 0, False)
    assert words in printed


@pytest.mark.real_processes
def test_a_difference_on_the_inputs_for_the_timing_counts(cli, tmp_path, monkeypatch):
    wrong_if_large = (
        "opened = honest(model, kernels=kernels, optimize=False); run = opened.run; "
        "opened.run = lambda _, feeds: [each + (len(feeds['x']) > 4) for each in run(None, feeds)]; return opened"
    )
    trial_faults.install(tmp_path / "faults", monkeypatch, "converted", wrong_if_large)
    status, printed = cli("convert m.onnx -o out.onnx")
    assert (status, "Results differ" in printed, Path("out.onnx").exists()) == (1, True, False)


@pytest.mark.real_processes
def test_last_bits_that_differ_only_with_optimisations_are_reported(cli, tmp_path, monkeypatch):
    nudged = (
        "opened = honest(model, kernels=kernels, optimize=True); run = opened.run; "
        "opened.run = lambda *given: [each * 1.000001 for each in run(*given)]; return opened"
    )
    trial_faults.install(tmp_path / "faults", monkeypatch, "converted and optimize", nudged)
    status, printed = cli("convert m.onnx -o out.onnx --no-timing")
    assert (status, "Verified: the same bits" in printed) == (0, True)
    assert "with onnxruntime's default optimisations, the last bits differ" in printed


def test_a_dry_run_times_what_reordered_sums_would_give(cli):
    text = "(int64[B, L] ids) => (float[B, 1, 12] y) { rows = Gather(table, ids) y = ReduceSum(rows, one) }"
    onnx.save(parse(text, table=floats(11, 12), one=[1]), "pooled.onnx")
    report = json.loads(cli("convert pooled.onnx --dry-run --json")[1])
    assert (report["changed"], report["timing"]) == (False, None)
    assert set(report["profile"]["gain_with_reordered_sums"]) == {"speedup", "low", "high", "verdict", "noisy"}


def test_a_log_shows_a_step_only_after_a_silence(capsys, monkeypatch):
    printed = ""
    with terminal.showing_steps() as progress:
        progress("a quick step")
        monkeypatch.setattr(terminal, "_QUIET_SECONDS", 0)
        progress("a long step")
        for _ in range(600):
            if printed := printed or capsys.readouterr().err:
                break
            time.sleep(0.1)
    assert printed == "a long step ...\n"
