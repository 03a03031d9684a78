"""The convert command's options."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ascend_onnx._cli.inputs import Dims, Input, Inputs, ReorderSums, RequireLibrary, feed_files, parse_dims, read_feeds
from ascend_onnx._cli.terminal import FAILED, showing_steps
from ascend_onnx.graph.errors import InputError


def command(
    model: Annotated[str, typer.Argument(metavar="IN", help="The exported model: a file or hf://ORG/REPO/PATH.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT", help="Where to write the result. May be IN.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Write nothing; show what converting gains, and what takes the time.")
    ] = False,
    no_verify: Annotated[bool, typer.Option("--no-verify", help="Neither verify nor time.")] = False,
    no_timing: Annotated[bool, typer.Option("--no-timing", help="Verify, but neither time nor profile.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole report as JSON.")] = False,
    ops: Annotated[
        list[str] | None,
        typer.Option("--ops", "--op", metavar="OP", help="Produce only these operators. Repeat, or use commas."),
    ] = None,
    exclude_nodes: Annotated[
        list[str] | None,
        typer.Option("--exclude-nodes", "--exclude-node", metavar="NAME", help="Leave this node alone. Repeatable."),
    ] = None,
    require_library: RequireLibrary = False,
    reorder_sums: ReorderSums = False,
    threads: Annotated[int, typer.Option(min=1, max=1024, metavar="N", help="Threads for the timing.")] = 1,
    single_inputs: Input = None,
    input_file: Inputs = None,
    dims: Dims = None,
) -> None:
    """Rewrite a model, verify the result and time both. Nothing is written if the results differ."""
    from ascend_onnx._cli import conversion_report, conversion_screen
    from ascend_onnx.converters.convert import convert, stored_result
    from ascend_onnx.converters.profile import trial_of
    from ascend_onnx.graph.io import light_models, signature

    if output is None and not dry_run:
        raise InputError("say where to write the result with -o OUT, or pass --dry-run")
    original = light_models.load_lightly(model)
    spared = feed_files(original.proto, single_inputs, input_file)
    if output is not None and not dry_run:
        original.check_target(output, spared)
    given, sizes = read_feeds(original.proto, single_inputs, input_file), parse_dims(dims)
    signature.check_dimensions(original.proto, sizes)
    wanted = [name.strip() for each in ops for name in each.split(",")] if ops else None
    excluded, timed = exclude_nodes or (), not no_timing
    converter = partial(convert, original, ops=wanted, exclude_nodes=excluded, require_library=require_library)

    with showing_steps() as progress:
        progress("converting")
        result = converter(reorder_sums=reorder_sums)
        report = conversion_report.describe(model, original, result)
        if not no_verify:
            trial = trial_of(
                original, result, converter, given, sizes, threads, timed=timed, profiled=dry_run and timed
            )
            conversion_report.add_findings(report, trial, trial.run(progress), result)
        differs = report.verification.status == "different"
        if output is not None and not dry_run and not differs:
            progress("writing")
            report.files = [str(each) for each in stored_result(result).save(output, spared)]
            report.output = str(output)
    if as_json:
        print(json.dumps(conversion_report.as_json(report), indent=2))
    else:
        conversion_screen.show(report)
    if differs:
        raise typer.Exit(FAILED)
