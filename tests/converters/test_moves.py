"""Where an index moves to, and where it stops."""

from pathlib import Path

import numpy as np
import old_faults
import onnx
import pytest
from every_way import hold
from model_tools import UNFUSED, Trial, floats, outcome, pairs, parse, session
from old_opsets import respell
from random_moves import LAYERS, MOVING, PICKS, joined_edges, token_feeds, token_model, widened_table
from random_subjects import Subject

import ascend_onnx

HEAD = "(float[B, T, 256] x) => (%s) { %s }"
WEIGHTS = {"w": floats(256, 256), "b": floats(256), "zero": 0}
SIZES = ((1, 1), (1, 2), (2, 1), (3, 19))


def rows_of_products(model, feeds):
    """For each matrix product, how many rows it gives, or for attention how many each head does."""
    names = [node.output[0] for node in model.graph.node if node.op_type in ("MatMul", "Gemm")]
    exposed = onnx.ModelProto.FromString(model.SerializeToString())
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return [
        each.shape[2] if each.ndim == 4 else each.size // each.shape[-1] for each in session(exposed).run(names, feeds)
    ]


@pytest.mark.parametrize(("layer", "pick"), pairs([each for each in LAYERS if each != "running"], PICKS))
def test_every_pick_moves_through_every_layer(layer, pick):
    trial = Trial(token_model([layer, "linear", "linear"], pick), standard_only=True)
    for sizes in SIZES:
        trial.agrees(**token_feeds(*sizes))
    trial.check(token_feeds(2, 5, stray=10))
    rows = rows_of_products(trial.model, token_feeds(1, 50))
    assert max(rows) <= (50 if pick == "one column" else 10)


@pytest.mark.parametrize(("draw", "seed"), [(draw, seed) for draw in MOVING[1:] for seed in range(4)])
def test_the_other_moves(draw, seed):
    model, feeds, options = draw(seed, 18)
    if any(each.data_type == onnx.TensorProto.FLOAT16 for each in model.graph.initializer):
        old_faults.FLOAT16_BESIDE_A_LIBRARY.skip_test()
    result = hold(Subject(model, feeds, options | {"standard_only": True}))
    assert len(result.rewrites) == 1
    assert bool(result.reordered) == bool(options)
    assert not ascend_onnx.convert(result.model, standard_only=True, **options).changed
    if options:
        assert len(ascend_onnx.convert(model).reorderable) == 1


def test_a_joined_layer_runs_on_the_nodes_or_on_the_edges_whichever_are_fewer():
    model, (many_edges, few_edges, *_), options = joined_edges(1, 18)
    moved = ascend_onnx.convert(model, standard_only=True, **options).model
    assert (rows_of_products(moved, many_edges), rows_of_products(moved, few_edges)) == ([30, 30], [7, 7])


def test_no_joined_rows_are_built_only_for_their_size():
    layer = """l{0} = Gather(x, i) r{0} = Gather(x, j) c{0} = Concat<axis=1>(e{0}, l{0}, r{0})
        m{0} = MatMul(c{0}, w) e{1} = Add(e{0}, m{0})""".format
    layers = " ".join(layer(at, at + 1) for at in range(4))
    text = f"(float[N, 64] x, float[E, 64] e0, int64[E] i, int64[E] j) => (float[E, 64] e4) {{ {layers} }}"
    model = parse(text, w=np.eye(192, 64, dtype=np.float32))
    moved = ascend_onnx.convert(model, standard_only=True, reorder_sums=True).model
    assert not {"c0", "c1", "c2", "c3"} & {name for node in moved.graph.node for name in node.output}
    feeds = {"x": floats(5, 64), "e0": floats(7, 64), "i": np.arange(7) % 5, "j": np.arange(7) % 3}
    np.testing.assert_allclose(session(moved).run(None, feeds), session(model).run(None, feeds), rtol=1e-5)


@pytest.mark.parametrize(("nodes", "edges", "expected"), [(300, 3000, [300]), (3000, 300, [300])])
def test_with_fixed_sizes_a_layer_runs_on_the_fewer_rows(nodes, edges, expected):
    text = f"(float[{nodes}, 256] x, int64[{edges}] i) => (y) {{ g = Gather(x, i) y = MatMul(g, w) }}"
    feeds = {"x": floats(nodes, 256), "i": np.arange(edges) % nodes}
    assert rows_of_products(Trial(parse(text, **WEIGHTS)).agrees(**feeds).model, feeds) == expected


