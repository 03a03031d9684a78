"""The one verification. Each way of running a model is held against the original, whole and region by region.

All runs are on one thread. With onnxruntime's optimisations off, the bits must be the same. With its default
optimisations, which may fuse two models differently, floats may differ by rounding.
"""

from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import replace

from ascend_onnx.graph.errors import is_out_of_memory
from ascend_onnx.graph.runtime.session import Feeds, outputs_of
from ascend_onnx.graph.verify import region_check, reordering
from ascend_onnx.graph.verify.baseline import Answer, Baseline, Unloadable
from ascend_onnx.graph.verify.compare import are_mostly_blank
from ascend_onnx.graph.verify.coverage import Coverage, rewrites_in
from ascend_onnx.graph.verify.findings import Findings, Stage
from ascend_onnx.graph.verify.region_check import Comparison
from ascend_onnx.graph.verify.regions import Site, find_regions
from ascend_onnx.graph.verify.variations import Variations
from ascend_onnx.graph.verify.verdict import Verification, judge, worst
from ascend_onnx.graph.verify.ways import Way, with_settings

_MOST_ATTEMPTS_AT_NAMES = 8
_OPTIMISING_THE_ORIGINAL = Stage(f"running {with_settings('the original', True)}", "compared with optimisations")


def _outcome(verdict: Verification) -> str:
    return "gives the original's bits" if verdict.status == "same" else f"is close to the original: {verdict.reason}"


def loading(baseline: Baseline, ways: Sequence[Way], findings: Findings) -> Iterator[Stage]:
    """The least that is asked of a result that cannot be verified."""
    for way in ways:
        yield from way.opening(optimize=False)
    findings.loads = True
    if not isinstance(findings.no_baseline, Unloadable):
        yield _OPTIMISING_THE_ORIGINAL
        baseline.open(optimize=True)
    for way in ways:
        yield from way.opening(optimize=True)


