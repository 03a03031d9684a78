"""Files on the Hugging Face Hub, through huggingface_hub and its cache."""

import os
import posixpath
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ascend_onnx.graph.errors import InputError, brief
from ascend_onnx.models.results import Unfinished

SCHEME = "hf://"
_ADDRESS = re.compile(r"hf://([\w.-]+/[\w.-]+)(?:@([^/]+))?/(.*[^/])")
_DOWNLOADING = threading.Lock()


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


@dataclass(frozen=True)
class HubFile:
    repo: str
    revision: str | None
    path: str

    @classmethod
    def parse(cls, address: str) -> "HubFile":
        if not (match := _ADDRESS.fullmatch(address)) or ".." in match[3].split("/"):
            raise InputError(f"{address} must be hf://ORG/REPO/PATH or hf://ORG/REPO@REVISION/PATH")
        return cls(match[1], match[2], match[3])

    def __str__(self) -> str:
        return f"{SCHEME}{self.repo}{f'@{self.revision}' if self.revision else ''}/{self.path}"

    def sibling(self, location: str) -> "HubFile":
        return replace(self, path=posixpath.normpath(posixpath.join(posixpath.dirname(self.path), location)))

    def download(self) -> Path:
        from huggingface_hub import hf_hub_download

        try:
            with _without_progress_bars():
                return Path(hf_hub_download(self.repo, self.path, revision=self.revision))
        except Exception as error:  # the hub's errors and its HTTP client's share no narrower base
            raise Unfinished(f"cannot fetch {self}: {brief(error.__cause__ or error)}") from None
