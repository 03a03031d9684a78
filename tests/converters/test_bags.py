"""Loops that pool bags: fresh from PyTorch, and where a rewrite would be wrong."""

import io
import warnings

import numpy as np
import onnx
import pytest
from model_tools import Trial, floats, ints, op_types, outcome, parse
from old_faults import EMPTY_MAX

import ascend_onnx
from ascend_onnx.graph import walk
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.verify.generate import candidate_feeds

IDS = ints(3, 0, -1, 4, 4, 2, 1)
OFFSETS = [ints(0, 2, 2, 5), ints(5, 1, 7, 3), ints(-3, -1, 40, 2), ints(1, 7, 7), ints(0, 3, -2), ints(4), ints()]


def exported(dynamo, mode, weighted=False, include_last_offset=False, matrix=False):
    torch = pytest.importorskip("torch")
    bag = torch.nn.EmbeddingBag(5, 9, mode=mode, include_last_offset=include_last_offset).eval()
    ids = torch.tensor([[0, 1], [2, 3], [4, 4]] if matrix else [0, 1, 2, 3, 4])
    arguments = {"input": ids} | ({} if matrix else {"offsets": torch.tensor([0, 2, 5])})
    arguments |= {"per_sample_weights": torch.ones(ids.shape)} if weighted else {}
    axes = {name: {0: "bags" if name == "offsets" else "ids"} for name in arguments}
    options = {"kwargs": arguments, "input_names": list(arguments), "opset_version": 18, "dynamo": dynamo}
    with warnings.catch_warnings(action="ignore"):
        if dynamo:
            return torch.onnx.export(bag, (), dynamic_shapes=axes, verbose=False, **options).model_proto
        torch.onnx.export(bag, (), file := io.BytesIO(), dynamic_axes=axes, **options)
    return onnx.load_from_string(file.getvalue())


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("include_last_offset", [False, True])
@pytest.mark.parametrize(("mode", "weighted"), [("sum", False), ("sum", True), ("mean", False), ("max", False)])
def test_embedding_bag_fresh_from_pytorch(dynamo, mode, weighted, include_last_offset):
    trial = Trial(exported(dynamo, mode, weighted, include_last_offset))
    assert trial.unfused_ops == ["EmbeddingBag"]
    assert {"Loop", "If"}.isdisjoint(op_types(trial.model))
    weights = {"per_sample_weights": floats(len(IDS))} if weighted else {}
    trial.agrees(input=IDS, offsets=OFFSETS[0], **weights)
    for offsets in OFFSETS:
        for ids in (IDS, ints(99, *IDS[1:]), ints(*IDS[:-1], 99)):
            feeds = {"input": ids, "offsets": offsets, **weights}
            if trial.check(feeds) is None:
                assert [outcome(each, feeds) for each in trial.ways.values()] == [None] * 3


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
def test_a_matrix_of_ids(dynamo):
    trial = Trial(exported(dynamo, "mean", matrix=True)).agrees(input=IDS[:6].reshape(3, 2))
    assert trial.unfused_ops == ["EmbeddingBag"]
    assert "Loop" not in op_types(trial.model)


def loop(signature="float[5, 3] table", pool="ReduceSum", width="3", weigh="w = Identity(rows)"):
    text = f"""({signature}, int64[L] ids, int64[B] starts, int64[B] ends) => (float[B, ?] y) {{
        count = Size(starts)
        ["bags"] y = Loop<body = bag (int64 i, bool go) => (bool more, float[{width}] pooled) {{
            at = Unsqueeze(i, zero) a = Gather(starts, at) b = Gather(ends, at) some = Slice(ids, a, b)
            ["look-up"] rows = Gather(table, some) {weigh}
            pooled = {pool}<keepdims = 0>(w, zero) more = Identity(go) }}>(count, yes) }}"""
    return parse(text, zero=[0], one=[1], yes=True)


BOUNDS = {"ids": IDS, "starts": ints(0, 4, 2), "ends": ints(3, 2, 99)}


