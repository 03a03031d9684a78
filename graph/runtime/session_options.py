"""Makes SessionOptions ready for one model. The caller's may be shared between sessions, and cannot be copied."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import onnxruntime as ort

from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import InputError
from ascend_onnx.ops.domain.definition import DOMAIN, VERSION
from ascend_onnx.ops.domain.registry import BY_NODE_TYPE
from ascend_onnx.ops.library import library_path

RELEASE = tuple(map(int, ort.__version__.split(".")[:2]))
EXTENSIONS_DOMAIN = "ai.onnx.contrib"
_REGISTERED_MARK = "ascend.registered"  # the library's own; see ort_adapter.cc
_NAMES = "ascend.names"  # the library reads it
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
# An older onnxruntime ignores that entry, and takes absolute paths instead.
TAKES_DATA_FOLDER = RELEASE >= (1, 21)

# Held while a session is made from the caller's options, which meanwhile carry that session's settings.
BORROWING = threading.RLock()


def _entry(options: ort.SessionOptions, key: str) -> str:
    try:
        return str(options.get_session_config_entry(key))
    except RuntimeError:
        return ""


def lacks_domain(error: Exception, domain: str) -> bool:
    """Whether onnxruntime refused a model for a node of this domain that nobody has registered."""
    return f"{domain}:" in str(error) and "is not a registered" in str(error)


def _has_our_domain(options: ort.SessionOptions) -> bool:
    """Options do not list their domains. This model never loads, and the reason tells whether they have ours."""
    header = f'<ir_version: 8, opset_import: ["{DOMAIN}": {VERSION}]>'
    probe = onnx.parser.parse_model(f"{header} g (float x) => (float y) {{ y = {DOMAIN}.GatherV2(x) }}")
    profiles, options.enable_profiling = options.enable_profiling, False
    try:
        ort.InferenceSession(probe.SerializeToString(), options, enable_fallback=0)
    except Exception as error:  # onnxruntime's errors share no narrower base
        return not lacks_domain(error, DOMAIN)
    finally:
        options.enable_profiling = profiles
    return True


def has_kernels(options: ort.SessionOptions) -> bool:
    # Options from `get_session_options` have the library's mark, but not its domain.
    return bool(_entry(options, _REGISTERED_MARK)) and _has_our_domain(options)


def uses_kernels(session: ort.InferenceSession) -> bool:
    """Whether a session, whoever made it, runs `ascend` nodes on the kernels, and not on their function bodies."""
    if not isinstance(session, ort.InferenceSession):
        raise InputError(f"uses_kernels takes an onnxruntime InferenceSession, not a {type(session).__name__}")
    # Only the options that it was given have the domain, and only its own copy shows them as they were then.
    given, copy = session._sess_options_initial, ort.InferenceSession.get_session_options(session)
    with BORROWING:
        return given is not None and bool(_entry(copy, _REGISTERED_MARK)) and has_kernels(given)


def _names_needed(model: onnx.ModelProto) -> int:
    types = (node.op_type for node in walk.nodes(model) if node.domain == DOMAIN and node.op_type in BY_NODE_TYPE)
    return max((int(each.removeprefix(BY_NODE_TYPE[each].name) or 1) for each in types), default=1)


def add_kernels(options: ort.SessionOptions, only_for: onnx.ModelProto | None = None) -> None:
    """`only_for` is the one model that the options will serve. Its session then starts sooner."""
    if only_for is not None:
        options.add_session_config_entry(_NAMES, str(_names_needed(only_for)))
    if _entry(options, _REGISTERED_MARK) and not _has_our_domain(options):
        options.add_session_config_entry(_REGISTERED_MARK, "")
    options.register_custom_ops_library(library_path())


def forget_model(options: ort.SessionOptions) -> None:
    """For a copy of options that had the kernels for one model only."""
    if _entry(options, _NAMES):
        options.add_session_config_entry(_NAMES, "")


def add_extensions(options: ort.SessionOptions) -> None:
    try:
        import onnxruntime_extensions
    except ImportError:
        raise InputError(
            f"the model uses {EXTENSIONS_DOMAIN}, which needs the package onnxruntime-extensions"
        ) from None
    options.register_custom_ops_library(onnxruntime_extensions.get_library_path())


def data_folder(options: ort.SessionOptions) -> str:
    return _entry(options, _DATA_FOLDER)


def set_data_folder(options: ort.SessionOptions, folder: str) -> None:
    if folder != data_folder(options):  # onnxruntime logs a warning whenever an entry is set again
        options.add_session_config_entry(_DATA_FOLDER, folder)


@contextmanager
def reading_data_from(folder: str, options: ort.SessionOptions) -> Iterator[None]:
    """Left in the options, the folder would give the next model this one's weights."""
    before = data_folder(options)
    set_data_folder(options, folder)
    try:
        yield
    finally:
        set_data_folder(options, before)
