"""Sets up .venv and runs a task. Needs only Python 3.11+ and a C++17 compiler.

python3 tasks.py demo
python3 tasks.py test [pytest arguments]
python3 tasks.py benchmark [--help]
python3 tasks.py check
python3 tasks.py wheels [--help]
"""

# Python 3.6 must get far enough to be told that it is too old, hence the quoted annotations.
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PACKAGE = ROOT / "src" / "ascend_onnx"
VENV = ROOT / ".venv"
NATIVE_BUILD = VENV / "native"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = SCRIPTS / ("python.exe" if os.name == "nt" else "python")
OLDEST_PYTHON = (3, 11)
SUBPACKAGES = ("ops", "graph", "converters", "models")
MAX_TEST_WORKERS = 8
DEMO = "convert models/examples/graphsage.onnx -o build/graphsage.ascend.onnx --dim N=10000 --dim E=100000"
CHECKS = ("ruff check .", "ruff format --check .", "mypy", "lint-imports --no-logo")
# The install only puts src/ on the path. `build_kernels` compiles, so that it can keep its objects.
EDITABLE_SETTINGS = ("wheel.cmake=false", "editable.mode=inplace", "wheel.packages=src/ascend_onnx")


def succeeds(*command: "str | Path") -> bool:
    try:
        return subprocess.run(command, capture_output=True).returncode == 0
    except OSError:
        return False


def check_compiler() -> None:
    if os.name == "nt":
        return  # CMake finds Visual Studio, which is not on PATH
    chosen = os.environ.get("CXX", "").strip()
    if chosen and not (shutil.which(chosen) or shutil.which(shlex.split(chosen)[0])):
        sys.exit(f"CXX is {chosen!r}, which is not a program. Set it to a C++17 compiler, or unset it.")
    if not chosen and not any(map(shutil.which, ("c++", "g++", "clang++"))):
        sys.exit("No C++ compiler found. Install one (apt install g++, or xcode-select --install), or set CXX.")


def requirements_of(name: str) -> "list[str]":
    """Those of an extra or a dependency group, without the package itself, whose install would compile."""
    import tomllib

    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    lists = {**settings["project"]["optional-dependencies"], **settings["dependency-groups"]}
    own = settings["project"]["name"] + "["
    requirements = []
    for requirement in lists[name]:
        if requirement.startswith(own):
            for extra in requirement[len(own) : -1].split(","):
                requirements += requirements_of(extra.strip())
        else:
            requirements.append(requirement)
    return requirements


def has_pip() -> bool:
    return succeeds(PYTHON, "-m", "pip", "--version")


def add_pip() -> bool:
    return succeeds(PYTHON, "-m", "ensurepip") and has_pip()


def ensure_venv() -> None:
    is_venv = f"import sys; sys.exit(sys.version_info < {OLDEST_PYTHON} or sys.prefix == sys.base_prefix)"
    if succeeds(PYTHON, "-c", is_venv) and (has_pip() or add_pip()):
        return
    print(f"Creating {VENV}", flush=True)
    if subprocess.call([sys.executable, "-m", "venv", "--clear", VENV]):
        sys.exit(f"Could not create {VENV}. On Debian and Ubuntu, install python3-venv.")


def link_subpackages() -> None:
    """Gives the checkout the package's layout, which Python, editors and type checkers then all follow."""
    for name in SUBPACKAGES:
        link = PACKAGE / name
        if os.path.lexists(link):
            continue
        if sys.platform == "win32":  # a junction needs no privilege
            subprocess.run(["cmd", "/c", "mklink", "/J", link, ROOT / name], check=True, capture_output=True)
        else:
            link.symlink_to(Path("..", "..", name))


def once(step: str, settings: str, action: "Callable[[], object]") -> None:
    """Does the step unless it has succeeded in this place with these settings."""
    stamp, content = VENV / f"{step}.stamp", f"{ROOT}\n{settings}".encode(errors="replace")
    if not stamp.is_file() or stamp.read_bytes() != content:
        stamp.unlink(missing_ok=True)
        action()
        stamp.write_bytes(content)


def pip_install(what: str, *arguments: str) -> None:
    print(f"Installing {what}.", flush=True)
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", *arguments], cwd=ROOT):
        sys.exit("The installation failed; pip's message is above. Run this command again to retry.")


