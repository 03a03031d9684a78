"""Before 1.23, onnxruntime rounds float16 in other places once a library is loaded. These tests hold on any release."""

import warnings

import numpy as np
import onnxruntime as ort
import pytest
from model_tools import floats, parse
from old_faults import FLOAT16_BESIDE_A_LIBRARY

import ascend_onnx
from ascend_onnx.graph.runtime import session_options

MODEL = parse("""(float16[8, 64] x, int64[K] i) => (float16[8, K] y) {
    a = Mul(x, x) r = Concat<axis=0>(a) b = Sub(r, x) y = Gather<axis=1>(b, i) }""")
FEEDS = {"x": floats(8, 64, dtype=np.float16), "i": np.arange(63, -1, -1)}


@pytest.fixture
def old_release(monkeypatch):
    monkeypatch.setattr(session_options, "RELEASE", min(session_options.RELEASE, (1, 22)))


def unoptimised():
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def test_a_session_gives_the_originals_bits():
    expected = ort.InferenceSession(MODEL.SerializeToString(), unoptimised()).run(None, FEEDS)[0]
    for model, has_our_nodes in ((MODEL, False), (ascend_onnx.convert(MODEL).model, True)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            actual = ascend_onnx.InferenceSession(model, unoptimised()).run(None, FEEDS)[0]
        assert actual.tobytes() == expected.tobytes()
        warned = any("gains no speed" in str(each.message) for each in caught)
        assert warned == (has_our_nodes and FLOAT16_BESIDE_A_LIBRARY.is_present)


def test_verification_sees_the_fault():
    result = ascend_onnx.verify(MODEL, ascend_onnx.convert(MODEL).model, FEEDS)
    assert result.status == ("different" if FLOAT16_BESIDE_A_LIBRARY.is_present else "same")


def test_a_model_that_needs_the_library_is_refused(old_release):
    converted = ascend_onnx.convert(MODEL).model
    del converted.functions[:]
    with pytest.raises(ValueError, match=r"changes float16 results .* this model needs the library"):
        ascend_onnx.InferenceSession(converted)


def test_options_that_have_the_library_are_refused(old_release):
    options = ort.SessionOptions()
    options.register_custom_ops_library(ascend_onnx.library_path())
    with pytest.raises(ValueError, match=r"changes float16 results .* these session options have it"):
        ascend_onnx.InferenceSession(MODEL, options)


def test_float16_that_is_only_moved_and_widened_keeps_the_kernels(old_release):
    text = """(float16[8, 64] x, int64[K] i) => (float[8, K] y) {
        g = ascend.GatherV2<axis=1>(x, i) w = Cast<to=1>(g) y = Neg(w) }"""
    (y,) = ascend_onnx.InferenceSession(parse(text, imports=', "ascend": 1')).run(None, FEEDS)
    assert np.array_equal(y, -FEEDS["x"][:, ::-1])
