"""Files on the Hugging Face Hub, through huggingface_hub and its cache."""

import logging
import os
import posixpath
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, TypeGuard

from ascend_onnx.graph.errors import InputError, brief
from ascend_onnx.graph.io import external_data, extras

SCHEME = "hf://"
_DOWNLOADING = threading.Lock()
_LOGGERS = ("huggingface_hub", "httpx")
# A query, or a user and password.
_SECRETS_IN_ADDRESSES = re.compile(r"""\?[^\s'"]*=[^\s'"]*|(?<=://)[^/\s@]*:[^/\s@]*@""")


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    """The switch is the whole process's, so downloads take turns and each puts it back."""
    from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

    with _DOWNLOADING, ExitStack() as afterwards:
        # The variable overrules the switch, which would then warn.
        if "HF_HUB_DISABLE_PROGRESS_BARS" not in os.environ and not are_progress_bars_disabled():
            disable_progress_bars()
            afterwards.callback(enable_progress_bars)
        yield


def _unsigned(text: str) -> str:
    """A download is redirected to an address whose query lets anyone who reads it fetch the file."""
    return _SECRETS_IN_ADDRESSES.sub("", text)


def _unsign_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = _unsigned(record.getMessage()), None
    return True


@contextmanager
def _with_unsigned_logs() -> Iterator[None]:
    """huggingface_hub warns of each retry, with the address."""
    loggers = [logging.getLogger(name) for name in list(logging.root.manager.loggerDict) if name.startswith(_LOGGERS)]
    with ExitStack() as afterwards:
        for logger in loggers:
            logger.addFilter(_unsign_record)
            afterwards.callback(logger.removeFilter, _unsign_record)
        yield


def _explanation(error: BaseException) -> str:
    """The hub's own, if it answered. Otherwise the error only wraps the cause, such as a refused connection."""
    from huggingface_hub.errors import HfHubHTTPError

    cause = error if isinstance(error, HfHubHTTPError) else error.__cause__ or error
    text, said = str(cause), getattr(cause, "server_message", None) or ""
    return brief(Exception(_unsigned(text if said in text else f"{said} {text}") or type(cause).__name__), limit=800)


def is_address(name: object) -> TypeGuard[str]:
    return isinstance(name, str) and name.startswith(SCHEME)


@dataclass(frozen=True)
class HubFile:
    repo: str
    revision: str | None
    path: str
    kind: str = "model"

    @classmethod
    def parse(cls, address: str) -> "HubFile":
        extras.require("zoo", "an hf:// address", "huggingface_hub")
        from huggingface_hub import parse_hf_uri

        form = f"{address} must be hf://ORG/REPO/PATH or hf://ORG/REPO@REVISION/PATH"
        try:
            uri = parse_hf_uri(address)
        except ValueError as error:
            raise InputError(f"{form}: {brief(error)}") from None
        if uri.type == "bucket" or not uri.path_in_repo or address.endswith("/") or ".." in uri.path_in_repo.split("/"):
            raise InputError(form)
        return cls(uri.id, uri.revision, uri.path_in_repo, uri.type)

    def __str__(self) -> str:
        kind = "" if self.kind == "model" else f"{self.kind}s/"
        return f"{SCHEME}{kind}{self.repo}{f'@{self.revision}' if self.revision else ''}/{self.path}"

    def _download(self) -> Path:
        from huggingface_hub import hf_hub_download

        options: dict[str, Any] = {} if self.kind == "model" else {"repo_type": self.kind}
        try:
            with _without_progress_bars(), _with_unsigned_logs():
                return Path(hf_hub_download(self.repo, self.path, revision=self.revision, **options))
        except Exception as error:  # the hub's errors and its HTTP client's share no narrower base
            raise InputError(f"cannot fetch {self}: {_explanation(error)}") from None

    def download_model(self) -> Path:
        """With the external data that it names, from the same commit: a branch may move between two downloads."""
        model = self._download()
        # The cache keeps a file as snapshots/COMMIT/PATH.
        commit = model.parents[len(PurePosixPath(self.path).parts) - 1].name
        for location in external_data.tensors_by_location(model):
            path = posixpath.normpath(posixpath.join(posixpath.dirname(self.path), location))
            replace(self, revision=commit, path=path)._download()
        return model
