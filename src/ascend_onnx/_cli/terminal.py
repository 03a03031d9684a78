"""Writes to the terminal. Names from models and files stay text: they are never markup or control codes."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.text import Text

from ascend_onnx.graph.wording import visible

FAILED = 1
USAGE = 2

_QUIET_SECONDS = 5


def _write(text: str, style: str, *, stderr: bool) -> None:
    Console(stderr=stderr, soft_wrap=True, highlight=False).print(Text(visible(text), style))


def say(text: str = "", style: str = "") -> None:
    _write(text, style, stderr=False)


def notice(text: str) -> None:
    _write(f"note: {text}", "yellow", stderr=True)


def complain(text: str) -> None:
    _write(f"error: {text}", "red", stderr=True)


@contextmanager
def showing_steps() -> Iterator[Callable[[str], None]]:
    """Yields a function that names the step under way. A terminal shows each, and a log one in a few seconds."""
    if sys.stderr.isatty():
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        columns = (SpinnerColumn("line"), TextColumn("{task.description}"), TimeElapsedColumn())
        # Drawing takes processor time from a timing, so it is rare.
        with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=1) as display:
            task = display.add_task("")
            yield lambda doing: display.update(task, description=doing, refresh=True)
        return
    timer, last_line = threading.Timer(0, lambda: None), monotonic()

    def write(doing: str) -> None:
        nonlocal last_line
        last_line = monotonic()
        _write(f"{doing} ...", "dim", stderr=True)

    def start(doing: str) -> None:
        nonlocal timer
        timer.cancel()
        timer = threading.Timer(max(0, last_line + _QUIET_SECONDS - monotonic()), write, [doing])
        timer.start()

    try:
        yield start
    finally:
        timer.cancel()
