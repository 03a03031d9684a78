"""The process in which one model is checked: `python -m ascend_onnx.models.zoo.child FOLDER`. See isolation.py."""

import json
import os
import shutil
import signal
import sys
import threading
from functools import partial
from pathlib import Path

from ascend_onnx.models.zoo.isolation import JOB_FILE, RESULT_FILE, STEP_FILE
from ascend_onnx.models.zoo.jobs import Job
from ascend_onnx.models.zoo.results import ModelResult
from ascend_onnx.models.zoo.settings import Settings


def _end_with_parent(folder: Path) -> None:
    """The parent holds standard input open. If it is killed, nobody else will enforce the limits or tidy up."""
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(folder, ignore_errors=True)
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _write(path: Path, result: ModelResult) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(result.as_json()), "ascii")
    draft.replace(path)


def main(folder: Path) -> None:
    threading.Thread(target=_end_with_parent, args=(folder,), daemon=True).start()
    from ascend_onnx.models.zoo.check import ModelCheck  # slow, so the watch starts first

    fields = json.loads((folder / JOB_FILE).read_bytes())
    job = Job(**fields | {"settings": Settings(**fields["settings"])})
    _write(folder / RESULT_FILE, ModelCheck(job, folder / "unpacked", partial(_write, folder / STEP_FILE)).run())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    os._exit(0)  # freeing everything in order would only take time
