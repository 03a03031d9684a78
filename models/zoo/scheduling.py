"""Keeps a runner's slots busy, and the runner for this machine."""

import threading
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from queue import SimpleQueue
from time import monotonic
from typing import Protocol

from ascend_onnx.models.zoo.isolation import Stopped, run_isolated
from ascend_onnx.models.zoo.jobs import Job
from ascend_onnx.models.zoo.manifest import Entry
from ascend_onnx.models.zoo.results import ModelResult

_GRACE_SECONDS = 5


class Runner(Protocol):
    def slots(self) -> int:
        """How many models may be under way now."""

    def onnxruntimes(self) -> dict[str, str]:
        """The release on each worker so far, by its address. Empty for this machine."""

    def run(self, job: Job, stopped: Stopped) -> ModelResult:
        """Called from several threads. Raises Unfinished."""


@dataclass(frozen=True)
class LocalRunner:
    jobs: int

    def slots(self) -> int:
        return self.jobs

    def onnxruntimes(self) -> dict[str, str]:
        return {}

    def run(self, job: Job, stopped: Stopped) -> ModelResult:
        return run_isolated(job, stopped)


def as_finished(
    entries: Iterable[Entry], work: Callable[[Entry, Stopped], ModelResult], slots: Callable[[], int]
) -> Generator[ModelResult, None, None]:
    """Starts a model only when the caller asks for a result, so with one slot nothing runs beside a timing.

    Closing the generator stops the work. Its threads are daemons, unlike an executor's: a download cannot be
    stopped, and must not hold up Ctrl-C.
    """
    outcomes: SimpleQueue[tuple[threading.Thread, ModelResult | BaseException]] = SimpleQueue()
    running: set[threading.Thread] = set()
    stop = threading.Event()

    def attend(entry: Entry) -> None:
        try:
            outcomes.put((threading.current_thread(), work(entry, stop.is_set)))
        except BaseException as error:
            outcomes.put((threading.current_thread(), error))

    def next_result() -> ModelResult:
        thread, outcome = outcomes.get()
        running.remove(thread)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    try:
        for entry in entries:
            while running and len(running) >= slots():
                yield next_result()
            thread = threading.Thread(target=attend, args=(entry,), daemon=True)
            thread.start()
            running.add(thread)
        while running:
            yield next_result()
    finally:
        stop.set()
        deadline = monotonic() + _GRACE_SECONDS
        for thread in running:
            thread.join(max(0, deadline - monotonic()))
