"""report.json, junit.xml, and index.html in a browser."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ascend_onnx.graph.runtime.gain import Gain
from ascend_onnx.models.zoo.reports import write_reports
from ascend_onnx.models.zoo.results import (
    SHARED_TIMING,
    FirstDifference,
    ModelResult,
    RewrittenNode,
    SkippedNode,
    Timing,
    ZooReport,
)

SAMPLE = Path(__file__).parents[1] / "formats" / "zoo_report_1.json"
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP = "\"'></script><img src=x onerror=\"document.title='ran'\">]]>&amp;{{ 7 }}"
HOSTILE, SHOWN = f"{MARKUP}\0\x1b\udc80", f"{MARKUP}\\x00\\x1b\\udc80"
REPORT = ZooReport(
    [
        ModelResult(
            HOSTILE,
            "passed",
            source=HOSTILE,
            rewrites=[RewrittenNode("IndexFill", HOSTILE, [HOSTILE])],
            skipped=[SkippedNode(HOSTILE, HOSTILE, HOSTILE)],
            timing=Timing(0.009, 0.001, shared=True, gain=Gain.of([0.009] * 2, [0.001] * 2)),
            input_shapes={HOSTILE: [1]},
            notes=[HOSTILE],
        ),
        ModelResult("a", "passed", timing=Timing(2.0, 0.1, shared=False, gain=Gain.of([2.0, 3.0], [0.1, 0.1]))),
        ModelResult("b", "mismatch", HOSTILE, difference=FirstDifference("a run", HOSTILE, [0, 1], "nan", "inf", 2)),
        ModelResult("c", "passed", timing=Timing(0.0005, 0.001, shared=False, gain=Gain.of([0.0005] * 2, [0.001] * 2))),
        ModelResult("d", "failed", "crashed"),
        ModelResult("e", "baseline-failed", "random"),
    ],
    pending=["f"],
    versions={"ascend-onnx": "1"},
)

PROBE = """<script>
const order = column => {
  document.querySelectorAll("th button")[column].click();
  return [...document.querySelectorAll("tbody summary")].map(each => each.textContent);
};
const texts = selector => [...document.querySelectorAll(selector)].map(each => each.textContent);
const seen = {first: texts("tbody summary"), chart: texts("#chart a"), figures: texts("#chart b"),
  fastest: order(6), slowest: order(6), status: order(1), longest: order(4), name: order(0)};
document.querySelector("#chart a").click();
addEventListener("load", () => {
  Object.assign(seen, {
    opened: [...document.querySelectorAll(".more")].filter(each => each.offsetHeight)
      .map(each => each.closest("tbody").querySelector("summary").textContent),
    bars: [...document.querySelectorAll(".bar")].map(each => each.getBoundingClientRect().width),
    overflow: document.querySelector(".sheet").scrollWidth - document.querySelector(".sheet").clientWidth,
    title: document.title,
    loaders: document.querySelectorAll("[src], [href]:not([href^='#'], [href^='data:'])").length,
    requests: performance.getEntriesByType("resource").length,
    details: document.querySelector("#model-0 .more").textContent,
    difference: document.querySelector(".difference").textContent,
    shared: document.querySelector("#shared").textContent,
  });
  document.body.textContent = JSON.stringify(seen);
});
</script></body>"""


@pytest.fixture
def folder(tmp_path):
    write_reports(REPORT, tmp_path)
    return tmp_path


def test_json_is_strict_and_keeps_names(folder):
    content = json.loads((folder / "report.json").read_text("utf-8"), parse_constant=pytest.fail)
    assert (content["format"], content["pending"], content["counts"]["passed"]) == (1, ["f"], 3)
    assert [ModelResult.from_json(each) for each in content["models"]] == REPORT.models


def contains(whole, part):
    """Whether it has all the part's fields and values, at any depth."""
    if isinstance(part, dict):
        return all(key in whole and contains(whole[key], part[key]) for key in part)
    return len(whole) == len(part) and all(map(contains, whole, part)) if isinstance(part, list) else whole == part


def test_a_report_of_format_1_still_opens_and_keeps_its_fields():
    sample = json.loads(SAMPLE.read_text("utf-8"))
    models = [ModelResult.from_json(each) for each in sample["models"]]
    assert {"passed", "baseline-failed"} <= {model.status for model in models}
    assert contains(ZooReport(models, sample["pending"], sample["versions"]).as_json(), sample)


def test_junit(folder):
    suite = ElementTree.parse(folder / "junit.xml").find("testsuite")
    assert [suite.get(each) for each in ("tests", "failures", "errors", "skipped")] == ["7", "1", "2", "1"]
    assert [case.get("name") for case in suite] == [SHOWN, *"abcdef"]
    assert suite.find("*[@name='b']/failure").get("message") == SHOWN
    assert [SHARED_TIMING in case.findtext("system-out") for case in suite[:2]] == [True, False]


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")
@pytest.mark.parametrize("width", [950, 360])
def test_the_page_in_chromium(folder, width):
    page = folder / "probed.html"
    page.write_text((folder / "index.html").read_text("utf-8").replace("</body>", PROBE), "utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={folder / 'profile'}"]
    flags.append(f"--window-size={width},900")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    dom = subprocess.run([CHROMIUM, *flags, "--dump-dom", page.as_uri()], capture_output=True, check=True, timeout=90)
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom.stdout.decode(), re.DOTALL)[1]))

    assert seen["first"] == ["b", "d", "c", SHOWN, "a", "e"]
    assert (seen["chart"], seen["figures"]) == (["slower c", "a", SHOWN], ["0.50×", "~20.00×", "9.00×"])  # noqa: RUF001
    assert seen["overflow"] == 0
    assert seen["fastest"] == ["a", SHOWN, "c", "b", "d", "e"]
    assert seen["slowest"] == ["c", SHOWN, "a", "b", "d", "e"]
    assert seen["status"][:3] == ["b", "d", "e"]
    assert seen["longest"][:3] == ["a", SHOWN, "c"]
    assert seen["name"] == [SHOWN, *"abcde"]
    assert seen["opened"] == ["c"]
    assert seen["bars"][1] > seen["bars"][2] > seen["bars"][0] > 0
    assert (seen["title"], seen["loaders"], seen["requests"]) == ("Model zoo report", 0, 0)
    assert seen["details"].count(SHOWN) == 8
    assert f"output {SHOWN} at [0, 1] is inf, not nan" in " ".join(seen["difference"].split())
    assert SHARED_TIMING in seen["shared"]
