"""Settings for every test: no network, an empty cache, no windows, repeatable examples."""

import os
import runpy
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

runpy.run_path(str(Path(__file__).parents[1] / "book" / "_tools" / "isolate.py"))
os.environ["MPLBACKEND"] = "Agg"
os.environ["MPLCONFIGDIR"] = str(Path(os.environ["XDG_CACHE_HOME"]) / "matplotlib")

# The first example pays for compiling, so time says nothing about a test.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("needs_data") and not os.environ.get("MMLBOOK_DATA"):
        pytest.skip("MMLBOOK_DATA is not set")


@pytest.fixture(scope="session", autouse=True)
def empty_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
