import os

from hypothesis import HealthCheck, settings

# Seeded, so that a failure repeats. HYPOTHESIS_PROFILE=explore draws new cases on every run.
_shared = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("seeded", derandomize=True, **_shared)
settings.register_profile("explore", derandomize=False, **_shared)
# For CI's time limit. It scales the tests that use `examples`.
settings.register_profile("brief", derandomize=True, max_examples=15, **_shared)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))
