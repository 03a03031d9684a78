"""Validates many models: which of them convert, whether they give the same answers, and what they gain."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.io import atomic, extras
from ascend_onnx.models.zoo.jobs import prepare
from ascend_onnx.models.zoo.manifest import Entry
from ascend_onnx.models.zoo.results import ModelResult, Unfinished, ZooReport
from ascend_onnx.models.zoo.settings import (
    MEMORY_LIMIT,
    TIME_LIMIT,
    TIMING_SECONDS,
    UNPACK_LIMIT,
    Settings,
    byte_count,
    is_whole,
)
from ascend_onnx.models.zoo.sources import Source, find_models
from ascend_onnx.models.zoo.store import ResultStore, installed_versions

# Modules that import an extra's packages load only after validate_zoo has found those.
if TYPE_CHECKING:
    from ascend_onnx.models.zoo.scheduling import Runner


@dataclass(frozen=True)
class _Validator:
    settings: Settings
    store: ResultStore
    runner: "Runner"
    resume: bool
    shares_machine: bool

    def _releases(self) -> list[str]:
        """Those of onnxruntime that could check a model now."""
        return list(self.runner.onnxruntimes().values()) or [installed_versions()["onnxruntime"]]

    def __call__(self, entry: Entry, stopped: Callable[[], bool]) -> ModelResult:
        start, source = monotonic(), str(entry.source)
        try:
            job = prepare(entry, self.settings, shares_machine=self.shares_machine)
            key = self.store.key(job)
            saved = self.store.find(entry.name, key) if self.resume else None
            if saved is not None and saved.onnxruntime in self._releases():
                return replace(saved, source=source, resumed=True)
            result = replace(self.runner.run(job, stopped), source=source, seconds=monotonic() - start)
        except (Unfinished, OSError) as error:
            return ModelResult(entry.name, "failed", str(error), source, seconds=monotonic() - start)
        self.store.save(key, result)
        return result


def _open_runner(jobs: int, scheduler: str | None) -> AbstractContextManager["Runner"]:
    if scheduler is None:
        from ascend_onnx.models.zoo.scheduling import LocalRunner

        return nullcontext(LocalRunner(jobs))
    from ascend_onnx.models.zoo.cluster import connect

    return connect(scheduler, jobs)


def _make_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder} for the reports: {error.strerror}") from None
    return folder


def validate_zoo(
    sources: Source | Iterable[Source],
    report: str | os.PathLike[str],
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    dims: Mapping[str, int] | None = None,
    require_library: bool = False,
    reorder_sums: bool = False,
    time_limit: float = TIME_LIMIT,
    memory_limit: int | str = MEMORY_LIMIT,
    unpack_limit: int | str = UNPACK_LIMIT,
    timing_seconds: float = TIMING_SECONDS,
    resume: bool = True,
    progress: Callable[[ModelResult, int, int], object] | None = None,
    strict: bool = False,
) -> ZooReport:
    """Checks each model in a process of its own, and writes report.json, junit.xml and index.html to `report`.

    A source is a model, a folder, a .tar.gz, `hf://org/repo/path.onnx` or a TOML manifest. `jobs` models run at once,
    on this machine or on each worker of the Dask `scheduler`. `dims` sizes the generated inputs of the models that
    have those dimensions. The limits are per model, in seconds and in bytes or as a text such as "8GiB".
    With `strict`, a `baseline-failed` model fails the run too.
    `progress(result, done, total)` is called after each model. Prints nothing. Bad arguments raise ValueError before
    any work; a bad model gets a status.
    """
    extras.require("zoo", "validating a zoo", "jinja2", "psutil")
    if scheduler is not None:
        extras.require("cluster", "a Dask scheduler", "distributed")
    from ascend_onnx.models.zoo.reports import check_spared, write_reports
    from ascend_onnx.models.zoo.scheduling import as_finished

    if not is_whole(jobs) or jobs < 1:
        raise InputError(f"jobs must be a whole number from 1 up, not {jobs!r}")
    memory, unpacked = byte_count(memory_limit, "the memory limit"), byte_count(unpack_limit, "the unpack limit")
    settings = Settings(
        dict(dims or {}), bool(require_library), time_limit, memory, unpacked, timing_seconds, bool(reorder_sums)
    )
    settings = replace(settings, time_limit=float(time_limit), timing_seconds=float(timing_seconds))
    entries = find_models(sources)
    folder, versions = Path(os.path.expanduser(report)).absolute(), installed_versions()
    check_spared([path for entry in entries for path in entry.local_files], folder)
    results: dict[str, ModelResult] = {}

    def publish() -> ZooReport:
        finished = [results[entry.name] for entry in entries if entry.name in results]
        pending = [entry.name for entry in entries if entry.name not in results]
        on_workers = {f"onnxruntime on {worker}": each for worker, each in runner.onnxruntimes().items()}
        current = ZooReport(finished, pending, versions | on_workers, bool(strict))
        write_reports(current, folder)
        return current

    with atomic.unwinding_on_termination(), _open_runner(jobs, scheduler) as runner:
        store = ResultStore(_make_folder(_make_folder(folder) / "results"), versions)
        shares_machine = scheduler is not None or min(jobs, len(entries)) > 1
        publish()  # an earlier run's reports must not pass for this one's
        validator = _Validator(settings, store, runner, resume, shares_machine)
        try:
            with closing(as_finished(entries, validator, runner.slots)) as finished:
                for result in finished:
                    results[result.name] = result
                    if not result.resumed:
                        publish()
                    if progress is not None:
                        progress(result, len(results), len(entries))
        finally:
            final = publish()
    return final
