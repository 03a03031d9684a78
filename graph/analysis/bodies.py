"""The forward pass inside If, Loop and Scan bodies and local functions."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import onnx_ir as ir

from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import Fact, items_of
from ascend_onnx.graph.analysis.sizes import Symbols, is_static
from ascend_onnx.graph.analysis.transfers.step import Step
from ascend_onnx.graph.limits import MAX_NESTING
from ascend_onnx.ops.domain.definition import Size

if TYPE_CHECKING:
    from ascend_onnx.graph.analysis.forward import ForwardPass

_LOOP_PASSES = 4


def _outline(fact: Fact, rename: Callable[[Size], Size] = lambda size: size) -> Fact:
    """Type, shape and items: what holds without reference to the graph that the value is in."""
    shape = None if fact.shape is None else tuple(map(rename, fact.shape))
    items = fact.items
    if items is not None:
        items = items_of((each if each is None else rename(each) for each in items.flat), items.shape)
    return Fact(fact.type, shape, items=items, stored=fact.stored)


def _visit_body(forward: ForwardPass, body: ir.Graph, inputs: Sequence[Fact]) -> list[Fact]:
    with forward.facts.symbols.scope() as export:
        return [_outline(fact, export) for fact in forward.visit_graph(body, inputs)]


def _either(symbols: Symbols, left: Fact, right: Fact) -> Fact:
    """The facts that hold of a value which may be either of two."""
    if left.shape is None or right.shape is None or len(left.shape) != len(right.shape):
        return Fact(left.type)
    pairs = zip(left.shape, right.shape, strict=True)
    sizes = (a if a == b else symbols.fresh(symbols.nominal(a) if symbols.agree(a, b) else None) for a, b in pairs)
    return Fact(left.type, tuple(sizes))


def _visit_if(forward: ForwardPass, step: Step) -> list[Fact]:
    branches = [step.attribute("else_branch"), step.attribute("then_branch")]
    outcomes = [_visit_body(forward, branch, []) for branch in branches]
    condition = step.fact(0).items
    if condition is None or condition.size != 1 or not is_static(condition.item()):
        return [_either(step.symbols, *pair) for pair in zip(*outcomes, strict=False)]
    taken, results = branches[bool(condition.item())], outcomes[bool(condition.item())]
    # PyTorch's old exporter wraps tensors in an If on their rank, whose live branch hands them on.
    if not taken.initializers and all(step.facts.is_a(node, "Identity") for node in taken):
        handed_on = [step.facts[value] for value in taken.outputs]
        return [
            replace(fact, view=inner.view, alias=inner.alias) for fact, inner in zip(results, handed_on, strict=True)
        ]
    return results


def _settle(forward: ForwardPass, body: ir.Graph, inputs: list[Fact], carried: range, first_output: int) -> list[Fact]:
    """Analyses a loop's body again and again, dropping each fact that an iteration changes, until none does."""
    symbols = forward.facts.symbols
    loose: set[tuple[int, int]] = set()  # (input, axis) whose size may change, though not nominally
    free: set[tuple[int, int]] = set()
    rankless: set[int] = set()

    def hypothesis(at: int) -> Fact:
        shape = inputs[at].shape
        if shape is None or at in rankless:
            return Fact(inputs[at].type)
        sizes = (
            symbols.fresh(None if (at, axis) in free else symbols.nominal(size)) if (at, axis) in loose else size
            for axis, size in enumerate(shape)
        )
        return Fact(inputs[at].type, tuple(sizes))

    for attempt in range(_LOOP_PASSES + 1):
        if attempt == _LOOP_PASSES or forward.spare_visits < 0:
            rankless.update(carried)
        before = (len(loose), len(free), len(rankless))
        with symbols.scope() as export:
            assumed = [hypothesis(at) if at in carried else fact for at, fact in enumerate(inputs)]
            outputs = [_outline(fact, export) for fact in forward.visit_graph(body, assumed)]
        for at, output in zip(carried, outputs[first_output:], strict=False):
            shape = inputs[at].shape
            if shape is not None and (output.shape is None or len(output.shape) != len(shape)):
                rankless.add(at)
            elif shape is not None and output.shape is not None and at not in rankless:
                pairs = list(enumerate(zip(shape, output.shape, strict=True)))
                loose.update((at, axis) for axis, (old, new) in pairs if old != new)
                free.update((at, axis) for axis, (old, new) in pairs if not symbols.agree(old, new))
        if before == (len(loose), len(free), len(rankless)):
            break
    # With no iteration, onnxruntime gives the stacked outputs whatever shape the body declares.
    stacked = outputs[first_output + len(carried) :]
    ranks = [Fact(each.type, None if each.shape is None else (None,) * (len(each.shape) + 1)) for each in stacked]
    return [*map(hypothesis, carried), *ranks]


def _visit_loop(forward: ForwardPass, step: Step) -> list[Fact]:
    body = step.attribute("body")
    # The counter and the condition have rank 0 or 1, as the body declares.
    counter, condition = (forward.input_fact(value) for value in body.inputs[:2])
    counter.shape = counter.shape if counter.shape in ((), (1,)) else None
    inputs = [counter, Fact(condition.type), *(step.facts[value] for value in step.node.inputs[2:])]
    return _settle(forward, body, inputs, range(2, len(inputs)), 1)


