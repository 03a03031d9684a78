"""Writes to the terminal. Names from models and files stay text: they are never markup or control codes."""

from rich.console import Console
from rich.text import Text

FAILED = 1
USAGE = 2


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def _write(text: str, style: str, *, stderr: bool) -> None:
    Console(stderr=stderr, soft_wrap=True, highlight=False).print(Text(printable(text), style))


def say(text: str = "", style: str = "") -> None:
    _write(text, style, stderr=False)


def notice(text: str) -> None:
    _write(f"note: {text}", "yellow", stderr=True)


def complain(text: str) -> None:
    _write(f"error: {text}", "red", stderr=True)


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.{1 if seconds * scale >= 10 else 2}f} {unit}"