def install_package() -> None:
    if not shutil.which("ascend-onnx", path=SCRIPTS):
        (VENV / "package.stamp").unlink(missing_ok=True)
    arguments = ["--editable", ".", *(f"--config-settings={each}" for each in EDITABLE_SETTINGS)]
    once("package", (ROOT / "pyproject.toml").read_text("utf-8"), lambda: pip_install("ascend-onnx", *arguments))


def install_tools(name: str) -> None:
    tools = requirements_of(name)
    once(f"{name}-tools", "\n".join(tools), lambda: pip_install(f"the {name} tools", *tools))


def run_tool(name: str, *arguments: "str | Path") -> "subprocess.CompletedProcess[str]":
    """Runs a program of .venv, and returns all that it printed as `stdout`."""
    environment = {**os.environ, "PATH": os.pathsep.join([str(SCRIPTS), *os.get_exec_path()])}
    return subprocess.run(
        [SCRIPTS / name, *arguments],
        cwd=ROOT,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )


def cmake(*arguments: "str | Path") -> None:
    result = run_tool("cmake", *arguments)
    if result.returncode:
        sys.exit(f"{result.stdout}\nThe kernels did not build; the messages are above.")


def configure_kernels() -> None:
    print("Building the kernels. This takes a few minutes.", flush=True)
    shutil.rmtree(NATIVE_BUILD, ignore_errors=True)
    generator = [] if os.name == "nt" else ["-GNinja"]
    cmake("-S", ROOT, "-B", NATIVE_BUILD, "-DCMAKE_BUILD_TYPE=Release", *generator)


def build_kernels() -> None:
    """Compiles what has changed, and puts the library in ops/."""
    install_tools("build")
    once("native", os.environ.get("CXX", ""), configure_kernels)
    cmake("--build", NATIVE_BUILD, "--config", "Release")
    cmake("--install", NATIVE_BUILD, "--config", "Release", "--prefix", PACKAGE.parent)


def set_up(kernels: bool) -> None:
    if kernels:
        check_compiler()
    ensure_venv()
    link_subpackages()
    install_package()
    if kernels:
        build_kernels()


def with_real_paths(output: str) -> str:
    for name in SUBPACKAGES:
        output = output.replace(os.path.join("src", PACKAGE.name, name, ""), os.path.join(name, ""))
    return output


def check() -> int:
    failed = []
    for command in CHECKS:
        print(f"$ {command}", flush=True)
        result = run_tool(*command.split())
        if result.returncode:
            print(with_real_paths(result.stdout), flush=True)
            failed.append(command)
    print(f"Failed: {', '.join(failed)}" if failed else "All checks passed.")
    return 1 if failed else 0


def main(arguments: "list[str]") -> int:
    if sys.version_info < OLDEST_PYTHON:
        needed, found = (".".join(map(str, version[:2])) for version in (OLDEST_PYTHON, sys.version_info))
        sys.exit(f"ascend-onnx needs Python {needed} or later, and this is {found}. Run tasks.py with a newer one.")
    if arguments == ["demo"]:
        set_up(kernels=True)
        (ROOT / "build").mkdir(exist_ok=True)
        print(f"$ ascend-onnx {DEMO}", flush=True)
        return subprocess.call([SCRIPTS / "ascend-onnx", *DEMO.split()], cwd=ROOT)
    if arguments[:1] == ["test"]:
        set_up(kernels=True)
        install_tools("test")
        return subprocess.call(
            [PYTHON, "-m", "pytest", "-rsfE", f"-n{min(os.cpu_count() or 1, MAX_TEST_WORKERS)}", *arguments[1:]],
            cwd=ROOT,
        )
    if arguments[:1] == ["benchmark"]:
        set_up(kernels=True)
        for group in ("torch", "peers"):
            install_tools(group)
        return subprocess.call([PYTHON, "-Wignore", ROOT / "benchmarks" / "models.py", *arguments[1:]], cwd=ROOT)
    if arguments == ["check"]:
        set_up(kernels=False)
        install_tools("lint")
        return check()
    if arguments[:1] == ["wheels"]:
        ensure_venv()
        for group in ("build", "wheels"):
            install_tools(group)
        return subprocess.call([PYTHON, ROOT / "wheels.py", *arguments[1:]])
    print(__doc__)
    return 0 if arguments in (["-h"], ["--help"]) else 2


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
