"""Answers whether converting helps a model, and if not, what takes its time."""

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from ascend_onnx.converters.convert import Conversion, as_names, stored_result
from ascend_onnx.converters.examination import TIMING_SECONDS, Examination, Request
from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.io import signature
from ascend_onnx.graph.io.files import ModelLike, PathLike, StoredModel
from ascend_onnx.graph.io.lazy_weights import load_lazily
from ascend_onnx.graph.runtime.breakdown import Cost
from ascend_onnx.graph.runtime.gain import Gain
from ascend_onnx.graph.verify.baseline import NoInputs
from ascend_onnx.graph.verify.findings import KEPT, ORIGINAL, REORDERED, WITH_LIBRARY, Findings
from ascend_onnx.graph.verify.verdict import Verification
from ascend_onnx.graph.wording import duration, visible

_ROWS_SHOWN = 5
_NAMED_SHARE = 0.15  # besides the costliest operator type, the summary names the second if it takes this much
# A saving that passes the time of the replaced nodes by this share of the run, and of itself, has another cause.
_UNEXPLAINED_SHARE, _UNEXPLAINED_PART = 0.03, 1 / 3


@dataclass(frozen=True)
class Profile:
    """The result of `profile`. Times are in seconds, and shares are of the run time, from 0 to 1."""

    summary: str
    before: list[Cost]
    after: list[Cost]  # empty if nothing was rewritten
    gain: Gain | None
    gain_with_reordered_sums: Gain | None  # if `reorder_sums` would rewrite more
    rewritten: float  # the share of the original's nodes that are replaced
    left_alone: float  # and of its indexing nodes that stay
    nodes: dict[str, float]  # and of each of those
    verification: Verification
    generated_inputs: dict[str, list[int]]
    suggested_keep: str | None  # an index for `keep`, where an output has a row for each token
    gain_with_keep: Gain | None

    def table(self) -> list[str]:
        """The costliest operator types, before and after, side by side."""
        columns = [_column(title, costs) for title, costs in (("before", self.before), ("after", self.after)) if costs]
        blank = " " * len(columns[0][0]) if columns else ""
        return [f"  {'     '.join(row)}".rstrip() for row in zip_longest(*columns, fillvalue=blank)]

    def __str__(self) -> str:
        return "\n".join([*self.table(), self.summary])


def _column(title: str, costs: list[Cost]) -> list[str]:
    shown = [each for each in costs[:_ROWS_SHOWN] if each.share >= 0.005]
    rows = [
        (f"{each.nodes:,} x {visible(each.op_type)}", duration(each.seconds), f"{each.share:.0%}") for each in shown
    ]
    width = max([len(title), *(len(row[0]) for row in rows)])
    return [f"{name:<{width}}{time:>10}{share:>5}" for name, time, share in [(title, "", ""), *rows]]


def _costliest(costs: list[Cost], of_what: str) -> str:
    if not costs:
        return ""
    first, *others = costs
    second = "".join(f", and {each.op_type} {each.share:.0%}" for each in others[:1] if each.share >= _NAMED_SHARE)
    return f" {first.op_type} takes {first.share:.0%} of {of_what}{second}."


def _lost_fusions(before: list[Cost], after: list[Cost], own_types: Collection[str]) -> list[str]:
    """The operators that only onnxruntime's optimiser writes, and that it now writes fewer of."""
    left = {each.op_type: each.nodes for each in after}
    lost = {each.op_type: each.nodes - left.get(each.op_type, 0) for each in before if each.op_type not in own_types}
    return [f"{count:,} x {op_type}" for op_type, count in lost.items() if count > 0]


def _other_cause(gain: Gain, rewritten: float, lost_fusions: Sequence[str]) -> str:
    """A rewrite cannot save more than the time of the nodes that it replaces."""
    saved = 1 - 1 / gain.speedup
    if saved - rewritten < max(_UNEXPLAINED_SHARE, _UNEXPLAINED_PART * saved):
        return ""
    cause = "noise, or other nodes running quicker"
    if lost_fusions:
        cause = f"onnxruntime no longer fusing {' and '.join(lost_fusions[:2])}"
    return f" The nodes that convert replaces took only {rewritten:.0%}: the rest of that gain is {cause}."


