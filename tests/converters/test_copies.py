"""Boxes, masks, repeats and sorted prefixes: fresh from PyTorch, with odd inputs, and where they must stay."""

import io
import warnings

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from model_tools import Trial, floats, ints, op_types, outcome, parse, session
from op_cases import NODE_ERRORS, assert_same_bits, values

import ascend_onnx

RNG = np.random.default_rng(0)
EXPORTERS = pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])


def exported(call, feeds, dynamo):
    """The first axis of every input that has one is dynamic."""
    torch = pytest.importorskip("torch")
    module = type("Call", (torch.nn.Module,), {"forward": lambda self, *inputs: call(*inputs)})().eval()
    axes = {name: {0: "batch"} if array.ndim else {} for name, array in feeds.items()}
    arguments = tuple(map(torch.from_numpy, feeds.values()))
    options = {"input_names": list(feeds), "opset_version": 18, "dynamo": dynamo}
    with warnings.catch_warnings(action="ignore"):
        if dynamo:
            shapes = (tuple(axes.values()),)
            return torch.onnx.export(module, arguments, dynamic_shapes=shapes, verbose=False, **options).model_proto
        torch.onnx.export(module, arguments, file := io.BytesIO(), dynamic_axes=axes, **options)
    return onnx.load_from_string(file.getvalue())


def written(x, where, value):
    x = x.clone()
    x[where] = value
    return x


def two_boxes(x, y):
    x = x * 2
    x[:, 1:5, :8] = y[:, :4, :8]
    x[:, 3:, 10::3] = 1.5
    return x


# The inputs are x and y of [batch, 6, 40], the masks m of that shape and r of [batch, 6], and counts n of [batch].
CALLS = {
    "box": ("xy", lambda x, y: written(x, np.s_[:, 1:-1, 3:30:2], y[:, :4, :14]), ["StridedSliceAssign"]),
    "box of one value": ("x", lambda x: written(x, np.s_[1:, -4:, :9], -0.0), ["StridedSliceAssign"]),
    "two boxes": ("xy", two_boxes, ["StridedSliceAssign"] * 2),
    "select": ("xm", lambda x, m: x[m], ["MaskedSelect"]),
    "select rows": ("xr", lambda x, r: x[r], ["MaskedSelect"]),
    "compaction": ("xn", lambda x, n: x[n > 1], ["MaskedSelect"]),
    "fill": ("xm", lambda x, m: written(x, m, 3.0), ["MaskedFill"]),
    "scatter": ("xmy", lambda x, m, y: x.masked_scatter(m, y), ["MaskedScatter"]),
    "scatter rows": ("xry", lambda x, r, y: x.masked_scatter(r[..., None].expand_as(x), y), ["MaskedScatter"]),
    "repeat": ("x", lambda x: x.repeat_interleave(3, 2), ["RepeatInterleave"]),
    "sorted prefix": ("x", lambda x: x.sort(-1, descending=True)[0][..., :5], ["ArgTopK", "GatherV2"]),
}


def feeds_for(names, batch, share=0.5):
    arrays = {name: values(RNG, (batch, 6, 40), "float32") for name in "xy"}
    arrays |= {"m": RNG.random((batch, 6, 40)) < share, "r": RNG.random((batch, 6)) < share}
    return {name: (arrays | {"n": RNG.integers(0, 4, batch)})[name] for name in names}


@EXPORTERS
@pytest.mark.parametrize("name", CALLS)
def test_a_call_fresh_from_pytorch(name, dynamo):
    names, call, expected = CALLS[name]
    trial = Trial(exported(call, feeds_for(names, 5), dynamo))
    is_a_where = (name, dynamo) == ("fill", False)
    assert (trial.ops == ["Fused"]) if is_a_where else (trial.unfused_ops == expected)
    assert {"NonZero", "ScatterND", "GatherND", "TopK"}.isdisjoint(op_types(trial.model))
    assert "If" not in op_types(ascend_onnx.lower(trial.model))
    for batch, share in ((5, 0.5), (1, 0.5), (7, 0), (2, 1)):
        trial.agrees(**feeds_for(names, batch, share))
    trial.check(feeds_for(names, 0))


