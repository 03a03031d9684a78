"""Compares two models as they will be run: with onnxruntime's default optimisations.

The optimiser fuses nodes, which changes the last bits, and may find other fusions once a model is rewritten.
"""

from collections.abc import Mapping
from typing import Any

from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime.session import Feeds, open_session
from ascend_onnx.graph.verify.baseline import Baseline, Verification, outputs_of


def optimised_outputs(model: StoredModel, feeds: Feeds) -> dict[str, Any]:
    return outputs_of(open_session(model, kernels=True, optimize=True), feeds)


def compare(original: Baseline, outputs: Mapping[str, Any]) -> Verification:
    exact = original.compare(outputs, "the converted model")
    if exact.status != "different":
        return exact
    rounded = original.compare(outputs, "the converted model", reordered=True)
    return exact if rounded.status == "different" else rounded


def remark(verdict: Verification, *, reordered: bool) -> str:
    """What a user must be told, if anything. One who has `reordered` sums knows about the last bits."""
    start = "With onnxruntime's default optimisations,"
    if verdict.status == "close" and not reordered:
        return f"{start} the last bits differ, by up to {verdict.error:.2g} of an output's largest value"
    return (
        f"{start} the results differ by more than rounding: {verdict.reason}" if verdict.status == "different" else ""
    )
