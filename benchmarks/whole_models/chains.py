"""How the time and the memory of converting grow with a model's size."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ascend_onnx import convert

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


def cost(kind: str, size: int) -> tuple[float, int]:
    """The processor time, and the rise in peak memory."""
    convert(chain(kind, 10))
    before, model = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, chain(kind, size)
    start = time.process_time()
    convert(model)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before


def report(nodes: int) -> None:
    print(f"| Chain | {nodes:,} nodes | {10 * nodes:,} nodes | Time ratio | Memory ratio |\n|---|--:|--:|--:|--:|")
    # A process for each run, since the peak of memory never falls.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
        for kind in LINKS:
            (few, small), (many, large) = (processes.submit(cost, kind, size).result() for size in (nodes, 10 * nodes))
            print(
                f"| {kind} | {few:.1f} s | {many:.1f} s | {many / few:.1f}x | {large / max(small, 1):.1f}x |",
                flush=True,
            )
