"""Timing that the benchmarks share."""

import gc
import math
import random
from collections.abc import Callable, Mapping
from time import perf_counter

TIE_RATIO = 1.1
TIE_SECONDS = 5e-6

_FEWEST_ROUNDS = 3


def best_times(calls: Mapping[str, Callable[[], object]], seconds: float) -> dict[str, float]:
    """Each call's shortest time in seconds, from rounds that last about `seconds` in all.

    The calls take turns, so that a busy spell of the machine meets them all, and in a new order each round, so that
    none always finds the caches as the same neighbour left them. A time includes freeing the result.
    """
    for call in calls.values():
        call()
    best = dict.fromkeys(calls, math.inf)
    order, shuffler = list(calls.items()), random.Random(0)
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        rounds, deadline = 0, perf_counter() + seconds
        while rounds < _FEWEST_ROUNDS or perf_counter() < deadline:
            shuffler.shuffle(order)
            for name, call in order:
                start = perf_counter()
                call()
                best[name] = min(best[name], perf_counter() - start)
            rounds += 1
    finally:
        if was_collecting:
            gc.enable()
    return best


def verdict(ours: float, rival: float) -> str:
    """`ahead`, `level` or `behind`. Times within 10% or 5 microseconds are level."""
    faster, slower = sorted((ours, rival))
    if slower <= max(faster * TIE_RATIO, faster + TIE_SECONDS):
        return "level"
    return "ahead" if ours < rival else "behind"
