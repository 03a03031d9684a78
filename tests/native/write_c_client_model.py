"""Writes the model for c_client.c: a converted example, less the function bodies that could stand in for a kernel."""

import sys
from pathlib import Path

import onnx

import ascend_onnx

if __name__ == "__main__":
    model = ascend_onnx.convert(Path(__file__).parents[2] / "models" / "examples" / "one_hot_labels.onnx").model
    del model.functions[:]
    onnx.save(model, sys.argv[1])
