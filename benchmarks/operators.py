"""Times every operator beside its peers and the memory floor: `python benchmarks/operators.py`.

Needs torch, openvino and matplotlib. Writes operators.json and operators.png.
"""

import argparse
import json
import math
from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import operator_contenders as contenders
import torch
from harness import TIE_SECONDS, best_in_bursts, hardware, verdict
from operator_cases import AXES, OPS, SIZES, Arrays, Case, all_cases
from operator_contenders import Call

Row = dict[str, Any]

MEGABYTE = 1 << 20
PEERS = ("onnxruntime", "OpenVINO", "PyTorch", "NumPy", "Python op")
FLOOR_TARGET = 1.25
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
    for call in [*shared.values()] * 3:
        call()  # a session's first runs grow its arena
    for threads in (1, 2) if with_peers else (1,):
        torch.set_num_threads(threads)
        peers = peer_calls(case, inputs, threads, ours[threads]()) if with_peers else {}
        times = best_in_bursts(shared | peers, seconds, pause=2e-3 if threads > 1 and case.size >= MEGABYTE else 0)
        row = {**asdict(case), "slice_bytes": case.slice_bytes, "threads": threads, "ours": times[f"ours/{threads}"]}
        row |= {"ours_on_1": times["ours/1"], "ours_on_2": times["ours/2"], "floor": times["floor"]}
        row |= {"overhead": times["overhead"], "peers": {}}
        for name in peers:
            peer = name.partition("/")[0]
            row["peers"][peer] = min(times[name], row["peers"].get(peer, math.inf))
        rows.append(row)
    return rows


def lead(row: Row) -> float:
    return float(min(row["peers"].values()) / row["ours"])


def over_floor(row: Row) -> float:
    """The floor has no session around it, so it is given the time of a run on 1 KB."""
    return float(row["ours"] / (row["floor"] + row["overhead"]))


def name_of(row: Row) -> str:
    size = f"{row['size'] // MEGABYTE} MB" if row["size"] >= MEGABYTE else f"{row['size'] >> 10} KB"
    return f"{row['op']} {row['axis']} {row['dtype']} {size} x{row['threads']}"


def summarise(rows: list[Row]) -> dict[str, Any]:
    large = [row for row in rows if row["size"] >= MEGABYTE]
    bound = [row for row in large if row["threads"] == 1 and (row["op"] == "OneHot" or row["slice_bytes"] >= 256)]
    tiny = [row for row in rows if row["size"] == SIZES[0] and "onnxruntime" in row["peers"]]

    rivalled = [row for row in rows if row["peers"]]
    large = [row for row in large if row["peers"]]

    def mean(ratios: Iterable[float]) -> float | None:
        return round(geometric_mean(listed), 2) if (listed := list(ratios)) else None

    def tally(tested: list[Row], misses: Any, ratio: Any) -> dict[str, Any]:
        return {"of": len(tested), "cases": {name_of(row): round(ratio(row), 2) for row in tested if misses(row)}}

    return {
        "lead over the best peer": mean(map(lead, rivalled)),
        "lead from 1 MB on": mean(map(lead, large)),
        "lead from 1 MB on, by operator": {op: mean(lead(row) for row in large if row["op"] == op) for op in OPS},
        "lead from 1 MB on, by peer": {
            peer: mean(row["peers"][peer] / row["ours"] for row in large if peer in row["peers"]) for peer in PEERS
        },
        "time over the floor": mean(map(over_floor, bound)),
        "behind the best peer": tally(
            large, lambda row: verdict(row["ours"], min(row["peers"].values())) == "behind", lead
        ),
        "over 1.25x the floor": tally(
            bound, lambda row: row["ours"] - TIE_SECONDS > FLOOR_TARGET * (row["floor"] + row["overhead"]), over_floor
        ),
        "tiny node behind the standard one": tally(
            tiny,
            lambda row: verdict(row["ours"], row["peers"]["onnxruntime"]) == "behind",
            lambda row: row["peers"]["onnxruntime"] / row["ours"],
        ),
        "two threads behind one": tally(
            [row for row in rows if row["threads"] == 1],
            lambda row: verdict(row["ours_on_2"], row["ours_on_1"]) == "behind",
            lambda row: row["ours_on_1"] / row["ours_on_2"],
        ),
    }


def draw(rows: list[Row], path: Path) -> None:
    import matplotlib

    matplotlib.use("Agg")
    from matplotlib import pyplot

    figure, panels = pyplot.subplots(2, 3, figsize=(11, 6), sharex=True, sharey=True, layout="constrained")
    for op, panel in zip(OPS, panels.flat, strict=True):
        for axis, colour in zip(AXES, ("#0072b2", "#e69f00", "#009e73"), strict=True):
            for threads, style in ((1, "o-"), (2, "s--")):
                chosen = [row for row in rows if (row["op"], row["axis"], row["threads"]) == (op, axis, threads)]
                sizes = sorted({row["size"] for row in chosen})
                leads = [geometric_mean(lead(row) for row in chosen if row["size"] == size) for size in sizes]
                label = f"{axis} axis, {threads} thread{'s' * (threads - 1)}"
                panel.loglog(sizes, leads, style, color=colour, markersize=4, label=label)
        panel.axhline(1, color="black", linewidth=0.8)
        panel.set(title=op)
        panel.set_xticks(SIZES, ["1 KB", "64 KB", "1 MB", "16 MB", "256 MB"])
        panel.set_yticks([0.1, 0.3, 1, 3, 10], ["0.1x", "0.3x", "1x", "3x", "10x"])
        panel.minorticks_off()
    figure.legend(*panels.flat[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.suptitle("Lead over the best of onnxruntime, OpenVINO, PyTorch and NumPy, by output size")
    figure.savefig(path, dpi=90)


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
        for row in measure(case, arguments.seconds, not arguments.no_peers):
            rows.append(row)
            against = f"{lead(row):6.2f}x {min(row['peers'], key=row['peers'].get)}" if row["peers"] else ""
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