def _visit_scan(forward: ForwardPass, step: Step) -> list[Fact]:
    inputs = [step.facts[value] for value in step.node.inputs]
    states = len(inputs) - min(max(step.attribute("num_scan_inputs"), 0), len(inputs))
    axes = [*step.attribute("scan_input_axes", ()), *[0] * len(inputs)]
    for at, axis in zip(range(states, len(inputs)), axes, strict=False):
        shape = list(inputs[at].shape or ())
        fits = -len(shape) <= axis < len(shape)
        if fits:
            del shape[axis]
        inputs[at] = Fact(inputs[at].type, tuple(shape) if fits else None)
    return _settle(forward, step.attribute("body"), inputs, range(states), 0)


def visit_control_flow(forward: ForwardPass, step: Step) -> list[Fact]:
    if step.facts.is_a(step.node, "If"):
        return _visit_if(forward, step)
    if step.facts.is_a(step.node, "Loop") and len(step.attribute("body").inputs) == len(step.node.inputs) >= 2:
        return _visit_loop(forward, step)
    if step.facts.is_a(step.node, "Scan") and forward.opsets.get("", 0) >= 9:
        return _visit_scan(forward, step)
    for body in structure.subgraphs(step.node):
        _visit_body(forward, body, [])
    return []


def _visit_function(
    forward: ForwardPass, function: ir.Function, inputs: Sequence[Fact], bound: Mapping[str, ir.Attr | None]
) -> list[Fact]:
    outer = forward.bound, forward.opsets
    forward.bound, forward.opsets = bound, function.opset_imports
    try:
        return _visit_body(forward, function.graph, inputs)
    finally:
        forward.bound, forward.opsets = outer


def _bound_at(function: ir.Function, given: Mapping[str, ir.Attr]) -> dict[str, ir.Attr]:
    return {name: each for name, each in function.attributes.items() if each.value is not None} | dict(given)


def visit_call(forward: ForwardPass, step: Step, function: ir.Function) -> list[Fact]:
    """The facts of what this one call returns. `visit_for_all_callers` later overwrites those inside the body."""
    if forward.spare_visits < 0 or forward.depth > MAX_NESTING:
        return []
    inputs = [_outline(step.facts[value]) for value in step.node.inputs]
    return _visit_function(forward, function, inputs, _bound_at(function, step.facts.attributes[step.node]))


def _shared_attributes(calls: list[dict[str, ir.Attr]]) -> dict[str, ir.Attr | None]:
    def content(attribute: ir.Attr | None) -> Hashable:
        return attribute and (attribute.type, ir.serde.serialize_attribute(attribute).SerializeToString())

    names = {name for call in calls for name in call}
    return {name: calls[0][name] if len({content(call.get(name)) for call in calls}) == 1 else None for name in names}


def visit_for_all_callers(forward: ForwardPass, function: ir.Function) -> None:
    """One body serves every call, so it is analysed with what all the calls have in common."""
    facts, symbols = forward.facts, forward.facts.symbols
    calls = list(forward.call_sites.get(function.identifier(), ()))
    passed = (pair for call in calls for pair in zip(call.inputs, function.inputs, strict=False))
    facts.parameters.update([inner for given, inner in passed if facts[given].fixed or given in facts.parameters])
    if not calls or not all(call in facts.attributes for call in calls):
        references = (
            each.ref_attr_name for node in structure.nodes_within(function.graph) for each in node.attributes.values()
        )
        _visit_function(forward, function, [], dict.fromkeys(filter(None, references)))
        return
    shared: dict[tuple[Size, ...], Size] = {}

    def common(*sizes: Size) -> Size:
        """Sizes that are equal at every call stay equal inside."""
        if None in sizes or (len(set(sizes)) == 1 and is_static(sizes[0])):
            return None if None in sizes else sizes[0]
        if sizes not in shared:
            nominal = symbols.label(tuple(map(symbols.nominal, sizes)))
            shared[sizes] = symbols.fresh(nominal, signed=not all(map(symbols.nonnegative, sizes)))
        return shared[sizes]

    def argument(at: int) -> Fact:
        given = [Step(facts, call).fact(at) for call in calls]
        if len({each.type for each in given}) > 1:
            return Fact()
        fact, shapes = Fact(given[0].type), [each.shape for each in given if each.shape is not None]
        if len(shapes) == len(given) and len(set(map(len, shapes))) == 1:
            fact.shape = tuple(map(common, *shapes))
        items = [each.items for each in given if each.items is not None]
        if len(items) == len(given) and fact.static_size is not None and fact.type != ir.DataType.BOOL:
            fact.items = items_of(map(common, *(each.flat for each in items)), items[0].shape)
        if all(each.stored is given[0].stored for each in given):
            fact.stored = given[0].stored
        return fact

    bound = _shared_attributes([_bound_at(function, facts.attributes[call]) for call in calls])
    _visit_function(forward, function, [argument(at) for at in range(len(function.inputs))], bound)
