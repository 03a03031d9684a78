"""Times sessions against each other, and finds where a model's time goes."""

import json
import math
import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from time import perf_counter
from typing import Any

from ascend_onnx.graph import walk
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime.session import Feeds, open_session, run

_PROFILED_RUNS = 3
_CONTAINERS = ("If", "Loop", "Scan")  # their time includes that of their bodies' nodes


def are_level(first: float, second: float) -> bool:
    """Times within 10% or 5 microseconds of each other count as the same."""
    return abs(first - second) <= max(5e-6, 0.1 * min(first, second))


def best_times(sessions: Mapping[str, Any], feeds: Feeds, seconds: float = 1.0) -> dict[str, float]:
    """Each session's shortest run, in seconds. They take turns, so that a busy spell of the machine meets them all."""
    best = dict.fromkeys(sessions, math.inf)
    rounds, deadline = 0, perf_counter() + seconds
    while rounds < 2 or perf_counter() < deadline:
        for name, session in sessions.items():
            # The second run finds the caches as a server's steady runs would.
            for _ in range(2):
                start = perf_counter()
                run(session, feeds)
                best[name] = min(best[name], perf_counter() - start)
        rounds += 1
    return best


def time_shares(model: StoredModel, feeds: Feeds, threads: int = 1) -> dict[str, float]:
    """Each node's share of the run time, from onnxruntime's profiler, by the node's label."""
    labelled = model.copied_proto()
    for node in walk.nodes(labelled):
        node.name = walk.label(node)
    with tempfile.TemporaryDirectory() as folder:
        session = open_session(
            model.with_proto(labelled), kernels=True, optimize=True, threads=threads, profile_to=Path(folder, "profile")
        )
        for _ in range(1 + _PROFILED_RUNS):
            run(session, feeds)
        # onnxruntime writes node names into the file as they are, line breaks and all.
        events = json.loads(Path(session.end_profiling()).read_text("utf-8", "replace"), strict=False)
    warmed_up = min(each["ts"] + each["dur"] for each in events if each["name"] == "model_run")
    prefixes = [f"_inlfunc_{function.name}_" for function in model.proto.functions]
    spent: Counter[str] = Counter()
    for event in events:
        name = event["name"].removesuffix("_kernel_time")
        if name != event["name"] and event["ts"] >= warmed_up and event["args"].get("op_name") not in _CONTAINERS:
            for prefix in prefixes:
                name = name.removeprefix(prefix)
            spent[name.partition("_token_")[0]] += event["dur"]
    total = sum(spent.values())
    return {name: time / total for name, time in spent.items()} if total else {}
