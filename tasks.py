"""Sets up .venv and runs the demo or the tests. Needs only Python 3.11+ and a C++17 compiler.

python3 tasks.py demo
python3 tasks.py test [pytest arguments]
"""

# Python 3.6 must get far enough to be told that it is too old, hence the quoted annotations.
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = SCRIPTS / ("python.exe" if os.name == "nt" else "python")
PACKAGE_STAMP, TEST_STAMP = VENV / "package.stamp", VENV / "test-tools.stamp"
OLDEST_PYTHON = (3, 11)
SOURCE_FOLDERS = ("src", "ops", "graph", "converters", "models")
MAX_TEST_WORKERS = 8
DEMO = "convert models/examples/graphsage.onnx -o build/graphsage.ascend.onnx --dim N=10000 --dim E=100000"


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


def fingerprint() -> str:
    """Changes when an editable install goes stale: it reads Python files in place, but from a fixed list."""
    sources = sorted(
        path
        for folder in SOURCE_FOLDERS
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in path.relative_to(ROOT).parts)
    )
    digest = hashlib.sha256(b"\0".join(map(os.fsencode, sources)))
    compiled = [path for path in sources if path.suffix in (".cc", ".h")]
    for path in (ROOT / "pyproject.toml", ROOT / "CMakeLists.txt", *compiled):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def requirements_of(extra: str) -> "list[str]":
    """An extra's requirements without the package itself, so that installing them compiles nothing."""
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    own = project["name"] + "["
    requirements = []
    for requirement in project["optional-dependencies"][extra]:
        if requirement.startswith(own):
            for name in requirement[len(own) : -1].split(","):
                requirements += requirements_of(name.strip())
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


def pip_install(*arguments: str) -> None:
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", *arguments], cwd=ROOT):
        sys.exit("The installation failed; pip's message is above. Run this command again to retry.")


def keep_neighbours_off_the_path() -> None:
    """scikit-build-core puts the checkout's parent on sys.path, where any folder would pass for a package."""
    for pattern in ("lib/*/site-packages", "Lib/site-packages"):
        for path in VENV.glob(f"{pattern}/*ascend_onnx*.pth"):
            lines = path.read_bytes().splitlines(keepends=True)
            path.write_bytes(b"".join(line for line in lines if line.rstrip(b"\r\n") != os.fsencode(ROOT.parent)))


def is_current(stamp: Path, content: str) -> bool:
    return stamp.is_file() and stamp.read_text("utf-8") == content


def set_up(for_tests: bool) -> None:
    # A stamp is written last, so an interrupted step runs again.
    ensure_venv()
    sources = fingerprint()
    if not is_current(PACKAGE_STAMP, sources) or not shutil.which("ascend-onnx", path=SCRIPTS):
        check_compiler()
        print("Building the kernels and installing ascend-onnx. This takes a few minutes.", flush=True)
        PACKAGE_STAMP.unlink(missing_ok=True)
        pip_install("--editable", ".")
        keep_neighbours_off_the_path()
        PACKAGE_STAMP.write_text(sources, "utf-8")
    tools = requirements_of("test")
    if for_tests and not is_current(TEST_STAMP, "\n".join(tools)):
        print("Installing the test tools.", flush=True)
        pip_install(*tools)
        TEST_STAMP.write_text("\n".join(tools), "utf-8")


def main(arguments: "list[str]") -> int:
    if sys.version_info < OLDEST_PYTHON:
        needed, found = (".".join(map(str, version[:2])) for version in (OLDEST_PYTHON, sys.version_info))
        sys.exit(f"ascend-onnx needs Python {needed} or later, and this is {found}. Run tasks.py with a newer one.")
    if arguments == ["demo"]:
        set_up(for_tests=False)
        (ROOT / "build").mkdir(exist_ok=True)
        print(f"$ ascend-onnx {DEMO}", flush=True)
        return subprocess.call([SCRIPTS / "ascend-onnx", *DEMO.split()], cwd=ROOT)
    if arguments[:1] == ["test"]:
        set_up(for_tests=True)
        return subprocess.call(
            [PYTHON, "-m", "pytest", f"-n{min(os.cpu_count() or 1, MAX_TEST_WORKERS)}", *arguments[1:]], cwd=ROOT
        )
    print(__doc__)
    return 0 if arguments in (["-h"], ["--help"]) else 2


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
