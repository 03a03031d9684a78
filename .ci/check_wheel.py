"""Checks that a wheel holds the libraries and every module and data file of the checkout, and nothing else."""

import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

BUILT = ("libascend_onnx.so", "cann/lib/libascend_onnx_acl.so", "cann/lib/cmake/ascend_onnx/ascend_onnx-config.cmake")


def expected_files() -> set[str]:
    packages = tomllib.loads(Path("pyproject.toml").read_text())["tool"]["scikit-build"]["wheel"]["packages"]
    headers = Path("ops/aclnn/native")
    expected = {f"ascend_onnx/ops/cann/{path.relative_to(headers)}" for path in headers.glob("include/*/*.h")}
    expected |= {f"ascend_onnx/ops/{name}" for name in BUILT}
    for package, folder in packages.items():
        command = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
        names = subprocess.check_output(command, cwd=folder, text=True).splitlines()
        expected |= {f"{package}/{name}" for name in names if not name.endswith((".cc", ".h"))}
    return expected


def main(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name and not name.endswith("/")}
    expected = expected_files() | {"ascend_onnx/py.typed", "ascend_onnx/models/examples/graphsage.onnx"}
    held -= {name for name in held if "/ascend_onnx-config-" in name}  # CMake names this one by the build type
    if held != expected:
        sys.exit(f"{wheel.name} lacks {sorted(expected - held)} and should not hold {sorted(held - expected)}")
    if "-py3-none-" not in wheel.name:
        sys.exit(f"{wheel.name} is tied to one Python version")
    print(f"{wheel.name} holds the expected {len(held)} files.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
