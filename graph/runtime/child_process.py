"""Runs a generator in a process of its own, which a crash inside onnxruntime ends without harm to the caller."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ascend_onnx.graph.errors import is_out_of_memory
from ascend_onnx.graph.io import atomic

Item = TypeVar("Item")

_ENDED_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")


class Died(Exception):
    """A process ended before its work did. `log` holds what it printed."""

    def __init__(self, status: int, log: Path) -> None:
        self._ending = {-each.value: each.name for each in signal.Signals}.get(status, f"exit status {status}")
        self._last_words = log.read_text("utf-8", "replace").strip().rpartition("\n")[2][:400]
        self.was_killed = self._ending in _ENDED_FROM_OUTSIDE
        self.is_crash = not self.was_killed and not is_out_of_memory(Exception(self._last_words))
        super().__init__(self._ending)

    def described(self, doing: str) -> str:
        if self.was_killed:
            return f"the process was killed ({self._ending}) while {doing}: the machine may be out of memory"
        crash = f"the process crashed ({self._ending}) while {doing}"
        return f"{crash}: {self._last_words}" if self._last_words else crash


def run_apart(work: Callable[[], Iterator[Item]], receive: Callable[[Item], object]) -> None:
    """Passes on each item as it comes. `work` and its items must pickle. Raises Died."""
    # -P keeps the user's working folder off the import path.
    command = [sys.executable, "-P", "-m", __name__]
    with atomic.unwinding_on_termination(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # The child's temporary files go where they are removed even after a crash.
        environment, log_file = os.environ | {"TMPDIR": folder}, Path(folder, "log")
        with log_file.open("wb") as log:
            child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=environment
            )
        assert child.stdin is not None and child.stdout is not None
        try:
            with suppress(OSError):  # it has died already
                pickle.dump(work, child.stdin, pickle.HIGHEST_PROTOCOL)
                child.stdin.flush()
            with suppress(EOFError, pickle.UnpicklingError):
                while True:
                    receive(pickle.load(child.stdout))
            child.wait()
        finally:
            child.kill()
            child.communicate()
        if child.returncode:
            raise Died(child.returncode, log_file)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # the parent holds it open
    os._exit(1)


def _serve() -> None:
    # What a library prints must not get among the items.
    items = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    work = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    for item in work():
        pickle.dump(item, items)
        items.flush()
    os._exit(0)  # freeing everything in order would only take time


if __name__ == "__main__":
    _serve()
