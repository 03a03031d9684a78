"""Sessions, timing and shape inference. Private."""
