"""Checks one model: holds the original against its stored outputs, converts it, and verifies and times the result."""

import tempfile
from collections.abc import Callable
from contextlib import chdir
from copy import deepcopy
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

from ascend_onnx.converters.convert import Conversion, stored_result
from ascend_onnx.converters.examination import Examination, Request
from ascend_onnx.converters.trial import Trial
from ascend_onnx.graph.errors import BrokenResult, InputError, brief
from ascend_onnx.graph.io import signature, tensor_files
from ascend_onnx.graph.io.files import StoredModel, load
from ascend_onnx.graph.runtime.session import Feeds
from ascend_onnx.graph.verify.baseline import Baseline, GeneratedInputsRejected, NoBaseline, first_run
from ascend_onnx.graph.verify.compare import Difference, Tolerance, differences
from ascend_onnx.graph.verify.findings import ORIGINAL, VERIFIED, WITH_LIBRARY, Findings, Stage
from ascend_onnx.graph.verify.verdict import caveats
from ascend_onnx.models.zoo.archives import is_archive, unpack
from ascend_onnx.models.zoo.jobs import Job
from ascend_onnx.models.zoo.results import FirstDifference, ModelResult, RewrittenNode, SkippedNode, Status, Timing
from ascend_onnx.models.zoo.stored_data import DataSet, read_data_sets

_TOLERANCE = {"rtol": 1e-3, "atol": 1e-5}


def _checker_complaint(model: StoredModel) -> str | None:
    model = model.without_links()  # the checker refuses those of a download cache
    try:
        with chdir(model.folder or "."):  # where the checker looks for a ModelProto's external data
            onnx.checker.check_model(model.proto)
    except (onnx.checker.ValidationError, ValueError) as error:
        return brief(error)
    return None


def _first_difference(run: str, found: Difference) -> FirstDifference:
    index = None if found.index is None else list(found.index)
    return FirstDifference(run, found.output, index, found.expected, found.actual, found.count)


def _reordering_notes(conversion: Conversion) -> list[str]:
    kinds = {"sums were reordered in": conversion.reordered, "--reorder-sums would add": conversion.reorderable}
    listed = {kind: ", ".join(f"{each.op} at {each.node}" for each in rewrites) for kind, rewrites in kinds.items()}
    return [f"{kind} {rewrites}" for kind, rewrites in listed.items() if rewrites]


