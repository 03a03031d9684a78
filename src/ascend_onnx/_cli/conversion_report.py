"""Gathers what the convert command reports: rewrites, verification, times and the profile."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from ascend_onnx._cli.inputs import generated_shapes
from ascend_onnx.converters.convert import Conversion, Rewrite, stored_result
from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import brief
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime import timing
from ascend_onnx.graph.runtime.session import Feeds, open_session
from ascend_onnx.graph.verify.baseline import Baseline, NoBaseline, Verification

FORMAT = 1


@dataclass(frozen=True)
class LeftAlone:
    node: str
    op_type: str
    reason: str


@dataclass(frozen=True)
class Times:
    """Shortest runs, in seconds."""

    threads: int
    original: float
    with_library: float
    without_library: float | None

    @property
    def speedup(self) -> float:
        return self.original / self.with_library


@dataclass(frozen=True)
class Profile:
    """Shares of the original's run time, from 0 to 1."""

    rewritten: float
    left_alone: float
    nodes: dict[str, float]


@dataclass
class Report:
    input: str
    changed: bool
    needs_library: bool
    nodes_before: int
    nodes_after: int
    rewrites: list[Rewrite]
    skipped: list[LeftAlone]
    reordered: list[Rewrite]
    reorderable: list[Rewrite]
    output: str | None = None  # None: nothing was written
    files: list[str] = field(default_factory=list)  # all that were written
    verification: Verification = field(default_factory=lambda: Verification("not-verified", "you passed --no-verify"))
    generated_inputs: dict[str, list[int]] = field(default_factory=dict)
    timing: Times | None = None
    profile: Profile | None = None
    notes: list[str] = field(default_factory=list)


def _op_types(model: StoredModel) -> dict[str, str]:
    return {walk.label(node): node.op_type for node in walk.own_nodes(model.proto)}


def describe(name: str, original: StoredModel, result: Conversion) -> Report:
    op_types = _op_types(original)
    skipped = [LeftAlone(node, op_types.get(node, ""), reason) for node, reason in result.skipped]
    before, after = (sum(1 for _ in walk.own_nodes(each.proto)) for each in (original, stored_result(result)))
    return Report(
        name,
        result.changed,
        result.needs_library,
        before,
        after,
        result.rewrites,
        skipped,
        result.reordered,
        result.reorderable,
    )


def _times(report: Report, original: StoredModel, converted: StoredModel, feeds: Feeds, threads: int) -> Times:
    ways = {"original": (original, True), "with": (converted, True)}
    if not report.needs_library:
        ways["without"] = (converted, False)
    sessions = {
        name: open_session(model, kernels=kernels, optimize=True, threads=threads)
        for name, (model, kernels) in ways.items()
    }
    best = timing.best_times(sessions, feeds)
    return Times(threads, best["original"], best["with"], best.get("without"))


def _profile(report: Report, original: StoredModel, converted: StoredModel, feeds: Feeds, threads: int) -> Profile:
    shares = timing.time_shares(original, feeds, threads)
    after = _op_types(converted)
    gone = [name for name, op_type in _op_types(original).items() if after.get(name) != op_type]
    left = {each.node for each in report.skipped}
    rewritten, left_alone = (sum(shares.get(name, 0.0) for name in names) for names in (gone, left))
    return Profile(rewritten, left_alone, {name: shares[name] for name in (*gone, *sorted(left)) if name in shares})


def measure(
    report: Report,
    original: StoredModel,
    converted: StoredModel,
    given: Feeds,
    dims: Mapping[str, int],
    threads: int,
    *,
    profile: bool,
) -> None:
    """Verifies with the library and without, then times, and profiles if asked."""
    feeds: Feeds | None
    try:
        baseline = Baseline.of(original, given, dims)
    except NoBaseline as reason:
        report.verification, feeds = Verification("not-verified", str(reason)), reason.feeds
    else:
        report.verification, feeds = baseline.check(converted, kernels=True), baseline.feeds
        if report.verification.status != "different" and report.changed and not report.needs_library:
            without = baseline.check(converted, kernels=False, subject="the converted model without the library")
            if not without.agrees or (without.error or 0) > (report.verification.error or 0):
                report.verification = without
    if feeds is None:
        return
    report.generated_inputs = generated_shapes(feeds, given)
    if report.verification.status == "different":
        return
    try:
        if report.changed:
            report.timing = _times(report, original, converted, feeds, threads)
        if profile:
            report.profile = _profile(report, original, converted, feeds, threads)
    except Exception as error:  # onnxruntime's errors share no narrower base
        report.notes.append(f"could not {'profile' if report.timing or not report.changed else 'time'}: {brief(error)}")


def as_json(report: Report) -> dict[str, Any]:
    content = {"format": FORMAT, **asdict(report)}
    if report.timing is not None:
        content["timing"]["speedup"] = report.timing.speedup
    return content
