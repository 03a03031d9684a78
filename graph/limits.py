"""Limits that keep a hostile or broken model from exhausting time and memory. Real models are far below them."""

# A larger constant is treated as a run-time value: it is never read, compared or folded.
MAX_CONSTANT_BYTES = 256 << 20

# All the generated inputs of one model together.
MAX_GENERATED_BYTES = 1 << 30

# If, Loop and Scan bodies inside each other. Protobuf itself stops parsing at 32.
MAX_NESTING = 24

# Functions that call functions. onnx and recent onnxruntime refuse longer chains too.
MAX_CALL_DEPTH = 100
