"""Whole runs: processes, limits, interruptions and a Dask cluster."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import distributed
import onnxruntime
import psutil
import pytest
import zoo_tools
from zoo_tools import hanging_processes, has_ended, pack, save_data_set, save_fill, save_sum, statuses, wait_until

from ascend_onnx import validate_zoo

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
ZOO = [sys.executable, "-m", "ascend_onnx", "zoo", "--timing-seconds", "0"]


@pytest.fixture
def marks(tmp_path, monkeypatch):
    return zoo_tools.install_faults(tmp_path / "faults", monkeypatch)


@contextmanager
def started(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_crash_or_a_limit_costs_one_model(tmp_path, marks, capfd):
    zoo_tools.save_hungry(tmp_path / "zoo" / "hungry.onnx")
    for name in ("crash_late", "reserve"):
        save_sum(tmp_path / "zoo" / f"{name}.onnx")
    result = validate_zoo(tmp_path / "zoo", report=tmp_path / "out", jobs=2, memory_limit="700MiB", timing_seconds=0)
    assert [(each.status, each.reason.partition(":")[0]) for each in result.models] == [
        ("failed", "the process crashed (SIGABRT) while converting"),
        ("baseline-failed", "exceeded the memory limit of 700 MiB while running the original"),
        ("unchanged", ""),
    ]
    assert not result.ok
    assert result.models[-1].timing.shared
    assert capfd.readouterr() == ("", "")


def test_a_crash_of_the_original_is_not_the_converters_failure(tmp_path):
    with ThreadPoolExecutor() as pool:
        run = pool.submit(validate_zoo, zoo_tools.save_endless(tmp_path / "m.onnx"), report=tmp_path / "out")
        child = zoo_tools.busy_child()
        wait_until(lambda: any("libonnxruntime_providers_shared" in each.path for each in child.memory_maps()))
        zoo_tools.busy_child(seconds=sum(child.cpu_times()[:2]) * 2 + 3).send_signal(signal.SIGABRT)
        (result,) = run.result().models
    assert result.status == "baseline-failed"
    assert result.reason.startswith("the process crashed (SIGABRT) while running the original")


def test_a_limit_while_timing_costs_the_timing_only(tmp_path, marks):
    (result,) = validate_zoo(save_sum(tmp_path / "hog_timing.onnx"), tmp_path / "out", memory_limit="700MiB").models
    assert (result.status, result.reason, result.timing) == ("unchanged", "", None)
    assert result.notes == ["not timed: exceeded the memory limit of 700 MiB while timing"]


def test_a_strict_run_fails_on_an_original_that_does_not_run(tmp_path):
    (tmp_path / "m.onnx").write_text("no model")
    for flags, status, tag in (([], 0, "<skipped"), (["--strict"], 1, "<error")):
        run = subprocess.run([*ZOO, "m.onnx", "--report", "out", *flags], cwd=tmp_path, capture_output=True)
        assert (run.returncode, statuses(tmp_path / "out")) == (status, {"m.onnx": "baseline-failed"})
        assert tag in (tmp_path / "out" / "junit.xml").read_text()


def test_a_hang_is_ended_from_a_plain_script(tmp_path):
    zoo_tools.save_endless(tmp_path / "endless.onnx")
    (tmp_path / "script.py").write_text(
        "import ascend_onnx\n"
        "result = ascend_onnx.validate_zoo('endless.onnx', report='out', time_limit=2)\n"
        "print(result.ok, result.models[0].status, result.models[0].reason)"
    )
    with started([sys.executable, "script.py"], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as script:
        child = zoo_tools.busy_child(script.pid)
        printed = script.communicate(timeout=100)[0]
    assert printed == "True baseline-failed exceeded the time limit of 2 s while running the original\n"
    assert has_ended(child.pid)


def test_a_killed_process_gets_another_try_and_a_rerun_redoes_only_what_changed(tmp_path, marks):
    model = save_sum(tmp_path / "hang_once.onnx")

    def run():
        (result,) = validate_zoo(str(model), report=tmp_path / "out", timing_seconds=0).models
        return result.status, result.resumed

    with ThreadPoolExecutor() as pool:
        first = pool.submit(run)
        os.kill(hanging_processes(marks, "hang_once")[1], signal.SIGKILL)
        assert first.result() == ("unchanged", False)
    assert run() == ("unchanged", True)
    model.write_bytes(model.read_bytes()[:20])
    assert run() == ("baseline-failed", False)


@pytest.mark.parametrize("interruption", ["SIGINT", "SIGKILL"])
def test_an_interrupted_run_leaves_reports_and_resumes(tmp_path, marks, interruption):
    save_sum(tmp_path / "zoo" / "first.onnx")
    save_sum(tmp_path / "zoo" / "hang_once.onnx")
    command = [*ZOO, tmp_path / "zoo", "--report", out := tmp_path / "out"]
    # A test runner in the background ignores SIGINT, and its children would inherit that.
    with started(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        pids = hanging_processes(marks, "hang_once")
        process.send_signal(signal.Signals[interruption])
        assert process.wait(20) == {"SIGINT": 130, "SIGKILL": -9}[interruption]
    wait_until(lambda: all(map(has_ended, pids)), 10)
    assert statuses(out) == {"first.onnx": "unchanged"}
    assert json.loads((out / "report.json").read_text())["pending"] == ["hang_once.onnx"]
    assert "unfinished" in (out / "index.html").read_text("utf-8")

    result = validate_zoo(tmp_path / "zoo", report=out, timing_seconds=0)
    assert [(each.status, each.resumed) for each in result.models] == [("unchanged", True), ("unchanged", False)]
    assert result.ok and not any(each.timing.shared for each in result.models)


def test_an_empty_folder_is_a_usage_error(tmp_path):
    (tmp_path / "zoo").mkdir()
    run = subprocess.run([*ZOO, "zoo", "--report", "out"], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (2, "error: the folder zoo holds no .onnx, .tar.gz or .tgz file\n")


@contextmanager
def two_workers(folder, threads=1):
    """A scheduler on loopback, and its workers' process ids."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=0, protocol="tcp://", **options) as cluster, ExitStack() as stack:
        worker = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--no-nanny"]
        worker += [
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--nthreads",
            str(threads),
        ]
        workers = [stack.enter_context(started([*worker, "--local-directory", folder / name])) for name in "ab"]
        wait_until(lambda: len(cluster.scheduler.workers) == 2)
        yield cluster.scheduler_address, [each.pid for each in workers]


