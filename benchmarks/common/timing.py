"""Timing that the benchmarks share."""

import gc
import math
import os
import platform
import random
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from time import perf_counter, sleep

from ascend_onnx.graph.runtime.gain import are_level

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
    if are_level(ours, rival):
        return "level"
    return "ahead" if ours < rival else "behind"


def best_in_bursts(
    calls: Mapping[str, Callable[[], object]], seconds: float, pause: float = 0.0, *, skip_slow: bool = True
) -> dict[str, float]:
    """As `best_times`, but each turn is several calls in a row, as in a server that does nothing else.

    `pause` lets one library's idle threads stop spinning before the next one's turn. With `skip_slow`, a call that
    proves far slower than the third best sits out the later rounds.
    """
    best = dict.fromkeys(calls, math.inf)
    rounds, deadline = 0, perf_counter() + seconds
    while rounds < _FEWEST_ROUNDS or perf_counter() < deadline:
        cutoff = 4 * sorted(best.values())[min(2, len(best) - 1)]
        for name, call in calls.items():
            if skip_slow and best[name] > max(cutoff, 1e-3):
                continue
            sleep(pause)
            turn_ends, done = perf_counter() + 2e-3, 0
            while done < (1 if best[name] < math.inf and best[name] > 0.2 else 2) or perf_counter() < turn_ends:
                start = perf_counter()
                call()
                best[name], done = min(best[name], perf_counter() - start), done + 1
        rounds += 1
    return best


def hardware() -> str:
    cpu = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", cpu.read_text()) if cpu.exists() else []
    return f"{names[0] if names else platform.processor()}, {os.cpu_count()} cores, {platform.system()}"
