"""Models that look rows up in tables."""

from itertools import combinations

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from whole_models.parts import Example, mlp, popular_ids


class Dlrm(nn.Module):
    """One bag for each sparse feature, and the dot products of all pairs, at the Criteo Kaggle widths."""

    def __init__(self, features: int = 26, rows: int = 10_000, width: int = 16) -> None:
        super().__init__()
        self.bags = nn.ModuleList(nn.EmbeddingBag(rows, width, mode="sum") for _ in range(features))
        self.bottom = mlp(13, 512, 256, 64, width)
        self.top = mlp(width + features * (features + 1) // 2, 512, 256, 1)
        self.register_buffer("pairs", torch.tril_indices(features + 1, features + 1, -1))

    def forward(self, dense: Tensor, ids: Tensor, offsets: Tensor) -> Tensor:
        own = self.bottom(dense).relu()
        vectors = torch.stack([own, *(bag(ids[at], offsets[at]) for at, bag in enumerate(self.bags))], 1)
        products = (vectors @ vectors.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return self.top(torch.cat([own, products], 1)).sigmoid()


def dlrm(batch: int = 256) -> Example:
    offsets = (10 * torch.arange(batch)).repeat(26, 1)
    offsets[:, 1:] += torch.randint(-4, 5, (26, batch - 1))
    inputs = {"dense": torch.rand(batch, 13), "ids": popular_ids(10_000, 26, 10 * batch), "offsets": offsets}
    return Example(Dlrm(), inputs, {"ids": {1: "ids"}, "offsets": {1: "batch"}})


class FastText(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bag, self.head = nn.EmbeddingBag(30_000, 100, mode="mean"), nn.Linear(100, 20)

    def forward(self, ids: Tensor, offsets: Tensor) -> Tensor:
        return self.head(self.bag(ids, offsets)).softmax(-1)


def fasttext() -> Example:
    lengths = torch.randint(1, 400, (256,))
    inputs = {"ids": popular_ids(30_000, int(lengths.sum())), "offsets": lengths.cumsum(0) - lengths}
    return Example(FastText(), inputs, {"ids": {0: "tokens"}})


def _padded_ids(count: int, batch: int, length: int) -> Tensor:
    """0 pads on the right."""
    is_real = torch.arange(length) < torch.randint(length // 2, length + 1, (batch, 1))
    return (popular_ids(count - 1, batch, length) + 1) * is_real


class TwoTowers(nn.Module):
    """A user is the mean of the items that they have seen, and some dense features."""

    def __init__(self) -> None:
        super().__init__()
        self.items, self.user, self.item = nn.Embedding(30_000, 64), mlp(80, 256, 128, 64), mlp(64, 128, 64)

    def forward(self, history: Tensor, features: Tensor, candidate: Tensor) -> Tensor:
        mask = (history != 0).unsqueeze(-1).float()
        seen = (self.items(history) * mask).sum(1) / mask.sum(1).clamp(min=1)
        user = normalize(self.user(torch.cat([seen, features], 1)))
        return (user * normalize(self.item(self.items(candidate)))).sum(1)


def two_towers() -> Example:
    history, candidate = _padded_ids(30_000, 512, 100), popular_ids(30_000, 512)
    inputs = {"history": history, "features": torch.randn(512, 16), "candidate": candidate}
    return Example(TwoTowers(), inputs, {"history": {0: "batch", 1: "length"}})


class StaticEmbedding(nn.Module):
    """A table of tokens under the mean pooling of sentence-transformers."""

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(30_000, 256)

    def forward(self, ids: Tensor, attention: Tensor) -> Tensor:
        tokens = self.table(ids)
        mask = attention.unsqueeze(-1).expand(tokens.size()).float()
        return normalize((tokens * mask).sum(1) / mask.sum(1).clamp(min=1e-9))


def static_embedding() -> Example:
    ids = _padded_ids(30_000, 256, 64)
    inputs = {"ids": ids, "attention": (ids != 0).long()}
    return Example(StaticEmbedding(), inputs, {name: {0: "batch", 1: "length"} for name in inputs})


class TreeEnsemble(nn.Module):
    """Hummingbird's traversal: all trees go down one level in each step."""

    TREES, DEPTH, FEATURES = 100, 8, 28

    def __init__(self) -> None:
        super().__init__()
        size = 2 ** (self.DEPTH + 1) - 1
        left = (2 * torch.arange(size) + 1).repeat(self.TREES)
        self.register_buffer("children_of", torch.stack([left, left + 1]))
        self.register_buffer("features", torch.randint(self.FEATURES, left.shape))
        self.register_buffer("thresholds", torch.randn(len(left)))
        self.register_buffer("values", torch.randn(len(left), 1))
        self.register_buffer("roots", size * torch.arange(self.TREES)[None])

    def forward(self, x: Tensor) -> Tensor:
        nodes = self.roots.expand(x.shape[0], self.TREES).reshape(-1)
        tables = (self.features, self.thresholds, self.children_of[0], self.children_of[1])
        for _ in range(self.DEPTH):
            feature, threshold, left, right = (each.index_select(0, nodes).view(-1, self.TREES) for each in tables)
            nodes = (torch.where(x.gather(1, feature) <= threshold, left, right) + self.roots).view(-1)
        return self.values.index_select(0, nodes).view(-1, self.TREES, 1).mean(1)


def tree_ensemble() -> Example:
    return Example(TreeEnsemble(), {"x": torch.randn(2048, TreeEnsemble.FEATURES)})


class FieldAware(nn.Module):
    """A field-aware factorisation machine with Avazu's 22 fields."""

    FIELDS, ROWS = 22, 200

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("starts", self.ROWS * torch.arange(self.FIELDS))
        self.linear = nn.Embedding(self.FIELDS * self.ROWS, 1)
        self.tables = nn.ModuleList(nn.Embedding(self.FIELDS * self.ROWS, 4) for _ in range(self.FIELDS))

    def forward(self, ids: Tensor) -> Tensor:
        ids = ids + self.starts
        rows = [table(ids) for table in self.tables]
        pairs = torch.stack([rows[j][:, i] * rows[i][:, j] for i, j in combinations(range(self.FIELDS), 2)], 1)
        return self.linear(ids).sum(1) + pairs.sum(1).sum(1, keepdim=True)


def field_aware() -> Example:
    return Example(FieldAware(), {"ids": popular_ids(FieldAware.ROWS, 1024, FieldAware.FIELDS)})
