"""Verdicts on times, the reading of the profiler's trace, and inputs to time on. No test depends on a speed."""

import weakref
from itertools import chain, repeat
from types import SimpleNamespace

import numpy as np
import pytest
from model_tools import floats, ints, parse, session

from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime import breakdown, timing
from ascend_onnx.graph.runtime.breakdown import Breakdown, Event
from ascend_onnx.graph.runtime.gain import Gain
from ascend_onnx.graph.verify import enlarge
from ascend_onnx.graph.verify.generate import candidate_feeds


@pytest.mark.parametrize(
    ("original", "other", "words"),
    [
        ([10, 11, 10], [2, 2, 2], "5.0x faster (5.0x to 5.5x)"),
        ([10, 20, 10], [2, 2, 2], "5.0x faster (noisy: 5.0x to 10.0x)"),
        ([10, 20, 30], [2, 4, 6], "5.0x faster (5.0x to 5.0x)"),
        ([2, 2, 2], [3, 3.3, 3], "1.50x slower (1.50x to 1.65x)"),
        ([10, 10, 10], [9.5, 9.5, 9.5], "about the same (1.05x to 1.05x)"),
        ([4e-6] * 3, [2e-6] * 3, "about the same (2.0x to 2.0x)"),
        ([10, 10, 10], [8, 11, 8], "no clear difference (noisy: 0.91x to 1.25x)"),
        ([10], [5], "2.0x faster (too slow to time twice)"),
        ([10], [8.5], "no clear difference (too slow to time twice)"),
        ([8, 12, 8], [10, 10, 10], "no clear difference (noisy: 0.80x to 1.20x)"),
    ],
)
def test_no_verdict_lies_inside_the_spread(original, other, words):
    assert str(Gain.of(original, other)) == words


class Session:
    get_inputs = get_outputs = list

    def run(self, *arguments):
        return []


@pytest.mark.parametrize(("one_at_a_time", "most_open"), [(False, 3), (True, 1)])
def test_heavy_models_get_one_session_at_a_time(one_at_a_time, most_open):
    alive, counts = weakref.WeakSet(), []

    def opener():
        alive.add(opened := Session())
        counts.append(len(alive))
        return opened

    race = timing.Race(dict.fromkeys("abc", opener), {}, 0, one_at_a_time=one_at_a_time)
    assert list(race.steps()) == list("abc") * (3 if one_at_a_time else 1)
    assert max(counts) == most_open
    assert [len(each) >= 3 for each in race.times.values()] == [True] * 3


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(timing, "perf_counter", lambda: clock.now)
    return clock


def session_taking(clock, seconds, first_factors=(3, 2)):
    """On the clock alone. As in onnxruntime, its first two runs take longer."""
    factors = chain(first_factors, repeat(1))

    class Slow(Session):
        def run(self, *arguments):
            clock.now += seconds * next(factors)

    return Slow()


@pytest.mark.parametrize("one_at_a_time", [False, True])
@pytest.mark.parametrize(("seconds", "most_in_all", "fewest_stretches"), [(0.01, 5, 3), (0.5, 28, 2), (10, 90, 1)])
def test_the_timing_of_a_slow_model_is_bounded(clock, seconds, most_in_all, fewest_stretches, one_at_a_time):
    race = timing.Race(dict.fromkeys("abc", lambda: session_taking(clock, seconds)), {}, 3, one_at_a_time=one_at_a_time)
    list(race.steps())
    assert clock.now <= most_in_all
    for stretches in race.times.values():
        assert len(stretches) >= fewest_stretches
        assert min(stretches) == pytest.approx(seconds if seconds < 1 else 3 * seconds)


def test_a_profile_has_steady_runs_also_of_a_model_that_takes_a_while(clock):
    assert timing.first_runs(session_taking(clock, 0.25).run, 4) == [0.75, 0.5, 0.25, 0.25, 0.25, 0.25]


def test_a_model_that_is_slow_to_take_its_memory_still_gets_a_steady_run(clock):
    assert timing.first_runs(session_taking(clock, 0.25, (4, 20)).run, 4) == [1, 5, 0.25]


def costs(events, true_microseconds):
    shares = breakdown.shares_in([Event(*each) for each in events], lambda: 1e-6 * true_microseconds)
    return [(each.op_type, each.nodes, round(each.share, 3)) for each in Breakdown(shares).costs(1)]


END = (0, 0, "", "")
LOOPS = [
    (0, 30, "product", "MatMul"),
    *((start, 100, "pick", "Gather") for start in (50, 300)),
    (510, 100, "sum", "Add"),
    (500, 300, "inner", "Loop"),
    (40, 900, "outer", "Loop"),
    (960, 10, "branch", "Relu"),
    (950, 30, "choice", "If"),
    END,
]


