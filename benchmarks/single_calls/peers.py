"""Times the indexed operators beside their peers and the memory floor.

NumPy and PyTorch are called directly, and write into a buffer that exists. A session's run costs 10 microseconds or
more, so it loses to them on small tensors.
"""

import json
import math
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common.runtimes import Call, in_onnxruntime, in_openvino
from common.timing import best_in_bursts, hardware

from single_calls import contenders
from single_calls.cases import SIZES, Arrays, Case
from single_calls.report import MEGABYTE, TARGETS, Row, best_peer, draw, lead, name_of, over_floor, summarise

RETRIES = 2
SLOW_ADD_AT_ELEMENTS = 1 << 22  # numpy.add.at would take seconds from here on


def peer_calls(case: Case, inputs: Arrays, threads: int, expected: Any) -> dict[str, Call]:
    """Every peer's ways that run and give the right answer."""
    makers: list[tuple[str, Any]] = []
    for model in contenders.standard_models(case, inputs):
        makers.append(("onnxruntime", partial(in_onnxruntime, model, inputs, threads)))
        makers.append(("OpenVINO", partial(in_openvino, model, inputs, threads)))
    ready = [("PyTorch", call) for call in contenders.in_pytorch(case, inputs)]
    ready += [("Python op", call) for call in contenders.as_python_op(case, inputs, threads)]
    if "Reduce" not in case.op or expected.size < SLOW_ADD_AT_ELEMENTS:
        ready.append(("NumPy", contenders.in_numpy(case, inputs)))
    calls = {}
    for number, (peer, make) in enumerate(makers + [(peer, lambda call=call: call) for peer, call in ready]):
        try:
            call = make()
            if np.array_equal(call(), expected):
                calls[f"{peer}/{number}"] = call
        except Exception:  # no kernel for this type
            continue
    if not any(name.startswith("PyTorch") for name in calls):
        raise SystemExit(f"{case}: our result differs from PyTorch's")
    return calls


def measure(case: Case, seconds: float) -> list[Row]:
    inputs, rows = case.inputs(), []
    ours = {threads: in_onnxruntime(contenders.our_model(case, inputs), inputs, threads) for threads in (1, 2)}
    tiny = Case(case.op, case.axis, case.dtype, SIZES[0])
    empty_run = in_onnxruntime(contenders.our_model(tiny, tiny.inputs()), tiny.inputs(), 1)
    shared = {"ours/1": ours[1], "ours/2": ours[2], "floor": contenders.floor(case, inputs), "overhead": empty_run}
    if direct := contenders.as_array_call(case, inputs):
        if not np.array_equal(direct(), ours[1]()):
            raise SystemExit(f"{case}: the array call differs from the session")
        shared["direct"] = direct
    for call in [*shared.values()] * 3:
        call()  # a session's first runs grow its arena
    for threads in (1, 2):
        torch.set_num_threads(threads)
        peers = peer_calls(case, inputs, threads, ours[threads]())
        times = best_in_bursts(shared | peers, seconds, pause=2e-3 if threads > 1 and case.size >= MEGABYTE else 0)
        row = {**asdict(case), "slice_bytes": case.slice_bytes, "threads": threads, "ours": times[f"ours/{threads}"]}
        row |= {"ours_on_1": times["ours/1"], "ours_on_2": times["ours/2"], "floor": times["floor"]}
        row |= {"overhead": times["overhead"], "direct": times.get("direct"), "peers": {}}
        for name in peers:
            peer = name.partition("/")[0]
            row["peers"][peer] = min(times[name], row["peers"].get(peer, math.inf))
        rows.append(row)
    return rows


def best_of(first: Any, second: Any) -> Any:
    """Two timings of one row, with the shorter of each time."""
    if isinstance(first, dict):
        return {key: best_of(value, second[key]) for key, value in first.items()}
    return min(first, second) if isinstance(first, float) else first


def measure_until_sure(case: Case, seconds: float) -> list[Row]:
    """Where a buffer happens to lie can cost a third, so a miss is timed again on new ones, for all contenders."""
    rows = measure(case, seconds)
    for _ in range(RETRIES if case.size < SIZES[-1] else 0):
        if any(target.is_missed(row) for row in rows for target in TARGETS.values()):
            rows = list(map(best_of, rows, measure(case, seconds)))
    return rows


def report(cases: list[Case], seconds: float, out: Path) -> None:
    contenders.declare_python_ops(cases)
    rows = []
    for case in cases:
        for row in measure_until_sure(case, seconds):
            rows.append(row)
            against = f"{lead(row):6.2f}x {best_peer(row)}" if row["peers"] else ""
            threads = f"two threads {row['ours_on_1'] / row['ours_on_2']:.2f}x"
            print(
                f"{name_of(row):40}{row['ours'] * 1e6:10.1f} us {over_floor(row):6.2f} floors  {threads} {against}",
                flush=True,
            )
    summary = summarise(rows)
    print(json.dumps(summary, indent=2))
    out.mkdir(parents=True, exist_ok=True)
    (out / "operators.json").write_text(
        json.dumps({"hardware": hardware(), "summary": summary, "cases": rows}, indent=1)
    )
    draw(rows, out / "operators.png")
