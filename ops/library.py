"""Finds the kernel library."""

from functools import cache
from pathlib import Path

import ascend_onnx.ops

_FILE_NAMES = ("libascend_onnx.so", "libascend_onnx.dylib", "ascend_onnx.dll", "libascend_onnx.dll")


@cache
def library_path() -> str:
    """The kernel library, for onnxruntime's `register_custom_ops_library` in any language."""
    # `pip install --editable` gives two folders: the sources, and the built files.
    for folder in ascend_onnx.ops.__path__:
        for name in _FILE_NAMES:
            if (path := Path(folder, name)).is_file():
                return str(path)
    raise FileNotFoundError("the ascend kernel library is not built: install the package with pip")