def test_a_loop_counts_once_and_gets_what_the_other_nodes_leave():
    assert costs(LOOPS, 100) == [("Loop", 1, 0.6), ("MatMul", 1, 0.3), ("Relu", 1, 0.1)]


def test_the_first_runs_take_memory_and_do_not_count():
    runs = [[(0, joining, "join", "Concat"), (0, 90, "product", "MatMul"), END] for joining in (70, 40, 10, 11)]
    assert costs(chain(*runs), 100) == [("MatMul", 1, 0.9), ("Concat", 1, 0.1)]


def test_a_run_that_the_trace_cuts_short_is_left_out():
    assert costs(LOOPS + LOOPS[:3], 100) == costs(LOOPS, 100)
    with pytest.raises(RuntimeError, match="try smaller inputs"):
        costs(LOOPS[:3], 100)


def test_a_real_trace_is_read_whatever_the_names():
    text = """(float[N] x, int64 n) => (float[N] y) {
        s = Loop(n, , x) <body = b (int64 i, bool c, float[N] a) => (bool d, float[N] e) { d = Identity(c) e = Sin(a) }>
        y = Softplus(s) }"""
    model, odd = parse(text), 'a "name"\n\\ #7#'
    model.graph.node[1].name = odd
    found = breakdown.measure(StoredModel(model), {"x": floats(50_000), "n": np.array(3)}, 1)
    assert {(each.op_type, each.nodes) for each in found.costs(1)} == {("Loop", 1), ("Softplus", 1)}
    assert found.share_of({"s", "e", odd}) == pytest.approx(1)
    assert found.by_node().keys() >= {"s", "e", odd}


@pytest.fixture
def grown(monkeypatch):
    """The shapes to time on, for a model that takes a microsecond for each element of its inputs."""
    monkeypatch.setattr(enlarge, "runner", lambda session, feeds: SimpleNamespace(feeds=feeds))
    monkeypatch.setattr(enlarge, "seconds_of", lambda call: 1e-6 * sum(each.size for each in call.feeds.values()))

    def shapes(text, given=None, dims=None, **weights):
        model, given, dims = StoredModel(parse(text, **weights)), given or {}, dims or {}
        feeds = enlarge.enlarged(session(model.proto), model, next(candidate_feeds(model, given, dims)), given, dims)
        return {name: each.shape for name, each in feeds.items()}

    return shapes


GRAPH = "(float[N, 8] x, int64[2, E] edges) => (float[] y) { y = Gather(x, edges) }"


def test_nodes_and_edges_grow_together(grown):
    assert grown(GRAPH) == {"x": (512, 8), "edges": (2, 8192)}


def test_what_the_user_chose_stays(grown):
    assert grown(GRAPH, dims={"N": 3}) == {"x": (3, 8), "edges": (2, 16384)}
    assert grown(GRAPH, {"edges": ints(0, 1).reshape(2, 1)}) == {"edges": (2, 1), "x": (4096, 8)}


def test_a_length_grows_less_than_a_batch_and_only_as_far_as_the_model_allows(grown):
    assert grown("(float[B, L] x) => (float[] y) { y = Neg(x) }") == {"x": (128, 256)}
    positions = "(float[B, L] x) => (float[] y) { n = Shape<start=1>(x) p = Slice(table, zero, n) y = Add(x, p) }"
    assert grown(positions, table=floats(128), zero=[0]) == {"x": (256, 128)}


def test_inputs_that_cannot_grow_stay(grown):
    assert grown("(float[N] x) => (float[] y) { y = Add(x, w) }", w=floats(4)) == {"x": (4,)}


def test_growth_ends_at_its_limit(grown, monkeypatch):
    monkeypatch.setattr(enlarge, "_MOST_BYTES", 2000)
    assert grown("(float[N] x) => (float[] y) { y = Neg(x) }") == {"x": (256,)}


def test_a_flag_keeps_its_value_while_the_other_inputs_grow(monkeypatch):
    model = parse("(float[N] x, bool go) => (float[N] y) { n = Neg(x) y = Where(go, x, n) }")
    monkeypatch.setattr(enlarge, "_steady_seconds", lambda call: next(times))
    stored, opened = StoredModel(model), session(model)
    for flag in (True, False):
        times = chain([0.0] * 3, repeat(1.0))
        larger = enlarge.enlarged(opened, stored, {"x": floats(4), "go": np.array(flag)}, {}, {})
        assert (larger["x"].shape, larger["go"].item()) == ((256,), flag)
