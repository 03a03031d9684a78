"""Writes files whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ascend_onnx.graph.errors import InputError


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


def _beside(path: Path) -> Path:
    return path.with_name(f".ascend-{secrets.token_hex(6)}.tmp")


@contextmanager
def replacing(*targets: Path) -> Iterator[list[Path]]:
    """Yields one temporary path per target. They all take their targets' places, in order, or none does."""
    for target in targets:
        check_writable(target)
    drafts = [_beside(target) for target in targets]
    backups: dict[Path, Path] = {}
    placed: list[Path] = []
    try:
        yield drafts
        for draft, target in zip(drafts, targets, strict=True):
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
        for draft, target in zip(drafts[:-1], targets, strict=False):
            if target.exists():
                backups[target] = target.replace(_beside(target))
            placed.append(draft.replace(target))
        drafts[-1].replace(targets[-1])
    except BaseException as error:
        for target in placed:
            target.unlink()
        for target, backup in backups.items():
            backup.replace(target)
        # A failed write names no file, or a draft that the user has never heard of.
        if isinstance(error, OSError) and error.errno and error.filename in (None, *map(str, drafts)):
            error.filename = str(targets[-1])
        raise
    finally:
        for leftover in drafts:
            with suppress(OSError):
                leftover.unlink()
    for backup in backups.values():
        backup.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as (draft,):
        draft.write_bytes(content)
