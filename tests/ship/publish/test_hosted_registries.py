"""The rules that hosted registries add, in front of one on loopback."""

import base64
from dataclasses import replace

import pytest

from envkiln import EnvkilnError
from envkiln.base.progress import Reporter
from envkiln.image.registry import Refused, RegistryClient
from envkiln.model.release import read_release
from envkiln.store.cache import Cache
from support.made_up import CELL
from support.registries import PASSWORD, USER, front_of, hiding_new_repositories, like_ecr


class Warnings(Reporter):
    def __init__(self):
        self.said = []

    def warn(self, message):
        self.said.append(message)


@pytest.fixture
def publish(built, registry, monkeypatch):
    """Without the cost of starting the command. Gives the one result, and the warnings."""
    for name, value in (built.env | registry.env).items():
        monkeypatch.setenv(name, value)

    def run(address, **options):
        project = built.project
        project.reporter = Warnings()
        [result] = project.publish(project.cells(), [address], release=built.path / "build/release.json", **options)
        return result, "\n".join(project.reporter.said)

    return run


def test_a_second_release_goes_to_immutable_tags_without_the_moving_one(built, registry, publish):
    with like_ecr(registry, {"fake"}) as address:
        first, _ = publish(address, version="1")
        built.extend("env: {CHANGED: yes}")
        built.project.build(built.project.cells())
        with pytest.raises(EnvkilnError, match=rf"{CELL} can't be moved.*\nhint: add --no-moving-tag"):
            publish(address, version="2")
        [second] = built.json("publish", "--to", address, "--version=2", "--no-moving-tag")
    assert registry.digest("fake", "py3.12-cpu") == first.upload.publication.digest
    assert registry.digest("fake", "py3.12-cpu-2") == second["digest"] != first.upload.publication.digest
    assert read_release(built.path / "build/release.json").images[0].tags == (f"{address}/{CELL}-2",)


def test_what_a_registry_needs_first_is_named(registry, publish):
    with like_ecr(registry, {"old/fake"}, has_referrers=False) as address:
        result, warned = publish(f"{address}/new", dry_run=True)
        assert result.sent == result.upload.publication.blob_sizes and "has no repository new/fake" in warned
        with pytest.raises(EnvkilnError, match="create-repository --repository-name new/fake"):
            publish(f"{address}/new", version="1")
        with pytest.raises(EnvkilnError, match="no tag at all"):
            publish(f"{address}/old", no_moving_tag=True)
        with pytest.raises(EnvkilnError, match="tags that start with sha256-"):
            publish(f"{address}/old", version="1", no_moving_tag=True)


def test_a_dry_run_tells_a_new_repository_from_a_wrong_login(registry, publish):
    with hiding_new_repositories(registry) as address:
        for password in (None, "not-the-password"):
            replace(registry, address=address).log_in(password)
            with pytest.raises(Refused, match="docker login"):
                publish(address, version="1", dry_run=True)
        replace(registry, address=address).log_in()
        rehearsed, warned = publish(address, version="1", dry_run=True)
        assert "does not exist yet" in warned and not registry.writes()
        assert publish(address, version="1")[0].sent == rehearsed.sent


@pytest.mark.parametrize("password", [PASSWORD, "not-the-password", None])
def test_a_login_is_also_checked_where_there_is_no_token_service(registry, password, monkeypatch, tmp_path):
    def answer(request):
        if request.headers["Authorization"] != "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode():
            return 401, {}, {"WWW-Authenticate": 'Basic realm="tests"'}
        return None

    monkeypatch.setenv("DOCKER_CONFIG", registry.env["DOCKER_CONFIG"])
    with front_of(registry.address, answer) as address:
        replace(registry, address=address).log_in(password)
        client = RegistryClient(lambda: registry.crane_path, Cache(tmp_path / "cache"))
        assert client.accepts_login(f"{address}/new") == (password == PASSWORD)
