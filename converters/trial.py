"""Verifies, times and profiles a model beside its original."""

from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ascend_onnx._processes import memory
from ascend_onnx._processes.child import Died, run_apart
from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime import breakdown, timing
from ascend_onnx.graph.runtime.session import Feeds, open_session
from ascend_onnx.graph.verify import verifier
from ascend_onnx.graph.verify.baseline import Baseline, NoBaseline
from ascend_onnx.graph.verify.findings import ORIGINAL, WITH_LIBRARY, WITHOUT_LIBRARY, Findings, Stage
from ascend_onnx.graph.verify.verdict import Verification
from ascend_onnx.graph.verify.ways import Way
from ascend_onnx.ops.domain.definition import DOMAIN

UNCHANGED = Verification("same", "nothing was rewritten, so the result is the original")

Progress = Callable[[Findings, Stage], object]


def _has_ascend_nodes(model: StoredModel) -> bool:
    return any(node.domain == DOMAIN for node in walk.nodes(model.proto))


@dataclass(frozen=True)
class Trial:
    """What to run. With no `converted` model, the original is only run, timed and profiled."""

    original: StoredModel
    converted: StoredModel | None
    given: Sequence[Feeds]  # sets of inputs, which generated ones complete; the first is timed
    dims: Mapping[str, int] = field(default_factory=dict)
    needs_library: bool = False
    rewrites: Collection[str] | None = None  # the nodes that `convert` rewrote; None for a model from elsewhere
    name: str = "the converted model"
    timing_seconds: float | None = None  # None: no timing
    threads: int = 1
    profiled: bool = False
    rivals: Mapping[str, StoredModel] = field(default_factory=dict)  # more models to time, by the name of their way
    only_load: bool = False

    def run_here(self, progress: Progress) -> Findings:
        """For a caller that is a process of its own already."""
        findings, stage = Findings(), Stage("starting")
        memory.release_freed_weights_of(self.original)
        try:
            for stage in _stages(self, findings):
                progress(findings, stage)
        except Exception as error:  # onnxruntime's errors share no narrower base
            findings.note_error(stage, error)
        return findings

    def run_apart(self, progress: Progress) -> Findings:
        """In a second process. What was found before a crash, or before the memory ran out, stands."""
        findings, stage = Findings(), Stage("starting")

        def receive(report: tuple[Findings, Stage]) -> None:
            nonlocal findings, stage
            findings, stage = report
            progress(findings, stage)

        try:
            run_apart(partial(_report, self), receive)
        except Died as death:
            findings.note_failure(stage, death.described(stage.doing), is_fault=death.is_crash and bool(stage.fault))
        return findings


def _report(trial: Trial, send: Callable[[tuple[Findings, Stage]], object]) -> None:
    findings = trial.run_here(lambda findings, stage: send((findings, stage)))
    send((findings, Stage("finishing", "finished")))


def _stages(trial: Trial, findings: Findings) -> Iterator[Stage]:
    baseline, answers = Baseline(trial.original), None
    if not trial.only_load:
        yield Stage("running the original")
        try:
            answers, feeds = baseline.answers(trial.given, trial.dims)
        except NoBaseline as reason:
            findings.no_baseline, findings.verification = reason, Verification("not-verified", str(reason))
    if answers is None:
        if trial.converted is not None:
            yield from verifier.loading(baseline, (yield from _ways(trial, trial.converted)), findings)
        return
    findings.input_shapes = {name: list(each.shape) for name, each in feeds.items() if isinstance(each, np.ndarray)}
    findings.generated_inputs = {
        name: each for name, each in findings.input_shapes.items() if name not in trial.given[0]
    }
    if trial.converted is None:
        findings.verification = UNCHANGED
    else:
        ways = yield from _ways(trial, trial.converted)
        yield from verifier.Verifier(baseline, ways, trial.rewrites, findings).stages(answers, trial.given[0])
    del answers  # the timing needs the memory
    if trial.timing_seconds is not None and not findings.differs:
        yield from _timing(trial, trial.timing_seconds, feeds, findings)


def _ways(trial: Trial, model: StoredModel) -> Generator[Stage, None, list[Way]]:
    ways = [Way(f"{trial.name} with the library", model, kernels=True)]
    if not trial.needs_library:
        ways.append(Way(f"{trial.name} without the library", model, kernels=False))
    if _has_ascend_nodes(model):
        from ascend_onnx.converters.lower import lower_stored  # slow to import

        yield Stage(f"lowering {trial.name}", fault=f"{trial.name} cannot be lowered")
        try:
            ways.append(Way("the lowered model", lower_stored(model), kernels=False))
        except InputError:
            if not trial.needs_library:  # otherwise its opset may well lack the standard operators
                raise
    return ways


def _timing(trial: Trial, seconds: float, feeds: Feeds, findings: Findings) -> Iterator[Stage]:
    models = {ORIGINAL: trial.original, WITH_LIBRARY: trial.converted, **trial.rivals}
    models[WITHOUT_LIBRARY] = None if trial.needs_library else trial.converted
    stock = {WITHOUT_LIBRARY} if _has_ascend_nodes(trial.original) else {WITHOUT_LIBRARY, ORIGINAL}
    openers = {
        way: partial(open_session, model, kernels=way not in stock, optimize=True, threads=trial.threads)
        for way, model in models.items()
        if model is not None
    }
    race = timing.Race(openers, feeds, seconds, one_at_a_time=memory.is_heavy(trial.original))
    for way in race.steps():
        yield Stage("timing", "timed", detail=f"{way}, stretch {len(race.times[way]) + 1}")
    findings.times = race.times
    if trial.profiled:
        yield Stage("profiling the original", "profiled")
        findings.before = breakdown.measure(trial.original, feeds, trial.threads)
    if trial.profiled and trial.converted is not None:
        yield Stage("profiling the converted model", "profiled")
        findings.after = breakdown.measure(trial.converted, feeds, trial.threads)
