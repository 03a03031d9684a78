"""A value name that the original and the result both have means the same value."""

import numpy as np
import old_faults
import onnx
import pytest
from model_tools import Trial, floats, ints, outcome, parse, session
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidGraph, NotImplemented
from op_cases import assert_same_bits
from random_idioms import IDIOMS, Sketch

import ascend_onnx


def computed_names(model):
    return {name for node in model.graph.node for name in node.output}


def values_of(model, names, feeds):
    exposed = onnx.ModelProto.FromString(model.SerializeToString())
    del exposed.graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return session(exposed).run(names, feeds)


def assert_names_keep_their_meaning(model, feeds):
    converted = ascend_onnx.convert(model).model
    for result in (converted, ascend_onnx.lower(converted)):
        names = sorted(computed_names(model) & computed_names(result))
        for name, *pair in zip(names, values_of(result, names, feeds), values_of(model, names, feeds), strict=True):
            assert_same_bits(*pair, name)


@pytest.mark.parametrize("idiom", IDIOMS)
def test_in_random_idioms(idiom):
    tried = 0
    for seed in range(8):
        sketch = Sketch(seed, near_miss=False, links=1)
        model = IDIOMS[idiom](sketch)
        feeds = sketch.feeds(np.random.default_rng(seed))
        # Exposing a float16 value changes where onnxruntime rounds.
        if sketch.dtype == "float16" or old_faults.may_spoil(model, sketch.dtype) or old_faults.may_crash(model, feeds):
            continue
        try:
            original = session(model)
        except (Fail, InvalidGraph, NotImplemented):
            continue
        if outcome(original, feeds) is not None:
            assert_names_keep_their_meaning(model, feeds)
            tried += 1
    assert tried


@pytest.mark.parametrize("end", [8, 200], ids=["to ArgTopK", "to a shorter TopK"])
@pytest.mark.parametrize("read", ["v", "j"])
def test_in_a_shortened_sort(read, end):
    element = "float" if read == "v" else "int64"
    text = f"(float[B,300] x) => ({element}[B,?] y) {{ v, j = TopK(x, k) y = Slice({read}, zero, end, one) }}"
    model = parse(text, k=ints(300), zero=ints(0), end=ints(end), one=ints(1))
    assert ascend_onnx.convert(model).changed
    assert_names_keep_their_meaning(model, {"x": floats(8, 300)})


def test_the_unread_values_of_a_sort_do_not_stand_in_for_a_constant():
    text = """(float[B,300] x, int64[N] i, float[2] levels) => (int64[B,8] y, float[N,4] h) {
        v, j = TopK(x, k) y = Neg(j) u, m = TopK(x, other) z = Neg(m) h = OneHot(i, depth, levels) }"""
    model = parse(text, k=ints(8), other=ints(9), depth=4)
    feeds = {"x": floats(8, 300), "i": ints(1, 3), "levels": floats(2)}
    assert not {"u", "v"} & computed_names(Trial(model).agrees(**feeds).model)


def test_lowering_takes_no_name_that_converting_has_freed():
    text = "(float[N,16] x, int64[E] i, float[E,16] e) => (float[E,16] y) { g = Gather(x, i) h = Add(g, e) y = Neg(h) }"
    lowered = ascend_onnx.lower(ascend_onnx.convert(parse(text)).model)
    converted = ascend_onnx.convert(lowered).model
    freed = computed_names(lowered) - computed_names(converted)
    assert freed and freed.isdisjoint(computed_names(ascend_onnx.lower(converted)))


@pytest.mark.parametrize("outputs", ["int64[B,8] j", "float[B,8] v", "int64[B,8] j, float[B,8] v"])
def test_any_result_of_a_sort_may_be_all_that_the_graph_returns(outputs):
    model = parse(f"(float[B,300] x) => ({outputs}) {{ v, j = TopK(x, k) }}", k=ints(8))
    assert "ArgTopK" in Trial(model).agrees(x=floats(8, 300)).ops


def test_a_branch_may_return_only_the_indices_of_a_sort():
    text = """(float[B,300] x, bool go) => (int64[B,8] y) { y = If(go) <
        then_branch = a () => (int64[B,8] j) { v, j = TopK(x, k) },
        else_branch = b () => (int64[B,8] m) { u, m = TopK<largest=0>(x, k) }> }"""
    trial = Trial(parse(text, k=ints(8))).agrees(x=floats(8, 300), go=np.array(True))
    assert trial.agrees(x=floats(8, 300), go=np.array(False)).ops == ["ArgTopK"] * 2
