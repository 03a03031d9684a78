"""Verifies, times and profiles a converted model beside its original, in a process of its own."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from ascend_onnx.graph.errors import brief
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime import breakdown, memory, timing
from ascend_onnx.graph.runtime.child_process import Died, run_apart
from ascend_onnx.graph.runtime.gain import Gain
from ascend_onnx.graph.runtime.session import Feeds, open_session
from ascend_onnx.graph.verify import optimised
from ascend_onnx.graph.verify.baseline import Baseline, NoBaseline, Verification
from ascend_onnx.graph.verify.enlarge import enlarged

ORIGINAL, WITH_LIBRARY, WITHOUT_LIBRARY, REORDERED = "original", "with library", "without library", "reordered"
UNCHANGED = Verification("same", "nothing was rewritten, so the result is the original")

_TIMING_SECONDS = 3.0


@dataclass
class Findings:
    verification: Verification = UNCHANGED
    optimised: Verification | None = None  # the comparison under onnxruntime's default optimisations
    generated_inputs: dict[str, list[int]] = field(default_factory=dict)
    no_baseline: NoBaseline | None = None
    times: dict[str, timing.Stretches] = field(default_factory=dict)
    before: breakdown.Breakdown | None = None
    after: breakdown.Breakdown | None = None
    notes: list[str] = field(default_factory=list)

    def gain(self, way: str) -> Gain | None:
        return Gain.of(self.times[ORIGINAL], self.times[way]) if way in self.times else None


class _Step(NamedTuple):
    """What comes next. If it fails, the user goes without what is `at_stake`."""

    doing: str
    at_stake: str
    judges_conversion: bool = False


@dataclass(frozen=True)
class Trial:
    """`converted` is None if nothing was rewritten. `reordered` is one more model to time."""

    original: StoredModel
    converted: StoredModel | None
    reordered: StoredModel | None
    needs_library: bool
    given: Feeds
    dims: Mapping[str, int]
    threads: int
    timed: bool
    profiled: bool

    def run(self, progress: Callable[[str], object] = lambda doing: None) -> Findings:
        """What was found before a crash, or before the memory ran out, stands."""
        if self.converted is None and not self.profiled:
            return Findings()
        findings, step = Findings(), _Step("starting", "verified")

        def receive(report: tuple[Findings, _Step]) -> None:
            nonlocal findings, step
            findings, step = report
            progress(step.doing)

        try:
            run_apart(partial(_reports, self), receive)
        except Died as death:
            _note_failure(findings, step, death.described(step.doing), is_crash=death.is_crash)
        return findings if self.converted else replace(findings, verification=UNCHANGED)


def _note_failure(findings: Findings, step: _Step, cause: str, *, is_crash: bool = False) -> None:
    if step.judges_conversion and is_crash:
        findings.verification = Verification("different", f"{cause}, though the original runs")
    elif step.at_stake == "verified":
        findings.verification = Verification("not-verified", cause)
    else:
        findings.notes.append(f"not {step.at_stake}: {cause}")


def _reports(trial: Trial) -> Iterator[tuple[Findings, _Step]]:
    findings, step = Findings(), _Step("starting", "verified")
    memory.release_freed_weights_of(trial.original)
    try:
        for step in _Procedure(trial, findings).steps():
            yield findings, step
    except Exception as error:  # onnxruntime's errors share no narrower base
        _note_failure(findings, step, f"an error while {step.doing}: {brief(error)}")
    yield findings, step


class _Procedure:
    """Fills in the findings, and yields before each step."""

    def __init__(self, trial: Trial, findings: Findings) -> None:
        self._trial, self._findings = trial, findings

    def steps(self) -> Iterator[_Step]:
        trial, findings = self._trial, self._findings
        yield _Step("running the original", "verified" if trial.converted else "profiled")
        baseline = None
        try:
            baseline = Baseline.of(trial.original, trial.given, trial.dims)
            feeds = baseline.feeds
        except NoBaseline as reason:
            findings.verification = Verification("not-verified", str(reason))
            if reason.feeds is None:
                findings.no_baseline = reason
                findings.notes += [] if trial.converted else [f"not profiled: {reason}"]
                return
            feeds = reason.feeds
        self._record(feeds)
        if baseline is not None:
            yield from self._verify(baseline, "verified")
        if trial.timed and findings.verification.status != "different":
            yield _Step("choosing inputs to time on", "timed")
            if (larger := enlarged(trial.original, feeds, trial.given, trial.dims)) is not feeds:
                self._record(feeds := larger)
                with suppress(NoBaseline):  # the verdict on the smaller inputs stands
                    yield from self._verify(Baseline.of(trial.original, feeds, {}), "timed")
        if findings.verification.status == "different":
            return
        if trial.converted is not None and findings.verification.agrees:
            yield from self._compare_optimised(trial.converted, feeds)
        if trial.timed:
            yield from self._time(feeds)

    def _record(self, feeds: Feeds) -> None:
        generated = {name: list(array.shape) for name, array in feeds.items() if name not in self._trial.given}
        self._findings.generated_inputs = generated

    def _verify(self, baseline: Baseline, at_stake: str) -> Iterator[_Step]:
        """The worst verdict counts. On the inputs for the timing, only a verdict does."""
        trial, findings = self._trial, self._findings
        if trial.converted is None:
            return
        for kernels in (True,) if trial.needs_library else (True, False):
            subject = "the converted model" + ("" if kernels else " without the library")
            yield _Step(f"running {subject}", at_stake, judges_conversion=True)
            verdict = baseline.check(trial.converted, kernels=kernels, subject=subject)
            if verdict.status == "not-verified" and at_stake != "verified":
                continue
            if findings.verification is UNCHANGED or _severity(verdict) > _severity(findings.verification):
                findings.verification = verdict
            if verdict.status == "different":
                return

    def _compare_optimised(self, converted: StoredModel, feeds: Feeds) -> Iterator[_Step]:
        at_stake = "timed" if self._trial.timed else "compared with optimisations"
        yield _Step("running the original with onnxruntime's optimisations", at_stake)
        baseline = Baseline(feeds, optimised.optimised_outputs(self._trial.original, feeds))
        yield _Step(
            "running the converted model with onnxruntime's optimisations, which the original survives", at_stake
        )
        self._findings.optimised = optimised.compare(baseline, optimised.optimised_outputs(converted, feeds))

    def _time(self, feeds: Feeds) -> Iterator[_Step]:
        trial, findings = self._trial, self._findings
        ways = {ORIGINAL: trial.original, WITH_LIBRARY: trial.converted, REORDERED: trial.reordered}
        ways[WITHOUT_LIBRARY] = None if trial.needs_library else trial.converted
        openers = {
            way: partial(open_session, model, kernels=way != WITHOUT_LIBRARY, optimize=True, threads=trial.threads)
            for way, model in ways.items()
            if model is not None
        }
        yield _Step("timing", "timed")
        seconds = _TIMING_SECONDS if len(openers) > 1 else _TIMING_SECONDS / 6
        findings.times = timing.race(openers, feeds, seconds, one_at_a_time=memory.is_heavy(trial.original))
        if trial.profiled:
            yield _Step("profiling the original", "profiled")
            findings.before = breakdown.measure(trial.original, feeds, trial.threads)
        if trial.profiled and trial.converted is not None:
            yield _Step("profiling the converted model", "profiled")
            findings.after = breakdown.measure(trial.converted, feeds, trial.threads)


def _severity(verdict: Verification) -> tuple[int, float]:
    return ("same", "close", "not-verified", "different").index(verdict.status), verdict.error or 0.0
