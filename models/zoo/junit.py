"""The report as JUnit XML, for CI servers: one test case per model."""

from xml.etree import ElementTree

from ascend_onnx.graph.wording import duration, visible
from ascend_onnx.models.zoo.results import SHARED_TIMING, ModelResult, ZooReport

_SUITE = "ascend-onnx zoo"
_TAGS = {"mismatch": "failure", "failed": "error", "baseline-failed": "skipped"}


def _summary(model: ModelResult) -> str:
    lines = [f"status: {model.status}", f"rewrites: {len(model.rewrites)}"]
    if model.timing is not None:
        lines.append(f"original: {duration(model.timing.original)}")
        if model.timing.converted is not None:
            lines.append(f"converted: {duration(model.timing.converted)}")
            lines.append(str(model.gain))
        if model.timing.shared:
            lines.append(SHARED_TIMING)
    return "\n".join(map(visible, [*lines, *model.notes]))


def junit_xml(report: ZooReport) -> bytes:
    """A model that an interrupted run did not reach is an error, so that half a run never looks green."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=_SUITE)
    tags = _TAGS | {"baseline-failed": "error"} if report.strict else _TAGS
    unreached = [ModelResult(name, "failed", "the run ended before this model was checked") for name in report.pending]
    for model in (*report.models, *unreached):
        case = ElementTree.SubElement(
            suite, "testcase", classname=_SUITE, name=visible(model.name), time=f"{model.seconds:.3f}"
        )
        if tag := tags.get(model.status):
            reason = visible(model.reason)
            ElementTree.SubElement(case, tag, type=model.status, message=reason).text = reason
        ElementTree.SubElement(case, "system-out").text = _summary(model)
    for total, path in {"tests": "*", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}.items():
        suite.set(total, str(len(suite.findall(path))))
    suite.set("time", f"{sum(model.seconds for model in report.models):.3f}")
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"
