import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from evaljob.metrics.registry import DEFINITIONS

settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=500, derandomize=False)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session")
def data():
    """Public data sets with outside answers, which are not ours to ship."""
    folder = Path(os.environ.get("EVALJOB_DATA") or Path(__file__).parents[2] / "shared/data")
    if not folder.is_dir():
        pytest.skip("the reference data is absent; set EVALJOB_DATA to its folder")
    return folder


@pytest.fixture(autouse=True)
def _forget_new_metrics():
    known = dict(DEFINITIONS)
    yield
    DEFINITIONS.clear()
    DEFINITIONS.update(known)