class ModelCheck:
    """Before each step, `announce` gets the result that stands if the process dies in that step."""

    def __init__(self, job: Job, announce: Callable[[ModelResult], object]) -> None:
        self._job, self._announce = job, announce
        self._result = ModelResult(job.name, "failed", notes=list(job.notes), onnxruntime=onnxruntime.__version__)

    def run(self) -> ModelResult:
        job = self._job
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
            scratch = Path(name).resolve() / "unpacked"
            try:
                self._check(scratch)
            except (InputError, NoBaseline, BrokenResult) as error:
                self._result.interrupt(str(error))
            except Exception as error:  # whatever goes wrong is this model's result
                self._result.interrupt(f"{type(error).__name__} while {self._result.reason}: {brief(error)}")
        # Scratch folders have a new name in every run.
        folder = scratch if is_archive(Path(job.model)) else job.path(job.model).parent
        self._result.reason = self._result.reason.replace(f"{folder}/", "")
        return self._result

    def _step(self, doing: str, on_failure: Status = "failed") -> None:
        self._result.status, self._result.reason = on_failure, doing
        self._announce(self._result)

    def _check(self, scratch: Path) -> None:
        job, result = self._job, self._result
        if is_archive(path := job.path(job.model)):
            self._step("unpacking the archive")
            path = unpack(path, scratch, job.settings.unpack_limit)
        self._step("loading the original", "baseline-failed")
        original = load(path)
        if complaint := _checker_complaint(original):
            result.notes.append(f"onnx.checker rejects the original: {complaint}")
        given = self._sets_of_inputs(path, original)

        self._step("converting")
        request = Request(
            original, require_library=job.settings.require_library, reorder_sums=job.settings.reorder_sums
        )
        conversion = request.convert()
        result.rewrites = [RewrittenNode(each.op, each.node, list(each.absorbed)) for each in conversion.rewrites]
        result.skipped = [SkippedNode(*each, each.op_type) for each in conversion.skipped]
        result.notes += _reordering_notes(conversion)
        if conversion.changed and not complaint:
            self._step("checking the converted model")
            if complaint := _checker_complaint(stored_result(conversion)):
                raise InputError(f"onnx.checker rejects the converted model: {complaint}")
            result.checks.append("onnx.checker accepts the converted model")

        examination = Examination(request, given, result.dims, Trial.run_here, self._announce_step)
        self._result = self._with(examination.findings(conversion, timing_seconds=job.settings.timing_seconds))

    def _sets_of_inputs(self, path: Path, original: StoredModel) -> list[Feeds]:
        """Those that the manifest or the options ask for, then the stored ones."""
        job, result = self._job, self._result
        self._step("reading the manifest's inputs")
        given = self._given_inputs(original)
        signature.check_dimensions(original.proto, job.dims)
        known = {size for port in signature.ports(original.proto) for size in port.shape or ()}
        result.dims = {name: size for name, size in job.settings.dims.items() if name in known} | job.dims

        self._step("running the original", "baseline-failed")
        data_sets = read_data_sets(path, original.proto)
        if with_outputs := [each for each in data_sets if each.outputs]:
            self._match_stored_outputs(original, with_outputs)
        asked_for = [given] if given or result.dims or not data_sets else []
        return [*asked_for, *(each.feeds for each in data_sets)]

    def _given_inputs(self, original: StoredModel) -> dict[str, Any]:
        job = self._job
        given = tensor_files.read_tensors(job.path(job.input_bundle)) if job.input_bundle else {}
        given |= {name: tensor_files.read_tensor(job.path(label), name) for name, label in job.input_files.items()}
        return signature.fit(original.proto, given | job.input_values, self._result.notes.append)

    def _match_stored_outputs(self, original: StoredModel, data_sets: list[DataSet]) -> None:
        """The converted model must give the original's bits, so this holds it to the stored outputs too."""
        session, tolerance = Baseline(original).open(), Tolerance(**_TOLERANCE | self._job.tolerance)
        for data_set in data_sets:
            _, outputs = first_run(session, original, data_set.feeds, {})
            subject = f"the original on {data_set.name}"
            if found := differences(data_set.outputs, outputs, tolerance):
                self._result.difference = _first_difference(subject, found[0])
                raise NoBaseline(f"{subject} differs from its stored outputs: {found[0]}")
            self._result.checks.append(f"{subject} matches its stored outputs")

    def _announce_step(self, findings: Findings, step: Stage) -> None:
        result = self._with(findings)
        if not findings.differs and step.at_stake == VERIFIED:
            result.status = "failed" if step.fault else "baseline-failed"
        result.reason = step.doing if not findings.differs else f"{step.doing}, after this: {result.reason}"
        self._announce(result)

    def _with(self, findings: Findings) -> ModelResult:
        """The result so far, with what the trial has found."""
        result, verdict = deepcopy(self._result), findings.verification
        result.status, result.reason = self._status(findings), "" if verdict.agrees else verdict.reason
        if isinstance(findings.no_baseline, GeneratedInputsRejected) and not findings.differs:
            result.reason += "; give real `inputs` in a manifest"
        if verdict.differences:
            result.difference = _first_difference(findings.differing_run, verdict.differences[0])
        result.checks += findings.checks
        result.notes += [*caveats(verdict, findings.optimised), *findings.notes]
        result.input_shapes, result.largest_error, result.tolerance = (
            findings.input_shapes,
            verdict.error,
            verdict.tolerance,
        )
        result.unexercised, result.at_fault = verdict.unexercised, verdict.at_fault
        if best := {way: min(stretches) for way, stretches in findings.times.items()}:
            shared, gain = self._job.shares_machine, findings.gain(WITH_LIBRARY)
            result.timing = Timing(best[ORIGINAL], best.get(WITH_LIBRARY), shared, gain)
        return result

    def _status(self, findings: Findings) -> Status:
        if findings.verification.agrees:
            return "passed" if self._result.rewrites else "unchanged"
        if findings.differs:
            return "mismatch" if findings.differing_run else "failed"
        return "baseline-failed"
