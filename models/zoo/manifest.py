"""Reads a TOML manifest: one [[model]] table for each model."""

import codecs
import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.io.hub import SCHEME, HubFile
from ascend_onnx.models.zoo.settings import check_sizes, is_amount, is_whole

FORMAT = 1
_KEYS = {"name": str, "source": str, "sha256": str, "dims": dict, "inputs": (dict, str), "tolerance": dict}
_KINDS = {str: "a string", dict: "a table", (dict, str): "a table or a file's path"}


@dataclass(frozen=True)
class Entry:
    """One model or archive, and how to run it."""

    name: str
    source: Path | HubFile
    sha256: str | None = None
    dims: dict[str, int] = field(default_factory=dict)
    inputs: dict[str, Any] = field(default_factory=dict)  # each is a Path, or the values themselves
    input_file: Path | None = None  # holds several inputs by name
    tolerance: dict[str, float] = field(default_factory=dict)

    @property
    def local_files(self) -> list[Path]:
        return [each for each in (self.source, self.input_file, *self.inputs.values()) if isinstance(each, Path)]


def _check_keys(table: Mapping[str, Any], known: list[str]) -> None:
    for key in table:
        if key not in known:
            close = difflib.get_close_matches(key.lower(), known, 1)
            advice = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(known)}"
            raise InputError(f"unknown key {key!r}: {advice}")


def _file(text: str, folder: Path) -> Path:
    path = folder / os.path.expanduser(text)
    if not path.is_file():
        raise InputError(f"{path} {'is a folder: name one file' if path.is_dir() else 'does not exist'}")
    return path


def _is_tensor(value: object) -> bool:
    return all(map(_is_tensor, value)) if isinstance(value, list) else isinstance(value, int | float | str)


def _entry(table: dict[str, Any], folder: Path) -> Entry:
    _check_keys(table, list(_KEYS))
    for key, value in table.items():
        if not isinstance(value, _KEYS[key]):  # type: ignore[arg-type]
            raise InputError(f"{key!r} must be {_KINDS[_KEYS[key]]}, not {value!r}")
    if not (source := table.get("source", "").strip()):
        raise InputError("'source' is missing")
    checksum = table["sha256"].strip().lower() if "sha256" in table else None
    if checksum is not None and not re.fullmatch("[0-9a-f]{64}", checksum):
        raise InputError(f"'sha256' must be 64 hexadecimal digits, not {table['sha256']!r}")
    check_sizes(dims := table.get("dims", {}))
    _check_keys(tolerance := table.get("tolerance", {}), ["rtol", "atol"])
    for key, value in tolerance.items():
        if not is_amount(value):
            raise InputError(f"{key!r} must be a number from 0 up, not {value!r}")
    given, inputs = table.get("inputs", {}), {}
    for name, value in given.items() if isinstance(given, dict) else ():
        if not _is_tensor(value):
            raise InputError(f"input {name!r} must be a file's path, a number or an array (quote a name with a dot)")
        inputs[name] = _file(value, folder) if isinstance(value, str) else value
    return Entry(
        name=table.get("name", "").strip() or source.removeprefix(SCHEME),
        source=HubFile.parse(source) if source.startswith(SCHEME) else _file(source, folder),
        sha256=checksum,
        dims=dims,
        inputs=inputs,
        input_file=_file(given, folder) if isinstance(given, str) else None,
        tolerance=tolerance,
    )


def _tables(content: bytes) -> list[dict[str, Any]]:
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        document = tomllib.loads(content.decode(encoding))
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}") from None
    if not is_whole(version := document.get("format", FORMAT)):
        raise InputError(f"'format' must be a whole number with no quotes, not {version!r}")
    if version != FORMAT:
        raise InputError(f"its format is {version}, and this version of ascend-onnx reads format {FORMAT}")
    _check_keys(document, ["format", "model"])
    tables = document.get("model")
    if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError("it needs one [[model]] table, in double brackets, for each model")
    return tables


def read_manifest(path: Path) -> list[Entry]:
    """Paths in the manifest are relative to its folder."""
    entries: dict[str, Entry] = {}
    place = str(path)
    try:
        for number, table in enumerate(_tables(path.read_bytes()), 1):
            place = f"{path}, model {number}"
            entry = _entry(table, path.absolute().parent)
            if entries.setdefault(entry.name, entry) is not entry:
                raise InputError(f"an earlier model is also called {entry.name!r}: give each its own 'name'")
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    return list(entries.values())
