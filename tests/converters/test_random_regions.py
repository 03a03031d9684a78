"""Random regions and graph layers against onnxruntime, bit for bit, on each instruction set and on several threads."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_tools import Trial, examples
from op_cases import assert_same_bits, run_model
from random_edges import Layer
from random_regions import Region

import ascend_onnx
from ascend_onnx.converters.rules.fusion.costs import Costs

SEEDS = st.integers(0, 2**32)


@pytest.mark.parametrize("at_any_cost", [False, True])
@examples(120)
@given(seed=SEEDS)
def test_a_region_keeps_every_result(at_any_cost, seed):
    region = Region(seed)
    with pytest.MonkeyPatch.context() as patch:
        if at_any_cost:  # so that the engine also meets what would not pay
            patch.setattr(Costs, "saving", lambda self, group: 1e12 * (len(group.steps) > 1))
        trial = Trial(region.model())
    for length in (9, 1, 300):
        trial.agrees(**region.feeds(length))
    trial.check(region.feeds(0))
    trial.rejects(**region.feeds(5, stray=True))


@examples(120)
@given(seed=SEEDS, near_miss=st.booleans())
def test_a_graph_layer_keeps_every_result(seed, near_miss):
    layer = Layer(seed, near_miss)
    trial = Trial(layer.model())
    for nodes, edges in ((7, 150), (1, 1), (3, 0)):
        trial.agrees(**layer.feeds(nodes, edges))
    feeds = layer.feeds(4, 9)
    for kernels in (True, False):  # the optimiser itself may drop the sign of a zero, or round otherwise
        optimised = run_model(trial.model, feeds, kernels=kernels, optimize=True)
        for pair in zip(optimised, trial.original.run(None, feeds), strict=True):
            np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-4, strict=True)
    trial.check(layer.feeds(7, 20, strays=True))


@examples(30)
@given(seed=SEEDS)
def test_threads_change_no_bit(seed):
    layer, region = Layer(seed), Region(seed)
    for model, feeds in ((layer.model(), layer.feeds(301, 9001)), (region.model(), region.feeds(2003))):
        expected, converted = run_model(model, feeds, kernels=False), ascend_onnx.convert(model).model
        for threads in (1, 2, 5):
            for pair in zip(run_model(converted, feeds, kernels=True, threads=threads), expected, strict=True):
                assert_same_bits(*pair, f"{threads} threads")


@pytest.mark.skipif("ASCEND_ONNX_ISA" in os.environ, reason="an instruction set is forced")
def test_the_portable_kernels_change_no_bit():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "threads"]
    done = subprocess.run(command, env=os.environ | {"ASCEND_ONNX_ISA": "portable"}, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout


@pytest.mark.parametrize("kind", [Layer, Region])
def test_most_are_fused(kind):
    fused = ["Fused" in {each.op for each in ascend_onnx.convert(kind(seed).model()).rewrites} for seed in range(20)]
    assert sum(fused) > 10
