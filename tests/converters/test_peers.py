"""Converted and lowered models in other tools, and models fresh from their exporters. Each needs its own package."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from model_tools import Trial, ascend_ops, floats, ints, op_types, parse, session
from old_faults import NO_4_BIT_QUANTIZER
from op_cases import assert_same_bits

import ascend_onnx

ROOT = Path(__file__).parents[2]
CORPUS = ROOT.parent / "shared" / "corpus"
FEEDS = {"x": floats(2, 5), "i": ints(4, -1, 0)}

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def converted():
    text = "(float[2, 5] x, int64[3] i) => (float[2, 4] y) { g = Gather<axis=1>(x, i) y = MatMul(g, w) }"
    return ascend_onnx.convert(parse(text, 18, w=floats(3, 4))).model


def through_file(tool, model, folder):
    onnx.save(model, folder / "in.onnx")
    tool(folder / "in.onnx", folder / "out.onnx")
    return onnx.load(folder / "out.onnx")


def assert_same_answer(model, converted, kernels):
    assert_same_bits(session(model, kernels).run(None, FEEDS)[0], session(converted, True).run(None, FEEDS)[0])


def test_onnxslim_keeps_the_nodes(converted):
    slim = pytest.importorskip("onnxslim").slim(converted)
    assert ascend_ops(slim) == ["GatherV2"]
    assert_same_answer(slim, converted, kernels=True)


@pytest.mark.parametrize("inline", [False, True])
def test_onnxscripts_optimizer_inlines_the_nodes_unless_told_not_to(converted, inline):
    from onnxscript import optimizer

    optimized = optimizer.optimize(converted, inline=inline)
    assert ascend_ops(optimized) == ([] if inline else ["GatherV2"])
    assert_same_answer(optimized, converted, kernels=not inline)


@pytest.mark.parametrize("kind", ["dynamic", "static"])
def test_quantization_keeps_the_nodes(converted, tmp_path, kind):
    from onnxruntime import quantization

    class Calibration(quantization.CalibrationDataReader):
        batches = iter([FEEDS])

        def get_next(self):
            return next(self.batches, None)

    tools = {
        "dynamic": quantization.quantize_dynamic,
        "static": lambda *paths: quantization.quantize_static(*paths, Calibration()),
    }
    quantized = through_file(tools[kind], converted, tmp_path)
    assert ascend_ops(quantized) == ["GatherV2"]
    assert_same_answer(quantized, quantized, kernels=False)


def test_quantizations_preprocessing_inlines_the_nodes(converted, tmp_path):
    from onnxruntime.quantization import quant_pre_process

    processed = through_file(lambda *paths: quant_pre_process(*paths, skip_symbolic_shape=True), converted, tmp_path)
    assert not ascend_ops(processed)
    assert_same_answer(processed, converted, kernels=False)


def test_the_version_converter_drops_the_functions_and_convert_restores_them(converted):
    raised = onnx.version_converter.convert_version(converted, 21)
    assert (ascend_ops(raised), len(raised.functions)) == (["GatherV2"], 0)
    assert_same_answer(ascend_onnx.convert(raised).model, converted, kernels=False)


def test_compose_renames_the_operators_and_refuses_two_converted_models(converted):
    assert ascend_ops(onnx.compose.add_prefix(converted, "p_")) == ["p_GatherV2"]
    other = onnx.compose.add_prefix(converted, "p_", rename_functions=False)
    with pytest.raises(ValueError, match="function"):
        onnx.compose.merge_models(converted, other, [])


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("openvino"), reason="needs openvino")
@pytest.mark.skipif(not CORPUS.is_dir(), reason="needs the corpus")
def test_lowered_corpus_models_give_the_same_results_in_openvino():
    done = subprocess.run(
        [sys.executable, ROOT / "tests" / "support" / "openvino_corpus.py", CORPUS], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def exported(module, inputs, dimensions, folder, dynamo):
    torch = pytest.importorskip("torch")
    names = list(dimensions)
    free = {"dynamic_shapes": tuple(dimensions.values())} if dynamo else {"dynamic_axes": dimensions}
    torch.onnx.export(module.eval(), inputs, folder / "m.onnx", input_names=names, dynamo=dynamo, verbose=False, **free)
    return onnx.load(folder / "m.onnx"), {name: each.numpy() for name, each in zip(names, inputs, strict=True)}


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("layer", ["GraphConv", "TAGConv", "ResGatedGraphConv"])
def test_graph_layers_fresh_from_pytorch_geometric(tmp_path, layer, dynamo):
    layers, torch = pytest.importorskip("torch_geometric.nn"), pytest.importorskip("torch")

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = getattr(layers, layer)(16, 24)

        def forward(self, x, edges, weights):
            return self.layer(x, edges) * weights.sum() if "Gated" in layer else self.layer(x, edges, weights)

    torch.manual_seed(0)
    inputs = (torch.randn(30, 16), torch.randint(0, 30, (2, 90)), torch.rand(90))
    model, feeds = exported(
        Network(), inputs, {"x": {0: "N"}, "edges": {1: "E"}, "weights": {0: "E"}}, tmp_path, dynamo
    )
    trial = (
        Trial(model).agrees(**feeds).agrees(x=floats(5, 16), edges=ints([0, 4, 4], [1, 1, 3]), weights=np.ones(3, "f"))
    )
    assert "ScatterElements" not in op_types(trial.model)
    # No message is built: every rewritten scatter of rows takes them from the gather itself.
    updates = {node.input[2] for node in trial.model.graph.node if node.op_type == "IndexReduce"}
    assert not [node for node in trial.model.graph.node if "Gather" in str(node) and updates & set(node.output)]


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize(
    ("layer", "steps"),
    [
        ("EdgeConv", {"Gather", "Sub", "Concat"}),
        ("FiLMConv", {"Gather", "Mul", "Add", "Relu"}),
        ("TransformerConv", {"Gather", "Add", "Mul"}),
        ("CGConv", {"Gather", "Concat"}),
    ],
)
def test_the_edges_of_fresh_layers_are_fused(tmp_path, layer, steps, dynamo):
    layers, torch = pytest.importorskip("torch_geometric.nn"), pytest.importorskip("torch")
    arguments = {"EdgeConv": [torch.nn.Linear(32, 16), "mean"], "FiLMConv": [16, 16], "CGConv": [16, 8]}

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            settings = {} if layer in arguments else {"heads": 2, "edge_dim": 8}
            self.layer = getattr(layers, layer)(*arguments.get(layer, [16, 8]), **settings)

        def forward(self, x, edges, features):
            takes_features = layer in ("CGConv", "TransformerConv")
            return self.layer(x, edges, features) if takes_features else self.layer(x, edges) + features.sum()

    torch.manual_seed(0)
    inputs = (torch.randn(30, 16), torch.randint(0, 30, (2, 90)), torch.randn(90, 8))
    dimensions = {"x": {0: "N"}, "edges": {1: "E"}, "features": {0: "E"}}
    model, feeds = exported(Network(), inputs, dimensions, tmp_path, dynamo)
    trial = Trial(model).agrees(**feeds).agrees(x=floats(5, 16), edges=ints([0, 4], [1, 1]), features=floats(2, 8))
    programs = [each.s.decode() for node in trial.model.graph.node for each in node.attribute if each.name == "program"]
    assert any(steps <= set(each.split()) for each in programs), programs


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("DebertaV2", {"relative_attention": True, "position_buckets": 16, "pos_att_type": ["p2c", "c2p"]}),
        ("Longformer", {"attention_window": 8}),
    ],
)
def test_transformers_with_relative_or_windowed_attention(tmp_path, family, settings):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    sizes = {
        "vocab_size": 50,
        "hidden_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 32,
    }

    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = getattr(transformers, f"{family}Model")(
                getattr(transformers, f"{family}Config")(**sizes, **settings)
            )

        def forward(self, ids, mask):
            return self.model(input_ids=ids, attention_mask=mask).last_hidden_state

    torch.manual_seed(0)
    inputs = (torch.randint(3, 50, (2, 32)), torch.ones(2, 32, dtype=torch.long))
    model, feeds = exported(Encoder(), inputs, {name: {0: "B", 1: "T"} for name in ("ids", "mask")}, tmp_path, False)
    trial = Trial(model).agrees(**feeds)
    trial.check({name: each[:1] for name, each in feeds.items()})  # a traced Longformer rejects another batch size
    assert any(each.op == "GatherV2" or "Gather" in each.holds for each in trial.result.rewrites)
    assert "GatherElements" not in op_types(trial.model)


@pytest.mark.parametrize("way", ["4 bits", "dynamic", "optimised"])
def test_a_graph_network_converts_as_well_after_quantizing_or_optimising(tmp_path, way):
    from onnxruntime import quantization

    layer = """h{0} = MatMul(x{0}, w) r{0} = Gelu(h{0}) m{0} = Gather(r{0}, src) s{0} = Shape(m{0})
        e{0} = Expand(u, s{0}) x{1} = ScatterElements<reduction="add">(r{0}, e{0}, m{0})"""
    text = f"""(float[N, 32] x0, int64[E] src, int64[E] dst) => (float[N, 32] x2) {{
        u = Unsqueeze(dst, one) {layer.format(0, 1)} {layer.format(1, 2)} }}"""
    model = parse(text, 21, one=[1], w=floats(32, 32))
    if way == "4 bits":
        NO_4_BIT_QUANTIZER.skip_test()
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantizer = MatMulNBitsQuantizer(model, block_size=16)
        quantizer.process()
        model = quantizer.model.model
    else:
        model = through_file(quantization.quantize_dynamic, model, tmp_path)
    if way == "optimised":
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = str(tmp_path / "saved.onnx")
        onnxruntime.InferenceSession(model.SerializeToString(), options)
        model = onnx.load(tmp_path / "saved.onnx")
    assert "MatMul" not in op_types(model)
    assert Trial(model).agrees(x0=floats(5, 32), src=ints(0, 4, 4), dst=ints(1, 1, 2)).ops == ["GatherReduce"] * 2
