"""The cases of the operator benchmark: every operator, axis, element width and output size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

OPS = ("OneHot", "GatherV2", "IndexFill", "IndexCopy", "IndexReduce", "GatherReduce")
AXES = ("first", "middle", "last")
TYPES = ("uint8", "int16", "float32", "float64")
SIZES = (1 << 10, 64 << 10, 1 << 20, 16 << 20, 256 << 20)

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Case:
    op: str
    axis: str
    dtype: str
    size: int  # of the output, in bytes

    @property
    def dim(self) -> int:
        return int(self.axis != "first")

    @property
    def shape(self) -> tuple[int, ...]:
        """Slices are 1 KB on the first axis and 256 bytes on the middle one; less in the smallest outputs."""
        width = np.dtype(self.dtype).itemsize
        count = self.size // width
        if self.op == "OneHot":
            classes = min(count // 8, {"first": 64, "middle": 32, "last": 512}[self.axis])
            rest = count // classes
            return {"first": (classes, rest), "middle": (4, classes, rest // 4), "last": (rest, classes)}[self.axis]
        inner = min(count // 32, {"first": 1024, "middle": 256}.get(self.axis, width) // width)
        length = min(count // 4, 512)
        shapes = {"first": (count // inner, inner), "middle": (8, count // inner // 8, inner)}
        return shapes.get(self.axis, (count // length, length))

    @property
    def slice_bytes(self) -> int:
        return math.prod(self.shape[self.dim + 1 :]) * np.dtype(self.dtype).itemsize

    def inputs(self) -> Arrays:
        """Gathers pick at random from a table of the output's size. Fills and copies write a quarter of the slices.
        Reductions have twice as many updates as slices, or as many in the largest outputs."""
        rng, shape, dim = np.random.default_rng(0), self.shape, self.dim
        length = shape[dim]

        def numbers(*sizes: int) -> NDArray[Any]:
            return np.resize(rng.integers(0, 4, 100_003).astype(self.dtype), sizes)

        def slices(count: int) -> NDArray[Any]:
            return numbers(*shape[:dim], count, *shape[dim + 1 :])

        if self.op == "OneHot":
            return {"index": rng.integers(0, length, shape[:dim] + shape[dim + 1 :])}
        if self.op == "GatherV2":
            return {"data": slices(length), "index": rng.integers(0, length, length)}
        if self.op in ("IndexFill", "IndexCopy"):
            inputs = {"data": slices(length), "index": rng.permutation(length)[: length // 4]}
            return inputs if self.op == "IndexFill" else inputs | {"source": slices(length // 4)}
        count = length * (1 if self.size == SIZES[-1] else 2)
        inputs = {"data": slices(length), "index": rng.integers(0, length, count)}
        if self.op == "IndexReduce":
            return inputs | {"source": slices(count)}
        weight = numbers(count, *[1] * len(shape[dim + 1 :]))
        return inputs | {"source": slices(length), "picks": rng.integers(0, length, count), "weight": weight}

    def floor_bytes(self, inputs: Arrays) -> int:
        """The size of a memset (for OneHot) or a copy with the same traffic. In a copy, a mere read counts half."""
        indices = sum(inputs[name].nbytes for name in ("index", "picks") if name in inputs)
        if self.op == "OneHot":
            return self.size + indices
        updates = self.size * inputs["index"].size // self.shape[self.dim] if "Reduce" in self.op else 0
        return self.size + (updates + indices) // 2


def all_cases() -> Iterator[Case]:
    """At the largest size each operator and axis gets one type, in turn, to keep the run short."""
    for number, (op, axis) in enumerate((op, axis) for op in OPS for axis in AXES):
        for size in SIZES:
            types = [TYPES[number % len(TYPES)]] if size == SIZES[-1] else TYPES
            yield from (Case(op, axis, dtype, size) for dtype in types)
