"""Fused edges against the same nodes one by one, at 1,000,000 edges: `python benchmarks/edges.py`."""

import argparse

import numpy as np
import onnx
from harness import best_in_bursts, hardware

import ascend_onnx
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime.session import open_session

SCATTER = """size = Shape(x) zeros = ConstantOfShape(size) column = Unsqueeze(dst, one) shape = Shape(m)
    targets = Expand(column, shape) y = ScatterElements<reduction="add">(zeros, targets, m)"""
BOTH_ENDS = "a = Gather(x, src) b = Gather(x, dst)"
REGIONS = {
    "`add(x[i])`": f"m = Gather(x, src) {SCATTER}",
    "`add(relu(x[i] + e))`": f"a = Gather(x, src) s = Add(a, e) m = Relu(s) {SCATTER}",
    "`add((x[i] - x[j]) * e)`": f"{BOTH_ENDS} d = Sub(a, b) m = Mul(d, e) {SCATTER}",
    "`(x[i] * x[j]).sum(-1)`": f"{BOTH_ENDS} p = Mul(a, b) y = ReduceSum(p, one)",
    "`cat([x[i], x[j], e])`": f"{BOTH_ENDS} y = Concat<axis=1>(a, b, e)",
}
FEATURES = 64


def model_of(nodes: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 20]>
        region (float[N, {FEATURES}] x, float[E, {FEATURES}] e, int64[E] src, int64[E] dst) => (float[?, ?] y)
        <int64[1] one = {{1}}> {{ {nodes} }}""")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=4, help="least time for each row")
    parser.add_argument("--edges", type=int, default=1_000_000, help="there are a tenth as many nodes")
    arguments = parser.parse_args()
    rng, nodes = np.random.default_rng(0), arguments.edges // 10
    feeds = {
        "x": rng.random((nodes, FEATURES), np.float32),
        "e": rng.random((arguments.edges, FEATURES), np.float32),
        "src": rng.integers(0, nodes, arguments.edges),
        "dst": rng.integers(0, nodes, arguments.edges),
    }
    print(
        f"{hardware()}\n\n| Region | Becomes | 1 thread | Over node by node | 2 threads over 1 |\n|---|---|--:|--:|--:|"
    )
    for name, text in REGIONS.items():
        fused = ascend_onnx.convert(model_of(text), reorder_sums=True)
        apart = ascend_onnx.convert(model_of(text), ops=["GatherV2", "IndexReduce"])
        ways = {"one": (fused, 1), "two": (fused, 2), "apart": (apart, 1)}
        sessions = {
            way: open_session(StoredModel(result.model), kernels=True, optimize=True, threads=threads)
            for way, (result, threads) in ways.items()
        }
        calls = {way: lambda session=session: session.run(None, feeds) for way, session in sessions.items()}
        one, two, slow = best_in_bursts(calls, arguments.seconds, pause=0.05).values()
        print(
            f"| {name} | {fused.rewrites[0].op} | {one * 1e3:.1f} ms | {slow / one:.1f}x | {one / two:.2f}x |",
            flush=True,
        )


if __name__ == "__main__":
    main()
