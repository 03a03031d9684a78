"""Runs every lowered corpus model in OpenVINO: `python tests/support/openvino_corpus.py CORPUS`.

It is a program of its own, because OpenVINO can take its process down.
"""

import json
import os
import runpy
import sys
from pathlib import Path

import numpy as np
import onnx

import ascend_onnx

# Importing OpenVINO would otherwise send a usage event.
sys.modules["openvino_telemetry"] = None
import openvino  # noqa: E402

# OpenVINO orders the sums in matrix products, and rounds Exp and Pow, in its own way.
INEXACT_OPS = {"MatMul", "Gemm", "Exp", "Pow", "Mul"}


def main():
    corpus, core = Path(sys.argv[1]), openvino.Core()
    scorer, compared, wrong = runpy.run_path(str(corpus / "score.py")), 0, []
    stride = 3 if os.environ.get("HYPOTHESIS_PROFILE") == "brief" else 1
    for name, case in list(json.loads((corpus / "cases.json").read_text()).items())[::stride]:
        original = onnx.load(corpus / "models" / f"{name}.onnx")
        converted = ascend_onnx.convert(original)
        if not converted.rewrites:
            continue
        print(name, flush=True)
        lowered, feeds = ascend_onnx.lower(converted.model), next(scorer["feeds"](original, case))[1]
        (expected,) = scorer["open_session"](original).run(None, feeds)
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
        actual = core.compile_model(core.read_model(lowered.SerializeToString()), "CPU", settings)(feeds)[0]
        tolerance = 1e-4 if any(node.op_type in INEXACT_OPS for node in lowered.graph.node) else 0
        compared += 1
        if actual.shape != expected.shape or not np.allclose(actual, expected, tolerance, tolerance):
            wrong.append(name)
    print(f"{compared} models compared; these differ: {wrong}")
    return bool(wrong) or not compared


if __name__ == "__main__":
    sys.exit(main())
