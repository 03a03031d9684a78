"""Shows what bounds the operators that stay above the floor, by taking one cost away at a time.

Each figure is a time over the case's floor, on one thread:

- as it is: the case of operators.py.
- in order: the same bytes with indices that count upwards, so no read is scattered. OneHot gets one class throughout,
  so nearly all its cache lines are zeros.
- control: the same reads of slices, and no output to write. For OneHot, a memset with a byte other than 0.
"""

import ctypes
from dataclasses import replace

import numpy as np
import operator_contenders as contenders
from harness import best_in_bursts, hardware
from operator_cases import SIZES, Arrays, Case
from operator_contenders import Call
from operator_report import size_name

CASES = (
    Case("OneHot", "first", "uint8", SIZES[-1]),
    Case("OneHot", "middle", "int16", SIZES[-1]),
    *(Case(op, axis, "float32", SIZES[-1]) for op in ("GatherV2", "IndexCopy") for axis in ("first", "middle")),
    *(
        Case(op, axis, "float32", size)
        for op in ("IndexReduce", "GatherReduce")
        for size in SIZES[-3:]
        for axis in ("first", "middle")
    ),
)


def ours(case: Case, inputs: Arrays) -> Call:
    return contenders.in_onnxruntime(contenders.our_model(case, inputs), inputs, threads=1)


def in_order(case: Case, inputs: Arrays) -> Arrays:
    count, length = inputs["index"].size, case.shape[case.dim]
    # With one pair swapped, or a gather would be a block copy.
    upwards = (np.arange(count) * length // count)[[1, 0, *range(2, count)]]
    ordered = np.zeros_like(inputs["index"]) if case.op == "OneHot" else upwards
    return inputs | {name: ordered for name in ("index", "picks") if name in inputs}


def sum_of(case: Case, source: np.ndarray, picks: np.ndarray) -> Call:
    """Adds the picked slices into one, which stays in the cache."""
    total = np.zeros_like(source.take([0], case.dim))
    inputs = {"data": total, "index": np.zeros_like(picks), "source": source, "picks": picks}
    inputs["weight"] = np.ones((), case.dtype)
    model = contenders.our_model(replace(case, op="GatherReduce"), inputs)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return contenders.in_onnxruntime(model, inputs, threads=1)


def control(case: Case, inputs: Arrays) -> Call:
    if case.op == "OneHot":
        target = np.ones(case.floor_bytes(inputs), np.uint8)
        return lambda: ctypes.memset(target.ctypes.data, 1, target.size)
    if case.op == "GatherV2":
        return sum_of(case, inputs["data"], inputs["index"])
    by_target = np.argsort(inputs["index"], kind="stable")
    read_data = sum_of(case, inputs["data"], np.arange(case.shape[case.dim]))
    read_source = sum_of(case, inputs["source"], inputs["picks"][by_target] if "picks" in inputs else by_target)
    return lambda: (read_data(), read_source())


def main() -> None:
    print(f"{hardware()}\n\n| Case | As it is | In order | Control |\n|---|--:|--:|--:|")
    for case in CASES:
        inputs = case.inputs()
        calls = {"as it is": ours(case, inputs), "in order": ours(case, in_order(case, inputs))}
        calls |= {"control": control(case, inputs), "floor": contenders.floor(case, inputs)}
        for call in [*calls.values()] * 2:
            call()  # a session's first runs grow its arena
        times = best_in_bursts(calls, seconds=1.0)
        floor = times.pop("floor")
        ratios = " | ".join(f"{time / floor:.2f}" for time in times.values())
        print(f"| {case.op}, {case.axis} axis, {size_name(case.size)} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
