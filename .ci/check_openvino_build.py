"""Holds the converted GraphSAGE against its original in onnxruntime-openvino, with each provider first."""

import sys
import warnings

import numpy as np
import onnxruntime as ort

import ascend_onnx

CPU, OPENVINO = "CPUExecutionProvider", "OpenVINOExecutionProvider"


def main(original: str, converted: str) -> None:
    rng = np.random.default_rng(0)
    feeds = {"a": rng.standard_normal((500, 64), np.float32), "b": rng.integers(0, 500, (2, 5000))}
    if (verdict := ascend_onnx.verify(original, converted, feeds)).status != "same":
        sys.exit(f"on the CPU provider: {verdict}")
    (expected,) = ort.InferenceSession(original, providers=[CPU]).run(None, feeds)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        session = ascend_onnx.InferenceSession(converted, providers=[OPENVINO, CPU])
    if session.get_providers()[0] != OPENVINO or not any("may be slower" in str(each.message) for each in caught):
        sys.exit(f"the session has {session.get_providers()}, and warned {[str(each.message) for each in caught]}")
    # OpenVINO takes the matrix products, and may run them in bfloat16.
    np.testing.assert_allclose(session.run(None, feeds)[0], expected, rtol=0, atol=0.02 * np.abs(expected).max())
    print(f"onnxruntime-openvino {ort.__version__} runs the converted model.")


if __name__ == "__main__":
    main(*sys.argv[1:])
