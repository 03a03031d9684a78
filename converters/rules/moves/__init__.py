"""Moves an index through the graph, to where the least is computed. All that these rules write is standard ONNX."""
