"""Runs the regions of a site alone, as the original has them and as each other model does, on the same values."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

from ascend_onnx.graph.errors import is_out_of_memory
from ascend_onnx.graph.runtime.session import outputs_of
from ascend_onnx.graph.verify.baseline import Baseline
from ascend_onnx.graph.verify.compare import have_one_shape, size_of
from ascend_onnx.graph.verify.findings import Stage
from ascend_onnx.graph.verify.regions import Region, Site
from ascend_onnx.graph.verify.scopes import Values
from ascend_onnx.graph.verify.verdict import Verification, judge
from ascend_onnx.graph.verify.ways import Way


@dataclass(frozen=True)
class Comparison:
    region: Region
    way: Way
    verdict: Verification
    size: int = 0  # of the result

    @property
    def is_of_unrelated_values(self) -> bool:
        """Two values that only happen to have one name differ in their shape or type, or in most elements."""
        return all(each.index is None or 2 * each.count > self.size for each in self.verdict.differences)


def expected_results(baseline: Baseline, site: Site, samples: Sequence[Values], optimize: bool) -> list[Values]:
    """What the original's regions give alone on each sample. Nothing, if they do not run alone.

    Inside the model a float16 input may have had more precision, so the results seen there cannot serve.
    """
    try:
        session = baseline.open_part(site.before.as_model(samples), optimize=optimize)
        answers = [outputs_of(session, site.before.feeds(each)) for each in samples]
    except Exception as error:  # onnxruntime's errors share no narrower base
        if is_out_of_memory(error):
            raise
        return []
    # A Loop that runs zero times takes its shape from inference, which knows less of a part than of the whole.
    return [
        {name: result for name, result in answer.items() if have_one_shape(result, sample[name])}
        for answer, sample in zip(answers, samples, strict=True)
    ]


def comparing(
    site: Site, way: Way, samples: Sequence[Values], expected: Sequence[Values], *, reordered: bool, optimize: bool
) -> Generator[Stage, None, list[Comparison]]:
    part = next(each for each in site.after if each.scope.model is way.model)
    session = yield from way.opening(optimize, part.as_model(samples))
    found = []
    for sample, results in zip(samples, expected, strict=True):
        actual = outputs_of(session, part.feeds(sample))
        for region in (each for each in site.regions if each.result in results):
            verdict = judge({region.result: results[region.result]}, actual, reordered=reordered, optimised=optimize)
            found.append(Comparison(region, way, verdict, size_of(results[region.result])))
    return found


def first_causes(failed: Sequence[Comparison]) -> list[Region]:
    """The differing regions that read no other differing result. One that does may itself be right."""
    wrong = {each.region.result for each in failed}
    return list(dict.fromkeys(each.region for each in failed if wrong.isdisjoint(each.region.inputs)))
