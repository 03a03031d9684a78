"""The command line. Each command imports what it needs when it runs, so that the others start quickly."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import ascend_onnx
from ascend_onnx._cli import convert, zoo
from ascend_onnx._cli.inputs import (
    Dims,
    Input,
    Inputs,
    feed_files,
    parse_dims,
    read_feeds,
    show_inputs,
    verdict_with_advice,
    with_advice,
)
from ascend_onnx._cli.terminal import FAILED, USAGE, complain, notice, say, showing_steps
from ascend_onnx.graph.errors import BrokenResult, InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
# Click's UsageError. typer does not export it, and its newer releases carry their own copy of Click.
_UsageError: Any = typer.BadParameter.__base__


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"ascend-onnx {ascend_onnx.__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Rewrite the indexing in ONNX models: the same bits, much sooner, or the reason why not.

    Exit status: 0 fine, 1 results differ or a model failed, 2 bad usage or input.
    """


app.command("convert")(convert.command)


@app.command()
def lower(
    model: Annotated[str, typer.Argument(metavar="IN", help="A model with ascend nodes.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="Where to write the result.")],
) -> None:
    """Replace ascend nodes with standard operators, for tools that take no custom domain."""
    from ascend_onnx.converters.lower import lower_stored
    from ascend_onnx.graph.io import atomic, lazy_weights

    atomic.check_writable(output)
    written = lower_stored(lazy_weights.load_lazily(model)).save(output)
    say(f"Wrote {' and '.join(map(str, written))}")


@app.command()
def run(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="The model to run.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT.npz", help="Where to write its outputs.")],
    single_inputs: Input = None,
    input_file: Inputs = None,
    dims: Dims = None,
) -> None:
    """Run a model with the native kernels, and save its outputs by name."""
    from ascend_onnx.graph.errors import brief
    from ascend_onnx.graph.io import atomic, files, tensor_files
    from ascend_onnx.graph.runtime import float16_fault, session
    from ascend_onnx.graph.verify.baseline import InputsNotGenerated, NoBaseline, first_run

    stored = files.load(model)
    stored.check_target(output, feed_files(stored.proto, single_inputs, input_file))
    if stored.file is not None and atomic.is_among(output, [stored.file]):
        raise InputError(f"{output} is the model itself; name another file for the outputs")
    given, sizes = read_feeds(stored.proto, single_inputs, input_file), parse_dims(dims)
    kernels = float16_fault.allows_library(stored.proto)
    try:
        opened = session.open_session(stored, kernels=kernels, optimize=True, threads=0)
    except Exception as error:  # onnxruntime's errors share no narrower base
        complain(f"onnxruntime cannot load {model}: {brief(error)}")
        raise typer.Exit(FAILED) from None
    try:
        feeds, outputs = first_run(opened, stored, given, sizes, model)
    except NoBaseline as reason:
        complain(with_advice(reason))
        raise typer.Exit(USAGE if isinstance(reason, InputsNotGenerated) else FAILED) from None
    show_inputs({name: list(array.shape) for name, array in feeds.items() if name not in given})
    tensor_files.write_npz(output, outputs, notice)
    say(f"Wrote {', '.join(outputs)} to {output}")


@app.command()
def verify(
    original: Annotated[str, typer.Argument(metavar="A", help="The original model.")],
    converted: Annotated[str, typer.Argument(metavar="B", help="The model to hold against it.")],
    single_inputs: Input = None,
    input_file: Inputs = None,
    dims: Dims = None,
) -> None:
    """Compare two models bit for bit: their outputs, and each region in which they differ. Exits 0 only if the same.

    If B was converted with --reorder-sums, its floats must be close.
    """
    from ascend_onnx._cli.conversion_screen import show_caveats
    from ascend_onnx.converters.verify import findings_on
    from ascend_onnx.graph.io.lazy_weights import load_lazily

    first, second = load_lazily(original), load_lazily(converted)
    given = read_feeds(first.proto, single_inputs, input_file)
    with showing_steps() as progress:
        findings = findings_on(first, second, given, parse_dims(dims), converted, lambda _, step: progress(step.doing))
    show_inputs(findings.generated_inputs)
    result = verdict_with_advice(findings)
    if not result.agrees:
        verdict, style = ("different", "red") if result.status == "different" else ("not verified", "yellow")
        say(f"{verdict}: {result.reason}", style)
        raise typer.Exit(FAILED)
    say(f"{result.status}: {result.reason or 'every output has the same bits'}", "green")
    show_caveats(result, findings.optimised)
    for note in findings.notes:
        notice(note)


app.command("zoo")(zoo.command)


@app.command("library-path")
def library_path() -> None:
    """Print the path of the kernel library, for register_custom_ops_library in any language."""
    print(ascend_onnx.library_path())


@app.command("aclnn-flags")
def aclnn_flags(
    cmake_dir: Annotated[bool, typer.Option("--cmake-dir", help="Print ascend_onnx_DIR, for find_package.")] = False,
) -> None:
    """Print the compiler and linker flags for a C or C++ program that uses CANN's two-phase calls."""
    from ascend_onnx.ops.aclnn import c_library

    print(c_library.cmake_folder() if cmake_dir else c_library.flags())


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # names may be in any script, and the terminal in none
    try:
        sys.exit(app(prog_name="ascend-onnx", standalone_mode=False) or 0)
    except _UsageError as error:
        if sys.argv[1:]:
            command = error.ctx.command_path if error.ctx else "ascend-onnx"
            complain(f"{error.format_message()} (see {command} --help)")
        else:
            error.show()  # the help
        sys.exit(USAGE)
    except InputError as error:
        complain(str(error))
        sys.exit(USAGE)
    except BrokenResult as error:
        complain(str(error))
        sys.exit(FAILED)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(USAGE)
    except MemoryError:
        complain("out of memory")
        sys.exit(FAILED)
