"""What a zoo run finds. These classes are the content of report.json."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from ascend_onnx.graph.runtime.gain import Gain

FORMAT = 1
Status = Literal["passed", "unchanged", "mismatch", "failed", "baseline-failed"]
STATUSES: tuple[Status, ...] = get_args(Status)
SHARED_TIMING = "timed while other models may have been running"


@dataclass(frozen=True)
class RewrittenNode:
    op: str
    node: str
    absorbed: list[str]


@dataclass(frozen=True)
class SkippedNode:
    node: str
    reason: str
    op_type: str = ""


@dataclass(frozen=True)
class FirstDifference:
    """`run` names the run that gave `actual`. `index` is None where the type, shape or length differs."""

    run: str
    output: str
    index: list[int] | None
    expected: str
    actual: str
    count: int


@dataclass(frozen=True)
class Timing:
    """Shortest runs on one thread, in seconds. `shared` says that other models may have been running."""

    original: float
    converted: float | None  # None: there was nothing to rewrite
    shared: bool
    gain: Gain | None = None


@dataclass
class ModelResult:
    name: str
    status: Status
    reason: str = ""
    source: str = ""
    rewrites: list[RewrittenNode] = field(default_factory=list)
    skipped: list[SkippedNode] = field(default_factory=list)
    difference: FirstDifference | None = None
    timing: Timing | None = None
    checks: list[str] = field(default_factory=list)  # those that passed
    input_shapes: dict[str, list[int]] = field(default_factory=dict)
    dims: dict[str, int] = field(default_factory=dict)  # the requested sizes that this model has a use for
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0
    resumed: bool = False
    # With reordered sums, as shares of an output's largest magnitude. None: the result was held to the same bits.
    largest_error: float | None = None
    tolerance: float | None = None
    unexercised: list[str] = field(default_factory=list)  # the rewrites that the inputs told nothing about
    at_fault: list[str] = field(default_factory=list)  # the nodes to exclude for a sound result
    onnxruntime: str = ""  # the release that ran it

    @property
    def has_passed(self) -> bool:
        return self.status in ("passed", "unchanged")

    def interrupt(self, cause: str) -> None:
        """Ends a check in the step that `status` is about. Once a model has its verdict, only the timing is lost."""
        if self.has_passed:
            self.reason = ""
            self.notes.append(f"not timed: {cause}")
        else:
            self.reason = cause

    @property
    def speedup(self) -> float | None:
        return self.timing.original / self.timing.converted if self.timing and self.timing.converted else None

    @property
    def gain(self) -> Gain | None:
        return None if self.timing is None else self.timing.gain

    @property
    def is_slower(self) -> bool:
        return self.gain is not None and self.gain.verdict == "slower"

    def as_json(self) -> dict[str, Any]:
        return {**asdict(self), "speedup": self.speedup}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "ModelResult":
        fields = {key: value for key, value in content.items() if key != "speedup"}
        fields["rewrites"] = [RewrittenNode(**each) for each in content["rewrites"]]
        fields["skipped"] = [SkippedNode(**each) for each in content["skipped"]]
        fields["difference"] = content["difference"] and FirstDifference(**content["difference"])
        if timing := content["timing"]:
            fields["timing"] = Timing(**timing | {"gain": Gain(**timing["gain"]) if timing.get("gain") else None})
        return cls(**fields)


@dataclass(frozen=True)
class ZooReport:
    """The result of `validate_zoo`. `pending` names the models that an interrupted run did not finish."""

    models: list[ModelResult]
    pending: list[str]
    versions: dict[str, str]
    strict: bool = False  # whether `baseline-failed` fails the run

    @property
    def counts(self) -> dict[Status, int]:
        found = Counter(model.status for model in self.models)
        return {status: found[status] for status in STATUSES}

    @property
    def ok(self) -> bool:
        """Every model was checked, and none is `mismatch` or `failed`, or in a strict run `baseline-failed`."""
        failures = {"mismatch", "failed", "baseline-failed"} if self.strict else {"mismatch", "failed"}
        return not self.pending and not any(model.status in failures for model in self.models)

    def as_json(self) -> dict[str, Any]:
        models = [model.as_json() for model in self.models]
        summary = {"versions": self.versions, "counts": self.counts, "pending": self.pending}
        return {"format": FORMAT, **summary, "models": models}


class Unfinished(Exception):
    """A model's check did not take place, for a cause that may pass. It counts as `failed`, and a rerun tries again."""
