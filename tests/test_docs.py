"""Runs the Python examples of every page in docs/, and the tutorial's commands. A page's blocks share a namespace."""

import importlib.util
import re
import shutil
import sys
from types import ModuleType

import numpy as np
import pytest
from pages import ROOT, anchors_of, blocks_of

IMPORTS_TORCH = re.compile(r"^\s*(import|from) (ascend_onnx\.)?torch\b", re.MULTILINE)
PAGES = [
    page
    for page in sorted((ROOT / "docs").rglob("*.md"))
    if "```python" in page.read_text("utf-8") and page.name != "deployment.md"  # test_loaders.py runs that one
]


def test_no_page_sends_the_reader_outside_the_repository():
    assert not [
        page.name for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")) if "../shared" in page.read_text("utf-8")
    ]


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / (file or page.name)
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_readmes_export_is_converted_and_runs(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks_of(ROOT / "README.md"):
        if block.language == "python":
            block.execute(names)
        elif block.code.startswith("ascend-onnx convert model.onnx"):
            assert "1 x EmbeddingBag" in block.run_command()
    np.testing.assert_allclose(names["pooled"], names["model"](names["ids"]).detach(), atol=1e-6)


def test_there_are_examples():
    assert {"arrays.md", "authoring.md", "cann.md", "tutorial.md"} <= {page.name for page in PAGES}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    is_tutorial = page.name == "tutorial.md"
    if is_tutorial:
        pytest.importorskip("torch")
    shutil.copytree(ROOT / "models" / "examples", tmp_path / "models" / "examples")
    monkeypatch.chdir(tmp_path)
    # onnxscript reads a function's source and module, so the page must pass for a module's file.
    module = ModuleType("docs_page")
    module.__file__ = str(page)
    monkeypatch.setitem(sys.modules, module.__name__, module)

    left_out = 0
    for block in blocks_of(page):
        if block.language == "python" and IMPORTS_TORCH.search(block.code) and not importlib.util.find_spec("torch"):
            left_out += 1
        elif block.language == "python":
            block.execute(vars(module))
        elif is_tutorial and block.code.startswith("ascend-onnx "):
            printed = block.run_command()
            assert "2 x EmbeddingBag" in printed and "Verified: the same bits" in printed
    if left_out:
        pytest.skip(f"{left_out} of the page's examples need PyTorch; the others passed")
