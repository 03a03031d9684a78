"""Downloads, through huggingface_hub itself, from a small hub on the loopback interface."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnx
import pytest
from model_tools import parse

OLD, NEW = "a" * 40, "b" * 40
SECRET = "Signature=s3cr3t"
GATED = "Access to model org/gated is restricted. You must have access to it."


class Hub(BaseHTTPRequestHandler):
    """In org/moving, the branch moves on once the model is fetched. org/signed redirects to a store that refuses."""

    def log_message(self, *arguments):
        pass

    def answer(self, status, content=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def do_GET(self):
        if self.path.startswith("/store/"):
            return self.answer(403, b"expired")
        if "/resolve/" not in self.path:
            return self.answer(404)
        _, _, repo, _, revision, name = self.path.partition("?")[0].split("/", 5)
        if repo == "gated":
            return self.answer(401, X_Error_Code="GatedRepo", X_Error_Message=GATED)
        if repo == "signed":
            store = f"http://localhost:{self.server.server_port}/store/blob?Expires=1&{SECRET}"
            return self.answer(302, Location=store, X_Repo_Commit=OLD, X_Linked_Etag='"e"', X_Linked_Size=9)
        commit = revision if revision != "main" else OLD if name.endswith(".onnx") else NEW
        content = (self.server.folder / commit / name).read_bytes()
        self.answer(200, content, X_Repo_Commit=commit, ETag=f'"{hashlib.sha256(content).hexdigest()}"')

    do_HEAD = do_GET


@pytest.fixture
def cli_with_hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder = tmp_path
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "cache")}
        settings |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1", "no_proxy": "*"}
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | settings

        def call(line):
            command = [sys.executable, "-m", "ascend_onnx", *line.split()]
            done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
            return done.returncode, done.stdout + done.stderr

        yield call
        server.shutdown()


def test_a_model_and_its_data_come_from_one_commit(cli_with_hub, tmp_path):
    for commit, weight in ((OLD, 1), (NEW, 2)):
        (folder := tmp_path / commit / "onnx").mkdir(parents=True)
        model = parse("() => (float[3] y) { y = Identity(w) }", w=np.full(3, weight, np.float32))
        onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    assert cli_with_hub("run hf://org/moving/onnx/m.onnx -o out.npz") == (0, "Wrote y to out.npz\n")
    assert np.load(tmp_path / "out.npz")["y"].tolist() == [1, 1, 1]


def test_the_hubs_own_explanation_is_passed_on(cli_with_hub):
    status, printed = cli_with_hub("run hf://org/gated/m.onnx -o out.npz")
    assert (status, "cannot fetch hf://org/gated/m.onnx" in printed, GATED in printed) == (2, True, True)


def test_no_message_or_report_has_a_signed_address(cli_with_hub, tmp_path):
    status, printed = cli_with_hub("zoo hf://org/signed/m.onnx --report out")
    reports = [(tmp_path / "out" / name).read_text("utf-8") for name in ("report.json", "junit.xml", "index.html")]
    assert status == 1
    for text in (printed, *reports):
        assert "403" in text and "/store/blob" in text
        assert "s3cr3t" not in text
