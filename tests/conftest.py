import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    """The run's processes share a cache of compiled tasks, which starts empty."""
    gc.set_threshold(200_000)  # the heap gets large, and collecting it often takes minutes
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # every core has a process already
    from machine.jit import Allowance  # after that, as it loads NumPy

    Allowance.microseconds = 0  # or only the largest tests would run what numba compiles
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="canopy-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ["XDG_CACHE_HOME"] = folder.name


@pytest.fixture(scope="session")
def shared():
    """The folder beside the checkout that holds other codes' files."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs ../shared/data")
    return folder