class Verifier:
    """Fills in the findings, and yields before each stage. An error passes through, and belongs to the last stage."""

    def __init__(
        self, baseline: Baseline, ways: Sequence[Way], rewrites: Collection[str] | None, findings: Findings
    ) -> None:
        """`rewrites` are the nodes at which `convert` rewrote the original, or None for a model from elsewhere."""
        self._baseline, self._ways, self._findings = baseline, ways, findings
        self._is_conversion, self._rewrites = rewrites is not None, rewrites or ()
        self._models = list({id(way.model): way.model for way in ways}.values())
        marks = {reordering.mark_of(model.proto) for model in self._models}
        self._reordered = not marks <= {"", reordering.mark_of(baseline.model.proto)}

    def stages(self, answers: Sequence[Answer], given: Feeds) -> Iterator[Stage]:
        """`given` are those inputs of the first answer that were not generated."""
        findings, original = self._findings, self._baseline.model
        yield Stage("watching the original's changed regions")
        # What a conversion compares its inputs with, its original does too.
        comparers = [original] if self._is_conversion else [original, self._models[0]]
        self._feeds, self._variations = [each.feeds for each in answers], Variations(comparers, given, answers[0].feeds)
        self._coverage = self._watch(ignored=())
        answers = [*answers, *self._baseline.answers_where_it_runs(self._coverage.added_feeds)]

        exact = yield from self._compare(answers, optimize=False)
        if findings.differs:
            return
        findings.verification = self._concluded(exact, answers)

        yield _OPTIMISING_THE_ORIGINAL
        findings.optimised = yield from self._compare(self._baseline.optimised(answers), optimize=True)
        if findings.optimised.status == "same":
            findings.checks.append("the two give the same bits with onnxruntime's default optimisations")

    def _watch(self, ignored: Collection[str]) -> Coverage:
        main = find_regions(self._baseline.model, self._models, self._feeds[0].keys(), ignored)
        return Coverage(main, self._baseline.open_part, self._feeds, self._variations)

    def _compare(self, answers: Sequence[Answer], optimize: bool) -> Generator[Stage, None, Verification]:
        """The worst verdict. A difference goes into the findings at once."""
        whole = yield from self._compare_outputs(answers, optimize)
        if self._findings.differs and not self._is_conversion:
            return whole
        # Where a conversion's outputs differ, its regions tell which rewrite is at fault.
        regions = yield from self._compare_regions(optimize)
        return self._findings.verification if self._findings.differs else worst([whole, regions])

    def _note_difference(self, verdict: Verification, run: str) -> None:
        if not self._findings.differs:
            self._findings.verification = replace(verdict, reason=f"in {run}, {verdict.reason}")
            self._findings.differing_run = run

    def _compare_outputs(self, answers: Sequence[Answer], optimize: bool) -> Generator[Stage, None, Verification]:
        verdicts = []
        for way in self._ways:
            verdicts.append(verdict := (yield from self._compare_way(way, answers, optimize)))
            if verdict.status == "different":
                self._note_difference(verdict, with_settings(way.name, optimize))
                return verdict
            if not optimize:
                is_compared = any(each.steady for each in answers)
                self._findings.checks.append(f"{way.name} {_outcome(verdict) if is_compared else 'runs'}")
        self._findings.loads = True
        return worst(verdicts)

    def _compare_way(self, way: Way, answers: Sequence[Answer], optimize: bool) -> Generator[Stage, None, Verification]:
        session = yield from way.opening(optimize)
        verdicts = []
        for answer in answers:
            outputs = outputs_of(session, answer.feeds)
            if list(outputs) != list(answer.outputs):
                return Verification("different", f"the outputs are {list(outputs)}, not {list(answer.outputs)}")
            if answer.steady:
                verdicts.append(judge(answer.outputs, outputs, reordered=self._reordered, optimised=optimize))
        return worst(verdicts)

    def _compare_regions(self, optimize: bool) -> Generator[Stage, None, Verification]:
        """Two models from elsewhere may use one name for different values. Their regions then grow past that name."""
        ignored: set[str] = set()
        for _ in range(_MOST_ATTEMPTS_AT_NAMES):
            found: list[Comparison] = []
            for site in list(self._coverage.samples):
                found += yield from self._compare_site(site, optimize)
            failed = [each for each in found if each.verdict.status == "different"]
            if certain := [each for each in failed if self._is_conversion or each.region.is_ours]:
                return self._blamed(certain, optimize)
            if not failed or optimize:
                return worst(each.verdict for each in found if each.verdict.agrees)
            names = {each.region.result for each in failed}
            # No region grows past an output, so a name may come up again.
            if names <= ignored or not all(each.is_of_unrelated_values for each in failed):
                break
            ignored |= names
            yield Stage("watching the original's changed regions")
            self._coverage = self._watch(ignored)
        hidden = f"the models differ inside, at the value {failed[0].region.result!r}, and their outputs do not show it"
        return Verification("not-verified", hidden)

    def _compare_site(self, site: Site, optimize: bool) -> Generator[Stage, None, list[Comparison]]:
        samples, found = self._coverage.samples[site], []
        yield _OPTIMISING_THE_ORIGINAL if optimize else Stage("running the original's changed regions")
        if not (expected := region_check.expected_results(self._baseline, site, samples, optimize)):
            self._coverage.exercised -= set() if optimize else set(site.regions)
            return []
        for way in self._ways:
            try:
                found += yield from region_check.comparing(
                    site, way, samples, expected, reordered=self._reordered, optimize=optimize
                )
            except Exception as error:  # onnxruntime's errors share no narrower base
                if self._is_conversion or is_out_of_memory(error):
                    raise
                # The whole model runs, so these names do not mean the same in both.
                unfit = Verification("different")
                return [Comparison(replace(region, is_ours=False), way, unfit) for region in site.regions]
        return found

    def _blamed(self, failed: Sequence[Comparison], optimize: bool) -> Verification:
        first = failed[0]
        (place, *_) = rewrites_in([first.region], self._rewrites)
        self._note_difference(first.verdict, with_settings(f"the region at {place!r} of {first.way.name}", optimize))
        at_fault = rewrites_in(region_check.first_causes(failed), self._rewrites)
        self._findings.verification = replace(self._findings.verification, at_fault=at_fault)
        return self._findings.verification

    def _concluded(self, verdict: Verification, answers: Sequence[Answer]) -> Verification:
        """An agreement counts only if the inputs could have shown a difference."""
        coverage, steady = self._coverage, [each for each in answers if each.steady]
        verdict = replace(verdict, unexercised=coverage.unexercised(self._rewrites))
        if not verdict.agrees:
            return verdict
        if coverage.exercised:
            self._findings.checks.append(f"each changed region {_outcome(verdict)}, on the values that reach it")
            is_random = not steady and verdict.status == "same"
            return (
                replace(verdict, reason="the original is random, so it was compared region by region")
                if is_random
                else verdict
            )
        if coverage.regions:
            doubt = "these inputs exercise none of the regions in which the models differ: pass real inputs"
        elif not steady:
            doubt = "the original is random: it differs from itself between runs"
        elif all(are_mostly_blank(each.outputs) for each in steady):
            doubt = (
                "the original's outputs are mostly NaN or empty on these inputs, which proves nothing: pass real inputs"
            )
        else:
            return verdict
        return Verification("not-verified", doubt, unexercised=verdict.unexercised)
