import os

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["command_line"]

# Seeded, so that a failure repeats. HYPOTHESIS_PROFILE=explore draws new cases on every run.
_shared = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("seeded", derandomize=True, **_shared)
settings.register_profile("explore", derandomize=False, **_shared)
# For CI's time limit. It scales the tests that use `examples`.
settings.register_profile("brief", derandomize=True, max_examples=10, **_shared)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture(autouse=True, scope="session")
def shared_bytecode(tmp_path_factory):
    """Where Python may not cache bytecode, every child process would spend seconds compiling its imports."""
    with pytest.MonkeyPatch.context() as patch:
        if os.environ.get("PYTHONDONTWRITEBYTECODE"):
            patch.delenv("PYTHONDONTWRITEBYTECODE")
            patch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))
        yield
