"""Runs one model's check in a process of its own, under a time and a memory limit."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic

import psutil

from ascend_onnx._processes.child import Died, run_apart
from ascend_onnx.models.zoo.jobs import Job
from ascend_onnx.models.zoo.results import ModelResult, Unfinished
from ascend_onnx.models.zoo.settings import size_text

Stopped = Callable[[], bool]

_START_UP_SECONDS = 300  # for Python's imports, which the model's time limit leaves out


class _Killed(Unfinished):
    """Something other than the model or its limits ended the process."""


class _OverLimit(Exception):
    """The message names the limit."""


def _resident_bytes(pid: int) -> int:
    """Memory in use. A limit on address space would also count what threads and allocators only reserve."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        # In a virtual environment on Windows, python.exe is a launcher with the interpreter as its child.
        family = [process, *process.children()] if sys.platform == "win32" else [process]
        return sum(int(each.memory_info().rss) for each in family)
    return 0


def _check(job: Job, announce: Callable[[ModelResult], object]) -> None:
    from ascend_onnx.models.zoo.check import ModelCheck  # slow to import, and only the child needs it

    announce(ModelCheck(job, announce).run())


class _Attempt:
    def __init__(self, job: Job, stopped: Stopped) -> None:
        self._job, self._stopped = job, stopped
        self._latest: ModelResult | None = None
        self._start, self._seconds = monotonic(), float(_START_UP_SECONDS)

    def _receive(self, result: ModelResult) -> None:
        if self._latest is None:
            self._start, self._seconds = monotonic(), self._job.settings.time_limit
        self._latest = result

    def _watch(self, pid: int) -> None:
        if self._stopped():
            raise Unfinished("the run was interrupted")
        if monotonic() > self._start + self._seconds:
            raise _OverLimit(f"exceeded the time limit of {self._seconds:g} s")
        if _resident_bytes(pid) > (limit := self._job.settings.memory_limit):
            raise _OverLimit(f"exceeded the memory limit of {size_text(limit)}")

    def _interrupted(self, cause_while: Callable[[str], str]) -> ModelResult:
        if self._latest is None:
            raise Unfinished(cause_while("starting"))
        self._latest.interrupt(cause_while(self._latest.reason))
        return self._latest

    def run(self) -> ModelResult:
        try:
            run_apart(partial(_check, self._job), self._receive, self._watch)
        except _OverLimit as limit:
            return self._interrupted(partial("{} while {}".format, limit))
        except Died as death:
            has_verdict = self._latest is not None and self._latest.has_passed
            if death.was_killed and not has_verdict:
                raise _Killed(death.described(self._latest.reason if self._latest else "starting")) from None
            return self._interrupted(death.described)
        assert self._latest is not None
        return self._latest


def run_isolated(job: Job, stopped: Stopped) -> ModelResult:
    """A process that is killed from outside gets a second try. Raises Unfinished."""
    try:
        return _Attempt(job, stopped).run()
    except _Killed:
        return _Attempt(job, stopped).run()
