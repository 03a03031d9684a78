"""Says which extra to install when an optional package is missing."""

from importlib.util import find_spec

from ascend_onnx.graph.errors import InputError


def require(extra: str, purpose: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(f"{purpose} needs {' and '.join(missing)}: in ascend-onnx's clone, pip install '.[{extra}]'")
