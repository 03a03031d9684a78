"""Times sessions against each other, in stretches whose differences show the noise."""

import math
from collections.abc import Callable, Iterator, Mapping
from time import perf_counter
from typing import Any

from ascend_onnx.graph.runtime.session import Feeds, runner

Call = Callable[[], object]
Stretches = list[float]  # the shortest run of each stretch of a timing, in seconds

_STRETCHES, _STRETCHES_APART = 5, 3
_PATIENCE_SECONDS = 15  # a timing that has overrun by this much starts no further stretch
_LONG_RUN_SECONDS = 0.25  # such a run hardly depends on what it finds in the caches
# onnxruntime plans its memory in the first run, and takes it in the second. Only later ones are steady.
_UNSTEADY_RUNS = 2
_FIRST_RUNS_SECONDS = 4  # after which one steady run will do
_VERY_SLOW_SECONDS = 10  # beside a run this long, taking memory hardly counts


def seconds_of(call: Call) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


def first_runs(call: Call, steady_runs: int) -> list[float]:
    """The times of a new session's runs, until so many have been steady. A very slow model gets only its first."""
    times = [seconds_of(call)]
    if times[0] >= _VERY_SLOW_SECONDS:
        return times
    times += [seconds_of(call) for _ in range(_UNSTEADY_RUNS)]
    while len(times) < _UNSTEADY_RUNS + steady_runs and sum(times) < _FIRST_RUNS_SECONDS:
        times.append(seconds_of(call))
    return times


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


class Race:
    """Times the sessions for about `seconds` in all. `one_at_a_time` opens each anew for each stretch."""

    def __init__(
        self, openers: Mapping[str, Callable[[], Any]], feeds: Feeds, seconds: float, *, one_at_a_time: bool
    ) -> None:
        self._openers, self._feeds, self._seconds, self._one_at_a_time = openers, feeds, seconds, one_at_a_time
        self._wanted = _STRETCHES_APART if one_at_a_time else _STRETCHES
        self.times: dict[str, Stretches] = {name: [] for name in openers}

    def steps(self) -> Iterator[str]:
        """Fills in `times`, and yields each session's name before it opens that."""
        deadline = perf_counter() + self._seconds + _PATIENCE_SECONDS
        calls: dict[str, Call] = {}
        for _ in range(self._wanted):
            first: dict[str, float] = {}
            for name in (each for each in self._openers if each not in calls):
                yield name
                first[name] = self._start(name, calls)
            is_slow = bool(first) and min(first.values()) > _LONG_RUN_SECONDS
            stretch = first if self._one_at_a_time or is_slow else shortest_runs(calls, self._seconds / self._wanted)
            for name, seconds in stretch.items():
                self.times[name].append(seconds)
            if perf_counter() >= deadline:
                return

    def _start(self, name: str, calls: dict[str, Call]) -> float:
        """The shortest run of a new session. It joins `calls`, unless it must make room for the next."""
        call = runner(self._openers[name](), self._feeds)
        shortest, share = min(first_runs(call, 1)), self._seconds / self._wanted / len(self._openers)
        if not self._one_at_a_time:
            calls[name] = call
        elif shortest < share:
            shortest = min(shortest, shortest_runs({name: call}, share)[name])
        return shortest
