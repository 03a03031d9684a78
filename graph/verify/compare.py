"""Finds the first difference between two runs' outputs, and tells which outputs are too blank to compare."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ascend_onnx.ops.element_types import Array, is_float


@dataclass(frozen=True)
class Tolerance:
    """As in `numpy.isclose`, for floats only."""

    rtol: float
    atol: float


@dataclass(frozen=True)
class Difference:
    """`index` is None where the type, shape or length differs. `count` elements differ in all."""

    output: str
    index: tuple[int, ...] | None
    expected: str
    actual: str
    count: int = 0

    def __str__(self) -> str:
        if self.index is None:
            return f"output {self.output!r} is {self.actual}, not {self.expected}"
        in_all = "1 element differs" if self.count == 1 else f"{self.count:,} elements differ"
        return f"output {self.output!r} at {list(self.index)} is {self.actual}, not {self.expected} ({in_all})"


def _kind(output: Any) -> str:
    if isinstance(output, np.ndarray):
        return f"{output.dtype.name} {list(output.shape)}"
    if isinstance(output, dict):
        return f"a map with keys {sorted(output)}"
    return f"a sequence of {len(output)}" if isinstance(output, list) else type(output).__name__


def have_one_shape(left: Any, right: Any) -> bool:
    return _kind(left) == _kind(right)


def _unequal(expected: Array, actual: Array, tolerance: Tolerance | None) -> Array:
    if not is_float(expected.dtype):
        return np.asarray(expected != actual)
    with np.errstate(all="ignore"):
        if tolerance is not None:
            wide = (each.astype(np.float64) for each in (actual, expected))
            return np.asarray(~np.isclose(next(wide), next(wide), tolerance.rtol, tolerance.atol, equal_nan=True))
        bits = f"u{expected.dtype.itemsize}"
        return np.asarray((expected.view(bits) != actual.view(bits)) & ~(np.isnan(expected) & np.isnan(actual)))


def first_difference(name: str, expected: Any, actual: Any, tolerance: Tolerance | None = None) -> Difference | None:
    """With no tolerance, bits count: 0.0 is not -0.0. Any NaN equals any NaN."""
    if _kind(expected) != _kind(actual):
        return Difference(name, None, _kind(expected), _kind(actual))
    if isinstance(expected, list | dict):
        keys = range(len(expected)) if isinstance(expected, list) else expected
        found = (first_difference(f"{name}[{key}]", expected[key], actual[key], tolerance) for key in keys)
        return next(filter(None, found), None)
    expected, actual = np.asarray(expected), np.asarray(actual)
    unequal = _unequal(expected, actual, tolerance)
    if not unequal.any():
        return None
    index = tuple(map(int, np.unravel_index(unequal.argmax(), unequal.shape)))
    return Difference(name, index, str(expected[index]), str(actual[index]), int(np.count_nonzero(unequal)))


def differences(
    expected: Mapping[str, Any], actual: Mapping[str, Any], tolerance: Tolerance | None = None
) -> list[Difference]:
    """The first difference in each expected output that has one."""
    return [each for name in expected if (each := first_difference(name, expected[name], actual[name], tolerance))]


def _census(output: Any) -> tuple[int, int]:
    """How many elements there are, and how many of them are NaN."""
    if isinstance(output, list | dict):
        parts = [_census(each) for each in (output.values() if isinstance(output, dict) else output)]
        return sum(size for size, _ in parts), sum(nans for _, nans in parts)
    if output is None:  # an optional with nothing in it
        return 0, 0
    array = np.asarray(output)
    with np.errstate(all="ignore"):
        return array.size, int(np.count_nonzero(np.isnan(array))) if is_float(array.dtype) else 0


def size_of(value: Any) -> int:
    return _census(value)[0]


def is_blank(value: Any) -> bool:
    """Whether it is empty, mostly NaN, one number throughout, or a lone zero: many wrong answers would equal it."""
    size, nans = _census(value)
    if size == 0 or 2 * nans > size:
        return True
    if not isinstance(value, np.ndarray):
        return False
    return not value.item() if size == 1 else bool((value == value.flat[0]).all())


def are_mostly_blank(outputs: Mapping[str, Any]) -> bool:
    """Whether most elements are NaN, or most outputs are empty or mostly NaN: almost any model would match them."""
    counts = [_census(output) for output in outputs.values()]
    blank = sum(size == 0 or 2 * nans > size for size, nans in counts)
    return 2 * blank > len(counts) or 2 * sum(nans for _, nans in counts) > sum(size for size, _ in counts)
