"""C and C++ programs, built against the installed headers and library of CANN's calls."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ascend_onnx
from ascend_onnx.ops.aclnn import c_library

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses the flags of GCC and Clang")

ROOT = Path(__file__).parents[2]
PROJECT = ROOT / "tests" / "native" / "cann_program"
HEADERS = ROOT / "ops" / "aclnn" / "native" / "include"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
# The matrices are those of CANN's manual.
FILLED = """\
0 0 0
4 5 6
0 0 0
0 2 0
0 5 0
0 8 0
aclnnInplaceIndexFillTensorGetWorkspaceSize failed (161002): dim 2 is outside [-2, 1]
"""


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def flags(*options):
    (line,) = output_of(sys.executable, "-m", "ascend_onnx", "aclnn-flags", *options).splitlines()
    return line


def built_and_run(compiler, standard, source, folder):
    output_of(compiler, f"-std={standard}", *STRICT, source, "-o", folder / "program", *shlex.split(flags()))
    return output_of(folder / "program", env={})


def test_the_example_in_the_docs_prints_what_they_say(tmp_path):
    page = (ROOT / "docs" / "cann.md").read_text("utf-8")
    code, printed = re.search(r"```cpp\n(.*?)```.*?```text\n(.*?)```", page, re.DOTALL).groups()
    (tmp_path / "one_hot.cc").write_text(code)
    assert printed == "1 0 0 0 0\n0 1 0 0 0\n0 0 1 0 0\n1 0 0 0 0\n0 1 0 0 0\n"
    assert built_and_run("c++", "c++11", tmp_path / "one_hot.cc", tmp_path) == printed


def test_plain_c(tmp_path):
    assert built_and_run("cc", "c99", PROJECT / "index_fill.c", tmp_path) == FILLED


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_the_cmake_target(tmp_path):
    output_of("cmake", "-S", PROJECT, "-B", tmp_path, f"-Dascend_onnx_DIR={flags('--cmake-dir')}")
    output_of("cmake", "--build", tmp_path)
    assert output_of(tmp_path / "index_fill", env={}) == FILLED


def test_a_path_with_spaces_stays_one_word(monkeypatch):
    monkeypatch.setattr(c_library, "library_path", lambda: "/my files/ops/libascend_onnx.so")
    lib = "/my files/ops/cann/lib"
    expected = ["-I/my files/ops/cann/include", f"-L{lib}", "-lascend_onnx_acl", f"-Wl,-rpath,{lib}"]
    assert shlex.split(c_library.flags()) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files")
def test_each_library_exports_only_its_own_calls():
    def exported(path):
        names = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", path).split()
        return set(names)

    declared = {name for path in HEADERS.rglob("*.h") for name in re.findall(r"API \S[^(]* (\w+)\(", path.read_text())}
    assert {"aclInit", "aclGetRecentErrMsg", "aclnnOneHot"} <= declared
    assert exported(c_library.cmake_folder().parents[1] / "libascend_onnx_acl.so") == declared
    assert {name for name in exported(ascend_onnx.library_path()) if not name.startswith("ascend_")} == {
        "RegisterCustomOps"
    }
