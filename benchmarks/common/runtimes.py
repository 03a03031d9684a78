"""An ONNX model as a call that gives its first output."""

import sys
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import onnx

from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime.session import open_session

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or the import sends a usage event
import openvino  # noqa: E402

Call = Callable[[], Any]


def in_onnxruntime(model: onnx.ModelProto, inputs: Mapping[str, Any], threads: int) -> Call:
    session = open_session(StoredModel(model), kernels=True, optimize=True, threads=threads)
    return lambda: session.run(None, inputs)[0]


@cache
def _openvino_core() -> Any:
    return openvino.Core()


def in_openvino(model: onnx.ModelProto, inputs: Mapping[str, Any], threads: int) -> Call:
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
    core = _openvino_core()
    request = core.compile_model(core.read_model(model.SerializeToString()), "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]
