"""What steps cost, alone and in a region. The unit is the time to stream one float32 through a node."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined
from ascend_onnx.converters.rules.fusion.partition import Group
from ascend_onnx.converters.rules.readings.slicing import slicing_of
from ascend_onnx.converters.rules.readings.steps import HOST_FUNCTIONS, REPEATS, RESHAPES, NodeStep, Role, slice_size
from ascend_onnx.graph.analysis.addressing import Unreadable
from ascend_onnx.graph.analysis.sizes import is_static, symbols_in
from ascend_onnx.ops.domain.definition import Size
from ascend_onnx.ops.element_types import DTYPES, INDEX_TYPES

_USUAL_SIZE = 1024  # stands for a size that the model leaves open
_LEAST_ELEMENTS = 4096  # in a region's largest value; with fewer, the call costs more than fusing saves
# What a region with no index must save, so that a guess at an open size does not decide. A lone step saves no call.
_LEAST_SAVING, _LEAST_SAVING_ALONE = 8192, 32768
_PER_INDEX = 2  # what our kernels spend on each index
_PER_RUN = 24  # what onnxruntime spends on each run of neighbouring elements
_SLOW_RUN = 12  # it is known to be slow on runs shorter than this
_MULTIPLICATIONS_AT_ONCE = 8

_COPIES = ("Expand", "Tile", "Slice", "Gather", "Concat")

Numbers = tuple[int, ...]


class Estimate(NamedTuple):
    plain: float  # moving the elements through memory
    slow: float = 0  # what onnxruntime needs beyond that

    def times(self, share: float) -> "Estimate":
        return Estimate(share * self.plain, share * self.slow)


def _trailing(shape: Numbers, is_alike: Iterable[bool]) -> int:
    """The elements in the last axes, as far back as those are alike or have size 1."""
    run = 1
    for size, alike in zip(reversed(shape), reversed(list(is_alike)), strict=False):
        if size != 1 and not alike:
            break
        run *= size
    return run


def _broadcast_run(shape: Numbers, operands: Sequence[Numbers]) -> int:
    """How many elements onnxruntime takes in one go."""
    shared_axes = max(min(map(len, operands)), 1)
    if len(set(map(len, operands))) > 1 and math.prod(shape[-shared_axes:]) == 1:
        return 1
    padded = [(1,) * (len(shape) - len(each)) + each for each in operands]
    patterns = [tuple(each[axis] == 1 for each in padded) for axis in range(len(shape))]
    innermost = next((patterns[axis] for axis in reversed(range(len(shape))) if shape[axis] != 1), None)
    return _trailing(shape, (each == innermost for each in patterns))


def _transposing(shape: Numbers, order: Sequence[int]) -> float:
    """The slow part, for each element. onnxruntime is quick where a single axis, or group of axes, moves."""
    kept = [axis for axis, size in zip(order, shape, strict=True) if size != 1]
    ranks = [sorted(kept).index(axis) for axis in kept]
    groups = 1 + sum(after != before + 1 for before, after in pairwise(ranks))
    run = _trailing(shape, (axis == place for place, axis in enumerate(order)))
    groups -= (ranks[:1] == [0]) + (run > 1)
    return _PER_RUN / 4 / run if groups > 2 and run < _SLOW_RUN else 0


class Costs:
    def __init__(self, context: Context) -> None:
        self._context, self._facts = context, context.facts
        self._number = cache(self._usual)

    @staticmethod
    def _usual(size: Size) -> int:
        if size is None or is_static(size):
            return _USUAL_SIZE if size is None else int(size)
        return max(int(size.subs(dict.fromkeys(symbols_in(size), _USUAL_SIZE))), 1)

    def _shape(self, value: ir.Value | None) -> Numbers:
        return tuple(map(self._number, self._facts[value].shape or ()))

    def _count(self, value: ir.Value | None) -> int:
        return math.prod(self._shape(value))

    def _streaming(self, value: ir.Value) -> float:
        dtype = DTYPES.get(self._facts[value].type or 0)
        return self._count(value) * (1 if dtype is None else max(dtype.itemsize / 4, 0.5))

    def takes_slices(self, step: NodeStep) -> bool:
        """Whether one of our other kernels serves the gather or the scatter."""
        try:
            slicing = slicing_of(self._context, step.node)
        except (Declined, Unreadable):
            return False
        return not slicing.batched if step.role is Role.SCATTER else all(axis < slicing.dim for axis in slicing.batched)

    def _addressed(self, step: NodeStep) -> tuple[ir.Value, int]:
        """The elements that a gather or a scatter moves, and how many of them each index stands for."""
        moved = step.values[-1] if step.role is Role.SCATTER else step.output
        return moved, self._number(slice_size(self._facts, step))

    def _run(self, step: NodeStep) -> int:
        """How many neighbouring elements onnxruntime handles at a time."""
        shape, sources = self._shape(step.output), [self._shape(each) for each in step.values]
        if step.op == "Concat":
            return math.prod(shape[step.settings["axis"] :]) // len(sources)
        if step.op == "Gather":
            return math.prod(sources[0][step.settings.get("axis", 0) :][1:])
        if step.op in ("Slice", "Pad", "Expand", "Tile"):
            pairs = zip(reversed(shape), reversed(sources[0]), strict=False)
            changed = next((back for back, (new, old) in enumerate(pairs, 1) if new != old), len(shape))
            return math.prod(shape[-changed:])
        return _broadcast_run(shape, sources) if len(sources) > 1 and step.op != "Clip" else math.prod(shape)

    def alone(self, step: NodeStep) -> Estimate:
        """Without fusion: in onnxruntime, or in whichever other kernel of ours would take the node."""
        count, plain = self._count(step.output), self._streaming(step.output)
        if step.op in RESHAPES or (step.op in REPEATS and self._facts[step.output].type in INDEX_TYPES):
            return Estimate(0)  # other rules see through a repeated index
        if step.is_indexed:
            moved, size = self._addressed(step)
            each = _PER_INDEX if self.takes_slices(step) else 20 if step.op.endswith("ND") else 4 * size
            return Estimate(self._streaming(moved), each * self._count(moved) / max(size, 1))
        if step.op == "Transpose":
            shape = self._shape(step.output)
            return Estimate(
                1.5 * plain, count * _transposing(shape, step.settings.get("perm", range(len(shape))[::-1]))
            )
        if step.op in ("DepthToSpace", "SpaceToDepth"):
            return Estimate(plain, 3 * count)
        if step.is_a_reduction:
            is_count = self._facts.maker(step.values[0], "Cast") and self._facts[step.output].type in INDEX_TYPES
            return Estimate(self._streaming(step.values[0]), 5 * self._count(step.values[0]) if is_count else 0)
        run = 0 if step.op == "ConstantOfShape" else max(self._run(step), 1)
        slow = count * _PER_RUN / run if 0 < run < min(_SLOW_RUN, count) else 0
        if step.op == "Where":
            return Estimate(plain, 5 * count + 3 * slow)
        return Estimate(plain * (2 if step.op in HOST_FUNCTIONS else 1), slow)

    def _in_a_region(self, step: NodeStep) -> float:
        if step.is_indexed:
            moved, size = self._addressed(step)
            moving = self._streaming(moved) * (0.7 if step.role is Role.SCATTER else 0.3)
            return moving + _PER_INDEX * self._count(moved) / max(size, 1)
        if step.op in ("Transpose", "DepthToSpace", "SpaceToDepth"):
            return self._count(step.output)
        if step.role is Role.VIEW:
            return 0
        worked = step.values[0] if step.is_a_reduction else step.output
        arithmetic = self._streaming(worked) * (1.3 if step.op in HOST_FUNCTIONS else 0.25)
        has_short_rows = self.alone(step).slow > 0 and step.op != "Where"
        return arithmetic + 2 * has_short_rows * self._count(worked)

    def _storing(self, step: NodeStep) -> float:
        """For a step that gives a result. A scatter has written its own, and a mere view must be read too."""
        if step.role is Role.SCATTER:
            return 0
        return self._streaming(step.output) * (1 if step.role is Role.VIEW and not step.is_indexed else 0.7)

    def _widens_an_index(self, step: NodeStep, steps: Sequence[NodeStep]) -> bool:
        """Our other kernels take the index as it was before such a Cast."""

        def source(value: ir.Value) -> object:
            view = self._facts.view(value)
            return value if view is None else view.source

        if step.op != "Cast" or source(step.output) != source(step.values[0]):
            return False
        return any(each.is_indexed and source(each.values[1]) == source(step.output) for each in steps)

    def _has_a_rule(self, steps: Sequence[NodeStep]) -> bool:
        """Whether a quicker kernel does it all: a repeat, a gather or a scatter of slices, or both with a weight."""
        if all(step.op in (*RESHAPES, *REPEATS) for step in steps):
            return True
        work = [step for step in steps if step.role is not Role.VIEW or step.is_indexed]
        work = [step for step in work if not self._widens_an_index(step, steps)]
        kinds = sorted(step.op.removesuffix("ND").removesuffix("Elements") for step in work)
        is_simple = kinds in (["Gather"], ["Scatter"], ["Gather", "Scatter"], ["Gather", "Mul", "Scatter"])
        return is_simple and all(self.takes_slices(step) for step in work if step.is_indexed)

    def saving(self, group: Group) -> float:
        """0 for a group that is not worth a region."""
        steps = list(group.steps.values())
        sizes = [self._facts[value].static_size for step in steps for value in (step.output, *step.values[2:3])]
        if all(size is not None and size < _LEAST_ELEMENTS for size in sizes) or self._has_a_rule(steps):
            return 0
        spared = [self.alone(step).times(group.shares.get(step.output, 1)) for step in steps]
        plain, slow = map(sum, zip(*spared, strict=True))
        fused = sum(map(self._in_a_region, steps)) + sum(self._storing(group.steps[each]) for each in group.results)
        saving = float(plain + slow - fused)
        if not any(step.is_indexed for step in steps):
            # onnxruntime is good at plain arithmetic, so there must be much of what it is slow at, or needless copies.
            copying = sum(each.plain for step, each in zip(steps, spared, strict=True) if step.op in _COPIES)
            ops = [step.op for step in steps if step.op not in RESHAPES]
            is_slight = saving < (_LEAST_SAVING if len(ops) > 1 else _LEAST_SAVING_ALONE) and "Where" not in ops
            if is_slight or slow + copying < 0.4 * plain:
                return 0
        return saving if saving > 0.15 * (plain + slow) else 0

    def of_node(self, node: ir.Node) -> float:
        """Of any node, roughly, to tell what share of a model the regions are."""
        if not node.outputs or self._facts[node.outputs[0]].fixed or node.op_type in RESHAPES:
            return 0
        depth = 0
        if self._facts.is_a(node, "MatMul", "Gemm"):
            depth = (self._shape(node.inputs[0]) or (0,))[-1]
        elif self._facts.is_a(node, "Conv", "ConvTranspose"):
            depth = math.prod(self._shape(node.inputs[1])[1:])
        return self._count(node.outputs[0]) * (1 + depth / _MULTIPLICATIONS_AT_ONCE)
