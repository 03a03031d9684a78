"""The work of converting and lowering grows in step with the graph, and no pass recurses as deep as it is long."""

import cProfile
import inspect
import pstats
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from model_tools import Trial, floats, ints, is_full_run, pairs, parse

import ascend_onnx
from ascend_onnx.converters.rules import fusion

INPUTS = """float[N,16] x, float[N,16] z, float[E,16] e, int64[E] i, int64[E] d, int64[K] p, bool[N,16] m, bool[N] r,
    int64[N] t, int64 trips, float s"""
CONSTANTS = {
    **{"first": ints(0), "second": ints(1), "most": ints(2**63 - 1), "rest": ints(-1), "eight": ints(8)},
    **{
        "rows": ints(0, 16),
        "squares": ints(0, 4, 4),
        "flat": ints(-1, 16),
        "twice": ints(1, 1, 2),
        "wide": ints(0, 32),
    },
    **{"nought": 0, "unit": 1, "sixteen": 16, "half": np.float32(0.5), "zero": np.float32(0), "yes": True},
    **{"levels": np.float32([0, 1]), "table": floats(16, 16), "corner": np.argwhere(np.ones((8, 8))).reshape(8, 8, 2)},
}
SCATTER = 'u# = Unsqueeze(d, second) h# = Shape(w#) k# = Expand(u#, h#) > = ScatterElements<reduction="add">(<, k#, w#)'
COORDINATES = "c# = NonZero(%s) k# = Transpose(c#) "
# Each takes the matrix `<` to the matrix `>`. `#` keeps the names of two copies apart.
IDIOMS = {
    "masked fill": COORDINATES % "m" + "h# = Shape<end=1>(k#) w# = Expand(half, h#) > = ScatterND(<, k#, w#)",
    "masked fill by its own values": "q# = Less(<, zero) "
    + COORDINATES % "q#"
    + "h# = Shape<end=1>(k#) w# = Expand(half, h#) > = ScatterND(<, k#, w#)",
    "masked copy": COORDINATES % "m" + "w# = GatherND(z, k#) > = ScatterND(<, k#, w#)",
    "masked copy by one list": "w# = GatherND(z, listed) > = ScatterND(<, listed, w#)",
    "masked update": COORDINATES % "m" + "g# = GatherND(<, k#) w# = Neg(g#) > = ScatterND(<, k#, w#)",
    "masked rows": COORDINATES % "r" + "> = GatherND(<, k#)",
    "where": "> = Where(m, half, <)",
    "where by its own values": "q# = Less(<, zero) > = Where(q#, half, <)",
    "columns": "> = Gather<axis=1>(<, p)",
    "transposed rows": "a# = Transpose(<) g# = Gather(a#, p) > = Transpose(g#)",
    "row writes": "u# = Unsqueeze(i, second) > = ScatterND(<, u#, e)",
    "column writes": "a# = Transpose(<) u# = Unsqueeze(p, second) b# = Gather(a#, p) w# = Exp(b#) "
    "c# = ScatterND(a#, u#, w#) > = Transpose(c#)",
    "boxes": "> = ScatterND(<, corner, patch)",
    "boxes in boxes": "a# = Slice(<, both, eights) > = ScatterND(z, corner, a#)",
    "messages": "w# = Gather(<, i) " + SCATTER,
    "edges": "a# = Gather(<, i) b# = Gather(<, d) c# = Sub(a#, b#) w# = Mul(c#, e) " + SCATTER,
    "edge maps": "a# = Gather(<, i) b# = Gather(<, d) > = Sub(a#, b#)",
    "one-hots": "a# = ArgMax<axis=1, keepdims=0>(<) > = OneHot(a#, sixteen, levels)",
    "tables": "a# = ArgMax<axis=1, keepdims=0>(<) h# = OneHot(a#, sixteen, levels) > = MatMul(h#, table)",
    "sorts": "v#, j# = TopK(<, eight) > = Concat<axis=1>(v#, v#)",
    "prefixes": "h# = Shape<start=1>(<) v#, j# = TopK(<, h#) a# = Slice(v#, first, eight, second) "
    "> = Concat<axis=1>(a#, a#)",
    "repeats": "u# = Unsqueeze(<, rest) a# = Tile(u#, twice) b# = Reshape(a#, wide) > = MatMul(b#, tall)",
    "loops of unknown width": """> = Loop(trips, yes) <body = l# (int64 t#, bool go#) => (bool on#, float[?] row#) {
        g# = Gather(<, t#) row# = Gather(g#, p) on# = Identity(yes) }> extra# = Gather<axis=1>(z, p)""",
    "bags": """ends# = Slice(p, second, most) h# = Shape(ends#) b# = Gather(h#, nought)
        > = Loop(b#, yes) <body = l# (int64 t#, bool go#) => (bool on#, float[16] row#) {
            s# = Gather(p, t#) e# = Gather(ends#, t#) lo# = Unsqueeze(s#, first) hi# = Unsqueeze(e#, first)
            some# = Slice(i, lo#, hi#, first) g# = Gather(table, some#) row# = ReduceSum<keepdims=0>(g#, first)
            on# = Identity(yes) }>""",
}
PRELUDE = """coordinates = NonZero(m) listed = Transpose(coordinates) tall = Concat<axis=0>(table, table)"""


def link(text, before, after, number):
    text = text.replace("(<", f"({before}").replace(" <)", f" {before})").replace("> = ", f"{after} = ")
    return text.replace("#", f"_{number}")


