"""Watches the original run, and keeps the values that reach its regions."""

from collections.abc import Callable, Generator
from typing import Any

import numpy as np
import onnx

from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import is_out_of_memory
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime.session import Feeds, outputs_of
from ascend_onnx.graph.verify.compare import first_difference, is_blank, size_of
from ascend_onnx.graph.verify.regions import Region, Site
from ascend_onnx.graph.verify.scopes import Part, Values, is_standard

Sample = tuple[Site, Values]  # the inputs and results of a site's regions, in one run of its graph
Watching = Generator[Sample, None, Values]

# The first may see only an empty state.
_ITERATIONS = 3


def is_exercised(region: Region, values: Values) -> bool:
    """Whether a wrong rewrite would be likely to give another result on these values."""
    if region.is_random:
        return False
    result = values[region.result]
    if not region.varies:
        return size_of(result) > 0
    # A mask that is never true, say, leaves the data as it came.
    is_idle = any(first_difference("", values[name], result) is None for name in region.inputs)
    return not is_blank(result) and (region.may_change_nothing or not is_idle)


def _observed_names(site: Site) -> set[str]:
    steady = [region for region in site.regions if not region.is_random]
    return {region.result for region in steady}.union(*(region.inputs for region in steady))


def _needed_for_bodies(site: Site) -> set[str]:
    """What the nodes with sites inside take from this graph. A body has its own access to constants."""
    names: set[str] = set()
    for node, body, inner in site.bodies:
        names |= walk.names_read_by(node) - site.scope.constants.keys()
        names.update(filter(None, node.input))
        if body:  # a new node may read an outer value that no old one did
            names |= (_observed_names(inner) | _needed_for_bodies(inner)) - inner.scope.defined
    return names


class Observer:
    """Runs each site's graph as a model of its own, because onnxruntime returns no value from inside a body."""

    def __init__(self, main: Site, open_original: Callable[[StoredModel], Any]) -> None:
        self._main, self._open = main, open_original
        self._sessions: dict[Site, tuple[Part, Any]] = {}

    def samples(self, feeds: Feeds) -> list[Sample]:
        """None from a graph that is not reached, or that does not run on these inputs."""
        found: list[Sample] = []
        try:
            found.extend(self._watch(self._main, feeds))
        except Exception as error:  # onnxruntime's errors share no narrower base
            if is_out_of_memory(error):
                raise
        return found

    def _watch(self, site: Site, known: Values, also: tuple[str, ...] = ()) -> Watching:
        """Returns the values that it has seen, with those that `also` names."""
        observed = _observed_names(site)
        wanted = observed.union(also, _needed_for_bodies(site))
        values = {**known, **self._compute(site, wanted, known)}
        if observed:
            yield site, {name: values[name] for name in observed}
        for node, body, inner in site.bodies:
            if is_standard(node, "Loop"):
                yield from self._watch_loop(node, inner, values)
            elif not is_standard(node, "If"):
                passed = zip(inner.scope.inputs, node.input, strict=False)
                yield from self._watch(inner, {name: values[argument] for name, argument in passed if argument})
            elif body == ("then_branch" if values[node.input[0]].item() else "else_branch"):
                yield from self._watch(inner, _seen_from(inner, values))
        return values

    def _watch_loop(self, loop: onnx.NodeProto, body: Site, values: Values) -> Generator[Sample, None, None]:
        count, condition, *carried = (values.get(name) for name in (*loop.input, "", "")[: len(body.scope.inputs)])
        state: list[Any] = [np.array(True) if condition is None else condition, *carried]
        passed_on = tuple(body.scope.outputs[: len(state)])
        for number in range(_ITERATIONS if count is None else min(_ITERATIONS, count.item())):
            if condition is not None and not state[0].item():
                return
            inputs = dict(zip(body.scope.inputs, [np.array(number, np.int64), *state], strict=True))
            seen = yield from self._watch(body, _seen_from(body, values) | inputs, passed_on)
            state = [seen[name] for name in passed_on]

    def _compute(self, site: Site, wanted: set[str], known: Values) -> Values:
        if not (missing := sorted(wanted - known.keys())):
            return {}
        if site not in self._sessions:
            part = site.scope.part(missing, known.__contains__)
            self._sessions[site] = part, self._open(part.as_model([known]))
        part, session = self._sessions[site]
        return outputs_of(session, part.feeds(known))


def _seen_from(body: Site, values: Values) -> dict[str, Any]:
    """A body's own names hide those around it."""
    return {name: each for name, each in values.items() if name not in body.scope.defined}
