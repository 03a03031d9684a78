"""The original's side of a verification: a session of it, inputs on which it runs, and its answers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import brief
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime.session import Feeds, open_session, outputs_of
from ascend_onnx.graph.verify.compare import are_mostly_blank, differences
from ascend_onnx.graph.verify.enlarge import enlarged
from ascend_onnx.graph.verify.generate import CannotGenerate, candidate_feeds
from ascend_onnx.ops.domain.definition import DOMAIN

# A random model with few outcomes can repeat itself by chance.
_RUNS_OF_A_RANDOM_MODEL = 12


class NoBaseline(Exception):
    """The original gives no answer to compare with."""


class Unloadable(NoBaseline):
    """onnxruntime does not load it."""


class NoInputs(NoBaseline):
    """The model loads, but there are no inputs on which it runs."""


class GeneratedInputsRejected(NoInputs):
    """Real inputs may do better."""


class InputsNotGenerated(NoInputs):
    """The user must pass them in."""


@dataclass(frozen=True)
class Answer:
    """The original's outputs on one set of inputs. If it is not `steady`, another run gives others."""

    feeds: Feeds
    outputs: dict[str, Any]
    steady: bool


def first_run(
    session: Any, model: StoredModel, given: Feeds, dims: Mapping[str, int], subject: str = "the original"
) -> tuple[Feeds, dict[str, Any]]:
    """Completes `given` with generated inputs until the model runs. Returns the inputs and the outputs.

    Inputs that give only blank outputs, such as NaN, are taken only if no others run.
    """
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


class Baseline:
    """The original in stock onnxruntime. It gets the kernel library only if it does not load without."""

    def __init__(self, original: StoredModel) -> None:
        self.model, self._kernels = original, False
        self._draws = any(node.op_type in (*walk.RANDOM_OPS, "Dropout") for node in walk.nodes(original.proto))

    def open(self, *, optimize: bool = False) -> Any:
        """Raises Unloadable."""
        try:
            return self.open_part(self.model, optimize=optimize)
        except Exception as error:  # onnxruntime's errors share no narrower base
            if self._kernels or all(node.domain != DOMAIN for node in walk.nodes(self.model.proto)):
                raise Unloadable(f"onnxruntime cannot load the original: {brief(error)}") from None
        self._kernels = True
        return self.open(optimize=optimize)

    def open_part(self, part: StoredModel, *, optimize: bool = False) -> Any:
        return open_session(part, kernels=self._kernels, optimize=optimize)

    def _answer(self, session: Any, feeds: Feeds, outputs: dict[str, Any]) -> Answer:
        if not outputs:
            raise NoBaseline("the original has no output")
        again = (outputs_of(session, feeds) for _ in range(_RUNS_OF_A_RANDOM_MODEL if self._draws else 1))
        return Answer(feeds, outputs, not any(differences(outputs, each) for each in again))

    def answers(self, given: Sequence[Feeds], dims: Mapping[str, int]) -> tuple[list[Answer], Feeds]:
        """An answer to each set of inputs, completed with generated ones, and inputs to time on. Raises NoBaseline.

        Those are the first set, grown if it is quick. They get an answer too: kernels take other ways at other sizes.
        """
        session = self.open()
        found = [self._answer(session, *first_run(session, self.model, each, dims)) for each in given]
        larger = enlarged(session, self.model, found[0].feeds, given[0], dims)
        if larger is not found[0].feeds:
            found.append(self._answer(session, larger, outputs_of(session, larger)))
        return found, larger

    def answers_where_it_runs(self, candidates: Sequence[Feeds]) -> list[Answer]:
        session, found = self.open() if candidates else None, []
        for feeds in candidates:
            with suppress(Exception):  # onnxruntime's errors share no narrower base
                found.append(self._answer(session, feeds, outputs_of(session, feeds)))
        return found

    def optimised(self, answers: Sequence[Answer]) -> list[Answer]:
        """The answers to the same inputs under onnxruntime's default optimisations."""
        session = self.open(optimize=True)
        return [replace(each, outputs=outputs_of(session, each.feeds)) for each in answers]
