"""The command line, called in the test's own process."""

import sys

import numpy as np
import onnx
import pytest
from model_tools import floats, ints, parse

from ascend_onnx import _cli

MODEL = """(float[B, 5] x, int64[K] i) => (float[B, K] y, float[K, 5] file) {
    ["[bold]pick"] y = Gather<axis=1>(x, i) ["rows"] file = Gather(x, i) }"""
X, INDEX = floats(6, 5), ints(4, -1, 0)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds m.onnx; returns its status and all that it printed."""
    monkeypatch.setattr(_cli.terminal, "_QUIET_SECONDS", 600)  # a busy machine must not add lines
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(MODEL), "m.onnx")
    np.save("x.npy", X)
    np.save("i.npy", INDEX)

    def call(line):
        monkeypatch.setattr(sys, "argv", ["ascend-onnx", *line.split()])
        with pytest.raises(SystemExit) as stop:
            _cli.main()
        printed = capsys.readouterr()
        return stop.value.code, printed.out + ("" if "--json" in line else printed.err)

    return call
