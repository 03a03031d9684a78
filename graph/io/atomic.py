"""Writes files whole or not at all."""

import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ascend_onnx.graph.errors import InputError

if sys.platform != "win32":
    import fcntl

_DRAFT_NAME = ".ascend-{}.tmp"
_TOKEN_BYTES = 6


class _Terminated(BaseException):
    """SIGTERM, on its way up the stack."""


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """SIGTERM still ends the process, but first lets the code inside tidy up. A program's own handler stays."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def unwind(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise _Terminated

    try:
        signal.signal(signal.SIGTERM, unwind)
        yield
    except _Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        raise SystemExit(128 + signal.SIGTERM) from None  # a container's first process survives the signal
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def is_among(path: Path, others: Iterable[Path]) -> bool:
    """Whether the file exists, and is one of the others under any name."""
    return os.path.exists(path) and any(os.path.exists(other) and path.samefile(other) for other in others)


def check_writable(path: Path) -> None:
    """Fails early, before the work whose result would go to `path`."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: no permission for the folder {path.parent}")


def _hold(descriptor: int) -> None:
    """Raises OSError if another run holds the file. Windows needs no lock: it deletes no file that is open."""
    if sys.platform != "win32":
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _clear_abandoned_drafts(folder: Path) -> None:
    for draft in folder.glob(_DRAFT_NAME.format("[0-9a-f]" * 2 * _TOKEN_BYTES)):
        with suppress(OSError):
            with draft.open("rb+") as file:
                _hold(file.fileno())
            draft.unlink()


def _commit(drafts: list[Path], targets: tuple[Path, ...]) -> None:
    """The last rename decides: until it has happened, a failure puts the earlier targets back."""
    backups = [draft.with_suffix(".old") for draft in drafts[:-1]]
    earlier = list(zip(drafts, targets, backups, strict=False))
    try:
        for draft, target, backup in earlier:
            if os.path.lexists(target):
                target.replace(backup)
            draft.replace(target)
        drafts[-1].replace(targets[-1])
    finally:
        failed = drafts[-1].exists()
        for draft, target, backup in earlier:
            if not failed:
                backup.unlink(missing_ok=True)
            elif os.path.lexists(backup):
                backup.replace(target)
            elif not draft.exists():
                target.unlink()


@contextmanager
def replacing(*targets: Path) -> Iterator[list[Path]]:
    """Yields one temporary path per target. They all take their targets' places, in order, or none does."""
    for target in targets:
        check_writable(target)
        _clear_abandoned_drafts(target.parent)
    drafts = [target.with_name(_DRAFT_NAME.format(secrets.token_hex(_TOKEN_BYTES))) for target in targets]
    with unwinding_on_termination(), ExitStack() as held:
        try:
            files = [held.enter_context(draft.open("xb")) for draft in drafts]
            for file in files:
                with suppress(OSError):  # on a disk without locks, nobody can take one to clear the draft either
                    _hold(file.fileno())
            yield drafts
            for file, draft, target in zip(files, drafts, targets, strict=True):
                os.fsync(file.fileno())
                if target.exists():
                    shutil.copymode(target, draft)
            if sys.platform == "win32":
                held.close()  # an open file cannot be renamed there
            _commit(drafts, targets)
        except OSError as error:
            # A failed write names no file, or a draft that the user has never heard of.
            if error.errno and error.filename in (None, *map(str, drafts)):
                error.filename = str(targets[-1])
            raise
        finally:
            held.close()
            for leftover in drafts:
                with suppress(OSError):
                    leftover.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as (draft,):
        draft.write_bytes(content)
