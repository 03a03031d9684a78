"""Two layers of granite-3.1-1b-a400m at their real widths, with random weights: times and memory.

"PyTorch" makes one product for each expert. As exported, it copies the experts for each token, as onnxruntime does.
"""

import logging
import re
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit

import numpy as np
import onnx
import torch
import transformers
from common.runtimes import Call, in_onnxruntime
from common.timing import best_in_bursts, hardware

import ascend_onnx
from ascend_onnx.graph.wording import duration
from whole_models.parts import Example, FirstOutput, export

_TOKENS, _VOCABULARY = (1, 16, 128), 1024
_MOST_COPIED_TOKENS = 16  # past this, two runs that copy the experts need over 20 GB


def _granite(width: int) -> transformers.GraniteMoeModel:
    sizes = {"hidden_size": width, "intermediate_size": width // 2, "num_hidden_layers": 2, "vocab_size": _VOCABULARY}
    heads = {"num_attention_heads": 16, "num_key_value_heads": 8}
    experts = {"num_local_experts": 32, "num_experts_per_tok": 8, "experts_implementation": "batched_mm"}
    return transformers.GraniteMoeModel(transformers.GraniteMoeConfig(**sizes, **heads, **experts, use_cache=False))


def one_token() -> Example:
    """In PyTorch it makes one product for each expert, which cannot be exported."""
    exported, eager = _granite(1024), _granite(1024)
    eager.load_state_dict(exported.state_dict())
    eager.set_experts_implementation("eager")
    ids = torch.randint(_VOCABULARY, (1, 1))
    return Example(FirstOutput(exported), {"x": ids}, {"x": {}}, in_pytorch=FirstOutput(eager).eval())


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) / 1024


def _memory_of_a_run(path: Path, ids: np.ndarray) -> float:
    """How far the process grows over what it holds once the weights are loaded. Linux only."""
    session = ascend_onnx.InferenceSession(path)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak of loading
    loaded = _megabytes("VmRSS")
    for _ in range(3):
        session.run(None, {"x": ids})
    return _megabytes("VmHWM") - loaded


def _second_run(call: Call) -> str:
    call()
    return duration(timeit(call, number=1))


def _print_memory(models: dict[str, onnx.ModelProto], ids: np.ndarray) -> None:
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for name, model in models.items():
            onnx.save(model, path := Path(folder, "model.onnx"))
            print(f"{name}: {fresh.submit(_memory_of_a_run, path, ids).result():,.0f} MB above the weights")


def report(seconds: float, *, is_small: bool) -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    granite, ids = _granite(128 if is_small else 1024).eval(), torch.randint(_VOCABULARY, (1, max(_TOKENS)))
    network = FirstOutput(granite).eval()
    original = export(Example(network, {"x": ids[:, :16]}, {"x": {1: "tokens"}}))
    models = {"Ours": ascend_onnx.convert(original).model}
    models["Ours, reordered"] = ascend_onnx.convert(original, reorder_sums=True).model

    def in_pytorch(implementation: str, tokens: torch.Tensor) -> torch.Tensor:
        granite.set_experts_implementation(implementation)
        return network(tokens)

    titles = ("onnxruntime", *models, "PyTorch", "PyTorch, as exported")
    print(f"{hardware()}\n\n| Tokens | Threads | {' | '.join(titles)} |\n|{'--:|' * 7}")
    for count, threads in product(_TOKENS[: 2 if is_small else None], (1, 2)):
        torch.set_num_threads(threads)
        feeds = {"x": ids[:, :count].numpy()}
        expected = in_onnxruntime(original, feeds, threads)()
        stock = exported = ""
        if count <= _MOST_COPIED_TOKENS:  # these two take gigabytes and seconds, so each runs alone
            stock = _second_run(in_onnxruntime(original, feeds, threads))
            exported = _second_run(partial(in_pytorch, "batched_mm", ids[:, :count]))
        calls = {name: in_onnxruntime(model, feeds, threads) for name, model in models.items()}
        if calls["Ours"]().tobytes() != expected.tobytes():
            raise SystemExit(f"the bits differ at {count} tokens on {threads} threads")
        calls["PyTorch"] = partial(in_pytorch, "eager", ids[:, :count])  # one product for each expert
        times = map(duration, best_in_bursts(calls, seconds, pause=0.02 * (threads > 1)).values())
        print(f"| {count} | {threads} | {' | '.join((stock, *times, exported))} |", flush=True)
    print()
    _print_memory(models, ids.numpy())