@pytest.mark.parametrize(("flags", "may_be_more"), [("N", False), ("E", True)])
def test_a_mask_picks_no_more_rows_than_it_has_flags(flags, may_be_more):
    text = f"""(float[N, 256] x, bool[{flags}] m, int64[{flags}] sources) => (y) {{
        found = NonZero(m) at = Squeeze(found, first) i = Gather(sources, at) g = Gather(x, i) y = MatMul(g, w) }}"""
    trial = Trial(parse(text, first=[0], **WEIGHTS)).agrees(x=floats(9, 256), m=floats(9) > 0, sources=np.arange(9) % 4)
    assert any(node.op_type == "If" for node in trial.model.graph.node) == may_be_more


@pytest.mark.parametrize("seed", range(4))
def test_a_table_stays_narrow(seed):
    model, _, _ = widened_table(seed, 18)
    (first, *_) = (node for node in ascend_onnx.convert(model).model.graph.node if "table" in node.input)
    assert first.op_type in ("Gather", "GatherV2")


def test_the_last_n_tokens():
    text = "(float[B, T, 256] x, int64[1] n) => (y) { h = MatMul(x, w) start = Neg(n) y = Slice(h, start, most, one) }"
    trial, x = Trial(parse(text, **WEIGHTS, most=[2**63 - 1], one=[1])), floats(2, 9, 256)
    for tokens in (1, 9):
        for n in (1, 3, 0, 20, -9):
            trial.agrees(x=x[:, :tokens], n=np.array([n]))
    assert rows_of_products(trial.model, {"x": x[:1], "n": np.array([3])}) == [3]


def test_picks_on_two_axes_do_not_overtake_each_other_for_ever():
    text = "(float[900, 900, 8] x) => (y) { n = Neg(x) h = Gather<axis=1>(n, some) y = Gather(h, some) }"
    assert len(ascend_onnx.convert(parse(text, some=np.arange(0, 900, 2))).rewrites) <= 4


def test_a_dequantized_table_before_a_reshape_keeps_its_negative_numbers():
    text = "(int64[N] i) => (y) { wide = DequantizeLinear(table, scale) g = Gather(wide, i) y = Reshape(g, flat) }"
    model = parse(text, table=np.full((1000, 64), -3, np.int8), scale=np.float32(0.5), flat=[-1])
    result = ascend_onnx.convert(model)
    assert result.changed and set(session(result.model, optimize=True).run(None, {"i": np.arange(3)})[0]) == {-1.5}


def test_an_empty_tensor_keeps_its_shape_after_a_mean():
    text = HEAD % ("y", "h = MatMul(x, w) m = ReduceMean(h, last) d = Sub(h, m) n = Neg(d) y = Gather<axis=2>(n, some)")
    Trial(parse(text, **WEIGHTS, last=[-1], some=[0, 1])).agrees(x=floats(0, 5, 256))


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize(
    "nodes", ["g = Gather(x, i) r = MatMul(g, head)", "p = MatMul(x, head) r = Gather<axis=1>(p, zero)"]
)
def test_weights_of_an_outer_graph_are_summed_as_before(nodes, depth):
    for level in range(depth):
        branch = f"b () => (r{'r' * level}) {{ {nodes} }}"
        nodes = f"rr{'r' * level} = If(go) <then_branch = {branch}, else_branch = {branch}>"
    text = f"(float[N, 600] x, int64[E] i, bool go) => (y) {{ {nodes} y = Identity(r{'r' * depth}) }}"
    trial = Trial(parse(text, head=floats(600, 1000), zero=0))
    for edges in (1, 30):
        trial.agrees(x=floats(9, 600), i=np.arange(edges) % 9, go=np.array(True))


def test_it_stops_where_the_rows_mix():
    trial = Trial(token_model(["linear", "running", "linear"], "last")).agrees(**token_feeds(2, 9))
    assert rows_of_products(trial.model, token_feeds(1, 50)) == [50, 2]


def test_only_the_columns_that_are_read_stay_in_the_file():
    model = ascend_onnx.convert(token_model(["linear"], "columns")).model
    assert "head" not in {each.name for each in model.graph.initializer}


