"""onnxruntime sessions that know the `ascend` domain."""

import ctypes
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx
import onnxruntime as ort
from google.protobuf.message import DecodeError

from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.io import hub
from ascend_onnx.graph.io.files import PathLike, StoredModel, load
from ascend_onnx.graph.io.lazy_weights import LazyModel
from ascend_onnx.graph.io.model_formats import is_text
from ascend_onnx.graph.runtime import float16_fault, session_options
from ascend_onnx.ops.domain.definition import DOMAIN
from ascend_onnx.ops.domain.registry import BY_NODE_TYPE
from ascend_onnx.ops.element_types import BFLOAT16, Array

Feeds = Mapping[str, Any]

Providers = Sequence[str | tuple[str, dict[Any, Any]]]
Made = TypeVar("Made")

_CPU = "CPUExecutionProvider"
_TAKE_NO_STANDARD_NODE = ("AzureExecutionProvider",)


def _source_for(model: StoredModel) -> tuple[bytes, str]:
    """What onnxruntime can load, and the folder of its external data, if it has any."""
    if model.spans and not session_options.TAKES_DATA_FOLDER:
        # Given bytes, that release's optimiser also fails on any external tensor that it wants to read.
        return model.with_proto(model.with_its_data()).with_locations(str).SerializeToString(), ""
    direct = model.without_links()
    return direct.proto.SerializeToString(), str(direct.folder) if model.spans else ""


def _with_extensions_if_needed(make: Callable[[], Made], options: ort.SessionOptions) -> Made:
    """Only a refusal shows that they are missing: the caller may have registered them, and twice is an error."""
    try:
        return make()
    except Exception as error:  # onnxruntime's errors share no narrower base
        if not session_options.lacks_domain(error, session_options.EXTENSIONS_DOMAIN):
            raise
    session_options.add_extensions(options)
    return make()


def _onnxruntime_reads(model: object) -> bool:
    if isinstance(model, str | os.PathLike):
        return not hub.is_address(model) and not is_text(Path(model))
    return isinstance(model, bytes)


def _parsed(source: bytes | PathLike) -> onnx.ModelProto:
    """Empty for what is unreadable or in onnxruntime's own format: onnxruntime then has the word."""
    try:
        return onnx.load_model_from_string(source if isinstance(source, bytes) else Path(source).read_bytes())
    except (OSError, ValueError, DecodeError):
        return onnx.ModelProto()


def _check_attribute_names(model: onnx.ModelProto) -> None:
    """A kernel cannot list its node's attributes, so it would take the default for a misspelt one."""
    for node in (each for each in walk.nodes(model) if each.domain == DOMAIN and each.op_type in BY_NODE_TYPE):
        known = [each.name for each in BY_NODE_TYPE[node.op_type].attributes]
        if unknown := [each.name for each in node.attribute if each.name not in known]:
            raise InputError(
                f"node {walk.label(node)!r} ({DOMAIN}.{node.op_type}) has no attribute {unknown[0]!r}: "
                f"it takes {', '.join(known) or 'none'}"
            )


class InferenceSession(ort.InferenceSession):  # type: ignore[misc]
    """onnxruntime's session with the ascend kernels loaded. It also takes a ModelProto, text formats and hf://.

    `base_dir` is where the external data of a ModelProto, or of serialised bytes, lies.
    """

    def __init__(
        self,
        path_or_bytes: PathLike | bytes | onnx.ModelProto,
        sess_options: ort.SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        *,
        base_dir: PathLike | None = None,
        **kwargs: Any,
    ) -> None:
        self._options, self._shares_options = sess_options or ort.SessionOptions(), sess_options is not None
        self._handed_out: ort.SessionOptions | None = None
        with self._borrowing():
            self._callers_folder = session_options.data_folder(self._options)
        self._source, self._folder, model = self._read(path_or_bytes, base_dir)
        _check_attribute_names(model)
        self._has_ascend_nodes = any(node.domain == DOMAIN for node in walk.nodes(model))
        with self._borrowing():
            if float16_fault.allows_library(model, self._options):
                # A model in onnxruntime's own format looks empty here.
                is_known = not self._shares_options and model.HasField("graph")
                session_options.add_kernels(self._options, only_for=model if is_known else None)
        del model  # or its weights would be in memory twice
        make = partial(super().__init__, self._source, self._options, providers, provider_options, **kwargs)
        self._start(make)

    def _read(self, model: Any, base_dir: PathLike | None) -> tuple[bytes | PathLike, str, onnx.ModelProto]:
        """What onnxruntime is to load, the folder of its data, and the model."""
        if base_dir is None and _onnxruntime_reads(model):
            walk.check_calls((parsed := _parsed(model)).functions)
            return model, self._callers_folder, parsed
        if isinstance(model, bytes):
            model = onnx.load_model_from_string(model)
        source, folder = _source_for(stored := load(model, base_dir or self._callers_folder or None))
        return source, folder or self._callers_folder, stored.proto

    def _borrowing(self) -> AbstractContextManager[Any]:
        return session_options.BORROWING if self._shares_options else nullcontext()

    def _start(self, make: Callable[[], None]) -> None:
        """`make` builds onnxruntime's session from the options, as they are at that moment."""
        if not self._shares_options:
            session_options.set_data_folder(self._options, self._folder)
        with self._borrowing(), session_options.reading_data_from(self._folder, self._options):
            _with_extensions_if_needed(make, self._options)
        first = next(each for each in self.get_providers() if each not in _TAKE_NO_STANDARD_NODE)
        if first != _CPU and self._has_ascend_nodes:
            warnings.warn(
                f"{first} comes before {_CPU}. The ascend kernels run on the CPU only, so this model may be slower "
                "than its original.",
                stacklevel=3,
            )

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[dict[Any, Any]] | None = None
    ) -> None:
        self._start(partial(super().set_providers, providers, provider_options))

    def get_session_options(self) -> ort.SessionOptions:
        """A copy of the options, with the kernels, and without the folder of this model's data."""
        options = super().get_session_options()
        with session_options.BORROWING:
            if options is not self._handed_out:
                session_options.set_data_folder(options, self._callers_folder)
                session_options.forget_model(options)
                session_options.add_kernels(options)
                self._handed_out = options
        return options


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
        session_options.add_kernels(options, only_for=model.proto)

    def opened(source: bytes | Path) -> ort.InferenceSession:
        make = partial(ort.InferenceSession, source, options, [_CPU], enable_fallback=0)
        return _with_extensions_if_needed(make, options)

    if isinstance(model, LazyModel):
        with model.as_file() as path:
            return opened(path)
    source, folder = _source_for(model)
    session_options.set_data_folder(options, folder)
    return opened(source)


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


def runner(session: ort.InferenceSession, feeds: Feeds) -> Callable[[], list[Any]]:
    """`session.run` on these feeds, also for bfloat16, which passes only as an OrtValue."""
    if all(each.type != "tensor(bfloat16)" for each in (*session.get_inputs(), *session.get_outputs())):
        return partial(session.run, None, dict(feeds))
    values = {name: _to_value(array) for name, array in feeds.items()}
    return lambda: [_to_array(value) for value in session.run_with_ort_values(None, values)]


def run(session: ort.InferenceSession, feeds: Feeds) -> list[Any]:
    return runner(session, feeds)()


def outputs_of(session: ort.InferenceSession, feeds: Feeds) -> dict[str, Any]:
    return dict(zip((each.name for each in session.get_outputs()), run(session, feeds), strict=True))
