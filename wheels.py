"""Cross-compiles the wheels with Zig's C++ compiler. `python3 tasks.py wheels` installs the tools and runs this."""

import argparse
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent


class Platform(NamedTuple):
    tag: str
    zig_target: str
    system: str  # these two in CMake's words
    processor: str


# Each is as old as onnxruntime 1.20's own wheels.
PLATFORMS = {
    "linux-x86_64": Platform("manylinux_2_27_x86_64", "x86_64-linux-gnu.2.27", "Linux", "x86_64"),
    "linux-aarch64": Platform("manylinux_2_27_aarch64", "aarch64-linux-gnu.2.27", "Linux", "aarch64"),
    "windows": Platform("win_amd64", "x86_64-windows-gnu", "Windows", "AMD64"),
    "macos": Platform("macosx_13_0_arm64", "aarch64-macos.13.0", "Darwin", "arm64"),
}
ZIG_FLAGS = (
    "-g0",
    "-fomit-frame-pointer",  # as other compilers do by themselves
    "-fno-sanitize=undefined",  # unoptimised, Zig would add checks that trap
)


def zig_tool(folder: Path, name: str, *flags: str) -> Path:
    """A script for one of Zig's tools, since CMake wants each to be one program."""
    script = folder / name
    script.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-m", "ziglang", name, *flags])} "$@"\n')
    script.chmod(0o755)
    return script


def build(platform: Platform, out: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    cmake = {
        "CMAKE_CXX_COMPILER": zig_tool(folder, "c++", "-target", platform.zig_target, *ZIG_FLAGS),
        "CMAKE_AR": zig_tool(folder, "ar"),
        "CMAKE_RANLIB": zig_tool(folder, "ranlib"),
        "CMAKE_SYSTEM_NAME": platform.system,
        "CMAKE_SYSTEM_PROCESSOR": platform.processor,
        "CMAKE_SHARED_LINKER_FLAGS": "-s",
        # Zig spends minutes on a C++ library for each way of linking, so CMake's probes must link nothing.
        "CMAKE_CXX_COMPILER_ID_FLAGS_ALWAYS": "-c",
        "CMAKE_TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
        # Zig has neither of these.
        "CMAKE_LINK_DEPENDS_USE_LINKER": "OFF",
        "CMAKE_INSTALL_NAME_TOOL": "true",
    }
    settings = [f"cmake.define.{name}={value}" for name, value in cmake.items()]
    settings += [f"build-dir={folder}", f"wheel.tags=py3-none-{platform.tag}", "install.strip=false"]
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--wheel-dir", str(out)]
    command = [sys.executable, "-m", "pip", "wheel", str(ROOT), *options, *(f"-C{each}" for each in settings)]
    environment = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])}
    if subprocess.call(command, env=environment):
        sys.exit(f"The wheel for {platform.tag} did not build; the messages are above.")


def glibc_of(tag: str) -> list[int]:
    return [int(each) for each in tag.split("_")[1:3]]


def audit(wheel: Path, platform: Platform) -> None:
    """The libraries must need nothing that the wheel's tag does not promise."""
    found = json.loads(subprocess.check_output([sys.executable, "-m", "auditwheel", "show", "--json", wheel]))
    earned = found["overall_tag"]
    if not earned.startswith("manylinux_") or glibc_of(earned) > glibc_of(platform.tag):
        wheel.unlink()
        sys.exit(f"auditwheel gives {wheel.name} only the tag {earned}, so it was removed.")
    print(f"auditwheel accepts it for {earned} and later.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tasks.py wheels", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PLATFORMS, default=list(PLATFORMS))
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="the folder for the wheels")
    parser.add_argument("--build", type=Path, default=ROOT / "build" / "wheels", help="the folder for the objects")
    arguments = parser.parse_args()
    if sys.platform != "linux":
        sys.exit("The wheels are built on Linux. To build for this machine alone, run: pip wheel . --no-deps")
    for name in arguments.only:
        print(f"Building the wheel for {name}. This takes a few minutes.", flush=True)
        platform = PLATFORMS[name]
        build(platform, arguments.out, (arguments.build / name).resolve())
        wheel = max(arguments.out.glob(f"ascend_onnx-*-{platform.tag}.whl"), key=os.path.getmtime)
        if platform.system == "Linux":
            audit(wheel, platform)
        print(f"Wrote {wheel}")


if __name__ == "__main__":
    main()
