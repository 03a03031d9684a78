"""Converts every rule's idioms at drawn sizes, sparsities and ties, and lists what is then slower than the original."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import geometric_mean

import numpy as np
from common.timing import best_in_bursts

import ascend_onnx
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime.session import open_session, runner
from ascend_onnx.graph.wording import duration
from single_calls.drawn_idioms import IDIOMS
from single_calls.draws import Draw, Drawn

_ALLOWED_SECONDS = 5e-6
_ALLOWED_SHARE = {"with the library": 0.1, "without the library": 0.2, "lowered": 0.2}
_TRIES = 3  # with new sessions and buffers, since where those lie can move a time by a fifth


@dataclass(frozen=True)
class Times:
    original: float
    converted: dict[str, float]

    @property
    def slower(self) -> set[str]:
        losses = {way: seconds - self.original for way, seconds in self.converted.items()}
        return {way for way in losses if losses[way] > max(_ALLOWED_SECONDS, _ALLOWED_SHARE[way] * self.original)}


def _timed(drawn: Drawn, ways: dict[str, StoredModel], seconds: float) -> Times:
    feeds = {name: each.copy() for name, each in drawn.feeds.items()}
    calls = {
        way: runner(open_session(model, kernels=way == "with the library", optimize=True), feeds)
        for way, model in {"original": StoredModel(drawn.model), **ways}.items()
    }
    times = best_in_bursts(calls, seconds, skip_slow=False)
    return Times(times.pop("original"), times)


def _compared(drawn: Drawn, seconds: float) -> tuple[Times, dict[str, Times]] | None:
    """The first timing, and the last for each way that was slower in every try. None if nothing is rewritten."""
    result = ascend_onnx.convert(drawn.model, reorder_sums=True)
    if not result.rewrites:
        return None
    models = (result.model, result.model, ascend_onnx.lower(result.model))
    ways = dict(zip(_ALLOWED_SHARE, map(StoredModel, models), strict=True))
    first = times = _timed(drawn, ways, seconds)
    for _ in range(_TRIES - 1):
        if times.slower:
            times = _timed(drawn, {way: ways[way] for way in times.slower}, 2 * seconds)
    return first, dict.fromkeys(times.slower, times)


def _draws(idiom: Callable[[Draw], Drawn], count: int, seed: int, usual_elements: int) -> Iterator[Drawn]:
    for number in range(count):
        rng = np.random.default_rng([seed, number, zlib.crc32(idiom.__name__.encode())])
        yield idiom(Draw(rng, usual_elements))


def report(*, draws: int, seed: int, seconds: float, match: str, usual_elements: int) -> None:
    print("| Idiom | Rewritten | Speed-up with the library | Least | Most |\n|---|--:|--:|--:|--:|")
    losses = []
    for idiom in (each for idioms in IDIOMS.values() for each in idioms if match in each.__name__):
        gains = []
        for drawn in _draws(idiom, draws, seed, usual_elements):
            if (found := _compared(drawn, seconds)) is None:
                continue
            first, slower = found
            gains.append(first.original / first.converted["with the library"])
            losses += [(way, idiom.__name__, drawn.description, times) for way, times in slower.items()]
        figures = (f"{summary(gains):.2f}x" if gains else "" for summary in (geometric_mean, min, max))
        print(f"| {idiom.__name__} | {len(gains)} of {draws} | {' | '.join(figures)} |", flush=True)
    print(f"\nSlower than the original: {len(losses)}. A size after ~ is not declared in the model.\n")
    print("| Way | Idiom | Drawn | Original | Converted | Times as slow |\n|---|---|---|--:|--:|--:|")
    for way, name, description, times in sorted(losses, key=lambda loss: loss[:2]):
        before, after = times.original, times.converted[way]
        print(f"| {way} | {name} | {description} | {duration(before)} | {duration(after)} | {after / before:.2f} |")
