"""The models of benchmarks/models.py. Weights are random; sizes and inputs are those of a small service."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from whole_models import clouds, dense, graphs, recommenders, sampling, writes
from whole_models.parts import Example


class Model(NamedTuple):
    family: str
    build: Callable[[], Example]
    reorder_sums: bool = False


MODELS = {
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
    "Decoder step": Model("In-place writes", writes.decoder_step),
    "YOLO": Model("In-place writes", writes.yolo),
    "Tree ensemble": Model("Narrow look-ups", recommenders.tree_ensemble),
    "Field-aware FM": Model("Narrow look-ups", recommenders.field_aware),
    "RAFT": Model("Sampling", sampling.raft),
    "RIFE": Model("Sampling", sampling.rife),
    "Mask2Former": Model("Sampling", sampling.mask2former),
    "ResNet": Model("Dense networks", dense.resnet),
    "BERT": Model("Dense networks", dense.bert),
}
