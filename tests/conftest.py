import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from benchmark.daemons import program
from envkiln.store.cache import Cache
from envkiln.store.fetch.mirrors import index_urls
from envkiln.tools import tool
from support.packages import repository_in
from support.workspace import Workspace

pytest_plugins = ["support.docker", "support.forges", "support.made_up", "support.registries"]

# Each start of envkiln would compile it anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Each command would otherwise start pip to ask for its index.
os.environ["PIP_INDEX_URL"] = next(iter(index_urls(())))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

TINY = """\
environments:
  tiny:
    python: 3.12
    conda_cli: false
    pip: [six]
"""
FIXTURES_THAT_DOWNLOAD = {"bwrap", "crane", "tiny"}
SECONDS_FOR_A_SLOW_TEST = 3 * 3600


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """This runs first, so that `-m` sees the marks."""
    for item in items:
        is_slow = bool(item.get_closest_marker("slow"))
        # A slow test uses the shared cache to keep what it downloads.
        if FIXTURES_THAT_DOWNLOAD.intersection(item.fixturenames) or (is_slow and "cache_path" in item.fixturenames):
            item.add_marker(pytest.mark.mirrors)
        if is_slow:
            item.add_marker(pytest.mark.timeout(SECONDS_FOR_A_SLOW_TEST))


def pytest_collection_finish():
    # All that is imported by now lasts, and each collection would walk it again.
    gc.freeze()


def pytest_runtest_setup(item):
    """A slow test that lacks a program fails and names it, so that `make test-full` never passes unchecked."""
    missing = [name for mark in item.iter_markers("needs") for name in mark.args if not program(name)]
    if missing:
        verdict = pytest.fail if item.get_closest_marker("slow") else pytest.skip
        verdict(f"not checked: needs {', '.join(missing)}; docs/development.md says where to get them")


@pytest.fixture(scope="session")
def cache_path(tmp_path_factory, worker_id):
    """One cache for all tests and workers. ENVKILN_TEST_CACHE keeps it between runs."""
    own = tmp_path_factory.getbasetemp()
    return Path(os.environ.get("ENVKILN_TEST_CACHE") or (own if worker_id == "master" else own.parent) / "cache")


@pytest.fixture(scope="session")
def bwrap(cache_path):
    return tool("bwrap", Cache(cache_path))


@pytest.fixture
def workspace(tmp_path, cache_path):
    """An empty folder."""
    (tmp_path / "work").mkdir()
    return Workspace(tmp_path / "work", cache_path)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, cache_path):
    """A workspace in which the real image `tiny:py3.12-cpu` is locked and built. Don't change it."""
    built = Workspace(tmp_path_factory.mktemp("tiny"), cache_path)
    built.write("matrix.yaml", TINY)
    built.envkiln("build")
    return built


@pytest.fixture
def like_tiny(tiny, tmp_path):
    """A copy of `tiny` to change. Its builds make only the layers that differ."""
    return tiny.copy_to(tmp_path / "like-tiny")


@pytest.fixture
def repository(tmp_path):
    """An empty conda channel and Python index."""
    with repository_in(tmp_path / "repository") as started:
        yield started
