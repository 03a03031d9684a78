"""Keeps each model's result, so that a rerun checks only what has changed."""

import hashlib
import json
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from ascend_onnx.graph.io import atomic
from ascend_onnx.models.zoo.jobs import Job, sha256_of
from ascend_onnx.models.zoo.results import FORMAT, ModelResult
from ascend_onnx.ops.library import library_path


def installed_versions() -> dict[str, str]:
    import onnx
    import onnxruntime  # its package has several names

    return {"ascend-onnx": version("ascend-onnx"), "onnx": onnx.__version__, "onnxruntime": onnxruntime.__version__}


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


class ResultStore:
    """One file per model name, which holds the result and a key to everything that it depends on."""

    def __init__(self, folder: Path, versions: dict[str, str]) -> None:
        self._folder = folder
        self._software = [FORMAT, versions, sha256_of(Path(library_path()))]

    def key(self, job: Job) -> str:
        """Leaves out where the files lie, and how many models run at once."""
        contents = {label: sha256_of(job.path(label)) for label in job.files}
        return _digest([self._software, asdict(job) | {"files": contents, "shares_machine": None}])

    def _path(self, name: str) -> Path:
        return self._folder / f"{_digest(name)[:32]}.json"

    def find(self, name: str, key: str) -> ModelResult | None:
        try:
            saved = json.loads(self._path(name).read_bytes())
            return ModelResult.from_json(saved["result"]) if saved["key"] == key else None
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None  # absent or damaged: the model is checked again

    def save(self, key: str, result: ModelResult) -> None:
        atomic.write_bytes(self._path(result.name), json.dumps({"key": key, "result": result.as_json()}).encode())
