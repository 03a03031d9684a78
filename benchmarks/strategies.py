"""Shows which strategy the kernels take for the operator benchmark's cases, and what it gains over the next choice.

The gain is the time with the strategy avoided over the time with it, in one session. An operator's last resort has no
next choice, and so no row.
"""

import argparse
from collections import defaultdict
from functools import partial
from statistics import geometric_mean

import operator_contenders as contenders
from harness import best_in_bursts, hardware
from operator_cases import SIZES, all_cases
from operator_contenders import Call

from ascend_onnx.ops.arrays.binding import last_strategy, prefer_strategy


def avoiding(strategy: str | None, call: Call) -> str:
    """Runs the call, and returns the strategy that it took."""
    prefer_strategy(strategy, avoid=True)
    call()
    return last_strategy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.2, help="time spent on each case")
    options = parser.parse_args()
    gains = defaultdict(list)
    # In the smallest cases the session's own time hides the kernel's, and the largest take long.
    for case in (each for each in all_cases() if each.size in SIZES[1:-1]):
        inputs = case.inputs()
        call = contenders.in_onnxruntime(contenders.our_model(case, inputs), inputs, threads=options.threads)
        chosen = avoiding(None, call)
        if avoiding(chosen, call) == chosen:
            continue
        calls = {"with": partial(avoiding, None, call), "without": partial(avoiding, chosen, call)}
        times = best_in_bursts(calls, options.seconds)
        gains[case.op, chosen].append(times["without"] / times["with"])

    print(f"{hardware()}\n\n| Operator | Strategy | Cases | Gain | Least | Most |\n|---|---|--:|--:|--:|--:|")
    for (op, strategy), ratios in gains.items():
        figures = " | ".join(f"{summary(ratios):.2f}x" for summary in (geometric_mean, min, max))
        print(f"| {op} | `{strategy}` | {len(ratios)} | {figures} |")


if __name__ == "__main__":
    main()
