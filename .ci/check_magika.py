"""Converts and runs Google's Magika with the installed command, and holds the result against stock onnxruntime.

Takes the `magika` wheel, and writes to the current folder.
"""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

CHECKOUT = Path(__file__).resolve().parent.parent
COMMAND = Path(sys.executable).with_name("ascend-onnx")
SAMPLES = ["tasks.py", "CMakeLists.txt", "pyproject.toml", ".clang-format", ".ci/run", "ops/native/core/operator.cc"]
END_BYTES, PADDING = 1024, 256


def features(path: Path) -> list[int]:
    content = path.read_bytes()
    padding = [PADDING] * max(0, END_BYTES - len(content))
    return [*content[:END_BYTES], *padding, *padding, *content[-END_BYTES:]]


def main(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        Path("magika.onnx").write_bytes(archive.read("magika/models/standard_v3_3/model.onnx"))
    original = ort.InferenceSession("magika.onnx", providers=["CPUExecutionProvider"])
    files = [wheel, Path(sys.executable), *(CHECKOUT / name for name in SAMPLES)]
    feeds = {original.get_inputs()[0].name: np.array([features(path) for path in files], np.int32)}
    np.savez("inputs.npz", **feeds)

    for stale in ("converted.onnx", "outputs.npz"):
        Path(stale).unlink(missing_ok=True)
    subprocess.run([COMMAND, "convert", "magika.onnx", "-o", "converted.onnx"], check=True)
    if not any(node.domain == "ascend" for node in onnx.load("converted.onnx").graph.node):
        sys.exit("convert rewrote nothing in Magika")
    subprocess.run([COMMAND, "run", "converted.onnx", "-o", "outputs.npz", "--inputs", "inputs.npz"], check=True)

    with np.load("outputs.npz") as outputs:
        for output, expected in zip(original.get_outputs(), original.run(None, feeds), strict=True):
            actual = outputs[output.name]
            if (actual.dtype, actual.shape, actual.tobytes()) != (expected.dtype, expected.shape, expected.tobytes()):
                sys.exit(f"output {output.name} differs from the original's")
    print(f"Magika gives the original's exact outputs on {len(files)} files.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
