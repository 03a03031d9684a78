"""The benchmark of drawn sizes knows every rule."""

import pkgutil
from pathlib import Path

from ascend_onnx.converters import rules


def test_every_rule_has_an_idiom_to_time(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from single_calls.drawn_idioms import IDIOMS

    names = {each.name for each in pkgutil.iter_modules(rules.__path__)}
    assert names - set(IDIOMS) == {"readings", "npu_one_hot"}  # no CPU runtime loads the latter's original
