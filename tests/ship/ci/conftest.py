import pytest

from support.forges import forge_in


@pytest.fixture
def forge(tmp_path):
    with forge_in(tmp_path / "forge") as started:
        yield started
