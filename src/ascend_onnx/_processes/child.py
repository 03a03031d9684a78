"""Runs a function in a process of its own, which a crash inside onnxruntime ends without harm to the caller."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, TypeVar

from ascend_onnx.graph.errors import is_out_of_memory
from ascend_onnx.graph.io import atomic

Item = TypeVar("Item")

_ENDED_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")
_POLL_SECONDS = 0.05
_END = object()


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


def _kill_group(pid: int) -> None:
    """The process, with any that it has started."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def _relay(pipe: IO[bytes], items: SimpleQueue[Any]) -> None:
    try:
        with pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                items.put(pickle.load(pipe))
    finally:
        items.put(_END)


def run_apart(
    work: Callable[[Callable[[Item], object]], object],
    receive: Callable[[Item], object],
    watch: Callable[[int], object] = lambda pid: None,
) -> None:
    """`work` gets a function that sends an item to `receive`. It and its items must pickle. Raises Died.

    `watch` gets the process's id many times a second. An error that it raises ends the process, and passes through.
    """
    with atomic.unwinding_on_termination(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # -P keeps the user's working folder off the import path.
        command = [sys.executable, "-P", "-m", __name__, folder]
        # The child's temporary files go where they are removed even after a crash.
        environment, log_file = os.environ | {"TMPDIR": folder}, Path(folder, "log")
        with log_file.open("wb") as log:
            child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                start_new_session=True,
            )
        assert child.stdin is not None
        try:
            items = SimpleQueue[Any]()
            threading.Thread(target=_relay, args=(child.stdout, items), daemon=True).start()
            with suppress(OSError):  # it has died already
                pickle.dump(work, child.stdin, pickle.HIGHEST_PROTOCOL)
                child.stdin.flush()
            for item in _watching(items, lambda: watch(child.pid)):
                receive(item)
            child.wait()
        finally:
            _kill_group(child.pid)
            child.kill()
            child.wait()
            with suppress(OSError):
                child.stdin.close()
        if child.returncode:
            raise Died(child.returncode, log_file)


def _watching(items: SimpleQueue[Any], watch: Callable[[], object]) -> Iterator[Any]:
    while True:
        try:
            item = items.get(timeout=_POLL_SECONDS)
        except Empty:
            watch()
            continue
        if item is _END:
            return
        yield item


def _end_with_parent(folder: str) -> None:
    """The parent holds standard input open. If it is killed, nobody else will stop this process or tidy up."""
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(folder, ignore_errors=True)
    _kill_group(os.getpid())
    os._exit(1)


def _serve(folder: str) -> None:
    # What a library prints must not get among the items.
    items = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    work = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, args=(folder,), daemon=True).start()

    def send(item: object) -> None:
        pickle.dump(item, items)
        items.flush()

    work(send)
    os._exit(0)  # freeing everything in order would only take time


if __name__ == "__main__":
    _serve(sys.argv[1])
