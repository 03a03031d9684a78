"""Times EmbeddingBag against PyTorch's embedding_bag.

Both sides read the same table. Each call takes the next of several sets of ids, so that the rows of a large table are
not in the cache from the call before. Such tables are bound by memory on both sides. On cached rows, PyTorch gains from
AVX-512 and from a fused multiply-add, which would change our bits.
"""

from collections.abc import Callable, Iterator
from itertools import cycle, product
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import torch
from common.timing import best_in_bursts, verdict
from torch import nn

import ascend_onnx

BAGS, MEAN_LENGTH, ID_SETS = 2048, 40, 32
WAYS = {"sum": ("sum", False), "weighted sum": ("sum", True), "mean": ("mean", False), "max": ("max", False)}
Feeds = dict[str, np.ndarray]


def bag_model(mode: str, weighted: bool) -> onnx.ModelProto:
    attributes = f"mode = {('sum', 'mean', 'max').index(mode)}, weighted = {int(weighted)}"
    text = f"""<ir_version: 10, opset_import: ["": 18, "ascend": 1]>
        g (float[R, D] table, int64[N] ids, int64[B] starts, int64[B] ends, float[W] weights) => (float[B, D] y) {{
            y = ascend.EmbeddingBag<{attributes}>(table, ids, starts, ends, weights) }}"""
    return onnx.parser.parse_model(text)


def batches(table: np.ndarray, weighted: bool) -> Iterator[Feeds]:
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 2 * MEAN_LENGTH, BAGS)
    ends, count = lengths.cumsum(), lengths.sum()
    shared = {
        "table": table,
        "starts": ends - lengths,
        "ends": ends,
        "weights": rng.random(count * weighted, np.float32),
    }
    return (shared | {"ids": rng.integers(0, len(table), count)} for _ in range(ID_SETS))


def contenders(table: np.ndarray, mode: str, weighted: bool, threads: int) -> dict[str, Callable[[], Any]]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ascend_onnx.InferenceSession(bag_model(mode, weighted), options)
    feeds = list(batches(table, weighted))
    tensors = [{name: torch.from_numpy(array) for name, array in each.items()} for each in feeds]
    # Half a cycle apart, so that neither finds the rows that the other has just read.
    ours, theirs = cycle(feeds), cycle(tensors[ID_SETS // 2 :] + tensors[: ID_SETS // 2])

    def in_torch(given: dict[str, torch.Tensor]) -> torch.Tensor:
        weights = given["weights"] if weighted else None
        return nn.functional.embedding_bag(
            given["ids"], given["table"], given["starts"], mode=mode, per_sample_weights=weights
        )

    np.testing.assert_allclose(session.run(None, feeds[0])[0], in_torch(tensors[0]), atol=1e-4)
    return {"ours": lambda: session.run(None, next(ours)), "torch": lambda: in_torch(next(theirs))}


def report(table_rows: tuple[int, ...], seconds: float) -> None:
    print("| Rows | Width | Threads | " + " | ".join(WAYS) + " |\n|--:|--:|--:|" + "--:|" * len(WAYS))
    for rows, width in product(table_rows, (16, 64, 128)):
        table = np.random.default_rng(0).random((rows, width), np.float32)
        for threads in (1, 2):
            torch.set_num_threads(threads)
            pause = 0.08 * (threads > 1)  # each side's idle threads spin for a while
            times = [best_in_bursts(contenders(table, *way, threads), seconds, pause) for way in WAYS.values()]
            cells = (f"{each['torch'] / each['ours']:.2f}x {verdict(each['ours'], each['torch'])}" for each in times)
            print(f"| {rows:,} | {width} | {threads} | {' | '.join(cells)} |", flush=True)
