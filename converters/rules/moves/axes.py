"""For each operator, which axis of each input runs along an axis of the output.

An operator is listed only where a slice of its output has the same bits whatever other slices are computed with it.
tests/converters/test_move_table.py holds that against onnxruntime, and docs/moves.md gives the reasons.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from ascend_onnx.converters.rules.moves.sizes import NamedSizes
from ascend_onnx.graph.analysis.facts import INTEGER_TYPES, Facts
from ascend_onnx.graph.analysis.sizes import exact_quotient, is_static, product, tidy
from ascend_onnx.graph.analysis.transfers.contrib import MICROSOFT
from ascend_onnx.graph.analysis.transfers.rearranging import slice_bounds
from ascend_onnx.graph.analysis.transfers.step import Step, Unknown, axis_of
from ascend_onnx.ops.domain.definition import Size, Sizes
from ascend_onnx.ops.element_types import BOOL, DOUBLE, FLOAT

# The widest vector of any processor, in floats. The elements after the last whole vector may take other code.
_LANES = 16
# onnxruntime rounds float16 according to a node's neighbours, which a move changes.
_EXACT_TYPES = {FLOAT, DOUBLE, BOOL, *INTEGER_TYPES}
_MOST_LOOKS = 64
RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
PRODUCTS = ("MatMul", "FusedMatMul", "Gemm")


@dataclass(frozen=True)
class Place:
    """Where the rows lie in a tensor. A Reshape may have folded other axes into theirs, before and after them."""

    axis: int
    outer: Size = 1
    inner: Size = 1

    @property
    def is_folded(self) -> bool:
        return (self.outer, self.inner) != (1, 1)


# For each input. None for one that all the rows share, and that is read whole.
Places = list[Place | None]


@dataclass(frozen=True)
class Passage:
    """The rows of one node's output, on their way to its inputs. `length` is their number."""

    step: Step
    sizes: NamedSizes
    place: Place
    length: Size

    def shape(self, at: int) -> Sizes:
        if (shape := self.sizes.shape(self.step.input(at))) is None:
            raise Unknown
        return shape

    @property
    def result(self) -> Sizes:
        if (shape := self.sizes.shape(self.step.node.outputs[0])) is None:
            raise Unknown
        return shape

    def on(self, axis: int) -> Place:
        return replace(self.place, axis=axis)

    def broadcast(self, at: int) -> Place | None:
        """For an input whose last axes lie under the output's."""
        if self.step.input(at) is None:
            return None
        shape = self.shape(at)
        axis = self.place.axis - len(self.result) + len(shape)
        if axis < 0 or shape[axis] == 1:
            _require(axis < 0 or not _may_be_unreduced(self.step.facts, self.step.input(at), axis - len(shape)))
            return None
        _require(shape[axis] == self.result[self.place.axis])
        return self.on(axis)

    def first_only(self) -> Places:
        return [self.place, *[None] * (len(self.step.node.inputs) - 1)]

    def require_whole_vectors(self) -> None:
        """Then each element has the same place in a vector, whichever rows are computed."""
        _require(not ends_within_a_vector(self.result, self.place))


def ends_within_a_vector(shape: Sizes, place: Place) -> bool:
    """Whether a row may. The root in a normalisation always does, so a move takes special care of Sqrt."""
    run = product([place.inner, *shape[place.axis + 1 :]])
    return run is None or exact_quotient(run, _LANES) is None


def _require(condition: object) -> None:
    if not condition:
        raise Unknown


def _may_be_unreduced(facts: Facts, value: ir.Value | None, axis: int) -> bool:
    """Old releases of onnxruntime do not reduce an empty tensor along a negative axis, so a size of 1 may be any."""
    pending = [value]
    for _ in range(_MOST_LOOKS):
        if not pending:
            return False
        shape, node = facts[each := pending.pop()].shape or (), each and each.producer()
        if not isinstance(node, ir.Node) or node not in facts.attributes or len(shape) < -axis or facts[each].fixed:
            continue
        if node.op_type.startswith("Reduce"):
            return True
        if RULES.get((node.domain, node.op_type)) in (_exact_elements, _approximate_elements, _division, _where):
            pending += node.inputs
    return True


def is_weight(facts: Facts, value: ir.Value | None) -> bool:
    """Whether onnxruntime sees a constant here even with its optimisations off."""
    return (
        value is not None
        and facts[value].stored is not None
        and (value.producer() is None or bool(facts.maker(value, "Constant")))
    )