def _summary(
    gain: Gain | None,
    reordered: Gain | None,
    before: list[Cost],
    after: list[Cost],
    rewritten: float,
    lost_fusions: Sequence[str] = (),
) -> str:
    if gain is None:
        line = "Nothing to rewrite." + _costliest(before, "the time")
    elif gain.verdict in ("faster", "slower"):
        line = f"Converting makes it {gain}." + _other_cause(gain, rewritten, lost_fusions)
        line += _costliest(after, "what remains")
    else:
        line = f"No gain shows: the nodes that convert replaces take {rewritten:.0%}." + _costliest(before, "the time")
    if reordered is not None and reordered.verdict == "faster" and (gain is None or reordered.low > gain.high):
        line += f" With reordered sums it is {reordered}."
    return line


def _op_types(model: StoredModel) -> dict[str, str]:
    return {walk.label(node): node.op_type for node in walk.own_nodes(model.proto)}


def profile_from(findings: Findings, original: StoredModel, result: Conversion) -> Profile | None:
    if findings.before is None:
        return None
    remaining = _op_types(stored_result(result))
    own = _op_types(original)
    gone = {name for name, op_type in own.items() if remaining.get(name) != op_type}
    left = {each.node for each in result.skipped}
    nodes = {name: share for name, share in findings.before.by_node().items() if name in gone or name in left}
    rewritten = findings.before.share_of(gone)
    left_alone = findings.before.share_of(gone | left) - rewritten
    before = findings.before.costs(min(findings.times[ORIGINAL]))
    after = findings.after.costs(min(findings.times[WITH_LIBRARY])) if findings.after else []
    gain, reordered = findings.gain(WITH_LIBRARY), findings.gain(REORDERED)
    summary = _summary(gain, reordered, before, after, rewritten, _lost_fusions(before, after, set(own.values())))
    keep, kept = findings.suggested_keep, findings.gain(KEPT)
    if keep is not None and kept is not None:
        summary += f" If you read only one token, --keep {shlex.quote(keep)} makes it {kept}."
    verification, shapes = findings.verification, findings.generated_inputs
    return Profile(
        summary, before, after, gain, reordered, rewritten, left_alone, nodes, verification, shapes, keep, kept
    )


def timing_seconds_for(result: Conversion) -> float:
    """A model that has no rival needs less."""
    return TIMING_SECONDS if result.changed else TIMING_SECONDS / 6


def profile(
    model: ModelLike,
    feeds: Mapping[str, Any] | None = None,
    *,
    dims: Mapping[str, int] | None = None,
    threads: int = 1,
    ops: Iterable[str] | None = None,
    exclude_nodes: Iterable[str] = (),
    require_library: bool = False,
    reorder_sums: bool = False,
    keep: Iterable[str] = (),
    standard_only: bool = False,
    base_dir: PathLike | None = None,
) -> Profile:
    """Converts a model, verifies the result, and times and profiles both. Prints and writes nothing.

    Inputs that `feeds` lacks are generated, with the sizes in `dims`. The other options are those of `convert`.
    Raises ValueError if there are no inputs on which the model runs, and RuntimeError if the results differ or
    onnxruntime fails otherwise.
    """
    if not isinstance(threads, int) or threads < 1:
        raise InputError(f"threads must be a whole number from 1 up, not {threads!r}")
    original = load_lazily(model, base_dir)
    given, sizes = signature.fit(original.proto, feeds or {}), dict(dims or {})
    signature.check_dimensions(original.proto, sizes)
    wanted = None if ops is None else as_names(ops)
    request = Request(
        original, wanted, as_names(exclude_nodes), require_library, reorder_sums, as_names(keep), standard_only
    )
    result = request.convert()
    examination = Examination(request, [given], sizes)
    findings = examination.findings(result, timing_seconds=timing_seconds_for(result), threads=threads, profiled=True)
    if (found := profile_from(findings, original, result)) is not None and (found.after or not findings.notes):
        return found
    reason = "; ".join(findings.notes) or findings.verification.reason
    if isinstance(findings.no_baseline, NoInputs):
        raise InputError(f"{reason}. Pass real inputs as `feeds`.")
    raise RuntimeError(reason)
