import os
import shutil
import sys
from pathlib import Path

import hypothesis
import jax
import pytest

from tests.speed import IS_SLOW

MAPS, MOST_MAPS = Path("/proc/self/maps"), 20_000  # Linux allows 65,530.

# Most of the tests' time goes into compiling.
if not IS_SLOW and os.environ.get("JAX_PLATFORMS", "cpu") == "cpu":
    older_generator = " --xla_cpu_use_fusion_emitters=false" * (jax.__version_info__ < (0, 11))
    os.environ.setdefault("XLA_FLAGS", f"--xla_backend_optimization_level=0{older_generator}")
    os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
    jax.config.update("jax_traceback_in_locations_limit", 0)

sys.modules["outdated"] = None  # Keeps `import ogb` from checking online for a newer version.

hypothesis.settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=25
)
hypothesis.settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not IS_SLOW:
        pytest.skip("takes minutes: set JGCN_SLOW=1")


@pytest.fixture(autouse=True, scope="session")
def compilation_cache(tmp_path_factory):
    """Keeps the tests' programs out of the user's cache, and lets the tests share them."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(shared / "programs"))
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(autouse=True, scope="module")
def release_programs():
    """Compiled programs each hold memory maps, of which a process may have only so many."""
    yield
    if MAPS.exists() and MAPS.read_bytes().count(b"\n") > MOST_MAPS:
        jax.clear_caches()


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


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    """Copies a folder of a user's files, and works in the copy."""

    def enter(source):
        folder = shutil.copytree(source, tmp_path / "project")
        monkeypatch.chdir(folder)
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        return folder

    yield enter
    forget_modules_in(tmp_path)


@pytest.fixture
def edit(tmp_path):
    """Edits a user's file, whose modules are then imported again as by a new process."""

    def replace(name, old, new):
        assert old in Path(name).read_text()
        Path(name).write_text(Path(name).read_text().replace(old, new))
        forget_modules_in(tmp_path)

    return replace


def forget_modules_in(folder):
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(folder)):
            del sys.modules[name]
