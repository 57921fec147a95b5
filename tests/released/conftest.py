import pytest

from released.records import RELEASES, Recorded


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: f"release {folder.name}")
def release(request):
    return request.param


@pytest.fixture
def made_up(release, tmp_path):
    """With an empty cache of its own."""
    return Recorded.unpacked(release / "made-up", tmp_path / "made-up", tmp_path / "empty-cache")
