"""Puts a conversion on trial, and finds the rewrites at fault if it fails. `convert`, `profile` and `zoo` share it."""

import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from time import monotonic

from ascend_onnx.converters.convert import Conversion, convert, stored_result
from ascend_onnx.converters.keep import narrowed, suggestion
from ascend_onnx.converters.trial import UNCHANGED, Progress, Trial
from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime.session import Feeds
from ascend_onnx.graph.verify.findings import KEPT, REORDERED, Findings, Stage
from ascend_onnx.graph.verify.verdict import Verification
from ascend_onnx.graph.wording import some_of

TIMING_SECONDS = 3.0  # for a model that has a rival
_SEARCH_SECONDS = 60  # after this long, the nodes to exclude are not narrowed down any further
_SEARCHING = Stage("looking for the rewrite at fault")


@dataclass(frozen=True)
class Request:
    """A model, and the options of `convert`."""

    original: StoredModel
    ops: Sequence[str] | None = None
    exclude_nodes: Sequence[str] = ()
    require_library: bool = False
    reorder_sums: bool = False
    keep: Sequence[str] = ()
    standard_only: bool = False

    @cached_property
    def reference(self) -> StoredModel:
        """What the result must agree with: the original, with the indices to keep applied to its outputs."""
        return narrowed(self.original, self.keep)

    def convert(self) -> Conversion:
        return convert(
            self.original,
            ops=self.ops,
            exclude_nodes=self.exclude_nodes,
            require_library=self.require_library,
            reorder_sums=self.reorder_sums,
            keep=self.keep,
            standard_only=self.standard_only,
        )


def _blaming(verdict: Verification, result: Conversion, nodes: list[str]) -> Verification:
    if not nodes:
        return replace(verdict, at_fault=[])
    ops = {each.node: each.op for each in reversed(result.rewrites)}
    rewrites = some_of([f"{ops[node]} at {node}" if node in ops else node for node in nodes])
    flags = " ".join(f"--exclude-nodes {shlex.quote(node)}" for node in nodes)
    reason = f"{verdict.reason.rstrip('. ')}. At fault: {rewrites}. Convert again with {flags}"
    return replace(verdict, reason=reason, at_fault=nodes)


@dataclass(frozen=True)
class Examination:
    """`run` is one of the two ways to run a trial."""

    request: Request
    given: Sequence[Feeds]
    dims: Mapping[str, int] = field(default_factory=dict)
    run: Callable[[Trial, Progress], Findings] = Trial.run_apart
    progress: Progress = lambda findings, stage: None

    def findings(
        self, result: Conversion, *, timing_seconds: float | None, threads: int = 1, profiled: bool = False
    ) -> Findings:
        """A profile also tells what reordered sums, or keeping one token, would gain."""
        trial = replace(self._trial(result), timing_seconds=timing_seconds, threads=threads, profiled=profiled)
        if not result.changed and timing_seconds is None:
            return Findings(UNCHANGED)
        rivals, suggested = {}, self._suggested_keep(result) if profiled else None
        if profiled and result.reorderable:
            rivals[REORDERED] = stored_result(replace(self.request, reorder_sums=True).convert())
        if suggested is not None:
            rivals[KEPT] = suggested[1]
        if rivals and timing_seconds is not None:
            trial = replace(trial, timing_seconds=max(timing_seconds, TIMING_SECONDS))
        findings = self._run(replace(trial, rivals=rivals), self.progress)
        findings.suggested_keep = suggested and suggested[0]
        if findings.differs:
            self.progress(findings, _SEARCHING)
            findings.verification = _blaming(findings.verification, result, self._nodes_at_fault(result, findings))
        return findings

    def _suggested_keep(self, result: Conversion) -> tuple[str, StoredModel] | None:
        """An index into an output that would move, and the model that it gives."""
        if self.request.keep or (index := suggestion(self.request.original)) is None:
            return None
        with suppress(InputError):
            if len((kept := replace(self.request, keep=[index]).convert()).rewrites) > len(result.rewrites):
                return index, stored_result(kept)
        return None

    def _trial(self, result: Conversion) -> Trial:
        converted = stored_result(result) if result.changed else None
        rewrites = frozenset(self._rewritten_nodes(result))
        return Trial(self.request.reference, converted, self.given, self.dims, result.needs_library, rewrites)

    def _rewritten_nodes(self, result: Conversion) -> list[str]:
        """A rewrite may also start at a node that another has made. The user cannot exclude that one."""
        labels = set(map(walk.label, walk.own_nodes(self.request.reference.proto)))
        return list(dict.fromkeys(each.node for each in result.rewrites if each.node in labels))

    def _run(self, trial: Trial, progress: Progress) -> Findings:
        findings = self.run(trial, progress)
        # A trial that ended early has not shown that the result loads.
        if trial.converted is not None and not (findings.loads or findings.differs or findings.no_baseline):
            loading = self.run(replace(trial, only_load=True), progress)
            findings.loads = loading.loads
            if loading.differs:
                findings.verification = loading.verification
        return findings

    def _excluding(self, nodes: Iterable[str]) -> Conversion:
        return replace(self.request, exclude_nodes=[*self.request.exclude_nodes, *nodes]).convert()

    def _is_cured_by_excluding(self, nodes: Collection[str], findings: Findings) -> bool:
        result = self._excluding(nodes)
        if not result.rewrites:
            return True
        return not self._run(self._trial(result), lambda *_: self.progress(findings, _SEARCHING)).differs

    def _nodes_at_fault(self, result: Conversion, findings: Findings) -> list[str]:
        """Few nodes whose exclusion has been seen to give a sound result. None, if no rewrite is to blame."""
        rewritten = self._rewritten_nodes(result)
        if not rewritten:
            return []
        suspects = [node for node in findings.verification.at_fault if node in rewritten]
        if suspects and self._is_cured_by_excluding(suspects, findings):
            return suspects
        # Once a node is excluded, another rule may take its neighbours. This ends when nothing is left to rewrite.
        while not self._is_cured_by_excluding(rewritten, findings):
            rewritten += self._rewritten_nodes(self._excluding(rewritten))
        return self._narrowed(rewritten, findings)

    def _narrowed(self, cure: list[str], findings: Findings) -> list[str]:
        """Allows each half of the nodes again, then each half of a half that fails, and so on."""
        groups, deadline = [cure], monotonic() + _SEARCH_SECONDS
        while groups and monotonic() < deadline:
            group = groups.pop(0)
            rest = [node for node in cure if node not in group]
            if rest and self._is_cured_by_excluding(rest, findings):
                cure = rest
            elif len(group) > 1:
                groups += [group[: len(group) // 2], group[len(group) // 2 :]]
        return cure
