"""The operators' definitions, one file each. Only the registry imports onnx. Private."""
