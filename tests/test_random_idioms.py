"""Idioms and near misses built at random: no conversion may change a result, and every idiom must be converted."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from model_tools import Trial, outcome, session
from random_idioms import IDIOMS, Sketch


def run_trial(idiom, seed, near_miss):
    """Returns False where the sketch is no model that onnxruntime runs."""
    sketch, rng = Sketch(seed, near_miss), np.random.default_rng(seed)
    model = IDIOMS[idiom](sketch)
    try:
        original = session(model)
    except Exception:
        return False
    if outcome(original, sketch.feeds(rng)) is None:
        return False
    trial = Trial(model)
    for _ in range(2):
        for options in ({}, {"stray": True}, {"resized": True}):
            trial.check(sketch.feeds(rng, **options))
        trial.check(sketch.feeds(rng, resized=True, unequal=True), may_fail=True)
    if not sketch.missed and sketch.dtype != "float16":
        assert trial.ops, trial.reasons
    return True


@pytest.mark.parametrize("near_miss", [False, True], ids=["idiom", "near miss"])
@pytest.mark.parametrize("idiom", IDIOMS)
@settings(max_examples=70)
@given(seed=st.integers(0, 2**32))
def test_conversion_keeps_every_result(idiom, near_miss, seed):
    assume(run_trial(idiom, seed, near_miss))
