"""What the models share."""

from itertools import pairwise
from typing import NamedTuple

import onnx
import torch
from torch import Tensor, nn


class Example(NamedTuple):
    network: nn.Module
    inputs: dict[str, Tensor]
    axes: dict[str, dict[int, str]] | None = None  # the dynamic ones, of inputs that have others than a leading `batch`
    token: int | None = None  # the one position of the output that the caller reads, and passes to `keep`
    file: str | None = None  # a published export, which stands in for ours
    in_pytorch: nn.Module | None = None  # a quicker way to run it there


class FirstOutput(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)[0]


def export(example: Example) -> onnx.ModelProto:
    """With PyTorch's default exporter."""
    if example.file is not None:
        return onnx.load(example.file)
    axes = tuple((example.axes or {}).get(name, {0: "batch"}) for name in example.inputs)
    options = {"input_names": list(example.inputs), "dynamic_shapes": axes, "opset_version": 18, "verbose": False}
    return torch.onnx.export(example.network, tuple(example.inputs.values()), **options).model_proto


def mlp(*widths: int) -> nn.Sequential:
    layers = [layer for before, after in pairwise(widths) for layer in (nn.Linear(before, after), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def popular_ids(count: int, *shape: int) -> Tensor:
    """Id k comes up in proportion to 1 / (k + 1)."""
    weights = 1 / torch.arange(1, count + 1)
    return torch.multinomial(weights, torch.Size(shape).numel(), replacement=True).view(shape)
