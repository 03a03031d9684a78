"""How converting grows with a model's size: `python benchmarks/convert_scaling.py`. Each run is its own process."""

import resource
import subprocess
import sys
import time

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIZES = (10_000, 100_000)
# What one link of the chain is: nodes from `{0}` to `{1}`, with `{2}` to keep names apart.
LINKS = {
    "plain nodes, one rewrite": [("Relu", ["{0}"], "{1}", {})],
    "views in a row, one rewrite": [("Transpose", ["{0}"], "{1}", {})],
    "one rewrite per node": [("Gather", ["{0}", "index"], "{1}", {"axis": 1})],
    "one rewrite per five nodes": [
        ("Transpose", ["{0}"], "t{2}", {}),
        ("Unsqueeze", ["index", "last"], "u{2}", {}),
        ("Expand", ["half", "square"], "e{2}", {}),
        ("ScatterND", ["t{2}", "u{2}", "e{2}"], "s{2}", {}),
        ("Transpose", ["s{2}"], "{1}", {}),
    ],
}


def chain(kind: str, size: int) -> onnx.ModelProto:
    count = size // len(LINKS[kind])
    nodes = [
        helper.make_node(op, [each.format(*names) for each in inputs], [output.format(*names)], **attributes)
        for names in ((f"v{at}", f"v{at + 1}", at) for at in range(count))
        for op, inputs, output, attributes in LINKS[kind]
    ]
    nodes.append(helper.make_node("Gather", [f"v{count}", "index"], ["y"], axis=1))
    declare = helper.make_tensor_value_info
    inputs = [declare("v0", TensorProto.FLOAT, [8, 8]), declare("index", TensorProto.INT64, [8])]
    constants = {"last": np.array([-1]), "square": np.array([8, 8]), "half": np.array(0.5, np.float32)}
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "chain", inputs, [declare("y", TensorProto.FLOAT, None)], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


def convert_once(kind: str, size: int) -> None:
    from ascend_onnx import convert

    convert(chain(kind, 10))
    before, model = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, chain(kind, size)
    start = time.process_time()
    rewrites = len(convert(model).rewrites)
    print(time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before, rewrites)


def main() -> None:
    print("| Chain | 10,000 nodes | 100,000 nodes | Time ratio | Memory ratio |\n|---|--:|--:|--:|--:|")
    for kind in LINKS:
        commands = ([sys.executable, __file__, kind, str(size)] for size in SIZES)
        small, large = (list(map(float, subprocess.check_output(each).split())) for each in commands)
        ratios = f"{large[0] / small[0]:.1f}x | {large[1] / small[1]:.1f}x"
        print(f"| {kind} | {small[0]:.1f} s | {large[0]:.1f} s | {ratios} |", flush=True)


if __name__ == "__main__":
    convert_once(sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else main()
