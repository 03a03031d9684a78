"""Times every operator beside its peers and the memory floor: `python benchmarks/operators.py`.

Needs torch, openvino and matplotlib. Writes operators.json and operators.png.
"""

import argparse
import json
import math
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import operator_contenders as contenders
import torch
from harness import best_in_bursts, hardware
from operator_cases import SIZES, Arrays, Case, all_cases
from operator_contenders import Call
from operator_report import MEGABYTE, TARGETS, Row, best_peer, draw, lead, name_of, over_floor, summarise

RETRIES = 2
SLOW_ADD_AT_ELEMENTS = 1 << 22  # numpy.add.at would take seconds from here on


def peer_calls(case: Case, inputs: Arrays, threads: int, expected: Any) -> dict[str, Call]:
    """Every peer's ways that run and give the right answer."""
    makers: list[tuple[str, Any]] = []
    for model in contenders.standard_models(case, inputs):
        makers.append(("onnxruntime", partial(contenders.in_onnxruntime, model, inputs, threads)))
        makers.append(("OpenVINO", partial(contenders.in_openvino, model, inputs, threads)))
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


def measure(case: Case, seconds: float, with_peers: bool) -> list[Row]:
    inputs, rows = case.inputs(), []
    ours = {
        threads: contenders.in_onnxruntime(contenders.our_model(case, inputs), inputs, threads) for threads in (1, 2)
    }
    tiny = Case(case.op, case.axis, case.dtype, SIZES[0])
    empty_run = contenders.in_onnxruntime(contenders.our_model(tiny, tiny.inputs()), tiny.inputs(), 1)
    shared = {"ours/1": ours[1], "ours/2": ours[2], "floor": contenders.floor(case, inputs), "overhead": empty_run}
    if direct := contenders.as_array_call(case, inputs):
        if not np.array_equal(direct(), ours[1]()):
            raise SystemExit(f"{case}: the array call differs from the session")
        shared["direct"] = direct
    for call in [*shared.values()] * 3:
        call()  # a session's first runs grow its arena
    for threads in (1, 2) if with_peers else (1,):
        torch.set_num_threads(threads)
        peers = peer_calls(case, inputs, threads, ours[threads]()) if with_peers else {}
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


def measure_until_sure(case: Case, seconds: float, with_peers: bool) -> list[Row]:
    """Where a buffer happens to lie can cost a third, so a miss is timed again on new ones, for all contenders."""
    rows = measure(case, seconds, with_peers)
    for _ in range(RETRIES if case.size < SIZES[-1] else 0):
        if any(target.is_missed(row) for row in rows for target in TARGETS.values()):
            rows = list(map(best_of, rows, measure(case, seconds, with_peers)))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build"), help="folder for the JSON and the chart")
    parser.add_argument("--seconds", type=float, default=0.1, help="least time for each case and thread count")
    parser.add_argument("--match", nargs="*", default=[], help="only cases with all these words, such as OneHot last")
    parser.add_argument("--no-peers", action="store_true", help="time the kernels against the floor only")
    arguments = parser.parse_args()
    cases = [case for case in all_cases() if set(arguments.match) <= set(map(str, asdict(case).values()))]
    contenders.declare_python_ops(cases)
    rows = []
    for case in cases:
        for row in measure_until_sure(case, arguments.seconds, not arguments.no_peers):
            rows.append(row)
            against = f"{lead(row):6.2f}x {best_peer(row)}" if row["peers"] else ""
            threads = f"two threads {row['ours_on_1'] / row['ours_on_2']:.2f}x"
            print(
                f"{name_of(row):40}{row['ours'] * 1e6:10.1f} us {over_floor(row):6.2f} floors  {threads} {against}",
                flush=True,
            )
    summary = summarise(rows)
    print(json.dumps(summary, indent=2))
    if not arguments.no_peers:
        arguments.out.mkdir(parents=True, exist_ok=True)
        report = {"hardware": hardware(), "summary": summary, "cases": rows}
        (arguments.out / "operators.json").write_text(json.dumps(report, indent=1))
        draw(rows, arguments.out / "operators.png")


if __name__ == "__main__":
    main()
