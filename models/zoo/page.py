"""The report as one HTML page that loads nothing else."""

import math
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import jinja2
from markupsafe import Markup

from ascend_onnx.graph.wording import duration, visible
from ascend_onnx.models.zoo.results import SHARED_TIMING, ZooReport

_MOST_TICKS = 6  # what a phone has room for


@dataclass(frozen=True)
class _Axis:
    """A logarithmic scale from 2**low to 2**high, on which twice as fast is as long as half as fast."""

    low: int
    high: int

    @classmethod
    def spanning(cls, speedups: list[float]) -> "_Axis":
        return cls(math.floor(math.log2(min([1, *speedups]))), math.ceil(math.log2(max([2, *speedups]))))

    def percent(self, speedup: float) -> float:
        return round(100 * (math.log2(speedup) - self.low) / (self.high - self.low), 2)

    @property
    def ticks(self) -> list[float]:
        step = math.ceil((self.high - self.low) / _MOST_TICKS)
        return [2.0**power for power in range(self.low, self.high + 1) if power % step == 0]


def _as_text(value: object) -> object:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, finalize=_as_text, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["duration"] = partial(duration, micro="µ")
    return environment.from_string(Path(__file__).with_name("page.html.jinja").read_text("utf-8"))


def html_page(report: ZooReport) -> str:
    numbered = list(enumerate(report.models))
    timed = sorted((each for each in numbered if each[1].speedup), key=lambda each: each[1].speedup or 0, reverse=True)
    slower = [each for each in reversed(timed) if each[1].is_slower]
    return _template().render(
        report=report,
        slower=slower,
        bars=slower + [each for each in timed if not each[1].is_slower],
        rows=sorted(numbered, key=lambda each: (each[1].status not in ("mismatch", "failed"), not each[1].is_slower)),
        axis=_Axis.spanning([model.speedup for model in report.models if model.speedup]),
        any_shared=any(model.timing and model.timing.shared for model in report.models),
        shared_timing=SHARED_TIMING,
    )
