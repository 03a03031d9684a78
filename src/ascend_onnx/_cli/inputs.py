"""The options that several commands share, most of which give a model its inputs."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ascend_onnx._cli.terminal import notice
from ascend_onnx.graph.errors import InputError

if TYPE_CHECKING:
    from onnx import ModelProto

    from ascend_onnx.graph.verify.findings import Findings
    from ascend_onnx.graph.verify.verdict import Verification

Input = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="NAME=FILE", help="One input, from .npy, .npz, .pb or JSON. Repeatable."),
]
Inputs = Annotated[
    Path | None, typer.Option("--inputs", metavar="FILE", help="Inputs by name, from .npz or a JSON object.")
]
Dims = Annotated[
    list[str] | None,
    typer.Option("--dim", metavar="NAME=SIZE", help="A named dimension's size, for generated inputs. Repeatable."),
]
RequireLibrary = Annotated[
    bool, typer.Option("--require-library", help="Also rewrite where the result runs only with the kernel library.")
]
ReorderSums = Annotated[
    bool, typer.Option("--reorder-sums", help="Also rewrite where floats are then added in another order.")
]


def _single_files(model: "ModelProto", single_inputs: list[str] | None) -> dict[str, Path]:
    from ascend_onnx.graph.io import signature

    names = sorted((port.name for port in signature.ports(model)), key=len, reverse=True)
    singles = {}
    for argument in single_inputs or ():
        # Both a name and a path may hold an equals sign.
        name = next((each for each in names if argument.startswith(f"{each}=")), argument.partition("=")[0])
        if not (path := argument[len(name) + 1 :]):
            raise InputError(f"--input {argument!r} must be NAME=FILE. {signature.expectation(model)}")
        if name in singles:
            raise InputError(f"--input gives {name!r} twice")
        singles[name] = Path(os.path.expanduser(path))
    return singles


def feed_files(model: "ModelProto", single_inputs: list[str] | None, input_file: Path | None) -> list[Path]:
    return [*_single_files(model, single_inputs).values(), *filter(None, [input_file])]


def read_feeds(model: "ModelProto", single_inputs: list[str] | None, input_file: Path | None) -> dict[str, Any]:
    """An `--input` takes precedence over the same name in `--inputs`."""
    from ascend_onnx.graph.io import signature, tensor_files

    singles = {name: tensor_files.read_tensor(path, name) for name, path in _single_files(model, single_inputs).items()}
    feeds = {} if input_file is None else tensor_files.read_tensors(input_file)
    return signature.fit(model, feeds | singles, notice)


def parse_dims(dims: list[str] | None) -> dict[str, int]:
    sizes = {}
    for argument in dims or ():
        name, _, size = argument.rpartition("=")
        if not name or not size.strip().removeprefix("+").isdecimal():
            raise InputError(f"--dim {argument!r} must be NAME=SIZE, with a whole number from 0 up as the size")
        sizes[name] = int(size)
    return sizes


def with_advice(reason: Exception) -> str:
    """Why the original gave no answer, and what to do if real inputs may help."""
    from ascend_onnx.graph.verify.baseline import GeneratedInputsRejected, InputsNotGenerated

    may_help = isinstance(reason, GeneratedInputsRejected | InputsNotGenerated)
    return f"{str(reason).rstrip('. ')}. Give real inputs with --inputs FILE.npz." if may_help else str(reason)


def verdict_with_advice(findings: "Findings") -> "Verification":
    if findings.no_baseline is None or findings.differs:
        return findings.verification
    return replace(findings.verification, reason=with_advice(findings.no_baseline))


def show_inputs(generated: Mapping[str, list[int]]) -> None:
    if listed := ", ".join(f"{name} {shape}" for name, shape in generated.items()):
        notice(f"generated the inputs {listed}; choose others with --input, --inputs or --dim")