@pytest.mark.parametrize("pool", ["ReduceSum", "ReduceMean", "ReduceMax"])
def test_starts_and_ends_of_their_own(pool):
    if pool == "ReduceMax":
        EMPTY_MAX.skip_test()
    trial = Trial(loop(pool=pool)).agrees(table=floats(5, 3), **BOUNDS)
    assert trial.ops == ["EmbeddingBag"]
    assert trial.check({"table": floats(5, 3), "ids": IDS, "starts": ints(), "ends": ints()})[0].shape == (0, 3)
    trial.rejects(table=floats(5, 3), **BOUNDS | {"ids": ints(0, 5)})


@pytest.mark.parametrize("width", [3, 256, 257])
def test_a_sum_of_negative_zeros_has_onnxruntimes_sign_at_every_length(width):
    trial = Trial(loop(f"float[1, {width}] table", width=width))
    assert trial.ops == ["EmbeddingBag"]
    lengths = ints(1, 16, 17, 256, 257, 600)
    trial.agrees(
        table=np.full((1, width), -0.0, np.float32), ids=np.zeros(600, np.int64), starts=0 * lengths, ends=lengths
    )


WEIGH = "part = Slice(weights, a, b) column = Unsqueeze(part, one) w = Mul(rows, column)"


@pytest.mark.parametrize(
    ("model", "options", "reason"),
    [
        (loop("float[5, D] table", width="D"), {}, "declare"),
        (
            loop("float[5, 3] table, float[M] weights", weigh=WEIGH),
            {},
            "axis 0 of the input 'weights' (now 'M') one name",
        ),
        (loop(weigh='["odd"] w = Relu(rows)'), {}, "see the Relu 'odd'"),
        (loop(), {"exclude_nodes": ["look-up"]}, "you excluded it"),
        (loop(), {"ops": ["GatherV2"]}, "not among the operators"),
    ],
)
def test_a_loop_that_stays_says_why(model, options, reason):
    result = ascend_onnx.convert(model, **options)
    assert reason in dict(result.skipped)["bags"]
    assert result.model == model


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("converted", [False, True])
def test_generated_inputs_make_bags_of_several_lengths(dynamo, converted):
    model = exported(dynamo, "sum", weighted=True)
    model = ascend_onnx.convert(model).model if converted else model
    feeds = next(candidate_feeds(StoredModel(model), {}, {"bags": 10}))
    lengths = np.diff(feeds["offsets"], append=len(feeds["input"]))
    assert (feeds["offsets"][0], len(lengths), lengths.sum(), lengths.min()) == (0, 10, 120, 0)
    assert len(set(lengths)) > 4
    assert set(feeds["input"]) == set(range(5))


@pytest.mark.parametrize(("rows", "picks", "ops"), [(4, "K", ["GatherV2"]), (9, "K", []), (4, "100", [])])
def test_only_many_narrow_rows_of_a_constant_table_pay(rows, picks, ops):
    trial = Trial(parse(f"(int64[{picks}] i) => (float[] y) {{ y = Gather(table, i) }}", table=floats(7, rows)))
    assert trial.agrees(i=np.arange(100) % 9 - 2).rejects(i=np.arange(100)).ops == ops


@pytest.mark.parametrize("spelled", ["ScatterND(x, column, v)", "ScatterElements(x, spread, v)"])
def test_only_a_model_that_had_a_scatter_nd_gets_one_back(spelled):
    body = f"column = Unsqueeze(i, one) s = Shape(v) spread = Expand(column, s) z = {spelled} y = Neg(z)"
    text = f"(float[N, 16] x, int64[K] i, float[K, 16] v) => (float[N, 16] y) {{ {body} }}"
    converted = ascend_onnx.convert(parse(text.replace("(x, ", '<reduction="add">(x, '), one=[1])).model
    in_body = {node.op_type for node in walk.nodes(converted)}
    assert "IndexReduce" in in_body
    assert ("ScatterND" in in_body) == ("ScatterND" in op_types(ascend_onnx.lower(converted))) == ("ND" in spelled)
