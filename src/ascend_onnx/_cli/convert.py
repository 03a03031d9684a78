"""The convert command's options."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ascend_onnx._cli.inputs import Dims, Input, Inputs, ReorderSums, RequireLibrary, feed_files, parse_dims, read_feeds
from ascend_onnx._cli.terminal import FAILED, showing_steps
from ascend_onnx.graph.errors import InputError

if TYPE_CHECKING:
    from ascend_onnx.graph.io.files import StoredModel
    from ascend_onnx.graph.verify.findings import Findings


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
    keep: Annotated[
        list[str] | None,
        typer.Option(
            "--keep", metavar="INDEX", help="Compute only this part of an output: 'logits[:, -1]'. Repeatable."
        ),
    ] = None,
    standard_only: Annotated[
        bool, typer.Option("--standard-only", help="Write standard nodes only, for any runtime and no library.")
    ] = False,
    threads: Annotated[int, typer.Option(min=1, max=1024, metavar="N", help="Threads for the timing.")] = 1,
    single_inputs: Input = None,
    input_file: Inputs = None,
    dims: Dims = None,
) -> None:
    """Rewrite a model, verify the result and time both. Nothing is written if the results differ."""
    from ascend_onnx._cli import conversion_report, conversion_screen
    from ascend_onnx.converters.convert import stored_result
    from ascend_onnx.converters.examination import Examination, Request
    from ascend_onnx.converters.profile import timing_seconds_for
    from ascend_onnx.graph.io import lazy_weights, signature

    if output is None and not dry_run:
        raise InputError("say where to write the result with -o OUT, or pass --dry-run")
    original = lazy_weights.load_lazily(model)
    spared = feed_files(original.proto, single_inputs, input_file)
    if output is not None and not dry_run:
        original.check_target(output, spared)
    given, sizes = read_feeds(original.proto, single_inputs, input_file), parse_dims(dims)
    signature.check_dimensions(original.proto, sizes)
    wanted = [name.strip() for each in ops for name in each.split(",")] if ops else None
    request = Request(original, wanted, exclude_nodes or (), require_library, reorder_sums, keep or (), standard_only)
    target = None if dry_run else output

    with showing_steps() as progress:
        progress("converting")
        result = request.convert()
        report, refusal = conversion_report.describe(model, original, result), None
        if not no_verify:
            is_timed = not no_timing and (result.changed or dry_run)
            examination = Examination(request, [given], sizes, progress=lambda _, step: progress(str(step)))
            findings = examination.findings(
                result,
                timing_seconds=timing_seconds_for(result) if is_timed else None,
                threads=threads,
                profiled=dry_run and is_timed,
            )
            conversion_report.add_findings(report, findings, original, result, threads)
            refusal = _reason_not_to_write(findings, original, target) if result.changed else None
        if refusal is not None:
            report.notes.append(refusal)
        fails = refusal is not None or report.verification.status == "different"
        if target is not None and not fails:
            progress("writing")
            report.files = [str(each) for each in stored_result(result).save(target, spared)]
            report.output = str(target)
    if as_json:
        print(json.dumps(conversion_report.as_json(report), indent=2))
    else:
        conversion_screen.show(report)
    if fails:
        raise typer.Exit(FAILED)


def _reason_not_to_write(findings: "Findings", original: "StoredModel", target: Path | None) -> str | None:
    """Of a result that could not be verified."""
    from ascend_onnx.graph.io import atomic

    if findings.verification.status != "not-verified":
        return None
    if not findings.loads:
        return "a result that has not been seen to load is written only with --no-verify"
    if target is not None and original.file is not None and atomic.is_among(target, [original.file]):
        return "a result that is not verified replaces its original only with --no-verify; or name another file with -o"
    return None
