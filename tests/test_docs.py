"""Runs the Python examples of every page in docs/, and the tutorial's commands. A page's blocks share a namespace."""

import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "models" / "examples"
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
IMPORTS_TORCH = re.compile(r"^\s*(import|from) (ascend_onnx\.)?torch\b", re.MULTILINE)
PAGES = [page for page in sorted((ROOT / "docs").rglob("*.md")) if "```python" in page.read_text("utf-8")]


def test_no_page_sends_the_reader_outside_the_repository():
    assert not [
        page.name for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")) if "../shared" in page.read_text("utf-8")
    ]


def test_there_are_examples():
    assert {"arrays.md", "authoring.md", "cann.md", "tutorial.md"} <= {page.name for page in PAGES}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    is_tutorial = page.name == "tutorial.md"
    if is_tutorial:
        pytest.importorskip("torch")
    shutil.copytree(EXAMPLES, tmp_path / "models" / "examples")
    monkeypatch.chdir(tmp_path)
    # onnxscript reads a function's source and module, so the page must pass for a module's file.
    module = ModuleType("docs_page")
    module.__file__ = str(page)
    monkeypatch.setitem(sys.modules, module.__name__, module)

    text = page.read_text("utf-8")
    left_out = 0
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python" and IMPORTS_TORCH.search(code) and not importlib.util.find_spec("torch"):
            left_out += 1
        elif language == "python":
            lines_before = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(lines_before + code, str(page), "exec"), vars(module))
        elif is_tutorial and code.startswith("ascend-onnx "):
            printed = subprocess.check_output([sys.executable, "-m", "ascend_onnx", *code.split()[1:]], text=True)
            assert "2 x EmbeddingBag" in printed and "Verified: the same bits" in printed
    if left_out:
        pytest.skip(f"{left_out} of the page's examples need PyTorch; the others passed")
