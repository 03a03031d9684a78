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


@pytest.mark.skipif(sys.platform != "linux", reason="reads an ELF file")
def test_the_library_links_neither_python_nor_onnxruntime():
    listing = subprocess.check_output(["ldd", ascend_onnx.library_path()], text=True)
    needed = " ".join(line.split()[0] for line in listing.splitlines())
    assert "libc." in needed
    assert "python" not in needed and "onnxruntime" not in needed


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    """tasks.py in a checkout of its own, with pip's calls recorded in `installs` and not carried out."""
    checkout = tmp_path / "a checkout"
    for name in ("CMakeLists.txt", "ops/native/kernel.cc", "ops/native/kernel.h", "graph/module.py"):
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).touch()
    for name in ("tasks.py", "pyproject.toml"):
        shutil.copy(ROOT / name, checkout)
    spec = importlib.util.spec_from_file_location("tasks", checkout / "tasks.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.installs = []

    def pip_install(*arguments):
        module.installs.append(arguments)
        (module.SCRIPTS / ("ascend-onnx.exe" if os.name == "nt" else "ascend-onnx")).touch(0o755)

    monkeypatch.setattr(module, "pip_install", pip_install)
    monkeypatch.setenv("CXX", sys.executable)
    return module


@pytest.fixture
def installed(tasks, monkeypatch):
    monkeypatch.setattr(tasks, "ensure_venv", lambda: tasks.SCRIPTS.mkdir(parents=True, exist_ok=True))
    tasks.set_up(for_tests=False)
    assert tasks.installs.pop() == ("--editable", ".")
    return tasks


@pytest.mark.parametrize(
    ("edited", "reinstalls"),
    [
        ("ops/native/kernel.cc", True),
        ("ops/native/kernel.h", True),
        ("CMakeLists.txt", True),
        ("pyproject.toml", True),
        ("graph/new_module.py", True),
        ("graph/module.py", False),
        ("graph/__pycache__/module.pyc", False),
        ("graph/.module.py.swp", False),
        ("tests/test_new.py", False),
    ],
)
def test_it_reinstalls_only_when_it_must(installed, edited, reinstalls):
    path = installed.ROOT / edited
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write("\n")
    for _ in range(2):
        installed.set_up(for_tests=False)
    assert len(installed.installs) == reinstalls


def test_the_test_tools_are_added_once_without_a_rebuild(installed):
    for for_tests in (True, False, True):
        installed.set_up(for_tests)
    (tools,) = installed.installs
    assert all(any(tool.startswith(name) for tool in tools) for name in ("pytest", "dask", "jinja2"))
    assert not any(tool.startswith(("ascend-onnx", "torch", "openvino", "-")) for tool in tools)


def test_a_failed_install_is_tried_again(installed, monkeypatch):
    source = installed.ROOT / "ops/native/kernel.cc"
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(installed, "pip_install", lambda *arguments: sys.exit(1))
        source.write_text("broken")
        installed.set_up(for_tests=False)
    source.write_text("")
    installed.set_up(for_tests=False)
    assert len(installed.installs) == 1


def test_folders_beside_the_checkout_are_not_importable(installed):
    paths = installed.VENV / "lib/python3.11/site-packages/_editable_ascend_onnx.pth"
    paths.parent.mkdir(parents=True)
    kept = f"import _editable_ascend_onnx\n{installed.ROOT / 'src'}\n"
    paths.write_text(kept + f"{installed.ROOT.parent}\n" * 2)
    installed.keep_neighbours_off_the_path()
    assert paths.read_text() == kept


@pytest.mark.slow
def test_a_half_made_venv_is_replaced(tasks):
    tasks.SCRIPTS.mkdir(parents=True)
    tasks.PYTHON.touch()
    tasks.PACKAGE_STAMP.write_text(tasks.fingerprint())
    tasks.set_up(for_tests=False)
    assert tasks.has_pip()
    assert len(tasks.installs) == 1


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
    installed.PACKAGE_STAMP.unlink()
    with pytest.raises(SystemExit, match=message):
        installed.set_up(for_tests=False)
