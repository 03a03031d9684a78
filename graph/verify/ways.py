"""One way of running a model that is held against its original."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime.session import open_session
from ascend_onnx.graph.verify.findings import Stage


def with_settings(subject: str, optimize: bool) -> str:
    return f"{subject}, under onnxruntime's default optimisations" if optimize else subject


@dataclass(frozen=True)
class Way:
    name: str  # such as "the converted model without the library"
    model: StoredModel
    kernels: bool

    def opening(self, optimize: bool, part: StoredModel | None = None) -> Generator[Stage, None, Any]:
        """Returns a session of the model or of a part of it. Its last step is the one for running that session."""
        subject = with_settings(self.name if part is None else f"the changed regions of {self.name}", optimize)
        yield Stage(f"loading {subject}", fault=f"onnxruntime cannot load {subject}")
        session = open_session(part or self.model, kernels=self.kernels, optimize=optimize)
        yield Stage(f"running {subject}", fault=f"{subject}{',' * optimize} fails where the original runs")
        return session
