"""Networks on point clouds, with the indexing of their usual PyTorch implementations."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from whole_models.parts import Example, mlp


def _shared_mlp(rank: int, *widths: int) -> nn.Sequential:
    convolution, norm = (nn.Conv1d, nn.BatchNorm1d) if rank == 1 else (nn.Conv2d, nn.BatchNorm2d)
    stages = (nn.Sequential(convolution(a, b, 1, bias=False), norm(b), nn.ReLU()) for a, b in pairwise(widths))
    return nn.Sequential(*stages)


def _squared_distances(first: Tensor, second: Tensor) -> Tensor:
    return (first**2).sum(-1)[:, :, None] + (second**2).sum(-1)[:, None] - 2 * first @ second.transpose(1, 2)


def _pick(points: Tensor, index: Tensor) -> Tensor:
    clouds = torch.arange(points.size(0)).view(-1, *[1] * (index.dim() - 1)).repeat(1, *index.shape[1:])
    return points[clouds, index, :]


def _on_a_sphere(count: int) -> Tensor:
    return nn.functional.normalize(torch.randn(2, count, 3), dim=-1)


class Dgcnn(nn.Module):
    NEIGHBOURS = 20

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(_shared_mlp(2, 2 * a, b) for a, b in pairwise((3, 64, 64, 128)))
        self.fuse, self.head = _shared_mlp(1, 256, 256), mlp(512, 128, 40)

    def forward(self, points: Tensor) -> Tensor:
        x, levels = points, []
        for stage in self.stages:
            batch, count, width = x.shape
            nearest = (-_squared_distances(x, x)).topk(self.NEIGHBOURS, -1)[1]
            flat = (nearest + torch.arange(batch).view(-1, 1, 1) * count).view(-1)
            neighbours = x.reshape(batch * count, width)[flat, :].view(batch, count, self.NEIGHBOURS, width)
            centres = x[:, :, None].repeat(1, 1, self.NEIGHBOURS, 1)
            levels.append(stage(torch.cat([neighbours - centres, centres], 3).permute(0, 3, 1, 2)).max(-1)[0])
            x = levels[-1].transpose(1, 2)
        fused = self.fuse(torch.cat(levels, 1))
        return self.head(torch.cat([fused.max(-1)[0], fused.mean(-1)], 1))


def dgcnn() -> Example:
    return Example(Dgcnn(), {"points": _on_a_sphere(1024)}, {"points": {0: "batch", 1: "N"}})


class PointNet(nn.Module):
    """PointNet++ for segmentation: two levels of ball queries, and two of interpolation. The samples are inputs."""

    GROUP = 32

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([_shared_mlp(2, 6, 32, 32, 64), _shared_mlp(2, 67, 64, 64, 128)])
        self.up = nn.ModuleList([_shared_mlp(1, 131, 128, 128), _shared_mlp(1, 192, 128, 128)])
        self.head = nn.Linear(128, 13)

    def _coarser(self, level: int, points: Tensor, features: Tensor, sample: Tensor) -> tuple[Tensor, Tensor]:
        centres, count, radius = _pick(points, sample), points.size(1), 0.2 * (level + 1)
        group = torch.arange(count).view(1, 1, -1).repeat(points.size(0), sample.size(1), 1)
        group[_squared_distances(centres, points) > radius**2] = count
        group = group.sort(-1)[0][:, :, : self.GROUP]
        first, is_missing = group[:, :, :1].repeat(1, 1, self.GROUP), group == count
        group[is_missing] = first[is_missing]
        members = torch.cat([_pick(points, group) - centres[:, :, None], _pick(features, group)], -1)
        return centres, self.down[level](members.permute(0, 3, 2, 1)).max(2)[0].transpose(1, 2)

    def _finer(self, level: int, points: Tensor, features: Tensor, centres: Tensor, coarse: Tensor) -> Tensor:
        distance, nearest = _squared_distances(points, centres).sort(-1)
        weight = 1 / distance[:, :, :3].clamp(min=1e-4)
        mixed = (_pick(coarse, nearest[:, :, :3]) * (weight / weight.sum(2, keepdim=True))[..., None]).sum(2)
        return self.up[level](torch.cat([features, mixed], -1).transpose(1, 2)).transpose(1, 2)

    def forward(self, points: Tensor, colours: Tensor, sample: Tensor, subsample: Tensor) -> Tensor:
        middle, features = self._coarser(0, points, colours, sample)
        features = self._finer(1, middle, features, *self._coarser(1, middle, features, subsample))
        return self.head(self._finer(0, points, colours, middle, features))


def pointnet() -> Example:
    samples = {"sample": torch.randperm(2048)[:512].repeat(2, 1), "subsample": torch.randperm(512)[:128].repeat(2, 1)}
    inputs = {"points": _on_a_sphere(2048), "colours": torch.rand(2, 2048, 3), **samples}
    return Example(PointNet(), inputs, {name: {0: "batch", 1: size} for name, size in zip(inputs, "NNST", strict=True)})