def has_its_matrix_at_hand(product: ir.Node) -> bool:
    """onnxruntime packs a constant matrix from a node's own graph or the next outer one, and sums differently then.

    So only the matrix of the own graph stays packed if the product goes into a branch, or gets a new constant.
    """
    return (matrix := product.inputs[1]) is not None and matrix.graph is product.graph


Rule = Callable[[Passage], Places]
RULES: dict[tuple[str, str], Rule] = {}


def _rule(*op_types: str, domain: str = "") -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update({(domain, op_type): function for op_type in op_types})
        return function

    return register


@_rule("Add", "Sub", "Mul", "Neg", "Abs", "Identity", "Cast", "IsNaN", "IsInf", "LeakyRelu")
@_rule("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "And", "Or", "Xor", "Not", "Relu")
@_rule("Sqrt")  # but see `ends_within_a_vector`
def _exact_elements(passage: Passage) -> Places:
    return [passage.broadcast(at) for at in range(len(passage.step.node.inputs))]


@_rule("Div")
def _division(passage: Passage) -> Places:
    _require(passage.step.fact(0).type not in INTEGER_TYPES)  # a 0 in any row would fail
    return _exact_elements(passage)


@_rule("Exp", "Log", "Tanh", "Sigmoid", "Erf", "Gelu", "Softplus", "Elu", "HardSigmoid", "Reciprocal", "Pow")
@_rule("Sin", "Cos", "Min", "Max", "Clip", "PRelu", "Floor", "Ceil")
@_rule("Gelu", "FastGelu", "BiasGelu", "QuickGelu", domain=MICROSOFT)
def _approximate_elements(passage: Passage) -> Places:
    """Also those that treat NaN or the sign of a zero in one way in a vector, and in another way after it."""
    passage.require_whole_vectors()
    return _exact_elements(passage)


@_rule("Where")
def _where(passage: Passage) -> Places:
    """Whether onnxruntime keeps a -0.0 of the first choice depends on the shapes."""
    first = passage.step.facts.scalar(passage.step.input(1))
    is_safe = passage.step.fact(1).type not in (FLOAT, DOUBLE) or (
        first is not None and (first != 0 or not np.signbit(first))
    )
    return _exact_elements(passage) if is_safe else _approximate_elements(passage)


@_rule("DequantizeLinear")
def _dequantize(passage: Passage) -> Places:
    """Only of a stored table. Elsewhere onnxruntime fuses it with its neighbours, or moves it past them."""
    step = passage.step
    _require(is_weight(step.facts, step.input(0)))
    if step.attribute("block_size", 0):
        _require(passage.place.axis != axis_of(step.attribute("axis", 1), len(passage.result)))
        return _exact_elements(passage)
    is_per_row = (
        step.fact(1).static_size != 1 and axis_of(step.attribute("axis", 1), len(passage.result)) == passage.place.axis
    )
    return [passage.place, *(passage.on(0) if is_per_row and each else None for each in step.node.inputs[1:])]


@_rule("Softmax", "LogSoftmax")
def _softmax(passage: Passage) -> Places:
    """Before opset 13 it takes all the axes from `axis` on as one, and that is 1 by default."""
    default = -1 if passage.sizes.opset >= 13 else 1
    _require(passage.place.axis < axis_of(passage.step.attribute("axis", default), len(passage.result)))
    return passage.first_only()


@_rule("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def _normalization(passage: Passage) -> Places:
    step, rank = passage.step, len(passage.result)
    first = axis_of(step.attribute("axis", -1), rank)
    _require(passage.place.axis < first)
    _require(
        all(each is None or len(passage.shape(at)) <= rank - first for at, each in enumerate(step.node.inputs) if at)
    )
    return passage.first_only()


@_rule("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def _skip_normalization(passage: Passage) -> Places:
    _require(passage.place.axis < len(passage.result) - 1 and passage.shape(1) == passage.result)
    return [passage.place, *passage.first_only()[:-1]]


@_rule("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceSumSquare")
def _reduction(passage: Passage) -> Places:
    """Over the last axis, in whole vectors. Otherwise the order of a sum depends on the row's address."""
    shape, axes = passage.shape(0), passage.step.integers(1, "axes")
    _require(axes in ([-1], [len(shape) - 1]) and passage.place.axis < len(shape) - 1)
    _require(is_static(shape[-1]) and shape[-1] % _LANES == 0)
    return passage.first_only()


def _check_product(passage: Passage, columns: Size) -> None:
    """With a single column, the rows take the place of columns in a kernel that sums them in groups."""
    step = passage.step
    is_packed = (
        is_weight(step.facts, step.input(1)) and len(passage.shape(1)) == 2 and has_its_matrix_at_hand(step.node)
    )
    # As in attention: there is one key only if there is one query, and then no row is left out.
    has_no_fewer = step.symbols.nonnegative(tidy(columns - passage.length))
    _require(is_packed or has_no_fewer or (is_static(columns) and columns > 1))


@_rule("MatMul")
@_rule("FusedMatMul", domain=MICROSOFT)
def _matrix_product(passage: Passage) -> Places:
    step, rank = passage.step, len(passage.result)
    _require(min(len(passage.shape(0)), len(passage.shape(1))) >= 2)
    _require(not any(step.attribute(name, 0) for name in ("transA", "transBatchA", "transBatchB")))
    if passage.place.axis >= rank - 2 or passage.broadcast(1) is None:  # or else each product keeps its size
        _check_product(passage, passage.result[-1])
    _require(step.fact(0).type == FLOAT)
    if passage.place.axis == rank - 1:
        return [None, passage.on(len(passage.shape(1)) - (2 if step.attribute("transB", 0) else 1))]
    if passage.place.axis == rank - 2:
        return [passage.on(len(passage.shape(0)) - 2), None]
    return _exact_elements(passage)


@_rule("Gemm")
def _gemm(passage: Passage) -> Places:
    step = passage.step
    _require(step.fact(0).type == FLOAT and not step.attribute("transA", 0))
    _check_product(passage, passage.result[-1])
    bias = [passage.broadcast(2)] if len(step.node.inputs) > 2 else []
    if passage.place.axis == 0:
        return [passage.place, None, *bias]
    return [None, passage.on(0 if step.attribute("transB", 0) else 1), *bias]


@_rule("Transpose")
def _transpose(passage: Passage) -> Places:
    perm = passage.step.attribute("perm") or range(len(passage.result))[::-1]
    return [passage.on(perm[passage.place.axis])]


@_rule(*RESHAPES)
def _reshape(passage: Passage) -> Places:
    """The input's axis that has the rows, with as many elements before and after them as the output has."""
    place, old, new = passage.place, passage.shape(0), passage.result
    before, after = product([*new[: place.axis], place.outer]), product([place.inner, *new[place.axis + 1 :]])
    for axis, size in enumerate(old):
        sides = (before, after, product(old[:axis]), product(old[axis + 1 :]))
        _require(None not in sides)
        outer, inner = exact_quotient(sides[0], sides[2]), exact_quotient(sides[1], sides[3])
        if product([outer, passage.length, inner]) == size:
            return [Place(axis, outer, inner), *passage.first_only()[1:]]
    raise Unknown


@_rule("Concat")
def _concat(passage: Passage) -> Places:
    _require(passage.place.axis != axis_of(passage.step.attribute("axis", 1), len(passage.result)))
    places = _exact_elements(passage)
    _require(None not in places)
    return places


@_rule("Split")
def _split(passage: Passage) -> Places:
    _require(passage.place.axis != axis_of(passage.step.attribute("axis", 0), len(passage.result)))
    return passage.first_only()


@_rule("Slice")
def _slice(passage: Passage) -> Places:
    _require(passage.place.axis not in slice_bounds(passage.step))
    return passage.first_only()


@_rule("Gather")
def _gather(passage: Passage) -> Places:
    """Not into the index, all of which must be checked."""
    own, picks, axis = (
        axis_of(passage.step.attribute("axis", 0), len(passage.shape(0))),
        len(passage.shape(1)),
        passage.place.axis,
    )
    _require(not own <= axis < own + picks)
    return [passage.on(axis if axis < own else axis - picks + 1), None]


def _has_exact_types(facts: Facts, node: ir.Node) -> bool:
    def is_exact(value: ir.Value) -> bool:
        widens_a_table = (
            node.op_type == "Cast"
            and is_weight(facts, value)
            and facts[value].type in (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
        )
        return widens_a_table or facts[value].type in _EXACT_TYPES

    return all(map(is_exact, filter(None, (*node.inputs, node.outputs[0]))))


def places_in_inputs(facts: Facts, sizes: NamedSizes, node: ir.Node, place: Place, length: Size) -> Places | None:
    """None if the node does not treat these rows apart."""
    rule = RULES.get((node.domain, node.op_type))
    if rule is None or node not in facts.attributes or not node.inputs or "broadcast" in node.attributes:
        return None
    with suppress(Unknown):
        _require(_has_exact_types(facts, node) and sizes.can_do_without(node))
        return rule(Passage(Step(facts, node), sizes, place, length))
    return None
