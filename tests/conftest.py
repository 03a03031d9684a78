import os
import pickle

import pytest
from hypothesis import HealthCheck, settings
from model_tools import is_full_run

pytest_plugins = ["command_line"]

# HYPOTHESIS_PROFILE says how much the tests draw. `brief` is the default, and `full` draws ten times as many cases,
# as CI does. Both are seeded, so that a failure repeats. `explore` draws new cases on every run.
_shared = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("brief", derandomize=True, max_examples=10, **_shared)
settings.register_profile("full", derandomize=True, max_examples=100, **_shared)
settings.register_profile("explore", derandomize=False, max_examples=100, **_shared)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "brief"))


@pytest.fixture(autouse=True, scope="session")
def shared_bytecode(tmp_path_factory):
    """Where Python may not cache bytecode, every child process would spend seconds compiling its imports."""
    with pytest.MonkeyPatch.context() as patch:
        if os.environ.get("PYTHONDONTWRITEBYTECODE"):
            patch.delenv("PYTHONDONTWRITEBYTECODE")
            patch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))
        yield


@pytest.fixture(autouse=True)
def few_process_starts(request, monkeypatch):
    """A process takes over a second to start, so a brief run verifies in the test's own process, where it can."""
    if is_full_run() or request.node.get_closest_marker("real_processes"):
        return

    def run_here(work, receive):
        pickle.loads(pickle.dumps(work))(lambda item: receive(pickle.loads(pickle.dumps(item))))

    monkeypatch.setattr("ascend_onnx.converters.trial.run_apart", run_here)
