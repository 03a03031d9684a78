"""A model whose sums were reordered says so, and is then held to a tolerance."""

import json
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
import onnx

from ascend_onnx.graph.verify.compare import Difference, Tolerance, first_difference
from ascend_onnx.ops.element_types import Array, is_float

# In the model's metadata: the nodes whose sums changed their order, as a JSON list.
MARK = "ascend.reordered_sums"

# How far a float may move, as a share of the largest finite magnitude in its output.
_TOLERANCE = 1e-4
_TOLERANCE_OF_16_BITS = 1e-2


def record(metadata: MutableMapping[str, str], nodes: Sequence[str]) -> None:
    """Each conversion adds a line."""
    metadata[MARK] = "\n".join(filter(None, [metadata.get(MARK), json.dumps(list(nodes))]))


def mark_of(model: onnx.ModelProto) -> str:
    return next((each.value for each in model.metadata_props if each.key == MARK), "")


def _floats(output: Any) -> Iterator[Array]:
    if isinstance(output, list | dict):
        for each in output.values() if isinstance(output, dict) else output:
            yield from _floats(each)
    elif output is not None and is_float((array := np.asarray(output)).dtype):
        yield array


def _largest_finite(arrays: Iterator[Array]) -> float:
    wide = (np.abs(each.astype(np.float64)) for each in arrays)
    return max((float(each.max(initial=0, where=np.isfinite(each))) for each in wide), default=0.0)


def _tolerance_of(output: Any) -> float:
    return _TOLERANCE_OF_16_BITS if any(each.itemsize < 4 for each in _floats(output)) else _TOLERANCE


def _magnitude(output: Any) -> float:
    return _largest_finite(_floats(output))


def differences(expected: Mapping[str, Any], actual: Mapping[str, Any]) -> list[Difference]:
    """Integers, labels, NaNs and infinities must be equal."""
    allowed = {name: Tolerance(0, _tolerance_of(each) * _magnitude(each)) for name, each in expected.items()}
    return [each for name in expected if (each := first_difference(name, expected[name], actual[name], allowed[name]))]


def largest_error(expected: Mapping[str, Any], actual: Mapping[str, Any]) -> tuple[float, float]:
    """The error that comes nearest to its tolerance, and that tolerance. The outputs' shapes must agree."""

    def error(name: str) -> float:
        pairs = zip(_floats(expected[name]), _floats(actual[name]), strict=True)
        with np.errstate(invalid="ignore"):
            gap = _largest_finite(left.astype(np.float64) - right.astype(np.float64) for left, right in pairs)
        return gap and gap / _magnitude(expected[name])

    return max(((error(name), _tolerance_of(expected[name])) for name in expected), key=lambda pair: pair[0] / pair[1])
