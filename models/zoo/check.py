"""Checks one model: runs the original, converts it, compares each way of running the result, and times both."""

from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ascend_onnx.converters.convert import Conversion, convert, stored_result
from ascend_onnx.converters.lower import lower_stored
from ascend_onnx.graph.errors import InputError, brief
from ascend_onnx.graph.io import signature, tensor_files
from ascend_onnx.graph.io.files import StoredModel, load
from ascend_onnx.graph.runtime.gain import Gain
from ascend_onnx.graph.runtime.memory import is_heavy, release_freed_weights_of
from ascend_onnx.graph.runtime.session import Feeds, open_session
from ascend_onnx.graph.runtime.timing import race
from ascend_onnx.graph.verify import optimised
from ascend_onnx.graph.verify.baseline import Baseline, GeneratedInputsRejected, NoBaseline, outputs_of
from ascend_onnx.graph.verify.compare import Difference, Tolerance, differences
from ascend_onnx.graph.verify.enlarge import enlarged
from ascend_onnx.models.zoo.archives import is_archive, unpack
from ascend_onnx.models.zoo.jobs import Job
from ascend_onnx.models.zoo.results import FirstDifference, ModelResult, RewrittenNode, SkippedNode, Status, Timing
from ascend_onnx.models.zoo.stored_data import read_data_sets

_TOLERANCE = {"rtol": 1e-3, "atol": 1e-5}


class _Differs(Exception):
    """Two answers to the same inputs differ."""


def _checker_complaint(model: StoredModel) -> str | None:
    model = model.without_links()  # the checker refuses those of a download cache
    try:
        with chdir(model.folder or "."):  # where the checker looks for a ModelProto's external data
            onnx.checker.check_model(model.proto)
    except (onnx.checker.ValidationError, ValueError) as error:
        return brief(error)
    return None


def _shapes(feeds: Feeds) -> dict[str, list[int]]:
    return {name: list(each.shape) for name, each in feeds.items() if isinstance(each, np.ndarray)}


def _reordering_notes(conversion: Conversion) -> list[str]:
    kinds = {"sums were reordered in": conversion.reordered, "--reorder-sums would add": conversion.reorderable}
    listed = {kind: ", ".join(f"{each.op} at {each.node}" for each in rewrites) for kind, rewrites in kinds.items()}
    return [f"{kind} {rewrites}" for kind, rewrites in listed.items() if rewrites]


