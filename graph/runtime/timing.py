"""Times sessions against each other, in stretches whose differences show the noise."""

import math
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any

from ascend_onnx.graph.runtime.session import Feeds, runner

Call = Callable[[], object]
Stretches = list[float]  # the shortest run of each stretch of a timing, in seconds

_STRETCHES, _FEWEST_STRETCHES = 5, 3
_PATIENCE_SECONDS = 15  # a timing that has lasted this long makes do with the fewest stretches
_LONG_RUN_SECONDS = 0.25  # such a run hardly depends on what it finds in the caches


def seconds_of(call: Call) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


def shortest_runs(calls: Mapping[str, Call], seconds: float) -> dict[str, float]:
    """The calls take turns, at least one each, so that a busy spell of the machine meets them all."""
    best, deadline = dict.fromkeys(calls, math.inf), perf_counter() + seconds
    while True:
        for name, call in calls.items():
            best[name] = min(best[name], seconds_of(call))
            if best[name] < _LONG_RUN_SECONDS:  # a second run finds the caches as a server's steady runs would
                best[name] = min(best[name], seconds_of(call))
        if perf_counter() >= deadline:
            return best


def race(
    openers: Mapping[str, Callable[[], Any]], feeds: Feeds, seconds: float, *, one_at_a_time: bool
) -> dict[str, Stretches]:
    """Times the sessions for about `seconds` in all. `one_at_a_time` opens each anew for each stretch."""

    def warmed_up(name: str) -> Call:
        call = runner(openers[name](), feeds)
        for _ in range(2):  # onnxruntime plans its memory in the first run, and takes it in the second
            call()
        return call

    def alone(name: str, share: float) -> float:
        return shortest_runs({name: warmed_up(name)}, share)[name]

    calls = {} if one_at_a_time else {name: warmed_up(name) for name in openers}
    wanted = _FEWEST_STRETCHES if one_at_a_time else _STRETCHES
    stretches: list[dict[str, float]] = []
    deadline = perf_counter() + seconds + _PATIENCE_SECONDS
    while len(stretches) < (wanted if perf_counter() < deadline else _FEWEST_STRETCHES):
        if one_at_a_time:
            stretches.append({name: alone(name, seconds / wanted / len(openers)) for name in openers})
        else:
            stretches.append(shortest_runs(calls, seconds / wanted))
    return {name: [each[name] for each in stretches] for name in openers}
