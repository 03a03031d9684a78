"""Model and tensor files, and the way to onnx-ir and back. Private."""
