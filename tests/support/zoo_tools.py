"""Models, archives and faults for the zoo's tests."""

import io
import json
import os
import shutil
import tarfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import psutil
from onnx import numpy_helper

FILL = Path(__file__).parents[2] / "models" / "examples" / "assign_rows.onnx"
WEIGHTS = np.arange(3, dtype=np.float32)

# Runs at the start of every Python process that has it on its path. A model's name chooses its fault.
# These are the faults that no model can cause: those of the product's own steps, and those that happen only once.
SITECUSTOMIZE = """
import json, os, sys, time
from pathlib import Path

if "ascend_onnx._processes.child" in sys.orig_argv:
    import subprocess
    from ascend_onnx.converters import examination
    from ascend_onnx.graph.runtime import timing
    from ascend_onnx.models.zoo import check
    import zoo_tools

    marks, convert, start = Path(__file__).parent, examination.convert, check.ModelCheck.__init__

    def hang(*args, **kwargs):
        helper = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(120)"])
        (marks / "draft").write_text(f"{os.getppid()} {os.getpid()} {helper.pid}")
        (marks / "draft").replace(marks / f"{fault}.pids")
        time.sleep(120)

    def hog(*args, **kwargs):
        held = b"x" * (900 << 20)
        time.sleep(60)

    def reserve(*args, **kwargs):
        import mmap
        with mmap.mmap(-1, 2 << 30):
            time.sleep(0.3)
            return convert(*args, **kwargs)

    def start_with_fault(self, job, announce):
        global fault
        fault = Path(job.name).stem
        (marks / f"{fault}.files").write_text(json.dumps(job.files))
        if fault == "wrong":
            examination.convert = zoo_tools.with_wrong_value(convert)
        elif fault == "crash_late":
            examination.convert = lambda *args, **kwargs: os.abort()
        elif fault == "hog_timing":
            timing.first_runs = hog
        elif fault == "hang_once" and not (marks / "hang_once.pids").exists():
            examination.convert = hang
        elif fault == "reserve":
            examination.convert = reserve
        start(self, job, announce)

    check.ModelCheck.__init__ = start_with_fault
"""


def with_wrong_value(convert):
    """A converter whose IndexFill writes 0.25 where the original writes 0.5."""

    def wrong(*args, **kwargs):
        conversion = convert(*args, **kwargs)
        graph = conversion.model.graph
        for node in (each for each in graph.node if each.op_type == "IndexFill"):
            node.input[-1] = "wrong"
            graph.initializer.append(numpy_helper.from_array(np.array(0.25, np.float32), "wrong"))
        return conversion

    return wrong


def install_faults(folder, monkeypatch):
    """Returns the folder in which the faults leave their marks."""
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(SITECUSTOMIZE)
    paths = [str(folder), str(Path(__file__).parent), os.environ.get("PYTHONPATH")]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, paths)))
    return folder


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def hanging_processes(marks, fault):
    """The ids of a hanging check's parent, of the check, and of a process that it started."""
    wait_until((marks / f"{fault}.pids").exists)
    return [int(each) for each in (marks / f"{fault}.pids").read_text().split()]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def save_text(path, graph):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), path)
    return path


def save_sum(path, *, external=False):
    """y = x + WEIGHTS, with the weights listed as the first input, as in old models."""
    model = onnx.load(save_text(path, "g (float[3] w, float[N, 3] x) => (float[N, 3] y) { y = Add(x, w) }"))
    model.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
    onnx.save(model, path, save_as_external_data=external, location="weights.bin", size_threshold=0)
    return path


def save_endless(path):
    return save_text(
        path,
        """g (float[3] x) => (float[3] y) { y = Loop("", "", x) <body = b (int64 t, bool go, float[3] v) =>
            (bool on, float[3] w) { on = Identity(go) w = Neg(v) }> }""",
    )


def save_hungry(path):
    """Holds 1.2 GB for ever."""
    return save_text(
        path,
        """g (float[1] x) => (float[?] y) { size = Constant<value_ints = [300000000]>() large = Expand(x, size)
            y = Loop("", "", large) <body = b (int64 t, bool go, float[?] v) => (bool on, float[?] w) {
                on = Identity(go) w = Neg(v) }> }""",
    )


def busy_child(parent=None, seconds=0.0):
    """The process that runs a model for `parent`, once it has had this much processor time."""
    found = []

    def is_there():
        with suppress(psutil.Error):
            children = (
                each for each in psutil.Process(parent).children() if "ascend_onnx._processes.child" in each.cmdline()
            )
            found.extend(each for each in children if sum(each.cpu_times()[:2]) >= seconds)
        return found

    wait_until(is_there)
    return found[0]


def save_fill(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(FILL, path))


def save_data_set(folder, number=0, error=0.0):
    """Nameless tensors for the model of save_sum."""
    x = np.full((2, 3), number + 1, np.float32)
    (folder := folder / f"test_data_set_{number}").mkdir(exist_ok=True)
    onnx.save_tensor(numpy_helper.from_array(x), folder / "input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(x + WEIGHTS + np.float32(error)), folder / "output_0.pb")


def pack(folder, path):
    with tarfile.open(path, "w:gz") as archive:
        archive.add(folder, folder.name)
        twin = tarfile.TarInfo(f"{folder.name}/._model.onnx")
        twin.size = 4
        archive.addfile(twin, io.BytesIO(b"\0\5\26\7"))
    return path


def statuses(folder):
    return {each["name"]: each["status"] for each in json.loads((folder / "report.json").read_text())["models"]}
