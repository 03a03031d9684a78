"""Holds any model against an original."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ascend_onnx.converters.convert import convert, stored_result
from ascend_onnx.converters.engine import bundling
from ascend_onnx.converters.keep import kept_in, narrowed
from ascend_onnx.converters.lower import lower_stored
from ascend_onnx.converters.trial import Progress, Trial
from ascend_onnx.graph import walk
from ascend_onnx.graph.analysis.forward import analyse
from ascend_onnx.graph.errors import BrokenResult, InputError
from ascend_onnx.graph.io import roundtrip, signature
from ascend_onnx.graph.io.files import ModelLike, PathLike, StoredModel
from ascend_onnx.graph.io.lazy_weights import load_lazily
from ascend_onnx.graph.runtime.session import Feeds
from ascend_onnx.graph.verify import reordering
from ascend_onnx.graph.verify.findings import Findings
from ascend_onnx.graph.verify.regions import find_regions
from ascend_onnx.graph.verify.verdict import Verification
from ascend_onnx.graph.wording import some_of
from ascend_onnx.ops.domain.definition import DOMAIN
from ascend_onnx.ops.domain.registry import BY_NODE_TYPE


def _needs_library(stored: StoredModel) -> bool:
    types = {node.op_type for node in walk.nodes(stored.proto) if node.domain == DOMAIN}
    if not types or not types <= BY_NODE_TYPE.keys():  # onnxruntime will name an operator that does not exist
        return False
    model = roundtrip.to_ir(stored)
    return bundling.needs_library(model, analyse(model))


def _conversions(original: StoredModel, other: StoredModel, needs_library: bool) -> Iterator[StoredModel]:
    """What `convert`, and then `lower`, make of the original with the options that `other` shows."""
    reordered = reordering.mark_of(other.proto) != reordering.mark_of(original.proto)
    with suppress(InputError, BrokenResult):
        yield (converted := stored_result(convert(original, require_library=needs_library, reorder_sums=reordered)))
        yield lower_stored(converted)
        yield stored_result(convert(original, reorder_sums=reordered, standard_only=True))


def findings_on(
    original: StoredModel, other: StoredModel, given: Feeds, dims: Mapping[str, int], name: str, progress: Progress
) -> Findings:
    signature.check_dimensions(original.proto, dims)
    for index in kept_in(other.proto):  # one by one, since a later conversion may have narrowed an output further
        original = narrowed(original, [index])
    needs_library = _needs_library(other)
    findings = Trial(original, other, [given], dims, needs_library, name=name).run_apart(progress)
    verdict = findings.verification
    # Our own rewrites are exact by their construction. Any other change counts only where it was seen at work.
    if verdict.agrees and verdict.unexercised:
        differences = (
            find_regions(other, [each]).all_regions() for each in _conversions(original, other, needs_library)
        )
        if all(differences):
            reason = f"these inputs do not exercise the change at {some_of(verdict.unexercised)}: pass real inputs"
            findings.verification = replace(verdict, status="not-verified", reason=reason, error=None, tolerance=None)
    return findings


def verify(
    original: ModelLike,
    converted: ModelLike,
    feeds: Mapping[str, Any] | None = None,
    *,
    dims: Mapping[str, int] | None = None,
    base_dir: PathLike | None = None,
) -> Verification:
    """Compares two models bit for bit: their outputs, and each region in which they differ.

    `.status` is same, different or not-verified. If `convert` reordered sums in the second model, floats are held to
    a tolerance, and the best status is close. If it narrowed an output, that is compared with the same index into
    the original's.
    Inputs that `feeds` lacks are generated, with the sizes in `dims` for named dimensions.
    `base_dir` is where the external data of a ModelProto lies.
    """
    first, second = (
        load_lazily(each, None if isinstance(each, str | os.PathLike) else base_dir) for each in (original, converted)
    )
    given = signature.fit(first.proto, feeds or {})
    return findings_on(first, second, given, dict(dims or {}), "the converted model", lambda *_: None).verification
