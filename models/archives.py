"""Unpacks an archive in the ONNX model zoo's layout: one model, with test_data_set_N folders beside it."""

import gzip
import tarfile
import zlib
from pathlib import Path, PurePath, PureWindowsPath

from ascend_onnx.graph.errors import InputError, brief
from ascend_onnx.graph.external_data import LFS_POINTER
from ascend_onnx.models.settings import size_text

_LEAST_MEMBER_SIZE = 4096  # what an empty file or a folder takes on disk


def is_archive(path: PurePath) -> bool:
    return path.name.lower().endswith((".tar.gz", ".tgz"))


def is_model(path: PurePath) -> bool:
    return path.suffix.lower() == ".onnx"


def is_clutter(name: str) -> bool:
    """macOS keeps a file's attributes in a twin with the same ending."""
    return name.startswith("._") or name == "__MACOSX"


def _extract(archive: tarfile.TarFile, folder: Path, limit: int) -> None:
    total = 0
    for member in archive:
        path = PureWindowsPath(member.name)  # knows both kinds of separator
        # tarfile's filter would take an absolute path for a relative one.
        if path.anchor or ".." in path.parts:
            raise tarfile.OutsideDestinationError(member, member.name)
        size = member.size
        if member.islnk() and (target := folder / member.linkname).is_file():
            size = target.stat().st_size  # it is copied where the disk has no hard links
        total += max(size, _LEAST_MEMBER_SIZE)
        if total > limit:
            raise InputError(f"it unpacks to more than the limit of {size_text(limit)}")
        if not any(map(is_clutter, path.parts)):
            archive.extract(member, folder, filter="data")


def unpack(path: Path, folder: Path, limit: int) -> Path:
    """Returns the archive's model."""
    if not hasattr(tarfile, "data_filter"):
        raise InputError(f"unpacking {path.name} safely needs Python 3.11.4 or later: unpack it and name the folder")
    try:
        with path.open("rb") as file:
            if file.read(len(LFS_POINTER)) == LFS_POINTER:
                raise InputError("it is a Git LFS pointer: fetch it with `git lfs pull`")
        with tarfile.open(path) as archive:
            _extract(archive, folder, limit)
            # gzip's checksum comes last, after the padding at which tarfile stops.
            if isinstance(archive.fileobj, gzip.GzipFile):
                archive.fileobj.read(1 << 20)
    except tarfile.FilterError as error:
        cause = "is a special file" if isinstance(error, tarfile.SpecialFileError) else "escapes its folder"
        raise InputError(f"the archive {path.name} is refused: its member {error.tarinfo.name!r} {cause}") from None
    except InputError as error:
        raise InputError(f"the archive {path.name} is refused: {error}") from None
    except (tarfile.TarError, EOFError, KeyError, zlib.error, gzip.BadGzipFile) as error:
        cause = brief(error).partition(": - method")[0]  # tarfile goes on to list each compression that it tried
        raise InputError(f"the archive {path.name} is truncated or damaged: {cause}") from None
    models = [file for file in folder.rglob("*") if is_model(file) and file.is_file()]
    if len(models) != 1:
        advice = ": unpack it and name the folder" if models else ""
        raise InputError(f"the archive {path.name} holds {len(models)} .onnx files, not one{advice}")
    return models[0]
