"""Makes up the inputs that the user did not give. The same model always gets the same ones."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.io.signature import Port, check_dimensions, is_dimension_name, ports
from ascend_onnx.graph.limits import MAX_GENERATED_BYTES
from ascend_onnx.graph.verify.roles import RoleFinder, Roles
from ascend_onnx.ops.element_types import Array, is_float

# Sizes for free dimensions, by the axis at which one first appears: batches then agree, and other axes differ.
# The later rows are for models that need larger, equal or single sizes.
_SIZES = ((4, 64, 48, 32), (1, 512, 224, 224), (16, 16, 16, 16), (1, 1, 1, 1))
_WORDS = ("alpha", "beta", "gamma", "delta", "two words")
_BAG_LENGTH = 12  # on average
_MAX_RANK = 64  # NumPy's
_BLOCK = 1 << 20


class CannotGenerate(InputError):
    """The model's inputs cannot be made up."""


def _shapes(
    wanted: list[Port],
    given: Mapping[str, Any],
    dims: Mapping[str, int],
    sizes: tuple[int, ...],
    preferred: Mapping[tuple[str, int], int],
) -> dict[str, tuple[int, ...]]:
    shapes = {name: each.shape for name, each in given.items() if isinstance(each, np.ndarray)}
    named: dict[object, int] = dict(dims.items())
    for port in wanted:
        for size, actual in zip(port.shape or (), shapes.get(port.name, ()), strict=False):
            if is_dimension_name(size):
                named.setdefault(size, actual)
    for port in (each for each in wanted if each.name not in given and not each.optional):
        if port.dtype is None or port.shape is None:
            lacks = "is not a tensor" if port.dtype is None else "declares no shape"
            raise CannotGenerate(f"input {port.name!r} {lacks}, so it cannot be generated: pass it in")
        if len(port.shape) > _MAX_RANK:
            raise CannotGenerate(f"input {port.name!r} has {len(port.shape)} axes, and NumPy allows {_MAX_RANK}")
        shape = []
        for axis, size in enumerate(port.shape):
            usual = preferred.get((port.name, axis), sizes[min(axis, len(sizes) - 1)])
            if is_dimension_name(size):
                named.setdefault(size, usual)
            shape.append(size if isinstance(size, int) else named.get(size, usual))
        shapes[port.name] = tuple(shape)
    return shapes


def _draw(port: Port, shape: tuple[int, ...], low: int, high: int, rng: np.random.Generator) -> Array:
    dtype = port.dtype
    assert dtype is not None
    if dtype.kind in "iub":
        top = min(high, 2 if dtype.kind == "b" else int(np.iinfo(dtype).max) + 1)
        return np.asarray(rng.integers(min(low, top - 1), top, shape, dtype))
    # In blocks, so that no wider copy takes the memory past the limit.
    flat, words = np.empty(math.prod(shape), dtype), np.array(_WORDS, object)
    for start in range(0, flat.size, _BLOCK):
        block = flat[start : start + _BLOCK]
        block[:] = rng.choice(words, block.size) if dtype.kind == "O" else rng.standard_normal(block.size, np.float32)
    return flat.reshape(shape)


def _offsets(port: Port, shape: tuple[int, ...], length: int, rng: np.random.Generator) -> Array:
    """Sorted from 0 on. The bags differ in length, and the second of four or more is empty."""
    offsets = np.sort(rng.integers(0, length, shape), axis=-1)
    offsets[..., :1] = 0
    if shape[-1] >= 4:
        offsets[..., 1] = offsets[..., 2]
    return offsets.astype(np.dtype(port.dtype))


def _with_categories(array: Array, columns: Mapping[int | None, list[Any]], rng: np.random.Generator) -> Array:
    for position, categories in columns.items():
        column = array if position is None else array[:, position]
        known = np.array(categories, object)
        # After a Cast from or to text, the encoder's list is of no use.
        if isinstance(categories[0], str) == (array.dtype.kind == "O"):
            with suppress(OverflowError):
                column[...] = rng.choice(known, column.shape)
    return array


