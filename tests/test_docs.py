"""Runs the Python examples of every page in docs/. The blocks of one page share a namespace."""

import importlib.util
import re
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "models" / "examples"
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
IMPORTS_TORCH = re.compile(r"^\s*(import|from) (ascend_onnx\.)?torch\b", re.MULTILINE)
PAGES = [page for page in sorted((ROOT / "docs").rglob("*.md")) if BLOCK.search(page.read_text("utf-8"))]


def test_there_are_examples():
    assert {"arrays.md", "authoring.md", "cann.md"} <= {page.name for page in PAGES}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    if EXAMPLES.is_dir():
        shutil.copytree(EXAMPLES, tmp_path / "models" / "examples")
    monkeypatch.chdir(tmp_path)
    # onnxscript reads a function's source and module, so the page must pass for a module's file.
    module = ModuleType("docs_page")
    module.__file__ = str(page)
    monkeypatch.setitem(sys.modules, module.__name__, module)

    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        if IMPORTS_TORCH.search(block[1]) and importlib.util.find_spec("torch") is None:
            continue
        lines_before = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(lines_before + block[1], str(page), "exec"), vars(module))
