"""The examples and headings of the docs."""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
_BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    page: Path
    line: int
    language: str
    code: str

    def execute(self, namespace):
        exec(compile("\n" * self.line + self.code, str(self.page), "exec"), namespace)

    def run_command(self):
        """What an `ascend-onnx` command prints."""
        arguments = shlex.split(self.code, comments=True)[1:]
        return subprocess.check_output([sys.executable, "-m", "ascend_onnx", *arguments], text=True)


def blocks_of(page):
    text = page.read_text("utf-8")
    return [Block(page, text.count("\n", 0, found.start(2)), *found.groups()) for found in _BLOCK.finditer(text)]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}
