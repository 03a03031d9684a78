"""Holds a model against its original: on one thread, with onnxruntime's optimisations off, bit for bit."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import brief, is_out_of_memory
from ascend_onnx.graph.io.files import ModelLike, PathLike, StoredModel
from ascend_onnx.graph.io.light_models import load_lightly
from ascend_onnx.graph.io.signature import check_dimensions, fit
from ascend_onnx.graph.runtime.session import Feeds, open_session, run
from ascend_onnx.graph.verify import reordering
from ascend_onnx.graph.verify.compare import Difference, are_mostly_blank, differences
from ascend_onnx.graph.verify.generate import CannotGenerate, candidate_feeds

# A random model with few outcomes can repeat itself by chance.
_RUNS_OF_A_RANDOM_MODEL = 12


@dataclass(frozen=True)
class Verification:
    """`reason` says why nothing was checked, or what differs; `differences` has each output's first difference.

    Only a model with reordered sums is `close`. `error` and `tolerance` are shares of an output's largest magnitude.
    """

    status: Literal["same", "close", "different", "not-verified"]
    reason: str = ""
    differences: list[Difference] = field(default_factory=list)
    error: float | None = None
    tolerance: float | None = None

    @property
    def agrees(self) -> bool:
        return self.status in ("same", "close")


class NoBaseline(Exception):
    """The original gives no answer to compare with. `feeds` are inputs on which it does run, if any."""

    def __init__(self, reason: str, feeds: Feeds | None = None) -> None:
        super().__init__(reason)
        self.feeds = feeds


class NoInputs(NoBaseline):
    """The model loads, but there are no inputs on which it runs."""


class GeneratedInputsRejected(NoInputs):
    """Real inputs may do better."""


class InputsNotGenerated(NoInputs):
    """The user must pass them in."""


def outputs_of(session: Any, feeds: Feeds) -> dict[str, Any]:
    return dict(zip((each.name for each in session.get_outputs()), run(session, feeds), strict=True))


def first_run(
    session: Any, model: StoredModel, given: Feeds, dims: Mapping[str, int], subject: str = "the original"
) -> tuple[Feeds, dict[str, Any]]:
    """The first completion of `given` on which the model runs, and its outputs. Blank ones are the last resort."""
    failure, blank = None, None
    try:
        for feeds in candidate_feeds(model, given, dims):
            try:
                outputs = outputs_of(session, feeds)
            except Exception as error:  # onnxruntime's errors share no narrower base
                which, kind = (
                    ("given", NoInputs) if len(feeds) == len(given) else ("generated", GeneratedInputsRejected)
                )
                failure = failure or kind(f"{subject} does not run on the {which} inputs: {brief(error)}")
                continue
            if not are_mostly_blank(outputs):
                return feeds, outputs
            blank = blank or (feeds, outputs)
    except CannotGenerate as error:
        raise InputsNotGenerated(str(error)) from None
    if blank is None:
        assert failure is not None
        raise failure
    return blank


def _failure(subject: str, reason: str, error: Exception) -> Verification:
    if is_out_of_memory(error):
        return Verification("not-verified", f"the memory ran out while checking {subject}: {brief(error)}")
    if isinstance(error, OSError):  # no room for a temporary copy of it, say
        return Verification("not-verified", f"could not check {subject}: {brief(error)}")
    return Verification("different", f"{reason}: {brief(error)}")


@dataclass(frozen=True)
class Baseline:
    """Inputs, and the original's steady answer to them."""

    feeds: Feeds
    outputs: dict[str, Any]
    mark: str = ""  # of the sums that were reordered in the original already

    @classmethod
    def of(cls, original: StoredModel, given: Feeds, dims: Mapping[str, int]) -> "Baseline":
        """`given` already fits the model; what it lacks is generated. Raises NoBaseline."""
        check_dimensions(original.proto, dims)
        try:
            session = open_session(original, kernels=True, optimize=False)
        except Exception as error:
            raise NoBaseline(f"onnxruntime cannot load the original: {brief(error)}") from None
        baseline = cls(*first_run(session, original, given, dims), reordering.mark_of(original.proto))
        if not baseline.outputs:
            raise NoBaseline("the original has no output")
        draws = any(node.op_type in (*walk.RANDOM_OPS, "Dropout") for node in walk.nodes(original.proto))
        for _ in range(_RUNS_OF_A_RANDOM_MODEL if draws else 1):
            again = baseline._judge(session, "the original")
            if again.status == "different":
                reason = f"the original is random: it differs from itself between runs ({again.reason})"
                raise NoBaseline(reason, baseline.feeds)
            if again.reason != baseline.doubt:
                raise NoBaseline(again.reason)
        return baseline

    @cached_property
    def doubt(self) -> str:
        """Why the same outputs would prove nothing, if so."""
        if not are_mostly_blank(self.outputs):
            return ""
        return "the original's outputs are mostly NaN or empty on these inputs, which proves nothing: pass real inputs"

    def compare(self, outputs: Mapping[str, Any], subject: str, *, reordered: bool = False) -> Verification:
        """Holds another answer to these inputs against the original's."""
        if list(outputs) != list(self.outputs):
            return Verification("different", f"{subject} has the outputs {list(outputs)}, not {list(self.outputs)}")
        if found := (reordering.differences if reordered else differences)(self.outputs, outputs):
            beyond = ", which reordered sums do not explain" if reordered else ""
            return Verification("different", "; ".join(map(str, found)) + beyond, found)
        if self.doubt:
            return Verification("not-verified", self.doubt)
        if not reordered:
            return Verification("same")
        error, tolerance = reordering.largest_error(self.outputs, outputs)
        reason = f"the largest error is {error:.2g} of an output's largest value, and the tolerance {tolerance:g}"
        return Verification("close", reason, error=error, tolerance=tolerance)

    def _judge(self, session: Any, subject: str, *, reordered: bool = False) -> Verification:
        try:
            return self.compare(outputs_of(session, self.feeds), subject, reordered=reordered)
        except Exception as error:
            return _failure(subject, f"{subject} fails where the original runs", error)

    def is_reordered_in(self, model: StoredModel) -> bool:
        return reordering.mark_of(model.proto) not in ("", self.mark)

    def check(self, model: StoredModel, *, kernels: bool, subject: str = "the converted model") -> Verification:
        try:
            session = open_session(model, kernels=kernels, optimize=False)
        except Exception as error:
            return _failure(subject, f"onnxruntime cannot load {subject}", error)
        return self._judge(session, subject, reordered=self.is_reordered_in(model))


def verify(
    original: ModelLike,
    converted: ModelLike,
    feeds: Mapping[str, Any] | None = None,
    *,
    dims: Mapping[str, int] | None = None,
    base_dir: PathLike | None = None,
) -> Verification:
    """Runs both models and compares their outputs bit for bit. `.status` is same, different or not-verified.

    If `convert` reordered sums in the second, floats are held to a tolerance, and the best status is close.
    Inputs that `feeds` lacks are generated, with the sizes in `dims` for named dimensions.
    `base_dir` is where the external data of a ModelProto lies.
    """
    first, second = (
        load_lightly(each, None if isinstance(each, str | os.PathLike) else base_dir) for each in (original, converted)
    )
    try:
        baseline = Baseline.of(first, fit(first.proto, feeds or {}), dims or {})
    except NoBaseline as reason:
        return Verification("not-verified", str(reason))
    return baseline.check(second, kernels=True)
