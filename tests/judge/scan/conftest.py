import pytest

from envkiln.base.progress import Reporter
from envkiln.judge.scan.data.feeds import open_advisories
from envkiln.store.cache import Cache
from support.advisories import write_zip
from support.workspace import Workspace


@pytest.fixture
def advisories_of(tmp_path):
    def opened(*records):
        write_zip(tmp_path / "advisories" / "made-up.zip", *records)
        return open_advisories(tmp_path / "advisories", Cache(tmp_path / "cache"), Reporter())

    return opened


@pytest.fixture
def folder(tmp_path, repository):
    """With no matrix. Its advisories are fetched from `repository`."""
    (tmp_path / "work").mkdir()
    env = {"ENVKILN_ADVISORIES_MIRROR": f"{repository.url}/osv", "ENVKILN_ADVISORIES": ""}
    return Workspace(tmp_path / "work", tmp_path / "cache", env)


@pytest.fixture
def locked(made_up, repository):
    """A cell with the wheel `old` 1.0 and conda's `pip` 25.0."""
    repository.wheel("old", "1.0")
    made_up.extend("pip: [old]")
    made_up.env |= {"ENVKILN_ADVISORIES_MIRROR": f"{repository.url}/osv", "ENVKILN_ADVISORIES": ""}
    made_up.envkiln("lock")
    return made_up
