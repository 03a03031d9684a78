"""The zoo command's options, its progress and its summary."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from ascend_onnx._cli.inputs import ReorderSums, RequireLibrary, parse_dims
from ascend_onnx._cli.terminal import FAILED, notice, say
from ascend_onnx.graph.wording import counted, duration
from ascend_onnx.models.zoo.results import SHARED_TIMING, ModelResult, ZooReport
from ascend_onnx.models.zoo.settings import MEMORY_LIMIT, TIME_LIMIT, TIMING_SECONDS, UNPACK_LIMIT

_INTERRUPTED = 130
_STYLES = {"passed": "green", "unchanged": "", "mismatch": "red", "failed": "red", "baseline-failed": "yellow"}


def _show_model(model: ModelResult, done: int, total: int) -> None:
    remarks = []
    if model.timing is not None and model.timing.converted is not None:
        times = f"{duration(model.timing.original)} -> {duration(model.timing.converted)}"
        remarks.append(f"{times}, {model.gain}{'*' if model.timing.shared else ''}")
    if model.largest_error is not None:
        remarks.append(f"sums reordered, largest error {model.largest_error:.2g}")
    if model.resumed:
        remarks.append("resumed")
    line = f"[{done:>{len(str(total))}}/{total}] {model.status:<15} {model.name}"
    say(f"{line}  ({'; '.join(remarks)})" if remarks else line, "yellow" if model.is_slower else _STYLES[model.status])


def _show_summary(result: ZooReport, folder: Path, sizes: dict[str, int]) -> None:
    say()
    for model in (each for each in result.models if each.reason):
        say(f"{model.status}: {model.name}: {model.reason}", _STYLES[model.status])
    for model in (each for each in result.models if each.is_slower):
        say(f"slower: {model.name}: {model.gain}", "yellow")
    counts = ", ".join(f"{count} {status}" for status, count in result.counts.items() if count)
    say(f"{counted(len(result.models), 'model')}: {counts}", "bold")
    if any(model.timing and model.timing.shared for model in result.models):
        say(f"* {SHARED_TIMING}; for undisturbed times, run on one machine with --jobs 1 --no-resume", "yellow")
    for name in sizes:
        if not any(name in model.dims for model in result.models):
            notice(f"--dim {name} had no effect: no model that loaded has a dimension of that name")
    say(f"Wrote index.html, report.json, junit.xml and results/ to {folder}")


def command(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="A model, a folder, a .tar.gz, hf://ORG/REPO/PATH.onnx, a TOML manifest, or builtin:public.",
        ),
    ],
    report: Annotated[Path, typer.Option(metavar="DIR", help="Where the reports go. A rerun resumes from there.")],
    jobs: Annotated[
        int, typer.Option("--jobs", "-j", min=1, metavar="N", help="Models at once, here or on each Dask worker.")
    ] = 1,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    dims: Annotated[
        list[str] | None,
        typer.Option("--dim", metavar="NAME=SIZE", help="A dimension's size, in the models that have it. Repeatable."),
    ] = None,
    require_library: RequireLibrary = False,
    reorder_sums: ReorderSums = False,
    time_limit: Annotated[float, typer.Option(metavar="SECONDS", help="For each model.")] = TIME_LIMIT,
    memory_limit: Annotated[str, typer.Option(metavar="SIZE", help="Resident memory for each model.")] = MEMORY_LIMIT,
    unpack_limit: Annotated[str, typer.Option(metavar="SIZE", help="The most an archive may hold.")] = UNPACK_LIMIT,
    timing_seconds: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long to time each model.")
    ] = TIMING_SECONDS,
    no_resume: Annotated[bool, typer.Option("--no-resume", help="Check every model again.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail also if a model is baseline-failed.")] = False,
) -> None:
    """Convert many models, check that they give the same answers, time them and write reports."""
    from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    from ascend_onnx.models.zoo.validate import validate_zoo

    sizes = parse_dims(dims)
    columns = (SpinnerColumn(), TextColumn("Checking models"), MofNCompleteColumn(), TimeElapsedColumn())
    display = Progress(*columns, transient=True, refresh_per_second=2)
    task, on_terminal = display.add_task("", total=None), sys.stdout.isatty()

    def advance(model: ModelResult, done: int, total: int) -> None:
        display.update(task, completed=done, total=total)
        if on_terminal:
            display.stop()  # or it would draw over the line
        _show_model(model, done, total)
        if on_terminal:
            display.start()

    try:
        with display if on_terminal else nullcontext():
            result = validate_zoo(
                sources,
                report,
                jobs=jobs,
                scheduler=scheduler,
                dims=sizes,
                require_library=require_library,
                reorder_sums=reorder_sums,
                time_limit=time_limit,
                memory_limit=memory_limit,
                unpack_limit=unpack_limit,
                timing_seconds=timing_seconds,
                resume=not no_resume,
                progress=advance,
                strict=strict,
            )
    except KeyboardInterrupt:
        notice(f"interrupted; finished models are saved in {report}, and the same command resumes")
        raise typer.Exit(_INTERRUPTED) from None
    _show_summary(result, report, sizes)
    if not result.ok:
        raise typer.Exit(FAILED)
