"""Writes report.json, junit.xml and index.html."""

import json
from collections.abc import Callable
from pathlib import Path

from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.io import atomic
from ascend_onnx.models.zoo.junit import junit_xml
from ascend_onnx.models.zoo.page import html_page
from ascend_onnx.models.zoo.results import ZooReport

_WRITERS: dict[str, Callable[[ZooReport], bytes]] = {
    "report.json": lambda report: json.dumps(report.as_json(), indent=2, allow_nan=False).encode() + b"\n",
    "junit.xml": junit_xml,
    "index.html": lambda report: html_page(report).encode(),
}


def check_spared(inputs: list[Path], folder: Path) -> None:
    for name in _WRITERS:
        if atomic.is_among(folder / name, inputs):
            raise InputError(f"{folder / name} is among this run's inputs; name another folder for the reports")


def write_reports(report: ZooReport, folder: Path) -> None:
    for name, writer in _WRITERS.items():
        atomic.write_bytes(folder / name, writer(report))
