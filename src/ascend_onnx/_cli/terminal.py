"""Writes to the terminal. Names from models and files stay text: they are never markup or control codes."""

from rich.console import Console
from rich.text import Text

from ascend_onnx.graph.wording import visible

FAILED = 1
USAGE = 2


def _write(text: str, style: str, *, stderr: bool) -> None:
    Console(stderr=stderr, soft_wrap=True, highlight=False).print(Text(visible(text), style))


def say(text: str = "", style: str = "") -> None:
    _write(text, style, stderr=False)


def notice(text: str) -> None:
    _write(f"note: {text}", "yellow", stderr=True)


def complain(text: str) -> None:
    _write(f"error: {text}", "red", stderr=True)
