import pytest


@pytest.fixture
def built(like_tiny):
    """`tiny`, built in a workspace that a test may change."""
    like_tiny.envkiln("build")
    return like_tiny
