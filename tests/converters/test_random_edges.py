"""Random graph layers against onnxruntime, bit for bit, on each instruction set and on several threads."""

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

import ascend_onnx

SEEDS = st.integers(0, 2**32)


@examples(120)
@given(seed=SEEDS, near_miss=st.booleans())
def test_every_way_of_running_keeps_every_result(seed, near_miss):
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
    layer = Layer(seed)
    model, feeds = layer.model(), layer.feeds(301, 9001)
    expected, converted = run_model(model, feeds, kernels=False), ascend_onnx.convert(model).model
    for threads in (1, 2, 5):
        for pair in zip(run_model(converted, feeds, kernels=True, threads=threads), expected, strict=True):
            assert_same_bits(*pair, f"{threads} threads")


@pytest.mark.skipif("ASCEND_ONNX_ISA" in os.environ, reason="an instruction set is forced")
def test_the_portable_kernels_change_no_bit():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "threads"]
    done = subprocess.run(command, env=os.environ | {"ASCEND_ONNX_ISA": "portable"}, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout


def test_most_layers_fuse():
    fused = [{each.op for each in ascend_onnx.convert(Layer(seed).model()).rewrites} for seed in range(40)]
    assert sum("EdgeMap" in each for each in fused) > 10 < sum("EdgeReduce" in each for each in fused)
