"""Models that assign to parts of a tensor."""

import torch
from torch import Tensor, nn

from whole_models.parts import Example, mlp, popular_ids


class DecoderLayer(nn.Module):
    HEADS = 2

    def __init__(self, width: int) -> None:
        super().__init__()
        self.queries_keys_values = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.project = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(nn.LayerNorm(width), mlp(width, 4 * width, width))

    def forward(self, x: Tensor, position: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        parts = self.queries_keys_values(x).chunk(3, -1)
        query, key, value = (each.view(x.shape[0], 1, self.HEADS, -1).transpose(1, 2) for each in parts)
        keys, values = keys.clone(), values.clone()
        keys[:, :, position], values[:, :, position] = key, value
        is_past = torch.arange(keys.shape[2]) <= position[:, None]
        attended = nn.functional.scaled_dot_product_attention(query, keys, values, is_past)
        x = x + self.project(attended.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x), keys, values


class DecoderStep(nn.Module):
    """One token through two layers. Their static caches go in and come out."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(256, 128), nn.Embedding(1024, 128)
        self.first, self.second = DecoderLayer(128), DecoderLayer(128)

    def forward(
        self, token: Tensor, position: Tensor, k0: Tensor, v0: Tensor, k1: Tensor, v1: Tensor
    ) -> tuple[Tensor, ...]:
        x, k0, v0 = self.first(self.tokens(token) + self.positions(position), position, k0, v0)
        x, k1, v1 = self.second(x, position, k1, v1)
        return x @ self.tokens.weight.T, k0, v0, k1, v1


def decoder_step() -> Example:
    caches = {name: torch.randn(8, 2, 1024, 64) for name in ("k0", "v0", "k1", "v1")}
    inputs = {"token": popular_ids(256, 8, 1), "position": torch.tensor([200]), **caches}
    return Example(DecoderStep(), inputs, {"position": {}})


def _stage(*layers: tuple[int, int, int]) -> nn.Sequential:
    """Each layer is its channels in and out, and its stride."""
    return nn.Sequential(*(nn.Sequential(nn.Conv2d(a, b, 3, stride, 1), nn.SiLU()) for a, b, stride in layers))


class Yolo(nn.Module):
    """A small backbone under YOLOv5's head, which decodes its boxes in place."""

    ANCHORS, OUTPUTS = 3, 85

    def __init__(self) -> None:
        super().__init__()
        stem = _stage((3, 16, 2), (16, 32, 2), (32, 32, 1), (32, 64, 2), (64, 64, 1))
        self.stages = nn.ModuleList([stem, _stage((64, 96, 2), (96, 96, 1)), _stage((96, 128, 2), (128, 128, 1))])
        self.heads = nn.ModuleList(nn.Conv2d(width, self.ANCHORS * self.OUTPUTS, 1) for width in (64, 96, 128))
        self.register_buffer("anchors", 100 * torch.rand(3, 1, self.ANCHORS, 1, 1, 2))

    def forward(self, image: Tensor) -> Tensor:
        x, boxes = image, []
        for level, (stage, head) in enumerate(zip(self.stages, self.heads, strict=True)):
            x = stage(x)
            batch, _, height, width = x.shape
            y = head(x).view(batch, self.ANCHORS, -1, height, width).permute(0, 1, 3, 4, 2).contiguous().sigmoid()
            grid = torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), 2).float()
            y[..., 0:2] = (2 * y[..., 0:2] - 0.5 + grid) * (8 << level)
            y[..., 2:4] = (2 * y[..., 2:4]) ** 2 * self.anchors[level]
            boxes.append(y.view(batch, -1, self.OUTPUTS))
        return torch.cat(boxes, 1)


def yolo() -> Example:
    return Example(Yolo(), {"image": torch.rand(2, 3, 416, 416)})
