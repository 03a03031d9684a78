"""What a timing shows, given its noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

_NOISY_SPREAD = 1.25

Verdict = Literal["faster", "slower", "level", "unclear"]


def are_level(first: float, second: float) -> bool:
    """Times within 10% or 5 microseconds of each other count as the same."""
    return abs(first - second) <= max(5e-6, 0.1 * min(first, second))


@dataclass(frozen=True)
class Gain:
    """The original's shortest run over another model's, and the range of that ratio over the stretches of the timing.

    The verdict is `unclear` where the range allows for both faster and slower. A `noisy` range is wider than 25%.
    A single stretch shows no range. It counts as noisy, and its verdict is `unclear` up to that width.
    """

    speedup: float
    low: float
    high: float
    verdict: Verdict
    noisy: bool

    @classmethod
    def of(cls, original: Sequence[float], other: Sequence[float]) -> "Gain":
        speedup = min(original) / min(other)
        ratios = [before / after for before, after in zip(original, other, strict=True)]
        low, high = min(speedup, *ratios), max(speedup, *ratios)
        noisy = high > _NOISY_SPREAD * low or len(ratios) == 1
        if are_level(min(original), min(other)):
            return cls(speedup, low, high, "level", noisy)
        margin = _NOISY_SPREAD if len(ratios) == 1 else 1
        verdict: Verdict = "faster" if low > margin else "slower" if high < 1 / margin else "unclear"
        return cls(speedup, low, high, verdict, noisy)

    def __str__(self) -> str:
        slowdown, extremes = 1 / self.speedup, (self.low, self.high)
        if self.verdict == "slower":
            extremes = (1 / self.high, 1 / self.low)
        words = {
            "faster": f"{_ratio(self.speedup)} faster",
            "slower": f"{_ratio(slowdown)} slower",
            "level": "about the same",
            "unclear": "no clear difference",
        }
        if self.noisy and self.low == self.high:
            return f"{words[self.verdict]} (too slow to time twice)"
        return f"{words[self.verdict]} ({'noisy: ' * self.noisy}{' to '.join(map(_ratio, extremes))})"


def _ratio(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 2 else 1}f}x"
