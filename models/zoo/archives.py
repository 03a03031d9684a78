"""Unpacks an archive in the ONNX model zoo's layout: one model, with test_data_set_N folders beside it."""

import gzip
import posixpath
import shutil
import tarfile
import zlib
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath

from ascend_onnx.graph.errors import InputError, brief
from ascend_onnx.graph.io.model_formats import LFS_POINTER
from ascend_onnx.models.zoo.settings import size_text

_LEAST_MEMBER_SIZE = 4096  # what an empty file or a folder takes on disk
_MOST_LINKS_IN_A_ROW = 40  # as on Linux


def is_archive(path: PurePath) -> bool:
    return path.name.lower().endswith((".tar.gz", ".tgz"))


def is_model(path: PurePath) -> bool:
    return path.suffix.lower() == ".onnx"


def is_clutter(name: str) -> bool:
    """macOS keeps a file's attributes in a twin with the same ending."""
    return name.startswith("._") or name == "__MACOSX"


def _place(name: str, member: tarfile.TarInfo) -> PurePosixPath:
    """Where a name leads, below the archive's top."""
    path = PureWindowsPath(posixpath.normpath(name.replace("\\", "/")))  # knows drives as well as roots
    if path.anchor or any(part == ".." or PureWindowsPath(part).drive for part in path.parts):
        raise InputError(f"its member {member.name!r} escapes its folder")
    return PurePosixPath(*path.parts)


class _Unpacker:
    """Makes only folders and plain files. A link becomes a copy, so nothing can be written or read through one."""

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder, self._limit, self._total = folder, limit, 0

    def _claim(self, place: PurePosixPath, size: int) -> Path:
        self._total += max(size, _LEAST_MEMBER_SIZE)
        if self._total > self._limit:
            raise InputError(f"it unpacks to more than the limit of {size_text(self._limit)}")
        path = self._folder / place
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def extract(self, archive: tarfile.TarFile) -> None:
        links: dict[PurePosixPath, PurePosixPath] = {}
        for member in archive:
            place = _place(member.name, member)
            if any(map(is_clutter, place.parts)):
                self._claim(PurePosixPath(), member.size)  # it is decompressed all the same
            elif member.islnk() or member.issym():
                start = place.parent if member.issym() else ""
                links[place] = _place(posixpath.join(start, member.linkname), member)
                self._claim(place, 0)
            elif member.isdir():
                self._claim(place, 0).mkdir(exist_ok=True)
            elif member.isreg() and (content := archive.extractfile(member)) is not None:
                with self._claim(place, member.size).open("wb") as file:
                    shutil.copyfileobj(content, file)
            else:
                raise InputError(f"its member {member.name!r} is a special file")
        for place in links:
            self._copy(_end_of_chain(place, links), place)

    def _copy(self, source: PurePosixPath, place: PurePosixPath) -> None:
        """A link that leads nowhere is left out."""
        top = self._folder / source
        for path in [top, *top.rglob("*")] if top.is_dir() else [top]:
            if path.is_file() and path != self._folder / place:
                shutil.copyfile(path, self._claim(place / path.relative_to(top), path.stat().st_size))


def _end_of_chain(place: PurePosixPath, links: dict[PurePosixPath, PurePosixPath]) -> PurePosixPath:
    for _ in range(_MOST_LINKS_IN_A_ROW):
        place = links.get(place, place)
    return place


def unpack(path: Path, folder: Path, limit: int) -> Path:
    """Returns the archive's model."""
    try:
        with path.open("rb") as file:
            if file.read(len(LFS_POINTER)) == LFS_POINTER:
                raise InputError("it is a Git LFS pointer: fetch it with `git lfs pull`")
        with tarfile.open(path) as archive:
            _Unpacker(folder, limit).extract(archive)
            # gzip's checksum comes last, after the padding at which tarfile stops.
            if isinstance(archive.fileobj, gzip.GzipFile):
                archive.fileobj.read(1 << 20)
    except InputError as error:
        raise InputError(f"the archive {path.name} is refused: {error}") from None
    except (FileExistsError, IsADirectoryError, NotADirectoryError):
        raise InputError(f"the archive {path.name} is refused: it gives a file and a folder one name") from None
    except (tarfile.TarError, EOFError, KeyError, zlib.error, gzip.BadGzipFile) as error:
        cause = brief(error).partition(": - method")[0]  # tarfile goes on to list each compression that it tried
        raise InputError(f"the archive {path.name} is truncated or damaged: {cause}") from None
    models = [file for file in folder.rglob("*") if is_model(file) and file.is_file()]
    if len(models) != 1:
        advice = ": unpack it and name the folder" if models else ""
        raise InputError(f"the archive {path.name} holds {len(models)} .onnx files, not one{advice}")
    return models[0]
