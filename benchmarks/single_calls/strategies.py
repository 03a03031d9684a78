"""Shows which strategy the kernels take for the operator benchmark's cases, and what it gains over the next choice.

The gain is the time with the strategy avoided over the time with it, in one session. An operator's last resort has no
next choice, and so no row. A strategy stays only while it gains 10% on some processor.

No case takes OneHot's `hits_only` (array calls into fresh memory), GatherV2's `runs` (consecutive indices) or the
reductions' `shares` (narrow slices, several threads).
"""

from collections import defaultdict
from functools import partial
from statistics import geometric_mean

from common.runtimes import Call, in_onnxruntime
from common.timing import best_in_bursts

from ascend_onnx.ops.arrays.binding import last_strategy, prefer_strategy
from single_calls import contenders
from single_calls.cases import SIZES, Case


def avoiding(strategy: str | None, call: Call) -> str:
    """Runs the call, and returns the strategy that it took."""
    prefer_strategy(strategy, avoid=True)
    call()
    return last_strategy()


def report(cases: list[Case], seconds: float, threads: int) -> None:
    gains = defaultdict(list)
    # In the smallest cases the session's own time hides the kernel's, and the largest take long.
    for case in (each for each in cases if each.size in SIZES[1:-1]):
        inputs = case.inputs()
        call = in_onnxruntime(contenders.our_model(case, inputs), inputs, threads=threads)
        chosen = avoiding(None, call)
        if avoiding(chosen, call) == chosen:
            continue
        calls = {"with": partial(avoiding, None, call), "without": partial(avoiding, chosen, call)}
        times = best_in_bursts(calls, seconds)
        gains[case.op, chosen].append(times["without"] / times["with"])
    prefer_strategy(None)
    print("| Operator | Strategy | Cases | Gain | Least | Most |\n|---|---|--:|--:|--:|--:|")
    for (op, strategy), ratios in gains.items():
        figures = " | ".join(f"{summary(ratios):.2f}x" for summary in (geometric_mean, min, max))
        print(f"| {op} | `{strategy}` | {len(ratios)} | {figures} |")
