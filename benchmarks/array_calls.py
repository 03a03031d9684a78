"""Times the array calls against the fastest NumPy and PyTorch spelling, in turns, on one thread.

Every spelling is first checked to give our result. Rivals get their indices in range, ready-made tensors and
ready-made coordinate grids. The exit status is 1 if a call is behind.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from harness import best_times, verdict
from numpy.typing import NDArray

import ascend_onnx

Array = NDArray[Any]
Calls = dict[str, Callable[[], Any]]

MEGABYTE = 2**20
AXES = {"first": 0, "middle": 1, "last": 2}
OURS = "ours"
RNG = np.random.default_rng(0)


def shape_of(megabytes: int) -> tuple[int, ...]:
    """A float32 array of this size, as near a cube as powers of two allow."""
    side = 2 ** ((megabytes * MEGABYTE // 4).bit_length() // 3)
    return (megabytes * MEGABYTE // 4 // side**2, side, side)


def with_length(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    return (*shape[:axis], length, *shape[axis + 1 :])


def floats(shape: tuple[int, ...]) -> Array:
    """Whole numbers, so that sums are the same in any order."""
    return RNG.integers(0, 100, shape, np.int8).astype(np.float32)


def a_quarter_of(length: int) -> Array:
    return RNG.permutation(length)[: length // 4]


def slices(axis: int, index: Array) -> tuple[Any, ...]:
    return (*(slice(None),) * axis, index)


def assigned(target: Array, where: Any, values: Any) -> Array:
    target[where] = values
    return target


def one_hot(shape: tuple[int, ...], axis: int) -> Calls:
    classes = shape[axis]
    column = RNG.integers(0, classes, with_length(shape, axis, 1))
    indices, tensor = column.squeeze(axis), torch.from_numpy(column)
    grid: list[Array] = list(np.indices(column.shape, sparse=True))
    grid[axis] = column
    numbers = np.arange(classes).reshape(with_length((1, 1, 1), axis, classes))
    calls: Calls = {
        OURS: lambda: ascend_onnx.one_hot(indices, classes, axis=axis),
        "numpy zeros, assign": lambda: assigned(np.zeros(shape, np.float32), tuple(grid), 1),
        "numpy equal": lambda: (column == numbers).astype(np.float32),
        "torch scatter_": lambda: torch.zeros(shape).scatter_(axis, tensor, 1),
    }
    if axis == len(shape) - 1:
        identity = np.eye(classes, dtype=np.float32)
        calls["numpy eye, take"] = lambda: identity.take(indices, 0)
    return calls


def gather(shape: tuple[int, ...], axis: int) -> Calls:
    params, indices = floats(shape), RNG.integers(0, shape[axis], shape[axis])
    tensor, picks = torch.from_numpy(params), torch.from_numpy(indices)
    expanded = picks.reshape(with_length((1, 1, 1), axis, -1)).expand(shape)
    return {
        OURS: lambda: ascend_onnx.gather(params, indices, axis),
        "numpy take": lambda: params.take(indices, axis),
        "numpy index": lambda: params[slices(axis, indices)],
        "torch index_select": lambda: tensor.index_select(axis, picks),
        "torch gather": lambda: tensor.gather(axis, expanded),
    }


def index_fill(shape: tuple[int, ...], axis: int) -> Calls:
    data, index = floats(shape), a_quarter_of(shape[axis])
    tensor, picks = torch.from_numpy(data), torch.from_numpy(index)
    mask = assigned(np.zeros(with_length((1, 1, 1), axis, shape[axis]), bool), slices(axis, index), True)
    return {
        OURS: lambda: ascend_onnx.index_fill(data, axis, index, -1.0),
        "numpy copy, assign": lambda: assigned(data.copy(), slices(axis, index), -1.0),
        "numpy where": lambda: np.where(mask, np.float32(-1), data),
        "torch index_fill": lambda: tensor.index_fill(axis, picks, -1.0),
    }


def index_fill_(shape: tuple[int, ...], axis: int) -> Calls:
    data, index = floats(shape), a_quarter_of(shape[axis])
    for_numpy, tensor, picks = data.copy(), torch.from_numpy(data.copy()), torch.from_numpy(index)
    return {
        OURS: lambda: ascend_onnx.index_fill_(data, axis, index, -1.0),
        "numpy assign": lambda: assigned(for_numpy, slices(axis, index), -1.0),
        "torch index_fill_": lambda: tensor.index_fill_(axis, picks, -1.0),
    }


def index_copy(shape: tuple[int, ...], axis: int) -> Calls:
    data, index = floats(shape), a_quarter_of(shape[axis])
    source = floats(with_length(shape, axis, index.size))
    tensor, picks, updates = map(torch.from_numpy, (data, index, source))
    return {
        OURS: lambda: ascend_onnx.index_copy(data, axis, index, source),
        "numpy copy, assign": lambda: assigned(data.copy(), slices(axis, index), source),
        "torch index_copy": lambda: tensor.index_copy(axis, picks, updates),
    }


def index_reduce(shape: tuple[int, ...], axis: int) -> Calls:
    data, source, index = floats(shape), floats(shape), RNG.integers(0, shape[axis], shape[axis])
    tensor, picks, updates = map(torch.from_numpy, (data, index, source))
    expanded = picks.reshape(with_length((1, 1, 1), axis, -1)).expand(shape)

    def add_at() -> Array:
        out = data.copy()
        np.add.at(out, slices(axis, index), source)
        return out

    def add_slices() -> Array:
        out = data.copy()
        targets = np.moveaxis(out, axis, 0)
        for position, update in zip(index, np.moveaxis(source, axis, 0), strict=True):
            targets[position] += update
        return out

    return {
        OURS: lambda: ascend_onnx.index_reduce(data, axis, index, source),
        "numpy add.at": add_at,
        "numpy loop": add_slices,
        "torch index_add": lambda: tensor.index_add(axis, picks, updates),
        "torch scatter_add": lambda: tensor.scatter_add(axis, expanded, updates),
    }


BENCHMARKS = {each.__name__: each for each in (one_hot, gather, index_fill, index_fill_, index_copy, index_reduce)}


def compare(name: str, megabytes: int, axis: str, seconds: float) -> str:
    """Prints a row of the table, and returns its verdict."""
    calls = BENCHMARKS[name](shape_of(megabytes), AXES[axis])
    expected = calls[OURS]()
    for spelling, call in calls.items():
        if not np.array_equal(np.asarray(call()), expected):
            sys.exit(f"{name}: {spelling} gives another result")
    del expected
    times = best_times(calls, seconds)
    ours = times.pop(OURS)
    numpy_time, torch_time = (min(times[each] for each in times if each.startswith(by)) for by in ("numpy", "torch"))
    rival = min(times, key=times.__getitem__)
    result = verdict(ours, times[rival])
    print(
        f"| {name} | {megabytes} | {axis} | {ours * 1e6:.0f} | {numpy_time * 1e6:.0f} | {torch_time * 1e6:.0f} "
        f"| {rival} | {times[rival] / ours:.2f} | {result} |",
        flush=True,
    )
    return result


def in_place_rows(sizes: list[int], seconds: float) -> Iterator[str]:
    """Fills the same numbers of 1 KB rows in arrays of each size."""
    arrays = {f"{megabytes} MB": floats((megabytes * 1024, 256)) for megabytes in sizes}
    yield f"| Elements written | {' | '.join(f'{size} array, µs' for size in arrays)} |"
    yield "|---:" * (len(arrays) + 1) + "|"
    for rows in (1, 32, 1024):
        calls = {
            size: partial(ascend_onnx.index_fill_, data, 0, RNG.permutation(len(data))[:rows], 0.0)
            for size, data in arrays.items()
        }
        yield f"| {rows * 256} | {' | '.join(f'{each * 1e6:.1f}' for each in best_times(calls, seconds).values())} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--megabytes", nargs="+", type=int, default=[1, 8, 64], help="sizes of the output")
    parser.add_argument("--seconds", type=float, default=1.0, help="time spent on each row")
    options = parser.parse_args()
    if min(options.megabytes) < 1:
        parser.error("--megabytes must be 1 or more")
    torch.set_num_threads(1)

    print("| Call | MB | Axis | Ours, µs | NumPy, µs | PyTorch, µs | Fastest rival | Its time / ours | Verdict |")
    print("|---|---:|---|---:|---:|---:|---|---:|---|")
    verdicts = [
        compare(name, megabytes, axis, options.seconds)
        for name in options.calls
        for megabytes in options.megabytes
        for axis in AXES
    ]
    print("\n" + ", ".join(f"{verdicts.count(each)} {each}" for each in ("ahead", "level", "behind")))
    if "index_fill_" in options.calls:
        print("\nindex_fill_ by elements written:\n", *in_place_rows(options.megabytes, options.seconds), sep="\n")
    return int("behind" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
