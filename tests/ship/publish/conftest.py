import pytest


@pytest.fixture
def built(made_up, crane):
    """`fake:py3.12-cpu`, built in a workspace that a test may change."""
    made_up.env["ENVKILN_CRANE"] = str(crane)
    made_up.envkiln("build")
    return made_up


@pytest.fixture
def built_tiny(like_tiny):
    """The same for the real image."""
    like_tiny.envkiln("build")
    return like_tiny
