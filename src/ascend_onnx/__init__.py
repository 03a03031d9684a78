"""Ascend's indexing operators for ONNX: the same bits, much sooner, or the reason why not.

The names in `__all__`, `ascend_onnx.aclnn` and `ascend_onnx.torch` are public; every other module is private.
Names load on first use, so that an array call imports neither onnx nor onnxruntime.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ascend_onnx import aclnn
    from ascend_onnx.converters.convert import ConvertPass, convert
    from ascend_onnx.converters.lower import LowerPass, lower
    from ascend_onnx.converters.profile import profile
    from ascend_onnx.converters.verify import verify
    from ascend_onnx.graph.runtime.inferred_shapes import infer_shapes
    from ascend_onnx.graph.runtime.session import InferenceSession
    from ascend_onnx.graph.runtime.session_options import uses_kernels
    from ascend_onnx.models.zoo.validate import validate_zoo
    from ascend_onnx.ops.arrays.calls import gather, index_copy, index_fill, index_fill_, index_reduce, one_hot
    from ascend_onnx.ops.domain.registry import reference_ops, register_schemas
    from ascend_onnx.ops.library import library_path

__all__ = [
    "ConvertPass",
    "InferenceSession",
    "LowerPass",
    "aclnn",
    "convert",
    "gather",
    "index_copy",
    "index_fill",
    "index_fill_",
    "index_reduce",
    "infer_shapes",
    "library_path",
    "lower",
    "one_hot",
    "profile",
    "reference_ops",
    "register_schemas",
    "uses_kernels",
    "validate_zoo",
    "verify",
]

_NAMES_BY_MODULE = {
    "converters.convert": ("ConvertPass", "convert"),
    "converters.lower": ("LowerPass", "lower"),
    "converters.profile": ("profile",),
    "converters.verify": ("verify",),
    "graph.runtime.session": ("InferenceSession",),
    "graph.runtime.session_options": ("uses_kernels",),
    "graph.runtime.inferred_shapes": ("infer_shapes",),
    "models.zoo.validate": ("validate_zoo",),
    "ops.arrays.calls": ("gather", "index_copy", "index_fill", "index_fill_", "index_reduce", "one_hot"),
    "ops.domain.registry": ("reference_ops", "register_schemas"),
    "ops.library": ("library_path",),
}


def __getattr__(name: str) -> Any:
    if name in ("aclnn", "torch"):
        return import_module(f"{__name__}.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("ascend-onnx")
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
