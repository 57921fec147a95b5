import pytest

from envkiln.model.release import read_release
from support.registries import like_ecr

pytestmark = [pytest.mark.slow, pytest.mark.needs("docker-registry")]


def moved(moves):
    return {move["cell"].partition(":")[0]: move["version"] for move in moves if move["moved"]}


def test_each_rollback_undoes_one_release_and_leaves_the_cells_that_it_did_not_change(site):
    said = site.release("rollback", "--dry-run").stdout
    assert said.startswith("would move 1 of 3 tags") and "would move from 3 to 2" in said
    assert not site.registry.writes()

    assert moved(site.json("rollback")) == {"app": "2"}
    assert (site.digest("app"), site.digest("both")) == (site.digest("app", 2), site.digest("both", 3))
    assert moved(site.json("rollback")) == {"app": "1", "both": "1"}
    assert (site.digest("app"), site.digest("both")) == (site.digest("app", 1), site.digest("both", 1))
    assert "have no earlier release" in site.release("rollback", status=2).stderr

    assert moved(site.json("rollback", "both", "--to=3")) == {"both": "3"}
    assert site.digest("both") == site.digest("both", 3) != site.digest("both", 1)
    assert all(write.endswith("/manifests/py3.12-cpu") for write in site.registry.writes())


def test_the_release_manifest_follows_and_a_release_that_was_undone_is_passed_over(site):
    manifest = site.project.path / "build/release.json"
    assert site.json("fetch", at="/app") == site.project.json("release", "app")

    site.project.envkiln("release", "rollback")
    entry = read_release(manifest).image("app:py3.12-cpu", "linux/amd64")
    assert entry.references == (f"{site.prefix}/app@{site.digest('app', 2)}",)
    assert [wheel.version for wheel in entry.lock.pypi] == ["2.0.4"]
    assert site.json("fetch", "2", at="/app")["images"] == site.project.json("release", "app")["images"]

    site.project.edit("conda: [openssl]", "env: {FOURTH: yes}")
    site.publish("app")
    assert moved(site.project.json("release", "rollback")) == {"app": "2"}


def test_a_release_of_an_earlier_envkiln_is_gone_back_to_by_its_version(site_without_records):
    site = site_without_records
    assert "--to 2 or --to sha256:" in site.release("rollback", at="/app", status=2).stderr
    assert "write `--to 2`" in site.release("rollback", "2", at="/app", status=2).stderr
    assert "there is no release '9'" in site.release("rollback", "--to=9", at="/app", status=2).stderr
    site.project.envkiln("release", "rollback", "app", "--to=2")
    [entry] = site.project.json("release", "app")["images"]
    assert site.digest("app") == site.digest("app", 2) == entry["digest"]
    assert entry["lock"]["pypi"][0]["version"] == "2.0.4"


def test_an_immutable_tag_is_named(site):
    with like_ecr(site.registry, {"ml/app"}) as address:
        done = site.stranger.envkiln("release", "rollback", "--registry", f"{address}/ml/app", status=1)
    assert "tags are immutable" in done.stderr and site.digest("app") == site.digest("app", 3)
