"""The errors that the command line shows without a traceback."""

import re

_OUT_OF_MEMORY = re.compile(r"bad.alloc|failed to allocate|cannot allocate memory|out of memory", re.IGNORECASE)


class InputError(ValueError):
    """A model, file or argument cannot be used. The message names it and the cause."""


class BrokenResult(RuntimeError):
    """A pass built a model that is not well formed. That is a fault of ours, and the message says how to avoid it."""


def brief(error: BaseException, limit: int = 400) -> str:
    """One line from an error of onnx or onnxruntime, without its status codes and C++ source locations."""
    text = " ".join(str(error).split())
    text = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)
    text = re.sub(r"\S+\.(cc|h):\d+ .*?\)( const)?( \[with .*?\])? ", "", text)
    return (text if len(text) <= limit else text[: limit - 3] + "...") or type(error).__name__


def is_out_of_memory(error: BaseException) -> bool:
    """onnxruntime says so only in words."""
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))
