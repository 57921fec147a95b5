"""The few solves against the real conda-forge, PyPI and Debian, which show that the made-up ones are like them."""

import pytest

pytestmark = pytest.mark.mirrors


def test_pips_limit_moves_a_real_conda_package(like_tiny, repository):
    repository.wheel("picky", requires=["numpy<2"])
    like_tiny.edit("[six]", "[picky]")
    like_tiny.extend(f"conda: [numpy]\nindexes: [{repository.url}/simple]")
    like_tiny.envkiln("lock")
    assert list(like_tiny.locked("pypi")) == ["picky"]
    assert like_tiny.locked("conda")["numpy"].startswith("1.")
