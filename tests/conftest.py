import os
import sys
from pathlib import Path

import hypothesis
import jax
import pytest

sys.modules["outdated"] = None  # Keeps `import ogb` from checking online for a newer version.

hypothesis.settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=25
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets. With JGCN_REQUIRE_DATA set, lacking it is a failure."""
    folder = os.environ.get("JGCN_DATA_DIR")
    if folder and Path(folder).is_dir():
        return Path(folder).resolve()
    stop = pytest.fail if os.environ.get("JGCN_REQUIRE_DATA") else pytest.skip
    return stop("needs real data sets: set JGCN_DATA_DIR to the folder that holds them")


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield
