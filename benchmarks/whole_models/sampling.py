"""Vision models that sample: optical flow, frame interpolation and segmentation. Each takes one image or one pair."""

from itertools import pairwise

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from whole_models.parts import Example


def _conv(before: int, after: int, side: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(before, after, side, stride, side // 2)


def _pixels(height: int, width: int) -> Tensor:
    """Each pixel's x and y, as two channels."""
    return torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"))[None].float()


def _frames(height: int, width: int, *names: str) -> tuple[dict[str, Tensor], dict[str, dict[int, str]]]:
    """Inputs whose sizes are all fixed, as such models are mostly exported."""
    return {name: torch.rand(1, 3, height, width) for name in names}, {name: {} for name in names}


class Bottleneck(nn.Module):
    def __init__(self, before: int, after: int, stride: int, norm: type[nn.Module]) -> None:
        super().__init__()
        middle = after // 4
        convolutions = (_conv(before, middle, 1), _conv(middle, middle, 3, stride), _conv(middle, after, 1))
        self.body = nn.Sequential(*(nn.Sequential(each, norm(each.out_channels), nn.ReLU()) for each in convolutions))
        self.shortcut = nn.Identity() if stride == 1 else nn.Sequential(_conv(before, after, 1, stride), norm(after))

    def forward(self, x: Tensor) -> Tensor:
        return (self.shortcut(x) + self.body(x)).relu()


def _encoder(features: int, norm: type[nn.Module]) -> nn.Sequential:
    layers: list[nn.Module] = [_conv(3, 32, 7, 2), norm(32), nn.ReLU()]
    for before, after in pairwise((32, 32, 64, 96)):
        layers += [Bottleneck(before, after, 1 if before == after else 2, norm), Bottleneck(after, after, 1, norm)]
    return nn.Sequential(*layers, _conv(96, features, 1))


class Raft(nn.Module):
    """RAFT-small: each step looks up a window around every pixel's match, in a pyramid of correlations."""

    STEPS, LEVELS, RADIUS, STATE = 12, 4, 3, 96

    def __init__(self) -> None:
        super().__init__()
        self.features, self.context = _encoder(128, nn.InstanceNorm2d), _encoder(160, nn.Identity)
        self.of_matches = nn.Sequential(_conv(self.LEVELS * (2 * self.RADIUS + 1) ** 2, 96, 1), nn.ReLU())
        self.of_flow = nn.Sequential(_conv(2, 64, 7), nn.ReLU(), _conv(64, 32), nn.ReLU())
        self.motion = nn.Sequential(_conv(128, 80), nn.ReLU())
        self.update, self.reset, self.candidate = (_conv(242, self.STATE) for _ in range(3))
        self.head = nn.Sequential(_conv(self.STATE, 128), nn.ReLU(), _conv(128, 2))

    def _matches(self, pyramid: list[Tensor], places: Tensor) -> Tensor:
        batch, _, height, width = places.shape
        side = 2 * self.RADIUS + 1
        window, centres = (_pixels(side, side) - self.RADIUS).permute(0, 3, 2, 1), places.permute(0, 2, 3, 1)
        found = []
        for level, volume in enumerate(pyramid):
            x, y = (centres.reshape(-1, 1, 1, 2) / 2**level + window).split(1, -1)
            grid = torch.cat([2 * x / (volume.size(3) - 1) - 1, 2 * y / (volume.size(2) - 1) - 1], -1)
            found.append(functional.grid_sample(volume, grid, align_corners=True).view(batch, height, width, -1))
        return torch.cat(found, -1).permute(0, 3, 1, 2)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        before, after = self.features(2 * torch.cat([first, second]) - 1).chunk(2)
        _, depth, height, width = before.shape
        pyramid = [(before.flatten(2).mT @ after.flatten(2) / depth**0.5).reshape(-1, 1, height, width)]
        while len(pyramid) < self.LEVELS:
            pyramid.append(functional.avg_pool2d(pyramid[-1], 2))
        context = self.context(2 * first - 1)
        state, context, flow = context[:, : self.STATE].tanh(), context[:, self.STATE :].relu(), 0 * before[:, :2]
        for _ in range(self.STEPS):
            matches = self.of_matches(self._matches(pyramid, _pixels(height, width) + flow))
            x = torch.cat([context, self.motion(torch.cat([matches, self.of_flow(flow)], 1)), flow], 1)
            update, reset = (gate(torch.cat([state, x], 1)).sigmoid() for gate in (self.update, self.reset))
            state = (1 - update) * state + update * self.candidate(torch.cat([reset * state, x], 1)).tanh()
            flow = flow + self.head(state)
        return 8 * functional.interpolate(flow, scale_factor=8, mode="bilinear", align_corners=True)


def raft() -> Example:
    return Example(Raft(), *_frames(360, 480, "first", "second"))


class FlowBlock(nn.Module):
    """Gives two flows and a mask, from a view of its inputs that is `scale` times smaller."""

    def __init__(self, inputs: int, width: int, scale: int) -> None:
        super().__init__()
        halvings = (_conv(inputs, width // 2, 3, 2), _conv(width // 2, width, 3, 2))
        self.scale, self.down = scale, nn.Sequential(*(nn.Sequential(each, nn.LeakyReLU(0.2)) for each in halvings))
        self.body = nn.ModuleList(_conv(width, width) for _ in range(8))
        self.up = nn.Sequential(nn.ConvTranspose2d(width, 24, 4, 2, 1), nn.PixelShuffle(2))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.down(functional.interpolate(x, scale_factor=1 / self.scale, mode="bilinear"))
        for layer in self.body:
            x = functional.leaky_relu(layer(x) + x, 0.2)
        x = functional.interpolate(self.up(x), scale_factor=self.scale, mode="bilinear")
        return x[:, :4] * self.scale, x[:, 4:5]


def _warped(image: Tensor, flow: Tensor) -> Tensor:
    height, width = image.shape[2:]
    x = torch.linspace(-1, 1, width) + flow[:, :1] / ((width - 1) / 2)
    y = torch.linspace(-1, 1, height)[:, None] + flow[:, 1:] / ((height - 1) / 2)
    grid = torch.cat([x, y], 1).permute(0, 2, 3, 1)
    return functional.grid_sample(image, grid, padding_mode="border", align_corners=True)


class Rife(nn.Module):
    """RIFE 4: four blocks refine the flows from coarse to fine, and each warps both frames at full size."""

    def __init__(self) -> None:
        super().__init__()
        self.coarsest = FlowBlock(6, 192, 8)
        self.finer = nn.ModuleList(FlowBlock(11, width, scale) for width, scale in ((128, 4), (96, 2), (64, 1)))

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        flow, mask = self.coarsest(torch.cat([first, second], 1))
        for block in self.finer:
            frames = _warped(first, flow[:, :2]), _warped(second, flow[:, 2:])
            more_flow, more_mask = block(torch.cat([*frames, mask, flow], 1))
            flow, mask = flow + more_flow, mask + more_mask
        share = mask.sigmoid()
        return _warped(first, flow[:, :2]) * share + _warped(second, flow[:, 2:]) * (1 - share)


def rife() -> Example:
    return Example(Rife(), *_frames(256, 448, "first", "second"))


class Masks(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        found = self.network(image)
        return found.masks_queries_logits, found.class_queries_logits


def mask2former() -> Example:
    """transformers' own class, on Swin-T, at the size to which its image processor scales."""
    backbone = transformers.SwinConfig(out_features=["stage1", "stage2", "stage3", "stage4"])
    network = transformers.Mask2FormerForUniversalSegmentation(transformers.Mask2FormerConfig(backbone_config=backbone))
    return Example(Masks(network), *_frames(384, 384, "image"))