@EXPORTERS
def test_repeats_by_counts_keep_the_exports_answers_for_odd_counts(dynamo):
    feeds = {"x": floats(4, 3), "n": ints(1, 2, 0, 3)}
    trial = Trial(exported(lambda x, n: x.repeat_interleave(n, 0), feeds, dynamo))
    assert "RepeatInterleave" in trial.ops
    assert {"Loop", "ReduceSum"}.isdisjoint(op_types(trial.model))
    for counts in (feeds["n"], ints(0, 0, 0, 0), ints(2, -1, 1, 3), ints(-1, -1, -1, -1)):
        trial.check(feeds | {"n": counts})
    trial.agrees(x=feeds["x"], n=ints(2, -1, 1, 3))
    # The sum overflows to 1.
    overflowing = feeds | {"n": ints(2**63 - 1, 2**63 - 1, 3, 0)}
    if dynamo:
        trial.agrees(**overflowing)
    else:
        assert [outcome(each, overflowing) for each in trial.ways.values()] == [None] * 3
        with pytest.raises(NODE_ERRORS, match="too many elements"):
            trial.ways["kernels"].run(None, overflowing)


def test_a_run_of_box_writes_shares_one_buffer():
    """onnxruntime reuses a buffer only between values that declare one shape."""
    model = ascend_onnx.convert(exported(two_boxes, feeds_for("xy", 5), dynamo=False)).model
    shapes = {each.name: each.type for each in (*model.graph.value_info, *model.graph.output)}
    first, second = (node for node in model.graph.node if node.op_type == "StridedSliceAssign")
    assert second.input[0] == first.output[0]
    assert shapes[first.input[0]] == shapes[first.output[0]]


SORT = "k = Shape<start=1>(x) v, i = TopK<largest=0>(x, k)"
PREFIX = {"zero": [0], "four": [4], "one": [1]}


def test_the_shape_of_a_shortened_sort_is_still_the_whole_one():
    body = f"{SORT} y = Slice(i, zero, four, one) s = Shape(v)"
    trial = Trial(parse(f"(float[B, N] x) => (int64[B, K] y, int64[2] s) {{ {body} }}", **PREFIX))
    assert trial.ops == ["ArgTopK"]
    for length in (300, 4, 2):
        # With no NaN, which older releases sort arbitrarily.
        assert trial.check({"x": RNG.standard_normal((3, length), "float32")})[1].tolist() == [3, length]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"(float[B, N] x) => (int64[B, N] i) {{ {SORT} }}", "may read more than the first"),
        ("(float[B, 99] x) => (int64[B, 4] i) { v, i = TopK<sorted=0>(x, four) }", "leaves the order"),
        ("(float[B, 99] x) => (int64[B, 1] i) { v, i = TopK(x, one) }", "finds so few"),
        ("(bool[B, N] x) => (int64[2, K] y) { y = NonZero(x) }", "needs the coordinates"),
        ("(bool[9] x) => (int64[1, K] y) { y = NonZero(x) }", "so short"),
        (
            """(float[B, N] x, int64 n) => (float[K, N] y) { y = Loop(n, "") <body = b (int64 at, bool c) =>
                (bool d, float[N] row) { d = Identity(c) row = Gather(x, at) }> }""",
            "one iteration at a time",
        ),
    ],
)
def test_what_stays_gets_a_reason(text, reason):
    trial = Trial(parse(text, **PREFIX))
    assert not trial.ops
    assert reason in trial.reasons


@pytest.mark.parametrize(("reader", "ops"), [("Softmax", []), ("ReduceMax", ["Fused"])])
def test_a_where_that_may_be_fused_into_attention_stays(reader, ops):
    text = f"(float[B, N, N] x, bool[B, N, N] m) => (float[P, Q, R] y) {{ w = Where(m, low, x) y = {reader}(w) }}"
    assert Trial(parse(text, low=np.float32(-1e9))).ops == ops


def test_a_failed_masked_scatter_writes_nothing_into_its_input():

    text = "(float[4] x, bool[4] m, float[N] s) => (float[4] y) { y = ascend.MaskedScatter(x, m, s) }"
    opened, state = session(parse(text, imports=', "ascend": 1'), kernels=True), floats(4)
    binding = opened.io_binding()
    for name, array in {"x": state, "m": np.ones(4, bool), "s": np.zeros(3, np.float32)}.items():
        binding.bind_cpu_input(name, array)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(state))
    with pytest.raises(RuntimeError, match="source has 3 elements, but the mask asks for 4"):
        opened.run_with_iobinding(binding)
    assert_same_bits(state, floats(4))
