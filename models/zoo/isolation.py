"""Runs one model's check in a process of its own, under a time and a memory limit."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from time import monotonic, sleep

import psutil

from ascend_onnx.graph.runtime.child_process import Died
from ascend_onnx.models.zoo.jobs import Job
from ascend_onnx.models.zoo.results import ModelResult, Unfinished
from ascend_onnx.models.zoo.settings import Settings, size_text

JOB_FILE, STEP_FILE, RESULT_FILE = "job.json", "step.json", "result.json"
Stopped = Callable[[], bool]

_POLL_SECONDS = 0.05
_START_UP_SECONDS = 300  # for Python's imports, which the model's time limit leaves out


class _Killed(Unfinished):
    """Something other than the model or its limits ended the process."""


def _resident_bytes(pid: int) -> int:
    """Memory in use. A limit on address space would also count what threads and allocators only reserve."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        # In a virtual environment on Windows, python.exe is a launcher with the interpreter as its child.
        family = [process, *process.children()] if sys.platform == "win32" else [process]
        return sum(int(each.memory_info().rss) for each in family)
    return 0


def _kill_group(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def _watch(process: "subprocess.Popen[bytes]", folder: Path, settings: Settings, stopped: Stopped) -> str | None:
    """Waits for the process to end, or returns the limit that it broke."""
    started, deadline = False, monotonic() + _START_UP_SECONDS
    while process.poll() is None:
        if stopped():
            raise Unfinished("the run was interrupted")
        if not started and (folder / STEP_FILE).exists():
            started, deadline = True, monotonic() + settings.time_limit
        if monotonic() > deadline:
            return f"exceeded the time limit of {settings.time_limit if started else _START_UP_SECONDS:g} s"
        if _resident_bytes(process.pid) > settings.memory_limit:
            return f"exceeded the memory limit of {size_text(settings.memory_limit)}"
        sleep(_POLL_SECONDS)
    return None


def _read(path: Path) -> ModelResult | None:
    return ModelResult.from_json(json.loads(path.read_bytes())) if path.exists() else None


def _attempt(job: Job, folder: Path, stopped: Stopped) -> ModelResult:
    (folder / JOB_FILE).write_text(json.dumps(asdict(job)), "ascii")
    # -P keeps the user's working folder off the import path.
    command = [sys.executable, "-P", "-m", "ascend_onnx.models.zoo.child", str(folder)]
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True) as process,
    ):
        try:
            broken_limit = _watch(process, folder, job.settings, stopped)
        finally:
            _kill_group(process)
    if result := _read(folder / RESULT_FILE):
        return result

    step = _read(folder / STEP_FILE)
    result = step or ModelResult(job.name, "failed", "starting")
    death = Died(process.returncode, folder / "log")
    result.interrupt(f"{broken_limit} while {result.reason}" if broken_limit else death.described(result.reason))
    if death.was_killed and not broken_limit and result.reason:
        raise _Killed(result.reason)
    if step is None:
        raise Unfinished(result.reason)
    return result


def run_isolated(job: Job, stopped: Stopped) -> ModelResult:
    """A process that is killed from outside gets a second try. Raises Unfinished."""

    def attempt() -> ModelResult:
        with tempfile.TemporaryDirectory(prefix="ascend-zoo-", ignore_cleanup_errors=True) as folder:
            return _attempt(job, Path(folder).resolve(), stopped)

    try:
        return attempt()
    except _Killed:
        return attempt()
