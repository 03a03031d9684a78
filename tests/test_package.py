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


# A build backend that needs no download. It logs each install, and fails where the project's settings say so.
BACKEND = """
import pathlib, zipfile

def build_editable(folder, config_settings=None, metadata_directory=None):
    assert "unbuildable" not in pathlib.Path("pyproject.toml").read_text(), "this project cannot be built"
    with open("installs.log", "a") as log:
        print(config_settings, file=log)
    with zipfile.ZipFile(pathlib.Path(folder, name := "ascend_onnx-1-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("sources.pth", str(pathlib.Path("src").resolve()))
        wheel.writestr("ascend_onnx-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: ascend-onnx\\nVersion: 1")
        wheel.writestr("ascend_onnx-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("ascend_onnx-1.dist-info/entry_points.txt", "[console_scripts]\\nascend-onnx = os:getcwd")
        wheel.writestr("ascend_onnx-1.dist-info/RECORD", "")
    return name
"""
SETTINGS = """
build-system = { requires = [], build-backend = "backend", backend-path = ["."] }
project = { name = "ascend-onnx", version = "1", optional-dependencies = {} }
dependency-groups = { build = ["pip"] }
"""


def tasks_of(checkout):
    spec = importlib.util.spec_from_file_location("tasks", checkout / "tasks.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def tasks():
    return tasks_of(ROOT)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """tasks.py in a tiny checkout of its own, which it has set up over a half-made .venv."""
    checkout = tmp_path_factory.mktemp("a checkout")
    for folder in ("src/ascend_onnx", "ops", "graph", "converters", "models"):
        (checkout / folder).mkdir(parents=True)
        (checkout / folder / "__init__.py").touch()
    (checkout / "backend.py").write_text(BACKEND)
    (checkout / "pyproject.toml").write_text(SETTINGS)
    shutil.copy(ROOT / "tasks.py", checkout)
    module = tasks_of(checkout)
    module.SCRIPTS.mkdir(parents=True)
    module.PYTHON.touch()
    module.set_up(kernels=False)
    return module


def installs(tasks):
    return len((tasks.ROOT / "installs.log").read_text().splitlines())


def append(path, text="\n"):
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize(
    ("edited", "reinstalls"), [("pyproject.toml", True), ("graph/new_module.py", False), ("ops/kernel.cc", False)]
)
def test_it_reinstalls_only_when_it_must(installed, edited, reinstalls):
    before = installs(installed)
    append(installed.ROOT / edited)
    for _ in range(2):
        installed.set_up(kernels=False)
    assert installs(installed) - before == reinstalls


def test_a_new_module_is_importable_at_once(installed):
    (installed.ROOT / "graph/new_module.py").write_text("print('found')")
    command = [installed.PYTHON, "-I", "-c", "import ascend_onnx.graph.new_module"]
    assert subprocess.check_output(command, text=True) == "found\n"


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


def test_the_test_tools_hold_no_large_peer_and_not_the_package_itself(tasks):
    tools = tasks.requirements_of("test")
    assert all(any(tool.startswith(name) for tool in tools) for name in ("pytest", "dask", "jinja2"))
    assert not any(tool.startswith(("ascend-onnx", "torch", "openvino", "-")) for tool in tools)


def test_tools_are_installed_once(installed, capfd):
    installed.install_tools("build")
    capfd.readouterr()
    installed.install_tools("build")
    assert capfd.readouterr().out == ""


def test_a_failed_install_is_tried_again(installed, capfd):
    settings, before = installed.ROOT / "pyproject.toml", installs(installed)
    sound = settings.read_bytes()
    append(settings, "# unbuildable\n")
    with pytest.raises(SystemExit, match="The installation failed"):
        installed.set_up(kernels=False)
    assert "this project cannot be built" in capfd.readouterr().err
    settings.write_bytes(sound)
    installed.set_up(kernels=False)
    assert installs(installed) == before + 1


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


def test_an_old_python_is_named(tasks, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
        patch.setattr(sys, "version_info", (3, 9, 1))
        tasks.main(["demo"])
    assert "needs Python 3.11 or later, and this is 3.9" in str(stopped.value)


@pytest.mark.skipif(os.name == "nt", reason="CMake looks for the compiler")
@pytest.mark.parametrize(("compiler", "message"), [("", r"No C\+\+ compiler"), ("absent++", "CXX is 'absent")])
def test_a_missing_compiler_is_named(tasks, monkeypatch, tmp_path, compiler, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(SystemExit, match=message):
        tasks.set_up(kernels=True)
