"""Further inputs of the same shapes, for what the first ones leave untried."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.io.signature import ports
from ascend_onnx.graph.runtime.session import Feeds
from ascend_onnx.graph.verify.generate import drawn
from ascend_onnx.graph.verify.roles import RoleFinder, Roles
from ascend_onnx.ops.element_types import Array, DType, is_float

_VARIATIONS = 12
# Small floats get past cut-offs and saturating functions, and positive ones past roots and logarithms.
_SCALES = (1.0, 0.1, 0.01)


def _around(constant: float, dtype: DType) -> list[Any]:
    """The constant and a number on either side of it, as far as the type holds them."""
    if dtype.kind in "iu":
        if not math.isfinite(constant):
            return []
        nearby = (int(constant) + step for step in (0, 1, -1))
        return [each for each in nearby if np.iinfo(dtype).min <= each <= np.iinfo(dtype).max]
    if not is_float(dtype):
        return []
    if not math.isfinite(constant):
        return [constant]
    gap = max(abs(constant), 1) / 4
    with np.errstate(over="ignore"):
        return [each for each in (constant, constant + gap, constant - gap) if np.isfinite(np.array(each, dtype))]


class Variations:
    """Only generated inputs vary. Some of their elements are the constants that the models compare them with."""

    def __init__(self, models: Sequence[StoredModel], given: Feeds, first: Feeds) -> None:
        """The first of the `models` is the one to run, and `first` are inputs on which it does."""
        self._first, self._finder = first, RoleFinder(models[0])
        self._ports = [port for port in ports(models[0].proto) if port.name in first and port.name not in given]
        finders = [self._finder, *map(RoleFinder, models[1:])] if self._ports else []
        self._targets: dict[str, list[Any]] = {}
        for port in self._ports:
            constants = (each for finder in finders for each in finder.compared.get(port.name, ()))
            numbers = [each for constant in constants for each in _around(constant, np.dtype(port.dtype))]
            self._targets[port.name] = list(dict.fromkeys(numbers))

    def unreached(self, tried: Sequence[Feeds]) -> int:
        """How many of those numbers none of these inputs holds."""
        return sum(
            not any(_holds(feeds[name], number) for feeds in tried)
            for name, numbers in self._targets.items()
            for number in numbers
        )

    def __iter__(self) -> Iterator[Feeds]:
        if not self._ports:
            return
        shapes = {name: each.shape for name, each in self._first.items() if isinstance(each, np.ndarray)}
        roles = self._finder.for_shapes(shapes, has_integers=any(np.dtype(p.dtype).kind in "iu" for p in self._ports))
        for turn in range(_VARIATIONS):
            rng, feeds = np.random.default_rng(1 + turn), dict(self._first)
            for port in self._ports:
                array = _rescaled(drawn(port, shapes[port.name], roles, rng), self._first[port.name], turn)
                _plant(array, self._suitable(port.name, roles, turn), turn, rng)
                feeds[port.name] = array
            yield feeds

    def _suitable(self, name: str, roles: Roles, turn: int) -> list[Any]:
        """A model may mask an index that is out of range, or reject it. So every other turn is more careful."""
        if name in roles.offsets:
            return []
        numbers = self._targets[name]
        if turn % 2 == 0:
            return numbers
        return [
            each
            for each in numbers
            if math.isfinite(each) and (name not in roles.indices or 0 <= each < roles.indices[name])
        ]


def _holds(array: Array, number: Any) -> bool:
    return bool((np.isnan(array) if math.isnan(number) else array == np.array(number, array.dtype)).any())


def _rescaled(array: Array, first: Array, turn: int) -> Array:
    if array.dtype.kind == "b" and turn == 0:
        return np.asarray(~first)  # so that a lone flag takes both values
    if not is_float(array.dtype):
        return array
    scaled = (array * _SCALES[turn // 2 % len(_SCALES)]).astype(array.dtype)
    return np.asarray(np.abs(scaled) if turn % 2 else scaled)


def _plant(array: Array, numbers: Sequence[Any], turn: int, rng: np.random.Generator) -> None:
    """Into a quarter of the elements or more. An array with too few gets the next numbers in the next turn."""
    count = min(array.size, max(array.size // 4, len(numbers)))
    if numbers and count:
        start = turn * count % len(numbers)
        planted = np.array([*numbers[start:], *numbers[:start]], array.dtype)
        array.reshape(-1)[rng.choice(array.size, count, replace=False)] = np.resize(planted, count)
