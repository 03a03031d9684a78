"""docs/deployment.md's examples, in sentence-transformers and Optimum. `.ci/loaders` installs those."""

import contextlib

import onnxruntime as ort
import pytest
from model_tools import operators_run
from pages import ROOT, blocks_of

import ascend_onnx

sentence_transformers = pytest.importorskip("sentence_transformers")
transformers = pytest.importorskip("transformers")
pytest.importorskip("optimum.onnxruntime")

pytestmark = pytest.mark.filterwarnings("ignore")  # the exporter's
TEXTS = ["bees make honey from nectar", "the bridge was built of steel and opened a year late"]
PAIRS = [("what do bees make", each) for each in TEXTS]


def save_reranker(folder):
    """A small DeBERTa, whose relative positions become `ascend` nodes."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *sorted(set(" ".join(TEXTS).split()))]
    (folder / "vocab.txt").write_text("\n".join(words))
    transformers.BertTokenizerFast(str(folder / "vocab.txt")).save_pretrained(folder / "source")
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    positions = {"relative_attention": True, "position_buckets": 16, "pos_att_type": ["p2c", "c2p"]}
    config = transformers.DebertaV2Config(
        vocab_size=128100, pooler_hidden_size=32, num_labels=1, initializer_range=0.2, **sizes, **positions
    )
    transformers.set_seed(0)
    transformers.DebertaV2ForSequenceClassification(config).save_pretrained(folder / "source")
    sentence_transformers.CrossEncoder(str(folder / "source"), backend="onnx").save_pretrained(str(folder / "reranker"))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The names that the page's examples define. Tests run in their folder."""
    folder, names = tmp_path_factory.mktemp("loaders"), {}
    save_reranker(folder)
    with contextlib.chdir(folder):
        for block in blocks_of(ROOT / "docs" / "deployment.md"):
            if block.language == "python":
                block.execute(names)
            else:
                assert "x Fused" in block.run_command()
        yield names


def loaded(kind, file, **options):
    return kind("reranker", backend="onnx", model_kwargs={"file_name": f"onnx/{file}.onnx", **options})


def test_both_loaders_give_the_originals_scores(page):
    original = loaded(sentence_transformers.CrossEncoder, "model")
    expected = original.predict(PAIRS)
    assert expected[0] != expected[1]
    assert page["reranker"].predict(PAIRS).tobytes() == expected.tobytes()
    tokens = original.tokenizer(PAIRS, padding=True, return_tensors="pt")
    assert page["classifier"](**tokens).logits.equal(original.model(**tokens).logits)


@pytest.mark.parametrize("with_library", [True, False])
def test_the_profiler_agrees_with_uses_kernels(page, with_library):
    options = ort.SessionOptions()
    options.enable_profiling = True
    if with_library:
        options.register_custom_ops_library(ascend_onnx.library_path())
    reranker = loaded(sentence_transformers.CrossEncoder, "fast", session_options=options)
    assert reranker.predict(PAIRS).tobytes() == page["reranker"].predict(PAIRS).tobytes()
    assert ascend_onnx.uses_kernels(reranker.model.session) == with_library
    assert ("Fused" in operators_run(reranker.model.session)) == with_library


def test_a_sentence_transformer_takes_the_same_arguments(page):
    kind = sentence_transformers.SentenceTransformer
    kind("source", backend="onnx").save_pretrained("encoder")
    ascend_onnx.convert("encoder/onnx/model.onnx").save("encoder/onnx/fast.onnx")
    original = kind("encoder", backend="onnx", model_kwargs={"file_name": "onnx/model.onnx"})
    encoder = kind("encoder", backend="onnx", model_kwargs={"file_name": "onnx/fast.onnx", **page["settings"]})
    assert encoder.encode(TEXTS).tobytes() == original.encode(TEXTS).tobytes()
    assert ascend_onnx.uses_kernels(encoder[0].auto_model.session)
