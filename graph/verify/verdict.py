"""What a verification concludes, and the verdict on one pair of answers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ascend_onnx.graph.verify import reordering
from ascend_onnx.graph.verify.compare import Difference, differences
from ascend_onnx.graph.wording import counted, some_of

Status = Literal["same", "close", "not-verified", "different"]
_FROM_BEST_TO_WORST: tuple[Status, ...] = ("same", "close", "not-verified", "different")


@dataclass(frozen=True)
class Verification:
    """`reason` says what differs, or what could not be checked. `differences` has each output's first difference.

    `error` and `tolerance` belong to `close`, and are shares of an output's largest magnitude.
    `unexercised` names the rewrites that the inputs told nothing about.
    `at_fault` names the nodes whose rewrites make the difference.
    """

    status: Status
    reason: str = ""
    differences: list[Difference] = field(default_factory=list)
    error: float | None = None
    tolerance: float | None = None
    unexercised: list[str] = field(default_factory=list)
    at_fault: list[str] = field(default_factory=list)

    @property
    def agrees(self) -> bool:
        return self.status in ("same", "close")


SAME = Verification("same")


def worst(verdicts: Iterable[Verification]) -> Verification:
    def severity(verdict: Verification) -> tuple[int, float]:
        return _FROM_BEST_TO_WORST.index(verdict.status), verdict.error or 0.0

    return max(verdicts, key=severity, default=SAME)


def judge(expected: Mapping[str, Any], actual: Mapping[str, Any], *, reordered: bool, optimised: bool) -> Verification:
    """Floats may differ by rounding where sums were `reordered`, or where onnxruntime has `optimised` both models."""
    if not reordered:
        if not (found := differences(expected, actual)):
            return SAME
        if not optimised:
            return Verification("different", "; ".join(map(str, found)), found)
    if found := reordering.differences(expected, actual):
        cause = "reordered sums do" if reordered else "rounding does"
        return Verification("different", f"{'; '.join(map(str, found))}, which {cause} not explain", found)
    error, tolerance = reordering.largest_error(expected, actual)
    reason = f"the largest error is {error:.2g} of an output's largest value, and the tolerance {tolerance:g}"
    return Verification("close", reason, error=error, tolerance=tolerance)


def caveats(verdict: Verification, optimised: Verification | None) -> list[str]:
    """What a user must be told beside an agreement. One who has reordered sums knows about the last bits."""
    found = []
    if verdict.agrees and verdict.unexercised:
        found.append(
            f"these inputs did not exercise {counted(len(verdict.unexercised), 'rewrite')}, "
            f"at {some_of(verdict.unexercised)}; real ones may"
        )
    if verdict.status == "same" and optimised is not None and optimised.status == "close":
        last_bits = f"the last bits differ, by up to {optimised.error:.2g} of an output's largest value"
        difference = last_bits if optimised.error else "the signs of some zeros differ"
        found.append(f"with onnxruntime's default optimisations, {difference}")
    return found
