"""Files on the Hugging Face Hub, through huggingface_hub and its cache."""

import os
import posixpath
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeGuard

from ascend_onnx.graph.errors import InputError, brief
from ascend_onnx.graph.io import external_data, extras

SCHEME = "hf://"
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
            with _without_progress_bars():
                return Path(hf_hub_download(self.repo, self.path, revision=self.revision, **options))
        except Exception as error:  # the hub's errors and its HTTP client's share no narrower base
            raise InputError(f"cannot fetch {self}: {brief(error.__cause__ or error)}") from None

    def download_model(self) -> Path:
        """With the external data that it names."""
        model = self._download()
        for location in external_data.tensors_by_location(model):
            replace(self, path=posixpath.normpath(posixpath.join(posixpath.dirname(self.path), location)))._download()
        return model
