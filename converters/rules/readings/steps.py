"""Reads a standard node as steps of a Fused program, where the kernel is sure to give the node's bits."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.engine import float16
from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.graph.analysis.facts import Facts, read
from ascend_onnx.graph.analysis.sizes import is_static, product
from ascend_onnx.graph.analysis.transfers.step import Step, Unknown, axis_of
from ascend_onnx.ops.domain.definition import Sizes
from ascend_onnx.ops.domain.programs import STEP_KINDS
from ascend_onnx.ops.element_types import ALL_TYPES, BOOL, DOUBLE, DTYPES, FLOAT, FLOAT16, INDEX_TYPES

RESHAPES = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
REPEATS = ("Expand", "Tile", "ConstantOfShape")
HOST_FUNCTIONS = ("Exp", "Sigmoid", "Tanh", "Erf")

_REDUCTIONS = ("ReduceSum", "ReduceMin", "ReduceMax")
_FLOATS = frozenset({FLOAT, DOUBLE})
_NUMBERS = _FLOATS | INDEX_TYPES
_COMPUTED = _NUMBERS | {BOOL}
_MOST_AXES = 8
_EXTREMES_OPSET = 18
_LONGEST_ROW = 8192  # an axis that a step needs whole must fit a tile
_LEAST_SHARED_SLICE = 8  # in elements; a gather of shorter slices is too costly to repeat


class Role(Enum):
    VIEW = auto()  # it only says where elements lie, so every region that reads it may repeat it
    WORK = auto()
    SCATTER = auto()  # nothing of its own region can read its result


@dataclass(frozen=True)
class NodeStep:
    node: ir.Node
    output: ir.Value
    op: str
    reads: tuple[ir.Value | int | tuple[int, ...] | None, ...]
    role: Role = Role.WORK
    settings: Mapping[str, Any] = field(default_factory=dict)
    whole: tuple[int, ...] = ()  # the places of the reads that must lie in memory
    reorders: bool = False

    @property
    def values(self) -> list[ir.Value]:
        return [each for each in self.reads if isinstance(each, ir.Value)]

    @property
    def is_indexed(self) -> bool:
        """Whether it gathers or scatters by an index that is a tensor."""
        return self.op.startswith(("Gather", "Scatter")) and isinstance(self.reads[1], ir.Value)

    @property
    def is_a_reduction(self) -> bool:
        return self.op in (*_REDUCTIONS, "SumInLanes")


def _inexact() -> Declined:
    return Declined("no fused step is sure to give its bits")


def _numbers(facts: Facts, value: ir.Value | None) -> tuple[int, ...] | None:
    items = facts[value].items
    return tuple(map(int, items.flat)) if items is not None and all(map(is_static, items.flat)) else None


def _as_it_stands(at: Step, role: Role = Role.WORK, types: frozenset[int] = ALL_TYPES) -> NodeStep:
    """The node under its own name, with the numbers of its constant sizes, axes and bounds."""
    node, kind = at.node, STEP_KINDS[at.node.op_type]
    attributes = {name: each.value for name, each in at.facts.attributes[node].items()}
    settings = {
        name: tuple(each) if name == "perm" else each for name, each in attributes.items() if name in kind.settings
    }
    settings = {name: each for name, each in settings.items() if (name, each) != ("allowzero", 0)}
    reads: list[Any] = list(node.inputs)
    while reads[-1] is None:
        reads.pop()
    for place, value in enumerate(reads):
        if place in kind.structural and (numbers := _numbers(at.facts, value)) is not None:
            reads[place] = numbers
    if len(reads) not in kind.reads or at.fact(len(reads) - 1 if node.op_type == "Where" else 0).type not in types:
        raise _inexact()
    return NodeStep(node, node.outputs[0], node.op_type, tuple(reads), role, settings, tuple(kind.structural))


def _plain(role: Role, types: frozenset[int]) -> Callable[[Step], NodeStep]:
    return lambda at: _as_it_stands(at, role, types)


def _is_short(size: Any) -> bool:
    return is_static(size) and size <= _LONGEST_ROW


def _along(step: NodeStep, sizes: Sizes) -> NodeStep:
    """For a step that needs axes of these sizes whole. If they are long, its data cannot come in tiles."""
    return step if _is_short(product(sizes)) else replace(step, whole=(0, *step.whole))


def slice_size(facts: Facts, step: NodeStep) -> Any:
    """How many neighbouring elements each index of a gather or a scatter stands for."""
    data, index = (facts[each].shape or () for each in step.values[:2])
    if step.op.endswith("ND"):
        return product(data[step.settings.get("batch_dims", 0) + index[-1] :])
    after = step.settings.get("axis", 0) % len(data) + 1
    if step.op == "Gather":
        return product(data[after:])
    view = facts.plain_view(step.values[1])
    assert view is not None
    return product(index[max(after, max(view.varying, default=0) + 1) :])


def _gather(at: Step) -> NodeStep:
    step = _as_it_stands(at)
    if step.op == "GatherND" and not (at.shape(1) and is_static(at.shape(1)[-1])):
        raise Unknown
    axis = axis_of(at.attribute("axis", 0), len(at.shape(0)))
    if step.op == "Gather" and at.shape(1) == () and (position := _numbers(at.facts, at.input(1))) is not None:
        return _along(replace(step, reads=(step.reads[0], position[0]), role=Role.VIEW), (at.shape(0)[axis],))
    size = slice_size(at.facts, step)
    is_wide = not is_static(size) or size >= _LEAST_SHARED_SLICE
    return replace(step, role=Role.VIEW if is_wide else Role.WORK, whole=(0,))


def _scatter(at: Step) -> NodeStep:
    reduction = at.attribute("reduction", "none")
    if reduction not in ("none", "add", "mul", "max", "min"):
        raise Unknown
    if at.node.op_type == "ScatterND" and not (at.shape(1) and is_static(at.shape(1)[-1])):
        raise Unknown
    axis_of(at.attribute("axis", 0), len(at.shape(0)))
    types = ALL_TYPES - {FLOAT16} if reduction == "none" else _NUMBERS
    step = _as_it_stands(at, Role.SCATTER, types)
    # Opsets before 16 have no such attribute.
    return replace(step, settings={name: each for name, each in step.settings.items() if each != "none"}, whole=(0,))


def _slice(at: Step) -> NodeStep:
    if any(at.facts[each].items is None for each in at.node.inputs[1:] if each is not None):
        raise Declined("its bounds may change in every run, and the region would be planned anew each time")
    pairs = zip(at.shape(0), at.facts[at.node.outputs[0]].shape or (), strict=True)
    return _along(_as_it_stands(at, Role.VIEW), tuple(old for old, new in pairs if not at.symbols.agree(old, new)))


def _split(at: Step) -> list[NodeStep]:
    axis, whole = axis_of(at.attribute("axis", 0), len(at.shape(0))), at.node.inputs[0]
    lengths = [(at.facts[each].shape or ())[axis] for each in at.node.outputs]
    if not all(map(is_static, lengths)) or sum(lengths) != at.shape(0)[axis]:
        raise Unknown
    ends = np.cumsum(lengths).tolist()
    return [
        _along(NodeStep(at.node, output, "Slice", (whole, (end - length,), (end,), (axis,)), Role.VIEW), (ends[-1],))
        for output, length, end in zip(at.node.outputs, lengths, ends, strict=True)
    ]


def _concat(at: Step) -> NodeStep:
    shape = at.facts[at.node.outputs[0]].shape or ()
    if len(shape) < 2 or not _is_short(shape[axis_of(at.attribute("axis"), len(shape))]):
        raise Declined("it joins tensors along an axis that is long, or not fixed")
    return _as_it_stands(at)


def _pad(at: Step) -> NodeStep:
    step = _as_it_stands(at, types=ALL_TYPES - {FLOAT16})
    pads = step.reads[1]
    if at.attribute("mode", "constant") != "constant" or not isinstance(pads, tuple) or min(pads, default=-1) < 0:
        raise _inexact()
    padded = [size for axis, size in enumerate(at.shape(0)) if any(pads[axis :: len(at.shape(0))])]
    if not _is_short(product(padded)):
        raise Declined("it pads axes that are long, or not fixed")
    return step


def _constant_of_shape(at: Step) -> NodeStep:
    element = read(at.attribute("value") or ir.Tensor(np.zeros(1, np.float32)))
    if element is None or element.size != 1:
        raise Unknown
    settings = {
        "to": at.facts[at.node.outputs[0]].type,
        "bits": int.from_bytes(element.tobytes(), "little", signed=True),
    }
    return replace(_as_it_stands(at, Role.VIEW), settings=settings)


def _constants(at: Step, places: range) -> list[float] | None:
    """The inputs at these places, if each is absent or one constant number, and no NaN."""
    given = [value for place in places if (value := at.input(place)) is not None]
    arrays = [at.facts.scalar(each) if at.facts[each].static_size == 1 else None for each in given]
    numbers = [float(array) for array in arrays if array is not None and not np.isnan(array)]
    return numbers if len(numbers) == len(given) else None


def _extreme(at: Step) -> NodeStep:
    step = _as_it_stands(at, types=_NUMBERS)
    if len(step.reads) == 1:
        return replace(step, op="Identity", role=Role.VIEW)
    # Which of two zeros onnxruntime picks depends on their place in the tensor.
    has_no_tie = len(step.reads) == 2 and any((_constants(at, range(place, place + 1)) or [0])[0] for place in (0, 1))
    if at.fact(0).type in _FLOATS and not has_no_tie:
        raise _inexact()
    return step


def _clip(at: Step) -> NodeStep:
    has_scalars = all(at.input(place) is None or at.shape(place) == () for place in (1, 2))
    if not has_scalars or (at.fact(0).type in _FLOATS and _constants(at, range(1, 3)) is None):
        raise _inexact()
    return _as_it_stands(at, types=_NUMBERS)


def _power(at: Step) -> NodeStep:
    if at.fact(0).type not in _FLOATS or _constants(at, range(1, 2)) != [2] or len(at.shape(1)) > len(at.shape(0)):
        raise _inexact()
    return NodeStep(at.node, at.node.outputs[0], "Square", (at.input(0),))


def _remainder(at: Step) -> NodeStep:
    if at.attribute("fmod", 0):
        raise _inexact()
    return _as_it_stands(at, types=INDEX_TYPES)


def _leaky_relu(at: Step) -> NodeStep:
    if not math.isfinite(at.attribute("alpha", 0)):
        raise _inexact()
    return _as_it_stands(at, types=frozenset({FLOAT}))


def _cast(at: Step) -> NodeStep:
    source, result = at.fact(0).type, at.facts[at.node.outputs[0]].type
    if source == result != FLOAT16:
        return NodeStep(at.node, at.node.outputs[0], "Identity", (at.input(0),), Role.VIEW)
    if not {source, result} <= _COMPUTED:
        raise _inexact()
    return NodeStep(at.node, at.node.outputs[0], "Cast", (at.input(0),), settings={"to": result})


def _reduction(at: Step, *, reorder_sums: bool) -> NodeStep:
    shape, element, op = at.shape(0), at.fact(0).type, at.node.op_type
    axes = tuple(sorted({axis_of(axis, len(shape)) for axis in at.integers(1, "axes") or ()}))
    length = product(shape[axis] for axis in axes)
    if not 0 < len(axes) < len(shape) or not _is_short(length) or length == 0:
        raise Declined("it reduces axes that are long, or not fixed")
    step = NodeStep(
        at.node, at.node.outputs[0], op, (at.input(0), axes), settings={"keepdims": at.attribute("keepdims", 1)}
    )
    are_last = axes[0] == len(shape) - len(axes)
    if element in INDEX_TYPES and (op != "ReduceSum" or are_last):
        return step
    if op != "ReduceSum" or element != FLOAT or not are_last:
        raise _inexact()
    if reorder_sums and len(axes) == 1 and length > 2:
        return replace(step, op="SumInLanes", reorders=True)
    # onnxruntime adds a row in vectors of four, from its first aligned element on.
    if length > 4 and length % 4:
        raise Declined("the order of its sum depends on where each row lies")
    return step


_READERS: dict[str, Callable[[Step], NodeStep | list[NodeStep]]] = {
    **dict.fromkeys(("Gather", "GatherElements", "GatherND"), _gather),
    **dict.fromkeys(("ScatterElements", "ScatterND"), _scatter),
    **dict.fromkeys((*RESHAPES, "Transpose", "Expand"), _plain(Role.VIEW, ALL_TYPES)),
    **dict.fromkeys(("Tile", "DepthToSpace", "SpaceToDepth"), _plain(Role.VIEW, ALL_TYPES - {FLOAT16})),
    **{"Slice": _slice, "Split": _split, "Concat": _concat, "Pad": _pad, "ConstantOfShape": _constant_of_shape},
    **dict.fromkeys(("Add", "Sub", "Mul", "Div", "Neg", "Abs", "Relu"), _plain(Role.WORK, _NUMBERS)),
    **dict.fromkeys(("Less", "LessOrEqual", "Greater", "GreaterOrEqual"), _plain(Role.WORK, _NUMBERS)),
    **dict.fromkeys(("Equal", "And", "Or", "Xor", "Not"), _plain(Role.WORK, _COMPUTED)),
    **dict.fromkeys(("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot"), _plain(Role.WORK, INDEX_TYPES)),
    **dict.fromkeys(("Floor", "Ceil"), _plain(Role.WORK, _FLOATS)),
    **dict.fromkeys(HOST_FUNCTIONS, _plain(Role.WORK, frozenset({FLOAT}))),
    **{"Min": _extreme, "Max": _extreme, "Clip": _clip, "Pow": _power, "Mod": _remainder, "LeakyRelu": _leaky_relu},
    **{"Cast": _cast, "CastLike": _cast, "Where": _plain(Role.WORK, _COMPUTED | {int(ir.DataType.UINT8)})},
}


def _check_values(context: Context, node: ir.Node) -> None:
    facts, result = context.facts, context.facts[node.outputs[0]]
    if result.fixed or result.items is not None:
        raise Declined("it costs next to nothing")
    for value in (each for each in (*node.inputs, *node.outputs) if each is not None):
        shape = facts[value].shape
        if facts[value].type not in DTYPES or shape is None or len(shape) > _MOST_AXES or 0 in shape:
            raise Declined("the type or the rank of one of its tensors is unknown or unusual")
    if any(facts[each].type == FLOAT16 and not float16.is_only_moved(context, each) for each in node.inputs):
        raise Declined("onnxruntime may pass these float16 values on without rounding them")


def steps_of(context: Context, node: ir.Node, *, reorder_sums: bool = False) -> list[NodeStep]:
    """One for each output. Raises `Declined` for a node that no region may take."""
    if node in context.excluded:
        raise Declined(context.excluded[node])
    if not context.facts.is_a(node, *_READERS, *_REDUCTIONS):
        raise _inexact()
    _check_values(context, node)
    at = Step(context.facts, node)
    try:
        found = _reduction(at, reorder_sums=reorder_sums) if node.op_type in _REDUCTIONS else _READERS[node.op_type](at)
    except Unknown:
        raise Declined("its axes or sizes are not known before the model runs") from None
    if isinstance(found, list):
        return found
    # onnxruntime runs max and min at opset 16 too, but no valid function body has them there.
    if found.settings.get("reduction") in ("max", "min") and context.opset < _EXTREMES_OPSET:
        raise Declined(f"its reduction needs opset {_EXTREMES_OPSET}")
    return [found]
