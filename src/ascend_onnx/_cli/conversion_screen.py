"""Shows the convert command's report on the terminal."""

import re
from collections import defaultdict

from ascend_onnx._cli.conversion_report import Report, Times
from ascend_onnx._cli.terminal import say
from ascend_onnx.converters.convert import Rewrite
from ascend_onnx.graph.verify.verdict import Verification, caveats
from ascend_onnx.graph.wording import counted, duration, some_of

_NAMED_NODE = re.compile(r"(\b[Tt]he [A-Z]\w+) '[^']*'")


def _list_by_op(rewrites: list[Rewrite]) -> None:
    by_op = defaultdict(list)
    for each in rewrites:
        by_op[each.op].append(each)
    for op, own in by_op.items():
        say(f"  {len(own):>4} x {op}, at {some_of([each.node for each in own])}")
        regions = defaultdict(list)
        for each in (each for each in own if each.holds):
            regions[each.holds].append(each.node)
        for holds, names in regions.items():
            say(f"         {some_of(names)}: {holds}", "dim")


def _show_rewrites(report: Report) -> None:
    if not report.rewrites:
        say(
            "Nothing to rewrite"
            + ("; completed the model's ascend nodes" if report.changed and not report.kept else ""),
            "bold",
        )
        return
    sizes = f"{counted(report.nodes_before, 'node')} became {report.nodes_after:,}"
    say(f"Rewrote {counted(len(report.rewrites), 'subgraph')}; {sizes}", "bold")
    _list_by_op(report.rewrites)


def _show_reordering(report: Report) -> None:
    if report.reordered:
        say(f"Sums are reordered in {len(report.reordered):,} of these, which changes the last bits", "yellow")
    if report.reorderable:
        say(f"--reorder-sums would add {counted(len(report.reorderable), 'rewrite')}, and change the last bits", "bold")
        _list_by_op(report.reorderable)


def _show_skipped(report: Report) -> None:
    groups = defaultdict(list)
    for each in report.skipped:
        # Each layer of a model gives the same reason, but for the name of a neighbour.
        groups[each.op_type, _NAMED_NODE.sub(r"\1", each.reason)].append(each)
    if groups:
        say(f"Left alone {counted(len(report.skipped), 'indexing node')} (--json lists all)", "bold")
    for (op_type, shared), own in sorted(groups.items(), key=lambda group: -len(group[1])):
        names, reason = [each.node for each in own], own[0].reason if len(own) == 1 else shared
        share = sum(report.profile.nodes.get(name, 0) for name in names) if report.profile else None
        say(f"  {len(names):>4} x {op_type}: {reason}" + ("" if share is None else f" ({share:.0%} of the run time)"))
        say(f"         {some_of(names)}", "dim")


def show_caveats(verdict: Verification, optimised: Verification | None) -> None:
    for line in caveats(verdict, optimised):
        say(f"Note: {line}", "yellow")


def _show_verification(report: Report) -> None:
    status, reason = report.verification.status, report.verification.reason
    ways = "" if report.needs_library or report.is_standard else ", with the library and without, and lowered"
    if status == "same":
        say(f"Verified: the same bits{ways}" + (f" ({reason})" if reason else ""), "green")
    elif status == "close":
        say(f"Verified as close{ways}: {reason}", "green")
    elif status == "different":
        say(f"Results differ: {reason}", "red")
    else:
        say(f"Result not verified: {reason}", "yellow")
    show_caveats(report.verification, report.optimised)


def _show_times(times: Times, is_standard: bool) -> None:
    say(f"Time on {counted(times.threads, 'thread')}, best run", "bold")
    rows = (
        ("original", times.original, ""),
        ("converted" if is_standard else "converted, with the library", times.with_library, times.gain),
        ("converted, without the library", times.without_library, times.gain_without_library),
    )
    for way, seconds, gain in rows:
        if seconds is not None and not (is_standard and way.endswith("without the library")):
            say(f"  {way:<32}{duration(seconds):>10}   {gain}".rstrip())


def show(report: Report) -> None:
    for index in report.kept:
        say(f"The result returns {index}", "bold")
    _show_rewrites(report)
    _show_reordering(report)
    _show_skipped(report)
    if report.generated_inputs:
        listed = ", ".join(f"{name} {shape}" for name, shape in report.generated_inputs.items())
        say(f"Generated inputs: {listed} (choose others with --input, --inputs or --dim)")
    if report.changed:
        _show_verification(report)
    if report.timing is not None:
        _show_times(report.timing, report.is_standard)
    if report.profile is not None:
        say("Costliest operators", "bold")
        for line in report.profile.table():
            say(line)
        say(report.profile.summary, "bold")
    for note in report.notes:
        say(f"Note: {note}", "yellow")
    if report.needs_library:
        say("The result runs only with the kernel library (ascend-onnx library-path).", "yellow")
    if report.changed and report.is_standard:
        say("The result has no ascend node, so it needs no library.")
    say(f"Wrote {' and '.join(report.files) or 'nothing'}")