@pytest.mark.parametrize(
    ("outputs", "nodes"),
    [
        ("y, h", "h = MatMul(x, w) y = Gather<axis=1>(h, zero)"),
        ("y, m", "h = MatMul(x, w) y = Gather<axis=1>(h, zero) m = ReduceMax(h)"),
        ("y", "p = MatMul(x, w) h = Softmax<axis=1>(p) y = Gather<axis=1>(h, zero)"),
        ("y", "c = Cast<to=10>(x) v = Cast<to=10>(w) h = MatMul(c, v) y = Gather<axis=1>(h, zero)"),
        ("y", "h = Neg(b) n = Add(x, h) y = Gather<axis=2>(n, zero) s = Identity(n)"),
    ],
)
def test_it_stays_where_the_whole_is_needed_or_would_round_differently(outputs, nodes):
    assert not ascend_onnx.convert(parse(HEAD % (outputs, nodes), **WEIGHTS), ops=UNFUSED).changed


def test_it_stops_at_an_excluded_node():
    model = token_model(["linear", "linear"], "first")
    moved = ascend_onnx.convert(model, exclude_nodes=["h0"]).model
    assert rows_of_products(moved, token_feeds(1, 50)) == [50, 2]
    assert not ascend_onnx.convert(model, exclude_nodes=["y"]).changed


def test_a_shape_that_is_read_elsewhere_keeps_its_value():
    nodes = "p = MatMul(x, w) s = Shape(p) h = Reshape(p, s) y = Gather<axis=1>(h, zero) size = Shape(h)"
    trial = Trial(parse(HEAD % ("y, size", nodes), **WEIGHTS)).agrees(x=floats(2, 9, 256))
    assert rows_of_products(trial.model, {"x": floats(1, 9, 256)}) == [2]


def test_dimensions_of_one_name_that_differ_are_an_error():
    trial = Trial(token_model(["linear", "masked", "linear"], "last"))
    feeds = token_feeds(2, 9) | {"mask": token_feeds(2, 7)["mask"]}
    assert outcome(trial.original, feeds) is None
    with pytest.raises(Exception, match="input dimensions that must be equal are not"):
        trial.ways["function"].run(None, feeds)


@pytest.mark.parametrize(
    "nodes",
    [
        "q, s, z = DynamicQuantizeLinear(x) i = MatMulInteger(q, codes, z) c = Cast<to=1>(i) t = Mul(s, scale) "
        "m = Mul(c, t) a = Add(m, b)",
        "q = QuantizeLinear(x, scale) d = DequantizeLinear(q, scale) v = DequantizeLinear(codes, scale) "
        "m = MatMul(d, v) r = QuantizeLinear(m, scale) a = DequantizeLinear(r, scale)",
    ],
)
def test_quantized_nodes_keep_their_results_with_optimisations(nodes):
    codes = np.random.default_rng(0).integers(-128, 128, (256, 256)).astype(np.int8)
    text = HEAD % ("y", nodes + " n = Tanh(a) h = MatMul(n, w) y = Gather<axis=1>(h, zero)")
    model, feeds = parse(text, **WEIGHTS, codes=codes, scale=np.float32(0.02)), {"x": floats(2, 9, 256)}
    result = ascend_onnx.convert(model)
    assert result.rewrites and not {"m", "a", "q", "d"} & set(result.rewrites[0].absorbed)
    before, after = (session(each, optimize=True).run(None, feeds)[0] for each in (model, result.model))
    assert before.tobytes() == after.tobytes()


@pytest.mark.parametrize("opset", range(7, 13))
def test_at_old_opsets(opset):
    model = token_model(["linear", "residual"], "first", 13)
    respell(model, opset)
    trial = Trial(model)
    for sizes in SIZES:
        trial.agrees(**token_feeds(*sizes))
    assert rows_of_products(trial.model, token_feeds(1, 50)) == ([2, 2] if opset >= 9 else [50, 50])


def test_standard_only_leaves_our_operators_out():
    model = onnx.load(Path(__file__).parents[2] / "models" / "examples" / "graphsage.onnx")
    result = ascend_onnx.convert(model, standard_only=True)
    assert not [each for each in result.model.graph.node if each.domain] and not result.model.functions
    assert any("you asked for standard nodes only" in reason for _, reason in result.skipped)
