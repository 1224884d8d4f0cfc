import os

from hypothesis import HealthCheck, settings

# FASTIDX_EXAMPLES=5000 makes the property tests a longer search, from fresh seeds.
_EXAMPLES = os.environ.get("FASTIDX_EXAMPLES")
settings.register_profile(
    "fastidx",
    max_examples=int(_EXAMPLES or 30),
    derandomize=not _EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("fastidx")
