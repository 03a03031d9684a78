"""Writes report.json, junit.xml and index.html."""

import json
from pathlib import Path

from ascend_onnx.graph import atomic
from ascend_onnx.models.junit import junit_xml
from ascend_onnx.models.page import html_page
from ascend_onnx.models.results import ZooReport


def write_reports(report: ZooReport, folder: Path) -> None:
    contents = {
        "report.json": json.dumps(report.as_json(), indent=2, allow_nan=False).encode() + b"\n",
        "junit.xml": junit_xml(report),
        "index.html": html_page(report).encode(),
    }
    for name, content in contents.items():
        atomic.write_bytes(folder / name, content)
