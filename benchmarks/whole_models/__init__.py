"""The models of benchmarks/models.py. Sizes and inputs are those of a small service."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from whole_models import clouds, dense, experts, graphs, language, recommenders, sampling, writes
from whole_models.parts import Example


class Model(NamedTuple):
    family: str
    build: Callable[[], Example]
    reorder_sums: bool = False
    is_pretrained: bool = False  # or else its weights are random
    has_pytorch_form: bool = True


def _pretrained(family: str, build: Callable[[], Example], *, has_pytorch_form: bool = True) -> Model:
    return Model(family, build, is_pretrained=True, has_pytorch_form=has_pytorch_form)


_PUBLISHED = partial(language.published_embedding, "onnx/model.onnx")
_QUANTIZED = partial(language.published_embedding, "onnx/model_quantized.onnx")

MODELS = {
    "MiniLM reranker": _pretrained("Reranker", language.reranker),
    "DistilBERT sentiment": _pretrained("Classifier", language.classifier),
    "BERT, first token": _pretrained("CLS embedding, with --keep", language.first_token),
    "distilgpt2, next token": _pretrained("Next token, with --keep", language.next_token),
    "Published MiniLM, first token": _pretrained("Published file, with --keep", partial(_PUBLISHED, token=0)),
    "Published MiniLM": _pretrained("Published files as they are", _PUBLISHED),
    "Published MiniLM, int8": _pretrained("Published files as they are", _QUANTIZED, has_pytorch_form=False),
    "Granite MoE": Model("Experts", experts.one_token),
    "DeBERTa": Model("Relative attention", language.deberta),
    "RAFT": Model("Flow and segmentation", sampling.raft),
    "RIFE": Model("Flow and segmentation", sampling.rife),
    "Mask2Former": Model("Flow and segmentation", sampling.mask2former),
    "YOLO": Model("Detection", writes.yolo),
    "GraphSAGE": Model("Graph networks", graphs.graphsage),
    "GATv2": Model("Graph networks", graphs.gatv2),
    "SchNet": Model("Graph networks", graphs.schnet),
    "DLRM": Model("Embedding bags", recommenders.dlrm),
    "fastText": Model("Embedding bags", recommenders.fasttext),
    "DLRM, batch 1": Model("Small batches", partial(recommenders.dlrm, 1)),
    "Two towers": Model("Padded pooling", recommenders.two_towers, reorder_sums=True),
    "Static embedding": Model("Padded pooling", recommenders.static_embedding, reorder_sums=True),
    "PointNet++": Model("Point clouds", clouds.pointnet),
    "DGCNN": Model("Point clouds", clouds.dgcnn),
    "Decoder step": Model("Cache updates", writes.decoder_step),
    "Tree ensemble": Model("Narrow look-ups", recommenders.tree_ensemble),
    "Field-aware FM": Model("Narrow look-ups", recommenders.field_aware),
    "ResNet": Model("Convolutional networks", dense.resnet),
}
