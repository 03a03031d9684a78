"""Finds the headers and the library that give CANN's calls to C and C++."""

import shlex
import subprocess
import sys
from pathlib import Path

from ascend_onnx.ops.library import library_path


def _folder(*parts: str) -> Path:
    return Path(library_path()).parent.joinpath("cann", *parts)


def flags() -> str:
    """For GCC and Clang, quoted for the system's shell."""
    words = [f"-I{_folder('include')}", f"-L{_folder('lib')}", "-lascend_onnx_acl"]
    if sys.platform == "win32":  # it has no run-time path
        return subprocess.list2cmdline(words)
    return shlex.join([*words, f"-Wl,-rpath,{_folder('lib')}"])


def cmake_folder() -> Path:
    return _folder("lib", "cmake", "ascend_onnx")
