"""Exports, converts and times whole models beside their other runtimes: `python3 tasks.py benchmark`.

It downloads the pretrained ones from the Hugging Face Hub, and writes models.json and models.png.
"""

import argparse
import copy
import json
import logging
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from common.runtimes import Call, in_onnxruntime, in_openvino
from common.timing import best_in_bursts, hardware
from whole_models import MODELS, chains, experts
from whole_models.parts import Example, export
from whole_models.report import CONTENDERS, OURS, STOCK, Row, draw, family_table, model_table

import ascend_onnx
from ascend_onnx.converters.keep import narrowed
from ascend_onnx.graph.errors import brief
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime.session import Feeds, open_session, outputs_of
from ascend_onnx.graph.verify.verdict import Verification, judge

PACKAGES = ("ascend-onnx", "onnxruntime", "onnxslim", "openvino", "torch", "transformers")


def in_pytorch(example: Example, *, compiled: bool) -> Call:
    torch.compiler.reset()  # compiled code is for one number of threads
    network = example.in_pytorch or example.network
    network = torch.compile(network, dynamic=False) if compiled else network

    def first_output() -> Any:
        outputs = network(*example.inputs.values())
        return outputs[0] if isinstance(outputs, tuple) else outputs

    return first_output


def slimmed(model: onnx.ModelProto) -> onnx.ModelProto:
    import onnxslim  # slow to import

    return onnxslim.slim(copy.deepcopy(model))


def reading(token: int | None, make: Callable[[], Call]) -> Call:
    """For a contender that returns every position."""
    call = make()
    return call if token is None else lambda: call()[:, token]


def checked(make: Callable[[], Call], expected: np.ndarray) -> Call:
    call = make()
    for _ in range(2):  # also warms it up
        is_close = np.isclose(np.asarray(call()), expected, rtol=0, atol=1e-3 * np.abs(expected).max())
    if is_close.mean() < 0.97:  # near ties among neighbours may fall either way
        raise ValueError("its result differs from stock onnxruntime's")
    return call


def compared(original: StoredModel, converted: onnx.ModelProto, feeds: Feeds, *, reordered: bool) -> Verification:
    """The bits of the two, with onnxruntime's optimisations off."""
    expected = outputs_of(open_session(original, kernels=False, optimize=False), feeds)
    actual = outputs_of(open_session(StoredModel(converted), kernels=True, optimize=False), feeds)
    return judge(expected, actual, reordered=reordered, optimised=False)


def measure(name: str, contenders: list[str], seconds: float) -> list[Row]:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model = MODELS[name]
    example = model.build()
    example.network.eval()
    original, feeds = export(example), {key: each.numpy() for key, each in example.inputs.items()}
    keep = [] if example.token is None else [f"{original.graph.output[0].name}[:, {example.token}]"]
    conversion = ascend_onnx.convert(original, reorder_sums=model.reorder_sums, keep=keep)
    verdict = compared(narrowed(StoredModel(original), keep), conversion.model, feeds, reordered=model.reorder_sums)
    if not verdict.agrees:
        raise SystemExit(f"{name} is {verdict.status}: {verdict.reason}")
    slim, rows = cache(partial(slimmed, original)), []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        makers = {
            "onnxslim": lambda threads=threads: in_onnxruntime(slim(), feeds, threads),
            "OpenVINO": partial(in_openvino, original, feeds, threads),
        }
        if model.has_pytorch_form:
            makers["PyTorch"] = partial(in_pytorch, example, compiled=False)
            makers["torch.compile"] = partial(in_pytorch, example, compiled=True)
        calls = {STOCK: reading(example.token, partial(in_onnxruntime, original, feeds, threads))}
        expected = calls[STOCK]()
        calls[OURS] = checked(partial(in_onnxruntime, conversion.model, feeds, threads), expected)
        failures = {}
        for peer in (each for each in contenders if each in makers):
            try:
                calls[peer] = checked(partial(reading, example.token, makers[peer]), expected)
            except Exception as error:  # a peer that cannot run the model is a result too
                failures[peer] = brief(error, 200)
        times = best_in_bursts(calls, seconds, pause=0.02 * (threads > 1), skip_slow=False)
        about = {"model": name, "family": model.family, "pretrained": model.is_pretrained}
        about |= {"rewrites": len(conversion.rewrites), "result": verdict.status}
        shapes = {key: list(each.shape) for key, each in feeds.items()}
        rows.append({**about, "inputs": shapes, "threads": threads, "seconds": times, "failures": failures})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build"), help="folder for the JSON and the chart")
    parser.add_argument("--seconds", type=float, default=5, help="least time for each model and thread count")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS), metavar="MODEL")
    parser.add_argument("--without", nargs="+", choices=CONTENDERS[2:], default=[], help="peers to leave out")
    parser.add_argument("--converting", action="store_true", help="time the converter itself, on long chains of nodes")
    parser.add_argument("--experts", action="store_true", help="time a mixture of experts, and measure its memory")
    parser.add_argument(
        "--quick", action="store_true", help="two small models or short chains, only to see that it runs"
    )
    arguments = parser.parse_args()
    if arguments.converting:
        return chains.report(100 if arguments.quick else 10_000)
    if arguments.experts:
        return experts.report(0 if arguments.quick else arguments.seconds, is_small=arguments.quick)
    if arguments.quick:
        arguments.only, arguments.seconds, arguments.without = (
            ["Published MiniLM, first token", "Two towers"],
            0,
            ["torch.compile"],
        )
    contenders = [each for each in CONTENDERS if each not in arguments.without]
    arguments.out.mkdir(parents=True, exist_ok=True)
    rows: list[Row] = []
    report = {"hardware": hardware(), "versions": {each: version(each) for each in PACKAGES}, "rows": rows}
    for number, name in enumerate(arguments.only, 1):
        print(f"[{number}/{len(arguments.only)}] {name}", flush=True)
        # No model finds the threads and the heap that an earlier one left.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            rows += process.submit(measure, name, contenders, arguments.seconds).result()
        (arguments.out / "models.json").write_text(json.dumps(report, indent=1))
    draw(rows, arguments.out / "models.png")
    print(report["hardware"], model_table(rows), family_table(rows), sep="\n\n")


if __name__ == "__main__":
    main()
