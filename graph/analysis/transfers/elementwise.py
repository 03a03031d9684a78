"""Transfers for the operators that work element by element."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import onnx
import onnx_ir as ir

from ascend_onnx.graph.analysis.facts import INTEGER_TYPES, Fact, items_of
from ascend_onnx.graph.analysis.sizes import Symbols, exact_quotient, is_static, tidy
from ascend_onnx.graph.analysis.transfers.rearranging import broadcast_shapes, is_small
from ascend_onnx.graph.analysis.transfers.step import Step, transfer
from ascend_onnx.graph.analysis.views import Computed, Iota, View
from ascend_onnx.ops.domain.definition import Size, Sizes
from ascend_onnx.ops.element_types import DTYPES, INDEX_TYPES, Array

BOOL = int(ir.DataType.BOOL)
_MAX_DEPTH = 8

_COMPARISONS = {
    "Equal": operator.eq,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
}
ON_SIZES: dict[str, Callable[..., Size]] = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul}
_LOGIC = ("And", "Or", "Xor", "Not")
_CHOICES = ("Min", "Max", "Clip", "Where")
_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", *_CHOICES)
ELEMENTWISE = (*_COMPARISONS, *_LOGIC, *_ARITHMETIC, "Cast", "CastLike")


@transfer("Relu", "Sigmoid", "Tanh", "Exp", "Log", "Sqrt", "Erf", "Gelu", "LeakyRelu", "Elu", "Reciprocal", "Softmax")
@transfer("Expm1", "Log1p", "LogCumSumExp", "GeGLU", "GroupNormalization")
def _activation(step: Step) -> Fact:
    return Fact(step.fact(0).type, step.fact(0).shape)


def _compare(symbols: Symbols, op_type: str, left: Size, right: Size) -> bool | None:
    gap = tidy(left - right)
    if gap is None or is_static(gap):
        return None if gap is None else bool(_COMPARISONS[op_type](gap, 0))
    for sign in (1, -1):
        if symbols.nonnegative(sign * gap):
            gaps = [sign] if symbols.nonnegative(tidy(sign * gap - 1)) else [sign, 0]
            verdicts = {bool(_COMPARISONS[op_type](each, 0)) for each in gaps}
            return verdicts.pop() if len(verdicts) == 1 else None
    return None


def _divide(left: Size, right: Size) -> Size:
    if is_static(left) and is_static(right) and right:
        return tidy(abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1))
    return exact_quotient(left, right) if is_static(right) else None


def _remainder(left: Size, right: Size) -> Size:
    return left % right if is_static(left) and is_static(right) and left >= 0 and right > 0 else None


def _extreme(symbols: Symbols, op_type: str, left: Size, right: Size) -> Size:
    def choose(left: Size, right: Size) -> Size:
        for low, high in ((left, right), (right, left)):
            if _compare(symbols, "LessOrEqual", low, high):
                return low if op_type == "Min" else high
        return None

    signed = not (all if op_type == "Min" else any)(map(symbols.nonnegative, (left, right)))
    return symbols.derive(op_type, choose, left, right, signed=signed)


def _on_items(step: Step, *items: Size) -> Size:
    op_type, symbols = step.node.op_type, step.symbols
    if op_type == "Where":
        return None if items[0] is None else items[1 if items[0] else 2]
    if None in items or len({isinstance(each, bool) for each in items}) > 1:  # a mix is an ill-typed node
        return None
    if op_type in _COMPARISONS:
        return _compare(symbols, op_type, *items)
    if op_type in ("Min", "Max"):
        return reduce(partial(_extreme, symbols, op_type), items)
    if op_type in ("Div", "Mod"):
        signed = not all(map(symbols.nonnegative, items))
        name = (op_type, step.attribute("fmod", 0))
        return symbols.derive(name, _divide if op_type == "Div" else _remainder, *items, signed=signed)
    if op_type in ON_SIZES or op_type == "Neg":
        return tidy(ON_SIZES.get(op_type, operator.neg)(*items))
    if op_type in ("Not", "And", "Or") and all(map(is_static, items)):
        return {"Not": not items[0], "And": all(items), "Or": any(items)}[op_type]
    return None


def _fitted(items: Array, result_type: int | None) -> Array | None:
    """Drops the items where the type would wrap one. A size is taken to fit int32, as tf2onnx assumes."""
    if result_type == BOOL:
        return items_of((bool(each) if is_static(each) else None for each in items.flat), items.shape)
    if result_type not in INTEGER_TYPES:
        return None
    info = np.iinfo(DTYPES[result_type])
    numbers = [int(each) if is_static(each) else each for each in items.flat]
    fits = (info.min <= each <= info.max if is_static(each) else result_type in INDEX_TYPES for each in numbers)
    return items_of(numbers, items.shape) if all(fits) else None


def _computed_view(step: Step, operands: list[int], shape: Sizes, result_type: int | None) -> View | None:
    # In onnxruntime, float16 rounding depends on the neighbours, and the sign of a chosen zero on the shapes.
    types = {result_type, *(step.fact(at).type for at in operands)}
    if ir.DataType.FLOAT16 in types or (step.node.op_type in _CHOICES and not types <= {BOOL, *INTEGER_TYPES}):
        return None
    views = [step.view(at).broadcast(shape) for at in operands]
    varying = {axis for view in views for axis in view.varying}
    smaller = tuple(size if axis in varying else 1 for axis, size in enumerate(shape))
    depth = 1 + max(view.source.depth if isinstance(view.source, Computed) else 0 for view in views)
    constant = all(step.fact(at).fixed for at in operands) and all(map(is_static, shape))
    if depth > _MAX_DEPTH or (smaller == shape and not constant):
        return None
    return View.of(Computed(step.node.outputs[0], smaller, depth)).broadcast(shape)


@transfer(*_COMPARISONS, *_LOGIC, *_ARITHMETIC)
def _elementwise(step: Step) -> Fact:
    op_type = step.node.op_type
    operands = [at for at, value in enumerate(step.node.inputs) if value is not None]
    result_type = BOOL if op_type in _COMPARISONS or op_type in _LOGIC else step.fact(op_type == "Where").type
    if any(step.fact(at).shape is None for at in operands) or "broadcast" in step.node.attributes:
        return Fact(result_type)
    if op_type in ("Min", "Max") and len(operands) == 1 and result_type in INTEGER_TYPES:
        return replace(step.fact(0), view=step.view(0), stored=None)
    shapes = [step.shape(at) for at in operands]
    if op_type == "Clip" and any(shapes[1:]):
        return Fact(result_type, shapes[0])
    shape = broadcast_shapes(step.symbols, *shapes)
    pairs = (pair for each in shapes for pair in zip(each[::-1], shape[::-1], strict=False))
    if any(is_static(own) and own not in (1, size) for own, size in pairs):
        return Fact(result_type)
    fact = Fact(result_type, shape, _computed_view(step, operands, shape, result_type))
    known = [items for at in operands if (items := step.fact(at).items) is not None]
    if len(known) == len(operands) and is_small(shape):
        rows = zip(*(np.broadcast_to(each, shape).flat for each in known), strict=True)
        fact.items = _fitted(items_of((_on_items(step, *row) for row in rows), shape), result_type)
    return fact


@transfer("Cast", "CastLike")
def _cast(step: Step) -> Fact:
    data = step.fact(0)
    result_type = step.attribute("to") if step.node.op_type == "Cast" else step.fact(1).type
    if result_type not in onnx.TensorProto.DataType.values():
        return Fact(None, data.shape)
    if data.shape is None:
        return Fact(result_type)
    view = step.view(0)
    integers = data.type in INTEGER_TYPES and result_type in INTEGER_TYPES
    widens = integers and np.can_cast(DTYPES[data.type or 0], DTYPES[result_type])
    is_size = data.items is not None and all(
        is_static(each) or step.symbols.nonnegative(each) for each in data.items.flat
    )
    items = _fitted(data.items, result_type) if data.items is not None and (is_size or widens) else None
    if widens or (data.type == result_type and result_type != ir.DataType.FLOAT16):
        return replace(data, type=result_type, view=view, items=items, stored=None, alias=None)
    if isinstance(view.source, Iota) and view.source.is_plain and result_type in INDEX_TYPES:
        return Fact(result_type, data.shape, view, items=items)
    return Fact(result_type, data.shape, _computed_view(step, [0], data.shape, result_type), items=items)
