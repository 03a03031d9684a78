"""What a verification has found so far, and what becomes of that when a stage fails."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ascend_onnx.graph.errors import brief, is_out_of_memory
from ascend_onnx.graph.runtime.breakdown import Breakdown
from ascend_onnx.graph.runtime.gain import Gain
from ascend_onnx.graph.runtime.timing import Stretches
from ascend_onnx.graph.verify.baseline import NoBaseline, Unloadable
from ascend_onnx.graph.verify.verdict import Verification

# The ways in which a model is timed.
ORIGINAL, WITH_LIBRARY, WITHOUT_LIBRARY, REORDERED = "original", "with library", "without library", "reordered"
KEPT = "kept"
VERIFIED = "verified"


class Stage(NamedTuple):
    """The next part of a trial. `at_stake` is what the model then is not, if it fails: verified, or timed."""

    doing: str
    at_stake: str = VERIFIED
    # In a stage that must not fail for a sound result: what it means if it does.
    fault: str = ""
    detail: str = ""  # for showing progress within it

    def __str__(self) -> str:
        return f"{self.doing}: {self.detail}" if self.detail else self.doing


@dataclass
class Findings:
    verification: Verification = field(default_factory=lambda: Verification("not-verified", "nothing was compared"))
    optimised: Verification | None = None  # the comparison under onnxruntime's default optimisations
    no_baseline: NoBaseline | None = None
    loads: bool = False  # the result, in every way
    differing_run: str = ""  # the way of running the result that gave another answer, if any gave one
    checks: list[str] = field(default_factory=list)  # those that passed
    input_shapes: dict[str, list[int]] = field(default_factory=dict)  # of the inputs to time on
    generated_inputs: dict[str, list[int]] = field(default_factory=dict)  # those of them that the user did not give
    times: dict[str, Stretches] = field(default_factory=dict)
    suggested_keep: str | None = None  # the index with which the way KEPT was converted
    before: Breakdown | None = None
    after: Breakdown | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def differs(self) -> bool:
        return self.verification.status == "different"

    def gain(self, way: str) -> Gain | None:
        return Gain.of(self.times[ORIGINAL], self.times[way]) if way in self.times else None

    def note_error(self, stage: Stage, error: Exception) -> None:
        if is_out_of_memory(error):
            self.note_failure(stage, f"the memory ran out while {stage.doing}: {brief(error)}", is_fault=False)
        elif stage.fault and not isinstance(error, OSError):  # which is no room for a temporary copy, say
            self.note_failure(stage, f"{stage.fault}: {brief(error)}", is_fault=True)
        else:
            self.note_failure(stage, f"an error while {stage.doing}: {brief(error)}", is_fault=False)

    def note_failure(self, stage: Stage, cause: str, *, is_fault: bool) -> None:
        """`is_fault` says that the result is to blame, and not the machine or the original."""
        if self.differs:
            return
        if isinstance(self.no_baseline, Unloadable):  # then nothing shows that a rewrite is to blame
            self.loads = False
            self.notes.append(cause)
        elif is_fault:
            self.verification = Verification("different", cause)
        elif stage.at_stake == VERIFIED:
            self.verification = Verification("not-verified", cause)
        else:
            self.notes.append(f"not {stage.at_stake}: {cause}")