def test_a_cluster_that_loses_a_worker_gives_the_statuses_of_a_local_run(tmp_path, marks):
    zoo = tmp_path / "zoo"
    save_fill(zoo / "hang_once.onnx")
    save_fill(zoo / "wrong.onnx")
    save_data_set(save_sum(zoo / "stale" / "external.onnx", external=True).parent, error=1)
    save_data_set(save_sum(tmp_path / "sum" / "model.onnx").parent)
    pack(tmp_path / "sum", zoo / "sum.tar.gz")

    with two_workers(tmp_path / "workers") as (address, workers), ThreadPoolExecutor() as pool:
        run = pool.submit(validate_zoo, zoo, report=tmp_path / "remote", scheduler=address, timing_seconds=0)
        worker, *orphans = hanging_processes(marks, "hang_once")
        assert worker in workers
        os.kill(worker, signal.SIGKILL)
        remote = run.result(120)
    wait_until(lambda: all(map(has_ended, orphans)), 10)
    files_read = [Path(path) for mark in marks.glob("*.files") for path in json.loads(mark.read_text()).values()]
    assert {path.name for path in files_read} >= {"weights.bin", "output_0.pb", "sum.tar.gz"}
    assert all(path.is_relative_to(tmp_path / "workers") for path in files_read)

    local = subprocess.run([*ZOO, zoo, "--report", tmp_path / "local", "--jobs", "2"], capture_output=True, text=True)
    assert local.returncode == 1
    assert statuses(tmp_path / "local") == statuses(tmp_path / "remote")
    assert statuses(tmp_path / "local") == {
        "hang_once.onnx": "passed",
        "stale/external.onnx": "baseline-failed",
        "sum.tar.gz": "unchanged",
        "wrong.onnx": "mismatch",
    }
    assert "4 models: 1 passed, 1 unchanged, 1 mismatch, 1 baseline-failed" in local.stdout
    assert "* timed while other models may have been running" in local.stdout
    on_workers = [each for name, each in remote.versions.items() if name.startswith("onnxruntime on tcp://")]
    assert on_workers == [onnxruntime.__version__] * 2
    assert {each.onnxruntime for each in remote.models} == {onnxruntime.__version__}
    assert "stored outputs" in remote.models[1].reason
    assert (remote.models[3].difference.expected, remote.models[3].difference.actual) == ("0.5", "0.25")


def test_a_worker_keeps_to_its_jobs_when_another_is_lost(tmp_path, marks):
    zoo_tools.save_endless(tmp_path / "zoo" / "endless.onnx")
    save_sum(tmp_path / "zoo" / "hang_once.onnx")

    with two_workers(tmp_path / "workers", threads=2) as (address, workers), ThreadPoolExecutor() as pool:
        run = pool.submit(validate_zoo, tmp_path / "zoo", tmp_path / "out", scheduler=address, time_limit=8)
        lost = hanging_processes(marks, "hang_once")[0]
        (busy,) = set(workers) - {lost}
        zoo_tools.busy_child(busy)
        os.kill(lost, signal.SIGKILL)
        counts = set()
        wait_until(lambda: counts.add(len(psutil.Process(busy).children())) or run.done())
    assert (max(counts), [each.status for each in run.result().models]) == (1, ["baseline-failed", "unchanged"])


def test_a_result_from_another_onnxruntime_is_not_resumed(tmp_path):
    def resumed():
        return validate_zoo(model, report=tmp_path / "out", timing_seconds=0).models[0].resumed

    model = save_sum(tmp_path / "m.onnx")
    assert [resumed(), resumed()] == [False, True]
    (saved,) = (tmp_path / "out" / "results").iterdir()
    saved.write_text(saved.read_text().replace(onnxruntime.__version__, "1.0.0"))
    assert not resumed()


def test_interrupting_a_cluster_run_stops_the_workers_process(tmp_path, marks):
    save_sum(tmp_path / "zoo" / "hang_once.onnx")
    (tmp_path / "zoo" / "empty.onnx").touch()

    def interrupt(result, done, total):
        hanging_processes(marks, "hang_once")
        raise KeyboardInterrupt

    with two_workers(tmp_path / "workers") as (address, _):
        with pytest.raises(KeyboardInterrupt):
            validate_zoo(tmp_path / "zoo", report=tmp_path / "out", scheduler=address, progress=interrupt)
        wait_until(lambda: all(map(has_ended, hanging_processes(marks, "hang_once")[1:])), 10)
    assert statuses(tmp_path / "out") == {"empty.onnx": "baseline-failed"}
