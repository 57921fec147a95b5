"""The fixture `docker`: a daemon of the tests' own. Mark its tests `slow` and `needs("docker", "dockerd")`."""

import os

import pytest

from benchmark.daemons import docker_daemon


@pytest.fixture(scope="session")
def docker():
    if os.geteuid():
        pytest.fail("not checked: dockerd needs root")
    with docker_daemon() as daemon:
        yield daemon
