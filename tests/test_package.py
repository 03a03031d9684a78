"""The installed library, and the set-up that tasks.py does."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ascend_onnx

ROOT = Path(__file__).parent.parent
# Neither call loads a library that is not loaded.
STAYS_LOADED = """
import ctypes, os, sys, onnxruntime
onnxruntime.SessionOptions().register_custom_ops_library(path := sys.argv[1])
if os.name == "nt":
    print(bool(ctypes.windll.kernel32.GetModuleHandleW(os.path.basename(path))))
else:
    print(bool(ctypes.CDLL(path, os.RTLD_NOLOAD)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads an ELF file")
def test_the_library_links_neither_python_nor_onnxruntime():
    listing = subprocess.check_output(["ldd", ascend_onnx.library_path()], text=True)
    needed = " ".join(line.split()[0] for line in listing.splitlines())
    assert "libc." in needed
    assert "python" not in needed and "onnxruntime" not in needed


def test_the_library_stays_loaded_once_onnxruntime_has_let_go_of_it():
    command = [sys.executable, "-c", STAYS_LOADED, ascend_onnx.library_path()]
    assert subprocess.check_output(command, text=True).strip() == "True"


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    """tasks.py in a checkout of its own, with pip's calls recorded in `installs` and not carried out."""
    checkout = tmp_path / "a checkout"
    for folder in ("src/ascend_onnx", "ops", "graph", "converters", "models"):
        (checkout / folder).mkdir(parents=True)
        (checkout / folder / "__init__.py").touch()
    for name in ("tasks.py", "pyproject.toml"):
        shutil.copy(ROOT / name, checkout)
    spec = importlib.util.spec_from_file_location("tasks", checkout / "tasks.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.installs = []

    def pip_install(what, *arguments):
        module.installs.append(arguments)
        (module.SCRIPTS / ("ascend-onnx.exe" if os.name == "nt" else "ascend-onnx")).touch(0o755)

    monkeypatch.setattr(module, "pip_install", pip_install)
    return module


@pytest.fixture
def installed(tasks, monkeypatch):
    monkeypatch.setattr(tasks, "ensure_venv", lambda: tasks.SCRIPTS.mkdir(parents=True, exist_ok=True))
    tasks.set_up(kernels=False)
    assert tasks.installs.pop()[:2] == ("--editable", ".")
    return tasks


def append(path, text="\n"):
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize(
    ("edited", "reinstalls"), [("pyproject.toml", True), ("graph/new_module.py", False), ("ops/kernel.cc", False)]
)
def test_it_reinstalls_only_when_it_must(installed, edited, reinstalls):
    append(installed.ROOT / edited)
    for _ in range(2):
        installed.set_up(kernels=False)
    assert len(installed.installs) == reinstalls


def test_a_new_module_is_importable_at_once(installed):
    (installed.ROOT / "graph/new_module.py").write_text("print('found')")
    command = [sys.executable, "-S", "-c", "import ascend_onnx.graph.new_module"]
    assert subprocess.check_output(command, cwd=installed.ROOT / "src", text=True) == "found\n"


@pytest.mark.skipif(not (shutil.which("cmake") and shutil.which("ninja")), reason="needs CMake and Ninja")
def test_only_a_changed_kernel_is_compiled_again(installed):
    for tool in map(Path, map(shutil.which, ("cmake", "ninja"))):
        (installed.SCRIPTS / tool.name).symlink_to(tool)
    (installed.ROOT / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\nadd_library(kernels SHARED ops/a.cc ops/b.cc)\n"
        "install(TARGETS kernels DESTINATION ascend_onnx/ops)\n"
    )
    for name in "ab":
        append(installed.ROOT / f"ops/{name}.cc", f"int {name};\n")

    def compiled_at():
        installed.set_up(kernels=True)
        return [next(installed.NATIVE_BUILD.rglob(f"{name}.*o*")).stat().st_mtime_ns for name in "ab"]

    first = compiled_at()
    assert list(installed.ROOT.glob("ops/*kernels*"))
    append(installed.ROOT / "ops/new_module.py")
    assert compiled_at() == first
    append(installed.ROOT / "ops/b.cc", "int c;\n")
    assert [new != old for new, old in zip(compiled_at(), first, strict=True)] == [False, True]
    append(installed.ROOT / "ops/b.cc", "broken")
    with pytest.raises(SystemExit, match=r"(?s)b\.cc.*The kernels did not build"):
        compiled_at()


def test_the_test_tools_are_added_once_without_a_rebuild(installed):
    for _ in range(2):
        installed.install_tools("test")
    (tools,) = installed.installs
    assert all(any(tool.startswith(name) for tool in tools) for name in ("pytest", "dask", "jinja2"))
    assert not any(tool.startswith(("ascend-onnx", "torch", "openvino", "-")) for tool in tools)


def test_a_failed_install_is_tried_again(installed, monkeypatch):
    settings = installed.ROOT / "pyproject.toml"
    sound = settings.read_bytes()
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="no network"):
        patch.setattr(installed, "pip_install", lambda *arguments: sys.exit("no network"))
        append(settings)
        installed.set_up(kernels=False)
    settings.write_bytes(sound)
    installed.set_up(kernels=False)
    assert len(installed.installs) == 1


def test_folders_beside_the_checkout_are_not_importable():
    assert str(ROOT.resolve().parent) not in sys.path


def test_the_checks_name_the_real_files(tasks, monkeypatch, capsys):
    def run_tool(name, *arguments):
        complaint = os.path.join("src", "ascend_onnx", "graph", "walk.py:3: error")
        return subprocess.CompletedProcess(name, int(name == "mypy"), complaint)

    monkeypatch.setattr(tasks, "run_tool", run_tool)
    assert tasks.check() == 1
    printed = capsys.readouterr().out.splitlines()
    assert os.path.join("graph", "walk.py:3: error") in printed
    assert printed[-1] == "Failed: mypy"


@pytest.mark.slow
def test_a_half_made_venv_is_replaced(tasks):
    tasks.SCRIPTS.mkdir(parents=True)
    tasks.PYTHON.touch()
    tasks.install_package()
    tasks.set_up(kernels=False)
    assert tasks.has_pip()
    assert len(tasks.installs) == 2


def test_an_old_python_is_named(tasks, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
        patch.setattr(sys, "version_info", (3, 9, 1))
        tasks.main(["demo"])
    assert "needs Python 3.11 or later, and this is 3.9" in str(stopped.value)


@pytest.mark.skipif(os.name == "nt", reason="CMake looks for the compiler")
@pytest.mark.parametrize(("compiler", "message"), [("", r"No C\+\+ compiler"), ("absent++", "CXX is 'absent")])
def test_a_missing_compiler_is_named(installed, monkeypatch, tmp_path, compiler, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(SystemExit, match=message):
        installed.set_up(kernels=True)
