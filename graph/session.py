"""onnxruntime sessions that know the `ascend` domain."""

import ctypes
import mmap
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.files import PathLike, StoredModel, functions_in, load
from ascend_onnx.ops.element_types import BFLOAT16, Array
from ascend_onnx.ops.library import library_path

Feeds = Mapping[str, Any]

_CPU = "CPUExecutionProvider"
_EXTENSIONS_DOMAIN = b"ai.onnx.contrib"
_EXTENSIONS_MARK = "ascend.extensions_registered"
_DATA_FOLDER_MARK = "ascend.data_folder"
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"


@contextmanager
def _content_of(source: bytes | PathLike) -> Iterator[bytes | mmap.mmap]:
    """Empty for a file that cannot be read: onnxruntime says what is wrong with it."""
    with ExitStack() as stack:
        content: bytes | mmap.mmap = source if isinstance(source, bytes) else b""
        if not isinstance(source, bytes):
            with suppress(OSError, ValueError), open(source, "rb") as file:
                content = stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        yield content


def _entry(options: ort.SessionOptions, key: str) -> str:
    try:
        return str(options.get_session_config_entry(key))
    except RuntimeError:
        return ""


def _set_data_folder(options: ort.SessionOptions, folder: str) -> None:
    """Options outlive a session. A folder left from an earlier model would give the next one that model's weights."""
    current = _entry(options, _DATA_FOLDER)
    is_the_callers = current != _entry(options, _DATA_FOLDER_MARK)
    if folder != current and (folder or not is_the_callers):
        for key in (_DATA_FOLDER, _DATA_FOLDER_MARK):
            options.add_session_config_entry(key, folder)


def _register_extensions(options: ort.SessionOptions) -> None:
    try:
        import onnxruntime_extensions
    except ImportError:
        raise InputError("the model uses ai.onnx.contrib, which needs the package onnxruntime-extensions") from None
    if _entry(options, _EXTENSIONS_MARK):
        return
    options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
    options.add_session_config_entry(_EXTENSIONS_MARK, "1")


def _source_for(model: StoredModel | bytes | PathLike, options: ort.SessionOptions) -> bytes | PathLike:
    """What onnxruntime can load, with `options` made ready for it."""
    folder = ""
    if isinstance(model, StoredModel):
        if model.spans:
            model = model.without_links()
            folder = str(model.folder)
        model = model.proto.SerializeToString()
    _set_data_folder(options, folder)
    assert not isinstance(model, StoredModel)
    with _content_of(model) as content:
        walk.check_calls(functions_in(content))
        # A search spares parsing the model twice, and a false match only loads a library.
        if content.find(_EXTENSIONS_DOMAIN) >= 0:
            _register_extensions(options)
    return model


class InferenceSession(ort.InferenceSession):  # type: ignore[misc]
    """onnxruntime's session with the ascend kernels loaded. It also takes a ModelProto.

    `base_dir` is where the external data of a ModelProto, or of serialised bytes, lies.
    """

    def __init__(
        self,
        path_or_bytes: PathLike | bytes | onnx.ModelProto,
        sess_options: ort.SessionOptions | None = None,
        providers: Sequence[str | tuple[str, dict[Any, Any]]] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        *,
        base_dir: PathLike | None = None,
        **kwargs: Any,
    ) -> None:
        options = sess_options or ort.SessionOptions()
        options.register_custom_ops_library(library_path())
        if base_dir is not None and isinstance(path_or_bytes, bytes):
            path_or_bytes = onnx.load_model_from_string(path_or_bytes)
        as_it_is = isinstance(path_or_bytes, bytes | str | os.PathLike) and base_dir is None
        source = _source_for(path_or_bytes if as_it_is else load(path_or_bytes, base_dir), options)  # type: ignore[arg-type]
        super().__init__(source, options, providers, provider_options, **kwargs)
        if (first := self.get_providers()[0]) != _CPU:
            warnings.warn(
                f"{first} comes before {_CPU}. The ascend kernels run on the CPU only, so this model may be slower "
                "than its original.",
                stacklevel=2,
            )


def open_session(
    model: StoredModel, *, kernels: bool, optimize: bool, threads: int = 1, profile_to: Path | None = None
) -> ort.InferenceSession:
    """A quiet CPU session for checking and timing, with or without the kernel library."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Sessions are timed in turn, and one's idle threads must not spin on the next one's cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    if profile_to is not None:
        options.enable_profiling, options.profile_file_prefix = True, str(profile_to)
    if kernels:
        options.register_custom_ops_library(library_path())
    return ort.InferenceSession(_source_for(model, options), options, [_CPU], enable_fallback=0)


def _to_value(array: Array) -> ort.OrtValue:
    array = np.asarray(array, order="C")
    if array.dtype == BFLOAT16:
        return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(np.uint16), onnx.TensorProto.BFLOAT16)
    return ort.OrtValue.ortvalue_from_numpy(array)


def _to_array(value: ort.OrtValue) -> Any:
    if value.data_type() != "tensor(bfloat16)":
        return value.numpy().copy()
    array = np.empty(value.shape(), BFLOAT16)
    if array.size:
        ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array


def run(session: ort.InferenceSession, feeds: Feeds) -> list[Any]:
    """`session.run`, also for bfloat16, which passes only as an OrtValue."""
    if all(each.type != "tensor(bfloat16)" for each in (*session.get_inputs(), *session.get_outputs())):
        return list(session.run(None, dict(feeds)))
    values = {name: _to_value(array) for name, array in feeds.items()}
    return [_to_array(value) for value in session.run_with_ort_values(None, values)]
