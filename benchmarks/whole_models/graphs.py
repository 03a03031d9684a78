"""Networks of PyTorch Geometric's layers."""

import torch
from torch import Tensor, nn
from torch_geometric import nn as layers
from torch_geometric.nn.models.schnet import GaussianSmearing, InteractionBlock, ShiftedSoftplus

from whole_models.parts import Example


class _OnEdges(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        return self.network(x, edges)


def _on_a_graph(network: nn.Module, nodes: int, edges: int) -> Example:
    inputs = {"x": torch.randn(nodes, 64), "edges": torch.randint(nodes, (2, edges))}
    return Example(_OnEdges(network), inputs, {"x": {0: "N"}, "edges": {1: "E"}})


def graphsage() -> Example:
    return _on_a_graph(layers.GraphSAGE(64, 64, 2, 16), 10_000, 100_000)


def gatv2() -> Example:
    return _on_a_graph(layers.GAT(64, 64, 2, 16, heads=4, v2=True), 4_000, 24_000)


class SchNet(nn.Module):
    """Gives each atom's energy."""

    def __init__(self) -> None:
        super().__init__()
        self.elements, self.smear = nn.Embedding(100, 64), GaussianSmearing(0, 5, 50)
        self.blocks = nn.ModuleList(InteractionBlock(64, 50, 64, 5.0) for _ in range(3))
        self.head = nn.Sequential(nn.Linear(64, 32), ShiftedSoftplus(), nn.Linear(32, 1))

    def forward(self, element: Tensor, position: Tensor, edges: Tensor) -> Tensor:
        distance = (position[edges[0]] - position[edges[1]]).norm(dim=-1)
        state, smeared = self.elements(element), self.smear(distance)
        for block in self.blocks:
            state = state + block(state, edges, distance, smeared)
        return self.head(state)


def schnet(molecules: int = 64, atoms: int = 18) -> Example:
    """Within a molecule, every atom is the neighbour of every other."""
    pairs = (1 - torch.eye(atoms)).nonzero().t()
    edges = torch.cat([pairs + atoms * each for each in range(molecules)], 1)
    count = molecules * atoms
    inputs = {"element": torch.randint(1, 9, (count,)), "position": 3 * torch.rand(count, 3), "edges": edges}
    return Example(SchNet(), inputs, {"edges": {1: "E"}})
