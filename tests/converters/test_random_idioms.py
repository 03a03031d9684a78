"""Idioms and near misses built at random: no conversion may change a result, and every idiom must be converted."""

import re

import numpy as np
import old_faults
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from model_tools import UNFUSED, Trial, ascend_ops, examples, outcome, session
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidGraph, NotImplemented
from random_bodies import nested, with_stale_shapes
from random_copies import COPIES
from random_idioms import EXPECTED, IDIOMS, Sketch

import ascend_onnx

SEEDS = st.integers(0, 2**32)


def runs(model, feeds):
    """False where a sketch is no model that onnxruntime runs."""
    try:
        original = session(model)
    except (Fail, InvalidGraph, NotImplemented):
        return False
    return outcome(original, feeds) is not None


def run_trial(idiom, seed, near_miss, links=0, in_bodies=False):
    sketch, rng = Sketch(seed, near_miss, links), np.random.default_rng(seed)
    model = IDIOMS[idiom](sketch)
    model = nested(model, sketch.random) if in_bodies else model

    def feeds(trips=2, **options):
        return sketch.feeds(rng, **options) | ({"trips": np.array(trips)} if in_bodies else {})

    if old_faults.may_spoil(model, sketch.dtype) or not runs(model, feeds()):
        return False
    trial = Trial(model)
    for trips in (2, 0):
        for options in ({}, {"stray": True}, {"resized": True}):
            if not old_faults.may_crash(model, given := feeds(trips, **options)):
                trial.check(given)
        if old_faults.may_crash(model, unequal := feeds(trips, resized=True, unequal=True)):
            continue
        # Among chained idioms, onnxruntime's sharing of buffers by dimension name can fail the original alone.
        if not links or outcome(trial.original, unequal) is not None:
            trial.check(unequal, may_fail=True)
    # These rules need most nodes in one graph, and sizes that an earlier rewrite's checks may hide.
    is_hidden = IDIOMS[idiom] in COPIES and links
    if not sketch.missed and sketch.dtype != "float16" and not is_hidden:
        is_split = idiom == "padded_lookup" and "Where" not in [node.op_type for node in model.graph.node]
        is_split |= idiom == "appending_loop" and "ConcatFromSequence" not in [
            node.op_type for node in model.graph.node
        ]
        ops = set(trial.ops)
        if "Fused" in ops:  # a region may hold the idiom
            ops.update(ascend_ops(ascend_onnx.convert(model, ops=UNFUSED).model))
        is_converted = ops & EXPECTED.get(IDIOMS[idiom], ops)
        assert is_converted or (
            in_bodies and (is_split or re.search("it feeds a|nested Ifs|an If with a constant", trial.reasons))
        ), trial.reasons
    return True


def run_stale_trial(idiom, seed):
    sketch, rng = Sketch(seed, near_miss=False, links=1), np.random.default_rng(seed)
    clean = IDIOMS[idiom](sketch)
    exported_for, feeds = sketch.feeds(rng), sketch.feeds(rng, resized=True)
    if old_faults.may_spoil(clean, sketch.dtype) or old_faults.may_crash(clean, feeds):
        return False
    if not sketch.dynamic or sketch.dtype == "float16" or not runs(clean, feeds):
        return False
    converted = ascend_onnx.convert(with_stale_shapes(clean, exported_for))
    if not converted.changed:
        return False
    expected = session(clean).run(None, feeds)
    for model, kernels in (
        (converted.model, True),
        (converted.model, False),
        (ascend_onnx.lower(converted.model), False),
    ):
        for pair in zip(session(model, kernels, optimize=True).run(None, feeds), expected, strict=True):
            np.testing.assert_array_equal(*pair, strict=True)  # the optimiser itself may drop the sign of a zero
    return True


@pytest.mark.parametrize("near_miss", [False, True], ids=["idiom", "near miss"])
@pytest.mark.parametrize("idiom", IDIOMS)
@examples(70)
@given(seed=SEEDS)
def test_conversion_keeps_every_result(idiom, near_miss, seed):
    assume(run_trial(idiom, seed, near_miss))


@pytest.mark.parametrize("in_bodies", [False, True], ids=["flat", "in bodies"])
@pytest.mark.parametrize("idiom", IDIOMS)
@examples(30)
@given(seed=SEEDS, near_miss=st.booleans())
def test_chains_of_idioms_keep_every_result(idiom, in_bodies, seed, near_miss):
    assume(run_trial(idiom, seed, near_miss, 3, in_bodies))


@pytest.mark.parametrize("idiom", IDIOMS)
@examples(15)
@given(seed=SEEDS)
def test_stale_shapes_break_no_converted_model(idiom, seed):
    assume(run_stale_trial(idiom, seed))
