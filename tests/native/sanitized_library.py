"""A pytest plugin that runs the tests on the library named by SANITIZED_LIBRARY, and fails if they ran on another."""

import ctypes
import os
from importlib import import_module
from pathlib import Path

import pytest

import ascend_onnx.ops

LIBRARY = Path(os.environ["SANITIZED_LIBRARY"]).resolve()

# library_path() takes the first library on the package's path.
ascend_onnx.ops.__path__ = [str(LIBRARY.parent), *ascend_onnx.ops.__path__]
import_module("cann_library").FOLDER = LIBRARY.parent  # only now, since importing it asks for that path


@pytest.fixture(scope="session", autouse=True)
def _sanitized_library_is_in_use():
    code = LIBRARY.read_bytes()
    assert b"__asan_report_store" in code and b"__ubsan_handle" in code, f"{LIBRARY} is not sanitized"
    assert ctypes.CDLL(None)["__asan_init"]
    ctypes.CDLL(ascend_onnx.library_path())  # the tests of CANN's library may not load it
    yield
    mappings = Path("/proc/self/maps").read_text().splitlines()
    assert {line.split(maxsplit=5)[5] for line in mappings if line.endswith(LIBRARY.name)} == {str(LIBRARY)}
    instruction_set = ctypes.CDLL(str(LIBRARY)).ascend_instruction_set
    instruction_set.restype = ctypes.c_char_p
    assert instruction_set().decode() == os.environ["ASCEND_ONNX_ISA"]