def drawn(port: Port, shape: tuple[int, ...], roles: Roles, rng: np.random.Generator, *, ones: bool = False) -> Array:
    """Numbers that suit the input. With `ones`, integers are the harmless ones: 0 or 1 as an index, else 1."""
    if port.name in roles.offsets and np.dtype(port.dtype).kind == "i" and not ones:
        return _offsets(port, shape, roles.offsets[port.name], rng)
    # An integer that indexes nothing is a mask, a count or a flag, unless it is a byte of an image.
    high = roles.indices.get(port.name, 256 if np.dtype(port.dtype).itemsize == 1 else 2)
    low, high = (int(port.name not in roles.indices), min(high, 2)) if ones else (0, high)
    return _with_categories(_draw(port, shape, low, high, rng), roles.categories.get(port.name, {}), rng)


def _shapes_for_bags(
    wanted: list[Port], given: Mapping[str, Any], dims: Mapping[str, int], sizes: tuple[int, ...], finder: RoleFinder
) -> dict[str, tuple[int, ...]]:
    shapes = _shapes(wanted, given, dims, sizes, {})
    lists = {place: _BAG_LENGTH * shapes[name][-1] for place, name in finder.list_axes.items() if shapes.get(name)}
    return _shapes(wanted, given, dims, sizes, lists) if lists and sizes != _SIZES[-1] else shapes


def _missing(model: StoredModel, given: Mapping[str, Any]) -> list[Port]:
    return [port for port in ports(model.proto) if port.name not in given and not port.optional]


def feeds_with_shapes(
    model: StoredModel, given: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]], finder: RoleFinder
) -> Iterator[dict[str, Any]]:
    """`given`, completed with several kinds of numbers, the most telling first. Integers index within their axis."""
    missing = _missing(model, given)
    has_integers = any(port.dtype is not None and port.dtype.kind in "iu" for port in missing)
    known = {name: each.shape for name, each in given.items() if isinstance(each, np.ndarray)}
    roles = finder.for_shapes(known | dict(shapes), has_integers=has_integers)
    for ones in (False, True)[: 1 + has_integers]:
        rng = np.random.default_rng(0)
        feeds = dict(given) | {port.name: drawn(port, shapes[port.name], roles, rng, ones=ones) for port in missing}
        yield feeds
        if not ones and (floats := [port.name for port in missing if is_float(np.dtype(port.dtype))]):
            yield feeds | {name: np.asarray(np.abs(feeds[name])) for name in floats}  # for roots and logarithms


def candidate_feeds(model: StoredModel, given: Mapping[str, Any], dims: Mapping[str, int]) -> Iterator[dict[str, Any]]:
    """`given`, completed in several sizes and ways, the most telling first."""
    check_dimensions(model.proto, dims)
    wanted, missing = ports(model.proto), _missing(model, given)
    if not missing:
        yield dict(given)
        return
    tried: list[dict[str, tuple[int, ...]]] = []
    least, finder = math.inf, RoleFinder(model)
    for shapes in (_shapes_for_bags(wanted, given, dims, sizes, finder) for sizes in _SIZES):
        total = sum(math.prod(max(n, 1) for n in shapes[port.name]) * np.dtype(port.dtype).itemsize for port in missing)
        least = min(least, total)
        if shapes in tried or total > MAX_GENERATED_BYTES:
            continue
        tried.append(shapes)
        yield from feeds_with_shapes(model, given, shapes, finder)
    if not tried:
        gibibytes = Decimal(least) / 2**30  # a float could overflow
        raise CannotGenerate(
            f"its inputs would take {gibibytes:,.1f} GiB, over the limit of {MAX_GENERATED_BYTES / 2**30:g} GiB "
            "for generated inputs: pass them in, or choose smaller dimensions"
        )
