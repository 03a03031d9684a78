"""Runs checks on a Dask cluster. The client sends every file, so workers need no disk in common with it."""

import tempfile
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from time import monotonic, sleep
from typing import Any

import distributed

from ascend_onnx.graph.errors import InputError, brief
from ascend_onnx.models.zoo.isolation import Stopped, run_isolated
from ascend_onnx.models.zoo.jobs import Job
from ascend_onnx.models.zoo.results import ModelResult, Unfinished
from ascend_onnx.models.zoo.store import installed_versions

_dask: Any = distributed  # it is only partly annotated
_BLOCK = 32 << 20
_ATTEMPTS = 3
_WAIT_FOR_A_WORKER_SECONDS = 120
_POLL_SECONDS = 0.2


def _check_on_worker(job: Job, blocks: list[list[bytes]], client_version: str) -> ModelResult:
    """`blocks` has the content of each of the job's files."""
    if (own := version("ascend-onnx")) != client_version:
        raise Unfinished(f"a worker has ascend-onnx {own}, and the client {client_version}: install the same on both")
    worker = _dask.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    with tempfile.TemporaryDirectory(dir=worker.local_directory, ignore_cleanup_errors=True) as folder:
        job = job.moved_to(Path(folder).resolve())
        for path, content in zip(map(job.path, job.files), blocks, strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.writelines(content)
        # Dask cannot stop a running task. It marks it, also when the client has gone.
        return run_isolated(job, lambda: bool(task.state == "cancelled"))


class ClusterRunner:
    """Gives each worker up to `jobs` models at a time."""

    def __init__(self, client: Any, jobs: int) -> None:
        self._client, self._jobs = client, jobs
        self._load: Counter[str] = Counter()
        self._choosing = threading.Lock()
        self._onnxruntimes: dict[str, str] = {}

    def workers(self) -> dict[str, int]:
        """Each worker's slots, by its address. Waits for the first worker of a cluster that is starting."""
        deadline = monotonic() + _WAIT_FOR_A_WORKER_SECONDS
        while self._client.status == "running":
            if threads := self._client.nthreads():
                return {address: min(count, self._jobs) for address, count in threads.items()}
            if monotonic() > deadline:
                raise InputError(f"the Dask cluster has had no worker for {_WAIT_FOR_A_WORKER_SECONDS} s")
            sleep(_POLL_SECONDS)
        raise InputError("the connection to the Dask scheduler was lost: run again to resume")

    def slots(self) -> int:
        return sum(self.workers().values())

    def onnxruntimes(self) -> dict[str, str]:
        return dict(self._onnxruntimes)

    def note_onnxruntimes(self, workers: Collection[str]) -> None:
        if new := [each for each in workers if each not in self._onnxruntimes]:
            answers = self._client.run(installed_versions, workers=new, on_error="ignore")
            self._onnxruntimes |= {worker: versions["onnxruntime"] for worker, versions in answers.items()}

    def _take_slot(self) -> str | None:
        """On the least busy worker. None while all are full, as they are after one is lost."""
        workers = self.workers()
        with self._choosing:
            address = min(workers, key=lambda each: self._load[each] / workers[each])
            if self._load[address] >= workers[address]:
                return None
            self._load[address] += 1
            return address

    @contextmanager
    def _free_worker(self, stopped: Stopped) -> Iterator[str]:
        while (address := self._take_slot()) is None:
            if stopped():
                raise Unfinished("the run was interrupted")
            sleep(_POLL_SECONDS)
        try:
            yield address
        finally:
            with self._choosing:
                self._load[address] -= 1

    def _send(self, path: Path, worker: str) -> list[Any]:
        """One block at a time, so that the client never holds a whole model."""
        with path.open("rb") as file:
            blocks = iter(lambda: file.read(_BLOCK), b"")
            return [self._client.scatter(block, workers=[worker], hash=False, direct=False) for block in blocks]

    def _attempt(self, job: Job, stopped: Stopped) -> ModelResult:
        with self._free_worker(stopped) as worker:
            self.note_onnxruntimes([worker])
            blocks = [self._send(job.path(label), worker) for label in job.files]
            # Bound to its worker: Dask would otherwise move it to any that has an idle thread.
            future = self._client.submit(
                _check_on_worker, job, blocks, version("ascend-onnx"), workers=[worker], pure=False
            )
            while not future.done():
                if stopped():
                    future.cancel()
                    raise Unfinished("the run was interrupted")
                if worker not in self.workers():
                    future.cancel()
                    raise ConnectionError(f"the worker {worker} was lost")
                with suppress(TimeoutError):
                    future.exception(timeout=_POLL_SECONDS)
            result: ModelResult = future.result()
            return result

    def run(self, job: Job, stopped: Stopped) -> ModelResult:
        """A worker that dies takes the files with it, so a retry sends them again."""
        cause = ""
        for _ in range(_ATTEMPTS):
            try:
                return self._attempt(job, stopped)
            except (Unfinished, InputError):
                raise
            except (Exception, CancelledError) as error:  # Dask reports a lost worker in many ways
                cause = f"{type(error).__name__}: {brief(error)}"
        raise Unfinished(f"{_ATTEMPTS} tries on the cluster failed, the last with {cause}")


@contextmanager
def connect(address: str, jobs: int) -> Iterator[ClusterRunner]:
    try:
        client = _dask.Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot reach the Dask scheduler at {address}: {brief(error)}") from None
    with client:
        runner = ClusterRunner(client, jobs)
        workers = runner.workers()
        # The standard library's function, since a worker without this package could not load one of ours.
        for worker, found in client.run(version, "ascend-onnx", on_error="return").items():
            if isinstance(found, str | PackageNotFoundError) and found != (own := version("ascend-onnx")):
                has = f"ascend-onnx {found}" if isinstance(found, str) else "no ascend-onnx"
                raise InputError(f"the Dask worker {worker} has {has}: install {own} there, with the cluster extra")
        runner.note_onnxruntimes(workers)
        yield runner