class ModelCheck:
    """Before each step, `announce` gets the result that stands if the process dies in that step."""

    def __init__(self, job: Job, scratch: Path, announce: Callable[[ModelResult], None]) -> None:
        self._job, self._scratch, self._announce = job, scratch, announce
        self._result = ModelResult(job.name, "failed")

    def run(self) -> ModelResult:
        result = self._result
        try:
            result.status, result.reason = self._verdict(), ""
        except _Differs as error:
            result.status = "baseline-failed" if result.status == "baseline-failed" else "mismatch"
            result.reason = str(error)
        except (InputError, NoBaseline) as error:
            # Scratch folders have a new name in every run.
            folder = self._scratch if is_archive(Path(self._job.model)) else self._job.path(self._job.model).parent
            advice = "; give real `inputs` in a manifest" if isinstance(error, GeneratedInputsRejected) else ""
            result.interrupt(str(error).replace(f"{folder}/", "") + advice)
        except Exception as error:  # whatever goes wrong is this model's result
            result.interrupt(f"{type(error).__name__} while {result.reason}: {brief(error)}")
        return result

    def _step(self, doing: str, on_failure: Status = "failed") -> None:
        self._result.status, self._result.reason = on_failure, doing
        self._announce(self._result)

    def _verdict(self) -> Status:
        job, result = self._job, self._result
        if is_archive(path := job.path(job.model)):
            self._step("unpacking the archive")
            path = unpack(path, self._scratch, job.settings.unpack_limit)
        self._step("loading the original", "baseline-failed")
        original = load(path)
        release_freed_weights_of(original)
        if complaint := _checker_complaint(original):
            result.notes.append(f"onnx.checker rejects the original: {complaint}")
        self._step("reading the manifest's inputs")
        given = self._given_inputs(original)
        baselines, fixed = self._baselines(path, original, given)

        self._step("converting")
        conversion = convert(
            original, require_library=job.settings.require_library, reorder_sums=job.settings.reorder_sums
        )
        result.rewrites = [RewrittenNode(each.op, each.node, list(each.absorbed)) for each in conversion.rewrites]
        result.skipped = [SkippedNode(*each, each.op_type) for each in conversion.skipped]
        result.notes += _reordering_notes(conversion)
        converted = stored_result(conversion) if conversion.changed else None
        if converted is not None:
            self._compare("the converted model with the kernels", converted, baselines, kernels=True)
            if not (job.settings.require_library or conversion.needs_library):
                self._compare("the converted model without the kernels", converted, baselines, kernels=False)
                self._step("lowering")
                self._compare("the lowered model", lower_stored(converted), baselines, kernels=False)
            if not complaint:
                self._step("checking the converted model")
                if complaint := _checker_complaint(converted):
                    raise InputError(f"onnx.checker rejects the converted model: {complaint}")
                result.checks.append("onnx.checker accepts the converted model")
            if all(baseline.doubt for baseline in baselines):
                self._step("comparing", "baseline-failed")
                raise NoBaseline(baselines[0].doubt)
        verdict: Status = "passed" if conversion.rewrites else "unchanged"
        feeds = baselines[0].feeds
        if converted is not None:
            feeds = self._inputs_to_time(original, converted, feeds, fixed, verdict)
            self._compare_optimised(original, converted, feeds, verdict)
        self._time(original, converted, feeds, verdict)
        return verdict

    def _given_inputs(self, original: StoredModel) -> dict[str, Any]:
        job = self._job
        given = tensor_files.read_tensors(job.path(job.input_bundle)) if job.input_bundle else {}
        given |= {name: tensor_files.read_tensor(job.path(label), name) for name, label in job.input_files.items()}
        return signature.fit(original.proto, given | job.input_values, self._result.notes.append)

    def _baselines(self, path: Path, original: StoredModel, given: Feeds) -> tuple[list[Baseline], Feeds]:
        """The original's answer to each set of inputs, and those inputs of the first set that were not generated."""
        job, result = self._job, self._result
        signature.check_dimensions(original.proto, job.dims)
        known = {size for port in signature.ports(original.proto) for size in port.shape or ()}
        result.dims = {name: size for name, size in job.settings.dims.items() if name in known} | job.dims

        self._step("running the original", "baseline-failed")
        data_sets = read_data_sets(path, original.proto)
        baselines = [Baseline.of(original, given, result.dims)] if given or result.dims or not data_sets else []
        fixed = given if baselines else data_sets[0].feeds
        for data_set in data_sets:
            baselines.append(baseline := Baseline.of(original, data_set.feeds, {}))
            # The converted model must give the original's bits, so this holds it to the stored outputs too.
            if data_set.outputs:
                subject = f"the original on {data_set.name}"
                found = differences(data_set.outputs, baseline.outputs, Tolerance(**_TOLERANCE | job.tolerance))
                self._expect_none(found, subject, "its stored outputs")
                result.checks.append(f"{subject} matches its stored outputs")
        result.input_shapes = _shapes(baselines[0].feeds)
        result.checks.append("the original gives the same bits on every run")
        return baselines, fixed

    def _expect_none(self, found: list[Difference], subject: str, judge: str) -> None:
        if found:
            first = found[0]
            index = None if first.index is None else list(first.index)
            self._result.difference = FirstDifference(
                subject, first.output, index, first.expected, first.actual, first.count
            )
            raise _Differs(f"{subject} differs from {judge}: {first}")

    def _compare(self, subject: str, model: StoredModel, baselines: list[Baseline], *, kernels: bool) -> None:
        """Not `Baseline.check`, for which an error in loading or running is a difference. Here it is `failed`."""
        self._step(f"running {subject}")
        session = open_session(model, kernels=kernels, optimize=False)
        result, reordered, verdicts = self._result, baselines[0].is_reordered_in(model), []
        for baseline in baselines:
            verdicts.append(
                verdict := baseline.compare(outputs_of(session, baseline.feeds), subject, reordered=reordered)
            )
            self._expect_none(verdict.differences, subject, "the original")
            if verdict.status == "different":
                raise _Differs(verdict.reason)
        worst = max(verdicts, key=lambda each: each.error if each.error is not None else -1)
        if not reordered:
            result.checks.append(f"{subject} gives the original's bits")
        elif worst.error is not None:
            result.checks.append(f"{subject} is close to the original: {worst.reason}")
            if worst.error >= (result.largest_error or 0):
                result.largest_error, result.tolerance = worst.error, worst.tolerance

    def _inputs_to_time(
        self, original: StoredModel, converted: StoredModel, feeds: Feeds, fixed: Feeds, verdict: Status
    ) -> Feeds:
        self._step("choosing inputs to time on", verdict)
        larger = enlarged(original, feeds, fixed, self._result.dims)
        if larger is not feeds:
            baseline = Baseline.of(original, larger, {})
            self._result.input_shapes = _shapes(larger)
            # The kernels take other ways through large inputs.
            self._compare("the converted model on larger inputs", converted, [baseline], kernels=True)
        return larger

    def _compare_optimised(self, original: StoredModel, converted: StoredModel, feeds: Feeds, verdict: Status) -> None:
        self._step("running the original with onnxruntime's optimisations", verdict)
        baseline = Baseline(feeds, optimised.optimised_outputs(original, feeds))
        self._step("running the converted model with onnxruntime's optimisations")
        found = optimised.compare(baseline, optimised.optimised_outputs(converted, feeds))
        if found.status == "same":
            self._result.checks.append("the two give the same bits with onnxruntime's default optimisations")
        elif remark := optimised.remark(found, reordered=self._result.largest_error is not None):
            self._result.notes.append(remark)

    def _time(self, original: StoredModel, converted: StoredModel | None, feeds: Feeds, verdict: Status) -> None:
        self._step("timing", verdict)
        models = {"original": original} | ({"converted": converted} if converted else {})
        openers = {name: partial(open_session, model, kernels=True, optimize=True) for name, model in models.items()}
        times = race(openers, feeds, self._job.settings.timing_seconds, one_at_a_time=is_heavy(original))
        before, after = times["original"], times.get("converted")
        best, gain = (min(after), Gain.of(before, after)) if after else (None, None)
        self._result.timing = Timing(min(before), best, self._job.shares_machine, gain)