def model_of(nodes, outputs):
    declared = ", ".join(f"float[?,?] {name}" for name in outputs)
    text = f"({INPUTS}) => ({declared}) {{ {PRELUDE} {nodes} }}"
    return parse(text, 18, **CONSTANTS, both=ints(0, 0), eights=ints(8, 8), patch=floats(8, 8))


def steps(text, first, count, stem="v"):
    """From `first` to `{stem}{count}`."""
    names = [first, *(f"{stem}{at + 1}" for at in range(count))]
    return " ".join(link(text, names[at], names[at + 1], f"{stem}{at}") for at in range(count))


def chain(text, count):
    return model_of(steps(text, "x", count), [f"v{count}"])


def fan(text, count):
    names = [f"v{at}" for at in range(count)]
    return model_of("y = Exp(x) " + " ".join(link(text, "y", name, name) for name in names), names)


def counted(function, argument):
    """The result, and the number of calls that it took."""
    with cProfile.Profile() as profile:
        result = function(argument)
    return result, pstats.Stats(profile).total_calls


def work(model):
    conversion, converting = counted(ascend_onnx.convert, model)
    assert conversion.rewrites
    return np.array([converting, counted(ascend_onnx.lower, conversion.model)[1]])


@pytest.mark.parametrize(("idiom", "layout"), pairs(IDIOMS, [chain, fan]))
def test_each_further_idiom_takes_as_much_work(idiom, layout):
    unit = 10 if is_full_run() else 4
    _, few, more, many = (work(layout(IDIOMS[idiom], count)) for count in (2, unit, 2 * unit, 6 * unit))
    assert ((many - more) / 4 < 1.25 * (more - few)).all()


# Each leaves a matrix's shape as it is.
RUNS = {
    "reshapes": "a# = Reshape(<, squares) > = Reshape(a#, rows)",
    "reshapes by its shape": "h# = Shape(<) > = Reshape(<, h#)",
    "flattenings": "> = Reshape(<, flat)",
    "identities": "> = Identity(<)",
    "casts": "> = Cast<to=1>(<)",
    "casts there and back": "a# = Cast<to=11>(<) > = Cast<to=1>(a#)",
    "transposes": "a# = Transpose(<) > = Transpose(a#)",
    "new axes": "a# = Unsqueeze(<, second) > = Squeeze(a#, second)",
    "negations": "> = Neg(<)",
    "scales": "> = Mul(<, half)",
    "doublings": "> = Add(<, <)",
    "splits": "a#, b# = Split<axis=1, num_outputs=2>(<) > = Concat<axis=1>(b#, a#)",
    "concats": "> = Concat<axis=0>(<)",
    "expands": "h# = Shape(<) > = Expand(<, h#)",
    "slices of rows": "> = Slice(<, second, most)",
    "prefixes of rows": "h# = Shape<end=1>(z) > = Slice(<, first, h#)",
    "slices of columns": "> = Slice(<, first, most, second)",
}
# `START` is where the run begins, and `END` where it ends.
PLACES = {
    "after edges": "g = Gather(x, i) START = Mul(g, g) RUN y = Neg(END)",
    "before a scatter": "START = Gather(x, i) RUN w_0 = Identity(END) " + link(SCATTER, "x", "y", 0),
    "before a gather": "START = Exp(x) RUN a = Gather(END, i) y = Mul(a, a)",
    "after a one-hot": "START = OneHot(t, sixteen, levels) RUN y = MatMul(END, table)",
    "before a mask": "START = Exp(x) RUN q = Less(END, zero) c = NonZero(q) k = Transpose(c) h = Shape<end=1>(k) "
    "w = Expand(half, h) y = ScatterND(END, k, w)",
    "between columns": "START = Gather<axis=1>(x, p) RUN y = Gather<axis=1>(END, p)",
    "before a sum": "START = Gather(table, i) RUN a = Unsqueeze(END, first) b = ReduceSum<keepdims=0>(a, second) "
    "y = Gather<axis=1>(b, p)",
}


def with_run(place, run, count):
    nodes = PLACES[place].replace("RUN", steps(RUNS[run], "START", count)).replace("END", f"v{count}")
    return model_of(nodes, ["y"])


@contextmanager
def shallow_stack():
    """Room for a pass's own calls, but not for a few more with each node of a long run."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 280)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


@pytest.mark.parametrize(("place", "run"), pairs(PLACES, RUNS))
def test_a_long_run_takes_neither_more_work_for_each_node_nor_a_deep_stack(place, run, monkeypatch):
    # A region's share of the graph shrinks as the run grows. Every length must get the same rewrites.
    monkeypatch.setattr(fusion, "_LEAST_SHARE", 0)

    def convert_and_lower(model):
        return ascend_onnx.lower(ascend_onnx.convert(model).model)

    convert_and_lower(with_run(place, run, 70))  # imports and caches
    with shallow_stack():
        few, more, many = (counted(convert_and_lower, with_run(place, run, count))[1] for count in (70, 110, 230))
    assert (many - more) / 120 < 1.3 * (more - few) / 40


def test_a_long_run_of_reshapes_keeps_its_result():
    run = steps("a# = Reshape(<, squares) > = Reshape(a#, rows)", "h", 600)
    text = f"(float[N,16] x, int64[E] i) => (float[E,16] y) {{ g = Gather(x, i) h = Mul(g, g) {run} y = Neg(v600) }}"
    trial = Trial(parse(text, rows=ints(0, 16), squares=ints(0, 4, 4))).agrees(x=floats(6, 16), i=ints(0, 5))
    assert trial.ops == ["Fused"]
