"""Turns the user's sources into a list of models, each with a name of its own."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.io.hub import SCHEME, HubFile
from ascend_onnx.models.zoo.archives import is_archive, is_clutter, is_model
from ascend_onnx.models.zoo.manifest import Entry, read_manifest

Source = str | os.PathLike[str]
PUBLIC = "builtin:public"


@dataclass
class _Found:
    entry: Entry
    above: list[str]  # the folders around it, outermost first, which can tell it from a namesake


def _files_below(folder: Path, around: frozenset[Path] = frozenset()) -> Iterator[Path]:
    if (real := folder.resolve()) in around:  # a link back to a folder further up
        return
    for path in sorted(folder.iterdir()):
        if is_clutter(path.name):
            continue
        if path.is_dir():
            if not path.name.startswith("."):
                yield from _files_below(path, around | {real})
        elif is_model(path) or is_archive(path):
            yield path


def _expand(source: Source) -> list[_Found]:
    text = os.fspath(source)
    if text.startswith(SCHEME):
        return [_Found(Entry(text.removeprefix(SCHEME), HubFile.parse(text)), [])]
    path = Path(__file__).with_name("public.toml") if text == PUBLIC else Path(os.path.expanduser(text)).absolute()
    if not text or not path.exists():
        advice = ": download it first, or use hf://ORG/REPO/PATH" if "://" in text else ""
        raise InputError(f"the source {text!r} does not exist{advice}")
    home = path.resolve() if path.is_dir() else path.parent.resolve()
    if path.is_dir():
        entries = [Entry(file.relative_to(home).as_posix(), file) for file in _files_below(home)]
        if not entries:
            raise InputError(f"the folder {text} holds no .onnx, .tar.gz or .tgz file")
    elif path.suffix.lower() == ".toml":
        return [_Found(entry, [*home.parts[1:], path.name]) for entry in read_manifest(path)]
    else:
        entries = [Entry(path.name, home / path.name)]
    return [_Found(entry, list(home.parts[1:])) for entry in entries]


def _tell_apart(found: list[_Found]) -> list[Entry]:
    """Namesakes gain their folders' names until they differ, so the order of the sources does not matter."""
    while True:
        uses = Counter(each.entry.name for each in found)
        namesakes = [each for each in found if uses[each.entry.name] > 1]
        if not namesakes:
            return sorted((each.entry for each in found), key=lambda entry: entry.name)
        if not any(each.above for each in namesakes):
            raise InputError(f"two models are called {namesakes[0].entry.name!r}: rename one in a manifest")
        for each in (each for each in namesakes if each.above):
            each.entry = replace(each.entry, name=f"{each.above.pop()}/{each.entry.name}")


def find_models(sources: Source | Iterable[Source]) -> list[Entry]:
    """Sorted by name. Downloads nothing and opens no model."""
    try:
        found = [
            each
            for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)
            for each in _expand(source)
        ]
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    if not found:
        raise InputError("name at least one model, folder, archive or manifest")
    # A model that several sources reach is checked once, under the longest of its names.
    once: dict[tuple[str, ...], _Found] = {}
    for each in sorted(found, key=lambda each: len(each.entry.name)):
        once[str(each.entry.source), "/".join([*each.above, each.entry.name])] = each
    return _tell_apart(list(once.values()))
