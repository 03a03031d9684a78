"""Grows generated inputs until a run lasts long enough for its time to mean something."""

import math
from collections.abc import Mapping
from typing import Any

from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.io.signature import is_dimension_name, ports
from ascend_onnx.graph.limits import MAX_GENERATED_BYTES
from ascend_onnx.graph.runtime.session import Feeds, outputs_of, runner
from ascend_onnx.graph.runtime.timing import Call, seconds_of
from ascend_onnx.graph.verify.compare import are_mostly_blank
from ascend_onnx.graph.verify.generate import feeds_with_shapes
from ascend_onnx.graph.verify.roles import RoleFinder

_ENOUGH_SECONDS = 0.02
_MOST_BYTES = MAX_GENERATED_BYTES // 16  # a model that is still quick at this size hardly reads its inputs
_MOST_INNER_GROWTH = 4

Axis = tuple[str, int]  # an input's name, and one of its axes


def _free_axes(model: StoredModel, feeds: Feeds, given: Feeds, dims: Mapping[str, int]) -> dict[Axis, bool]:
    """The axes whose sizes nobody has chosen, each with whether it leads.

    An input's first free axis counts samples, nodes or edges, of which there can be any number. The later ones are
    lengths and widths.
    """
    inputs = [port for port in ports(model.proto) if port.name in feeds]
    chosen = {*dims, *(size for port in inputs if port.name in given for size in port.shape or ())}
    names: dict[Axis, object] = {}  # axes that share a name grow together
    leading = set()
    for port in (each for each in inputs if each.name not in given):
        free = {
            (port.name, axis): size if is_dimension_name(size) else (port.name, axis)
            for axis, size in enumerate(port.shape or ())
            if not isinstance(size, int) and not (is_dimension_name(size) and size in chosen)
        }
        names |= free
        leading.update(list(free.values())[:1])
    return {axis: name in leading for axis, name in names.items()}


def _accepted(session: Any, feeds: Feeds) -> bool:
    try:
        return not are_mostly_blank(outputs_of(session, feeds))
    except Exception:  # onnxruntime's errors share no narrower base
        return False


def _steady_seconds(call: Call) -> float:
    """Only a run that may be near the mark is worth repeating."""
    seconds = seconds_of(call)
    return min(seconds, seconds_of(call)) if seconds < 10 * _ENOUGH_SECONDS else seconds


def enlarged(session: Any, model: StoredModel, feeds: Feeds, given: Feeds, dims: Mapping[str, int]) -> Feeds:
    """Larger inputs on which the model runs too, or else `feeds` themselves. The `given` ones and `dims` stay."""
    free = _free_axes(model, feeds, given, dims)
    if not free:
        return feeds
    finder = RoleFinder(model)
    growing = {name for name, _ in free}
    steady = {name: each for name, each in feeds.items() if name not in given and name not in growing}
    # Drawn anew, a flag could choose a costly branch at sizes that grew on a cheap one.
    flags = {name: each for name, each in steady.items() if each.dtype == bool and each.size == 1}
    given = {**given, **flags}

    def grown(leading: int, inner: int) -> Feeds | None:
        factors = {axis: leading if leads else inner for axis, leads in free.items()}
        shapes = {
            name: tuple(size * factors.get((name, axis), 1) for axis, size in enumerate(array.shape))
            for name, array in feeds.items()
            if name not in given
        }
        if sum(math.prod(shape) * feeds[name].itemsize for name, shape in shapes.items()) > _MOST_BYTES:
            return None
        return next(
            (each for each in feeds_with_shapes(model, given, shapes, finder) if _accepted(session, each)), None
        )

    best, leading, inner = feeds, 1, 1
    most_inner = 1 if all(free.values()) else _MOST_INNER_GROWTH
    while (seconds := _steady_seconds(runner(session, best))) < _ENOUGH_SECONDS:
        step, inner_step = 4 if 8 * seconds < _ENOUGH_SECONDS else 2, 2 if inner < most_inner else 1
        if (larger := grown(leading * step, inner * inner_step)) is not None:
            best, leading, inner = larger, leading * step, inner * inner_step
        elif inner_step > 1:
            most_inner = inner
        else:
            break
        if not any(best[name].size for name, _ in free):  # an empty input stays so
            break
    return best
