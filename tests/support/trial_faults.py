"""Makes onnxruntime fail in the process in which `convert` and `profile` run their models.

Only for what no real run can show on demand: a fault in one particular way of running a sound model.
"""

import os

SITECUSTOMIZE = """
import inspect, os, sys

if "ascend_onnx._processes.child" in sys.orig_argv:
    from ascend_onnx.graph.runtime import session

    honest = session.open_session

    def open_session(model, *, kernels, optimize, profile_to=None, **options):
        converted = any(node.domain == "ascend" for node in model.proto.graph.node)
        timing = any(frame.function == "_start" for frame in inspect.stack(0))
        if {when}:
            {fault}
        return honest(model, kernels=kernels, optimize=optimize, profile_to=profile_to, **options)

    session.open_session = open_session
"""
CRASH = "os.abort()"
NO_MEMORY = "raise MemoryError('bad_alloc')"


def install(folder, monkeypatch, when, fault):
    """`when` is a condition on `converted`, on `timing` and on the arguments of `open_session`."""
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(SITECUSTOMIZE.format(when=when, fault=fault))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")])))
