"""Graph networks against onnxruntime, OpenVINO and eager PyTorch Geometric: `python benchmarks/graph_networks.py`.

Needs torch, torch_geometric and openvino.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from harness import best_in_bursts, hardware
from operator_contenders import in_onnxruntime, in_openvino
from torch_geometric import nn

import ascend_onnx

FEATURES = 64
NETWORKS = {
    "GIN": partial(nn.GIN, FEATURES, 64, 2, 16),
    "GraphSAGE": partial(nn.GraphSAGE, FEATURES, 64, 2, 16),
    "GCN": partial(nn.GCN, FEATURES, 64, 2, 16),
    "GAT": partial(nn.GAT, FEATURES, 64, 2, 16, heads=4),
}

# Runs in a process of its own, and prints how far one run raises the peak memory, in KB.
PEAK_MEMORY = """
import sys, numpy, ascend_onnx
def kilobytes(field):
    return int(next(line.split()[1] for line in open("/proc/self/status") if line.startswith(field)))
session, feeds = ascend_onnx.InferenceSession(sys.argv[1]), dict(numpy.load(sys.argv[2]))
before = kilobytes("VmRSS")
session.run(None, feeds)
print(kilobytes("VmHWM") - before)
"""


def graph(nodes: int, edges: int, power_law: bool) -> dict[str, Any]:
    """With `power_law`, the k-th most popular node is at the end of an edge in proportion to 1/k."""
    rng = np.random.default_rng(0)
    popularity = rng.permutation(1 / np.arange(1, nodes + 1)) if power_law else np.ones(nodes)
    ends = rng.choice(nodes, (2, edges), p=popularity / popularity.sum())
    return {"x": rng.standard_normal((nodes, FEATURES), np.float32), "edges": ends}


def export(network: Any, path: Path) -> onnx.ModelProto:
    example = tuple(map(torch.from_numpy, graph(50, 200, False).values()))
    axes = {"x": {0: "N"}, "edges": {1: "E"}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network, example, path, input_names=list(axes), dynamic_axes=axes, dynamo=False, opset_version=18
        )
    return onnx.load(path)


def time_network(
    name: str, network: Any, original: onnx.ModelProto, converted: onnx.ModelProto, seconds: float
) -> None:
    for power_law in (False, True):
        feeds = graph(10_000, 100_000, power_law)
        expected = in_onnxruntime(original, feeds, 1)()
        for threads in (1, 2):
            torch.set_num_threads(threads)
            calls = {
                "ours": in_onnxruntime(converted, feeds, threads),
                "onnxruntime": in_onnxruntime(original, feeds, threads),
                "OpenVINO": in_openvino(original, feeds, threads),
                "PyG": partial(network, *map(torch.from_numpy, feeds.values())),
            }
            if calls["ours"]().tobytes() != expected.tobytes():
                raise SystemExit(f"{name}: the converted model's result differs on {threads} threads")
            times = best_in_bursts(calls, seconds, pause=0.01)
            ours = times.pop("ours")
            leads = " | ".join(f"{each / ours:.1f}x" for each in times.values())
            print(
                f"| {name} | {'power law' if power_law else 'uniform'} | {threads} | {ours * 1e3:.1f} ms | {leads} |",
                flush=True,
            )


def peak_megabytes(model: Path, feeds: Path) -> float:
    command = [sys.executable, "-c", PEAK_MEMORY, str(model), str(feeds)]
    return int(subprocess.run(command, capture_output=True, check=True).stdout) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1.5, help="least time for each row")
    parser.add_argument("--only", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    print(f"{hardware()}\n\n10,000 nodes and 100,000 edges; each peer's time over ours\n")
    print("| Network | Edges | Threads | Ours | onnxruntime | OpenVINO | PyG |\n|---|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name in arguments.only:
            network = NETWORKS[name]().eval()
            original = export(network, folder / f"{name}.onnx")
            result = ascend_onnx.convert(original)
            result.save(folder / f"{name}.ascend.onnx")
            time_network(name, network, original, result.model, arguments.seconds)
        np.savez(folder / "large.npz", **graph(100_000, 1_000_000, False))
        print(f"\n100,000 nodes and 1,000,000 edges; edges x features is {1e6 * FEATURES * 4 / 2**20:.0f} MB\n")
        print("| Network | Peak memory, ours | Stock onnxruntime |\n|---|--:|--:|")
        for name in arguments.only:
            peaks = (peak_megabytes(folder / f"{name}{kind}.onnx", folder / "large.npz") for kind in (".ascend", ""))
            print(f"| {name} | {' | '.join(f'{each:,.0f} MB' for each in peaks)} |", flush=True)


if __name__ == "__main__":
    main()
