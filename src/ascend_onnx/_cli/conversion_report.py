"""Gathers what the convert command reports: rewrites, verification, times and the profile."""

from dataclasses import asdict, dataclass, field
from typing import Any

from ascend_onnx._cli.inputs import verdict_with_advice
from ascend_onnx.converters.convert import Conversion, Rewrite, Skipped, stored_result
from ascend_onnx.converters.keep import kept_in
from ascend_onnx.converters.profile import Profile, profile_from
from ascend_onnx.converters.trial import UNCHANGED
from ascend_onnx.graph import walk
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime.gain import Gain
from ascend_onnx.graph.verify.findings import ORIGINAL, WITH_LIBRARY, WITHOUT_LIBRARY, Findings
from ascend_onnx.graph.verify.verdict import Verification
from ascend_onnx.ops.domain.definition import DOMAIN

FORMAT = 1

_TELLING_SECONDS = 1e-3  # in a shorter run, much of the time is the same whatever the inputs


@dataclass(frozen=True)
class Times:
    """Shortest runs, in seconds."""

    threads: int
    original: float
    with_library: float
    without_library: float | None
    speedup: float
    gain: Gain
    gain_without_library: Gain | None


@dataclass
class Report:
    input: str
    changed: bool
    needs_library: bool
    nodes_before: int
    nodes_after: int
    rewrites: list[Rewrite]
    skipped: list[Skipped]
    reordered: list[Rewrite]
    reorderable: list[Rewrite]
    kept: list[str]  # the indices by which the result's outputs are narrowed
    is_standard: bool  # the result has no `ascend` node
    output: str | None = None  # None: nothing was written
    files: list[str] = field(default_factory=list)  # all that were written
    verification: Verification = field(default_factory=lambda: Verification("not-verified", "you passed --no-verify"))
    optimised: Verification | None = None  # the comparison under onnxruntime's default optimisations
    generated_inputs: dict[str, list[int]] = field(default_factory=dict)
    timing: Times | None = None
    profile: Profile | None = None
    notes: list[str] = field(default_factory=list)


def describe(name: str, original: StoredModel, result: Conversion) -> Report:
    before, after = (sum(1 for _ in walk.own_nodes(each.proto)) for each in (original, stored_result(result)))
    proto = stored_result(result).proto
    is_standard = all(node.domain != DOMAIN for node in walk.nodes(proto))
    lists = (result.rewrites, result.skipped, result.reordered, result.reorderable)
    return Report(name, result.changed, result.needs_library, before, after, *lists, kept_in(proto), is_standard)


def _times(findings: Findings, threads: int) -> Times | None:
    if (gain := findings.gain(WITH_LIBRARY)) is None:
        return None
    best = {way: min(stretches) for way, stretches in findings.times.items()}
    times = (best[ORIGINAL], best[WITH_LIBRARY], best.get(WITHOUT_LIBRARY))
    return Times(threads, *times, gain.speedup, gain, findings.gain(WITHOUT_LIBRARY))


def add_findings(report: Report, findings: Findings, original: StoredModel, result: Conversion, threads: int) -> None:
    report.verification, report.optimised = verdict_with_advice(findings), findings.optimised
    report.generated_inputs, report.notes = findings.generated_inputs, findings.notes
    report.timing, report.profile = _times(findings, threads), profile_from(findings, original, result)
    if not report.changed and not report.verification.agrees:  # only the profile depended on a run
        report.notes.append(f"not profiled: {report.verification.reason}")
        report.verification = UNCHANGED
    if report.generated_inputs and findings.times and min(findings.times[ORIGINAL]) < _TELLING_SECONDS:
        report.notes.append("the original takes under 1 ms on these inputs; if real ones are larger, use --inputs")


def as_json(report: Report) -> dict[str, Any]:
    content = {"format": FORMAT, **asdict(report)}
    content["skipped"] = [
        {"node": each.node, "op_type": each.op_type, "reason": each.reason} for each in report.skipped
    ]
    if report.profile is not None:
        for repeated in ("gain", "verification", "generated_inputs"):
            del content["profile"][repeated]
    return content
