"""Times the operators for boxes, masks, repeats and sorted prefixes against the same calls in eager PyTorch.

Ours run in a session. Both sides return a new tensor, or in the rows marked so, write into their input. The size is
that of the data, or for a repeat that of the result. The last table holds ArgTopK against onnxruntime's TopK.

At 1 MB we leave the second thread asleep. At 64 MB PyTorch takes fresh pages for each result, where onnxruntime reuses
its own.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import torch
from common.timing import best_in_bursts, verdict
from onnx import helper

import ascend_onnx
from ascend_onnx.ops.arrays.binding import prefer_strategy
from single_calls.strategies import avoiding


@dataclass(frozen=True)
class Case:
    name: str
    op: str
    inputs: list[np.ndarray]
    in_torch: Callable[..., torch.Tensor]
    attributes: dict[str, int] = field(default_factory=dict)
    in_place: bool = False


def _written(data: torch.Tensor, where: Any, value: torch.Tensor) -> torch.Tensor:
    data[where] = value
    return data


def boxes(rng: np.random.Generator, megabytes: int) -> Iterator[Case]:
    data = rng.random((megabytes, 16, 128, 128), np.float32)
    for name, step, is_fill in (("box", 1, False), ("box of one value", 1, True), ("box with steps", 2, False)):
        box = np.s_[:, :, 8:104:step, 8:104:step]
        bounds = np.array([[0, 0, 8, 8], [megabytes, 16, 104, 104], [1, 1, step, step]])
        inputs = [data, *bounds, np.array(0.5, np.float32) if is_fill else -data[box]]
        yield Case(name, "StridedSliceAssign", inputs, lambda x, *rest, box=box: _written(x.clone(), box, rest[-1]))
        into_input = lambda x, *rest, box=box: _written(x, box, rest[-1])  # noqa: E731
        yield Case(f"{name}, in place", "StridedSliceAssign", inputs, into_input, in_place=True)


def masks(rng: np.random.Generator, megabytes: int) -> Iterator[Case]:
    data, other = rng.random((2, megabytes * 1024, 256), np.float32)
    whole, rows, zero = rng.random(data.shape) < 0.3, rng.random(len(data)) < 0.3, np.zeros((), np.float32)
    yield Case("select", "MaskedSelect", [data, whole], torch.masked_select)
    yield Case("select rows", "MaskedSelect", [data, rows], lambda x, mask: x[mask])
    yield Case("fill", "MaskedFill", [data, whole, zero], torch.masked_fill)
    yield Case("fill rows", "MaskedFill", [data, rows, zero], lambda x, mask, c: x.masked_fill(mask[:, None], c))
    yield Case("scatter", "MaskedScatter", [data, whole, other], torch.masked_scatter)
    yield Case("scatter rows", "MaskedScatter", [data, rows, other], lambda x, m, y: x.masked_scatter(m[:, None], y))
    yield Case("copy", "MaskedScatter", [data, whole, other], lambda x, mask, y: y.where(mask, x), {"mode": 2})


def repeats(rng: np.random.Generator, megabytes: int) -> Iterator[Case]:
    data = rng.random((megabytes * 512, 256), np.float32)
    for axis, slices in enumerate(("rows", "elements")):
        twice = lambda x, _, axis=axis: x.repeat_interleave(2, axis)  # noqa: E731
        yield Case(f"{slices} twice", "RepeatInterleave", [data, np.array(2)], twice, {"axis": axis})
        inputs, counted = [data, rng.integers(0, 5, data.shape[axis])], partial(torch.repeat_interleave, dim=axis)
        yield Case(f"{slices} by counts", "RepeatInterleave", inputs, counted, {"axis": axis})


def nearest(rng: np.random.Generator, megabytes: int) -> Iterator[Case]:
    for k, length in ((3, 512), (20, 1024), (128, 16384)):
        inputs = [rng.random((megabytes * 2**18 // length, length), np.float32), np.array([k])]
        yield Case(f"{k} of {length:,}", "ArgTopK", inputs, lambda x, k: x.topk(k.item()).indices)


def in_a_session(case: Case, threads: int, standard: bool = False) -> Callable[[], Any]:
    feeds = {f"x{at}": each.copy() for at, each in enumerate(case.inputs)}
    ports = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for n, x in feeds.items()
    ]
    ours = helper.make_node(case.op, feeds, ["y"], domain="ascend", **case.attributes)
    node = helper.make_node("TopK", feeds, ["values", "y"]) if standard else ours
    graph = helper.make_graph([node], "g", ports, [onnx.ValueInfoProto(name="y")])
    imports = [helper.make_opsetid("", 18), helper.make_opsetid("ascend", 1)]
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ascend_onnx.InferenceSession(helper.make_model(graph, opset_imports=imports, ir_version=10), options)
    if not case.in_place:
        return lambda: session.run(None, feeds)[0]
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(feeds["x0"]))
    return lambda: session.run_with_iobinding(binding) or feeds["x0"]


def lead(ours: Callable[[], Any], rival: Callable[[], Any], seconds: float, threads: int = 1) -> str:
    pause = 0.08 * (threads > 1)  # each side's idle threads spin for a while
    times = best_in_bursts({"ours": ours, "rival": rival}, seconds, pause)
    return f"{times['rival'] / times['ours']:.2f}x {verdict(times['ours'], times['rival'])}"


def over_pytorch(case: Case, threads: int, seconds: float) -> str:
    torch.set_num_threads(threads)
    ours, theirs = in_a_session(case, threads), partial(case.in_torch, *map(torch.tensor, case.inputs))
    if case.op == "ArgTopK":  # PyTorch orders ties as it likes
        np.testing.assert_array_equal(*(np.take_along_axis(case.inputs[0], np.asarray(f()), 1) for f in (ours, theirs)))
    else:
        np.testing.assert_array_equal(ours(), theirs())
    return lead(ours, theirs, seconds, threads)


def strategy_gain(case: Case, seconds: float) -> str:
    call = in_a_session(case, 1)
    chosen = avoiding(None, call)
    has_a_choice = avoiding(chosen, call) != chosen
    gain = lead(partial(avoiding, None, call), partial(avoiding, chosen, call), seconds) if has_a_choice else ""
    prefer_strategy(None)
    return f"`{chosen}` {gain}".strip()


def report(megabytes: tuple[int, ...], seconds: float) -> None:
    rng, middle = np.random.default_rng(0), len(megabytes) // 2
    columns = [f"{size} MB, {threads} thread(s)" for size, threads in product(megabytes, (1, 2))]
    print(f"| Operator | Call | {' | '.join(columns)} | Strategy at {megabytes[middle]} MB |")
    print(f"|---|---|{'--:|' * len(columns)}---|")
    for family in (boxes, masks, repeats, nearest):
        for sized in zip(*(family(rng, size) for size in megabytes), strict=True):
            cells = [over_pytorch(case, threads, seconds) for case, threads in product(sized, (1, 2))]
            print(
                "|",
                " | ".join([sized[0].op, sized[0].name, *cells, strategy_gain(sized[middle], seconds)]),
                "|",
                flush=True,
            )
    print(f"\n| ArgTopK at {megabytes[middle]} MB | Over onnxruntime's TopK |\n|---|--:|")
    for case in nearest(rng, megabytes[middle]):
        print(f"| {case.name} | {lead(in_a_session(case, 1), in_a_session(case, 1, standard=True), seconds)} |")
