"""The error for a user's mistake, which the command line shows without a traceback."""

import re


class InputError(ValueError):
    """A model, file or argument cannot be used. The message names it and the cause."""


def brief(error: BaseException, limit: int = 400) -> str:
    """One line from an error of onnx or onnxruntime, without its status codes and C++ source locations."""
    text = " ".join(str(error).split())
    text = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)
    text = re.sub(r"\S+\.(cc|h):\d+ .*?\)( const)?( \[with .*?\])? ", "", text)
    return (text if len(text) <= limit else text[: limit - 3] + "...") or type(error).__name__
