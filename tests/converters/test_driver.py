"""What the driver promises whatever the rules do."""

import importlib
from itertools import chain, product

import numpy as np
import onnx_ir as ir
import pytest
from model_tools import floats, ints, op_types, parse, session
from op_cases import assert_same_bits
from random_idioms import IDIOMS, Sketch

import ascend_onnx
from ascend_onnx.converters.engine.context import Context, Declined, Names
from ascend_onnx.converters.engine.match import Idiom, Match, Region
from ascend_onnx.converters.rules import LAST_SWEEPS, LONE_NODES, SORTS, SWEEPS, fusion
from ascend_onnx.graph.analysis.addressing import Unreadable
from ascend_onnx.graph.analysis.forward import analyse

MODEL = parse("(float[5] x, int64[K] i) => (float[K] y) { g = Gather(x, i) y = Identity(g) }")
FEEDS = {"x": floats(5), "i": ints(4, -2)}


@pytest.fixture
def convert_with(monkeypatch):
    def convert(rule):
        idiom = Idiom(("Gather",), lambda context, node: node, (rule,))
        monkeypatch.setattr(importlib.import_module("ascend_onnx.converters.convert"), "SWEEPS", ((idiom,),))
        monkeypatch.setattr(importlib.import_module("ascend_onnx.converters.convert"), "LONE_NODES", ())
        result = ascend_onnx.convert(MODEL)
        assert_same_bits(session(result.model).run(None, FEEDS)[0], FEEDS["x"][FEEDS["i"]])
        return result

    return convert


def as_standard(op, node, kind=Match):
    inputs = list(node.inputs)
    return kind(Region(node), op, int(ir.DataType.FLOAT), lambda editor: inputs, domain="")


def test_a_match_may_be_emitted_as_a_standard_node(convert_with):
    result = convert_with(lambda context, node: as_standard("GatherElements", node))
    assert op_types(result.model) == ["GatherElements", "Identity"]
    assert [each.domain for each in result.model.opset_import] == [""]


def test_it_ends_though_a_rule_matches_its_own_output(convert_with):
    assert 1 < len(convert_with(lambda context, node: as_standard("Gather", node)).rewrites) < 10


def test_a_match_that_does_not_pay_is_not_emitted(convert_with):
    class Futile(Match):
        def check_gain(self, facts):
            raise Declined("it gains nothing")

    result = convert_with(lambda context, node: as_standard("GatherElements", node, Futile))
    assert (result.model, result.skipped) == (MODEL, [("g", "it gains nothing")])


@pytest.mark.parametrize("name", IDIOMS)
def test_finding_a_match_changes_nothing(name):
    found = 0
    for seed in range(10):
        model = ir.from_proto(IDIOMS[name](Sketch(seed, near_miss=False)))
        context = Context(model, analyse(model), Names(model))

        def state(model=model):
            return ir.to_proto(model), [len(value.uses()) for node in model.graph for value in node.outputs]

        before = state()
        found += len(fusion.fusing_of(context, model.graph, (), reorder_sums=False).regions)
        for idiom, node in product(chain(*SWEEPS, *SORTS, *LONE_NODES, *LAST_SWEEPS), model.graph):
            try:
                found += idiom.starts_at(node) and idiom.match(context, node) is not None
            except (Declined, Unreadable):
                continue
        assert state() == before
    assert found


def test_a_long_chain_of_run_time_arithmetic_after_a_one_hot():
    steps = " ".join(f"h{at + 1} = Add(h{at}, a)" for at in range(1000))
    text = f"(int64[N] i, float a) => (float[] h1000) {{ h0 = OneHot(i, depth, values) {steps} }}"
    model, feeds = parse(text, depth=3, values=np.float32([0, 1])), {"i": ints(2, 0), "a": floats()}
    result = ascend_onnx.convert(model)
    assert [each.op for each in result.rewrites] == ["OneHot"]
    assert_same_bits(session(result.model, kernels=True).run(None, feeds)[0], session(model).run(None, feeds)[0])
