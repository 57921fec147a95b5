import hashlib
import json
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmark.daemons import free_address
from envkiln import EnvkilnError, InputError
from envkiln.image.artifact import image_artifact
from envkiln.image.layout import Layout
from envkiln.image.oci import LAYER, Blob, Image
from envkiln.image.registry import RegistryClient
from envkiln.model.release import Release, read_release, update_release
from envkiln.ship.publish.names import parse_registry_prefix, release_tag
from envkiln.store.cache import Cache
from support.images import blob_of, image_of, tar_of
from support.made_up import CELL
from support.registries import PASSWORD, memory_registry
from support.relay import relay_to

TAG = "py3.12-cpu"
REAL = [pytest.mark.slow, pytest.mark.needs("docker-registry")]
on_each_registry = pytest.mark.parametrize(
    "kind", ["registry", pytest.param("real_registry", marks=REAL), pytest.param("secure_registry", marks=REAL)]
)


def change(workspace, line="env: {CHANGED: yes}"):
    """Adds to the cell's spec, and returns the digest that it builds to."""
    workspace.matrix.write_text(f"{workspace.matrix.read_text()}    {line}\n")
    return workspace.json("build")[0]["digest"]


def publish(workspace, registry, *flags, **options):
    return workspace.envkiln("publish", "--to", f"{registry.address}/team", *flags, env=registry.env, **options)


def published(workspace, registry, *flags):
    return json.loads(publish(workspace, registry, *flags, "--json").stdout)


def released(workspace):
    return read_release(workspace.path / "build" / "release.json")


def test_the_output_names_every_tag_and_what_was_uploaded(built, registry):
    repository = f"{registry.address}/team/fake"
    assert publish(built, registry, "--dry-run").stdout.startswith("would publish 1 cell")

    result, reference, *tags, uploaded = publish(built, registry, "--version=1.0").stdout.splitlines()
    assert result == "published 1 cell, recorded in build/release.json"
    assert reference == f"{repository}@{registry.digest('team/fake', TAG)}"
    assert [line.split() for line in tags] == [["tagged", f"{repository}:{tag}"] for tag in (f"{TAG}-1.0", TAG)]
    assert "nothing" not in uploaded and "uploaded  nothing" in publish(built, registry).stdout


@on_each_registry
def test_what_a_dry_run_names_travels_once_and_keeps_its_digest(built, kind, request):
    registry = request.getfixturevalue(kind)
    digest = built.project.images.last(built.project.cell(CELL)).digest
    [rehearsed] = published(built, registry, "--version=1.0", "--dry-run")
    assert not registry.writes() and not (built.path / "build" / "release.json").exists()

    [first] = published(built, registry, "--version=1.0")
    assert first["sent"] == rehearsed["sent"] != []
    assert registry.digest("team/fake", TAG) == registry.digest("team/fake", f"{TAG}-1.0") == digest
    [entry] = released(built).images
    assert (entry.cell, entry.digest, entry.references) == (CELL, digest, (f"{registry.address}/team/fake@{digest}",))

    writes = registry.writes()
    assert published(built, registry, "--version=1.0")[0]["sent"] == []
    assert registry.writes() == writes != []

    change(built)
    update_release(built.path / "build" / "release.json", Release(images=[entry.model_copy(update={"cell": "gone:x"})]))
    [rehearsed], done = published(built, registry, "--dry-run"), publish(built, registry, "--json")
    [second] = json.loads(done.stdout)
    assert "gone:x for linux/amd64, which is no longer in the matrix" in done.stderr
    assert second["sent"] == rehearsed["sent"]
    assert len(second["sent"]) == 4, "the config, the top layer, the SBOM and the provenance"
    assert released(built).version == "1.0"


@on_each_registry
def test_the_sbom_and_provenance_refer_to_the_image(built, kind, request):
    registry = request.getfixturevalue(kind)
    [result] = published(built, registry)
    # Neither registry has the referrers API, so they are listed under the tag that OCI sets aside for that.
    listed = registry.get(f"team/fake/manifests/{result['digest'].replace(':', '-')}").json()["manifests"]
    found = {}
    for entry in listed:
        manifest = registry.get(f"team/fake/manifests/{entry['digest']}").json()
        assert manifest["subject"]["digest"] == result["digest"]
        found[entry["artifactType"]] = registry.get(f"team/fake/blobs/{manifest['layers'][0]['digest']}").json()
    assert found == {
        "application/vnd.cyclonedx+json": built.json("sbom", CELL),
        "application/vnd.in-toto+json": built.json("sbom", CELL, "--provenance"),
    }


def test_a_real_image_passes_the_audit_and_arrives_whole(built_tiny, registry):
    [result] = published(built_tiny, registry, "--version=1")
    digest = built_tiny.project.images.last(built_tiny.project.cell("tiny")).digest
    assert registry.digest("team/tiny", f"{TAG}-1") == result["digest"] == digest
    assert "PASS" in registry.crane("validate", "--remote", result["reference"])


def test_a_release_tag_moves_only_by_force(built, registry):
    [old] = published(built, registry, "--version=1")
    new, writes = change(built), registry.writes()
    for flags in (["--dry-run"], []):
        assert f"{TAG}-1 is already released" in publish(built, registry, "--version=1", *flags, status=1).stderr
    assert registry.writes() == writes and released(built).images[0].digest == old["digest"]

    publish(built, registry, "--version=1", "--force")
    assert registry.digest("team/fake", f"{TAG}-1") == registry.digest("team/fake", TAG) == new


def test_no_tag_moves_until_every_registry_has_everything(built, registry, crane, tmp_path):
    nowhere = free_address()
    failed = publish(built, registry, "--to", nowhere, status=1)
    assert f"error: can't reach {nowhere}: connection refused\n" in failed.stderr
    assert registry.digest("team/fake", TAG) is None

    with memory_registry(tmp_path / "second", crane) as second:
        here, there = published(built, registry, "--to", second.address)
        assert registry.digest("team/fake", TAG) == second.digest("fake", TAG) == here["digest"]
    assert released(built).images[0].references == (here["reference"], there["reference"])


@pytest.mark.parametrize("kind", ["registry", pytest.param("real_registry", marks=REAL)])
def test_a_killed_publish_leaves_the_old_tags_and_the_next_finishes(built, kind, request):
    registry = request.getfixturevalue(kind)
    [old] = published(built, registry)
    built.write("data", random.Random(0).randbytes(4 << 20))
    new = change(built, "files: {/data: data}")
    with relay_to(registry.address) as relay:
        relay.allowance = 2 << 20
        words = ["publish", "--to", f"{relay.address}/team", "--version=2"]
        with built.start(*words, env=registry.env, start_new_session=True) as process:
            assert relay.stalled.wait(120)
            os.killpg(process.pid, signal.SIGKILL)
    assert registry.digest("team/fake", TAG) == old["digest"] and registry.digest("team/fake", f"{TAG}-2") is None
    registry.crane("validate", "--fast", "--remote", f"{registry.address}/team/{CELL}")

    publish(built, registry, "--version=2")
    assert registry.digest("team/fake", TAG) == registry.digest("team/fake", f"{TAG}-2") == new


def test_two_publishes_at_once_both_stay_in_the_release(built, registry):
    teams = [f"{registry.address}/{team}" for team in ("one", "two")]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda team: built.envkiln("publish", "--to", team, env=registry.env), teams))
    assert sorted(released(built).images[0].tags) == [f"{team}/{CELL}" for team in teams]


def test_what_is_missing_or_stale_is_built_but_never_locked(made_up, registry):
    made_up.env["ENVKILN_CRANE"] = str(registry.crane_path)
    assert "envkiln lock" in publish(made_up, registry, status=2).stderr and not registry.writes()
    made_up.envkiln("build")
    made_up.matrix.write_text(f"{made_up.matrix.read_text()}    env: {{LATE: yes}}\n")
    assert published(made_up, registry)[0]["digest"] == made_up.json("build")[0]["digest"]


def test_a_cell_with_audit_errors_is_refused_unless_allowed(built, registry):
    digest = change(built, "command: [absent]")
    refusal = publish(built, registry, "--force", status=1).stderr
    assert f"error: the audit of {CELL} for linux/amd64 has errors: bad-command" in refusal
    assert not any("manifests" in write for write in registry.writes()), "only layers of packages have travelled"
    assert "warning: the audit" in publish(built, registry, "--allow-audit-errors").stderr
    assert registry.digest("team/fake", TAG) == digest


def test_a_push_that_fails_for_a_damaged_layer_names_it(registry, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", registry.env["DOCKER_CONFIG"])
    layer = blob_of(tmp_path, tar_of(("word", b"whole")))
    layer.path.write_bytes(layer.path.read_bytes()[::-1])
    client = RegistryClient(lambda: registry.crane_path, Cache(tmp_path / "cache"))
    with pytest.raises(EnvkilnError, match=f"{layer.path.name} is damaged"):
        client.push(image_artifact([image_of([layer])]), f"{registry.address}/damaged", lambda _: None)


def test_a_cell_is_not_published_without_one_of_its_platforms(workspace, registry):
    workspace.write("matrix.yaml", "environments: {both: {python: 3.12, platform: [linux/amd64, linux/arm64]}}")
    assert "without its linux/arm64 image" in publish(workspace, registry, "--platform=linux/amd64", status=2).stderr


def test_platforms_are_joined_in_the_index_that_the_layout_has(registry, tmp_path, monkeypatch):
    def image(architecture):
        (path := tmp_path / architecture).write_text(architecture)
        digest = f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
        config = {"os": "linux", "architecture": architecture, "rootfs": {"type": "layers", "diff_ids": [digest]}}
        return Image(config, (Blob(path, LAYER, digest, len(architecture), digest),))

    monkeypatch.setenv("DOCKER_CONFIG", registry.env["DOCKER_CONFIG"])
    artifact, repository = image_artifact(images := [image("arm64"), image("amd64")]), f"{registry.address}/both"
    RegistryClient(lambda: registry.crane_path, Cache(tmp_path / "cache")).push(artifact, repository, lambda _: None)
    for platform_image in images:
        assert (
            registry.crane("digest", f"--platform={platform_image.platform}", f"{repository}@{artifact.digest}")
            == platform_image.digest
        )
        Layout(tmp_path / "oci").put("both", platform_image)
    assert json.loads((tmp_path / "oci" / "index.json").read_text())["manifests"][0]["digest"] == artifact.digest


@pytest.mark.slow
@pytest.mark.needs("docker-registry")
@pytest.mark.parametrize("flags", [[], ["--version=1"], ["--dry-run"]])
@pytest.mark.parametrize("password", ["not-the-password", None])
def test_wrong_credentials_give_one_line(built, secure_registry, password, flags):
    secure_registry.log_in(password)
    *_, cause, hint = (said := publish(built, secure_registry, *flags, status=1).stderr).splitlines()
    assert cause.startswith(f"error: {secure_registry.address} refused access to {secure_registry.address}/team/fake")
    assert f"docker login {secure_registry.address}" in hint and "not-the-password" not in said


@pytest.mark.slow
@pytest.mark.needs("docker-registry")
def test_a_credential_helper_is_asked(built, secure_registry, tmp_path):
    config = {"credHelpers": {secure_registry.address: "tests"}}
    (secure_registry.folder / "docker" / "config.json").write_text(json.dumps(config))
    assert "docker-credential-tests" in publish(built, secure_registry, status=1).stderr

    answer = json.dumps({"Username": "admin", "Secret": PASSWORD})
    (helper := tmp_path / "docker-credential-tests").write_text(f"#!/bin/sh\necho '{answer}'\n")
    helper.chmod(0o755)
    built.env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    assert published(built, secure_registry)[0]["digest"] == secure_registry.digest("team/fake", TAG)


@pytest.mark.slow
@pytest.mark.needs("docker-registry")
def test_an_unknown_certificate_is_refused_unless_insecure(built, secure_registry):
    words, env = ["publish", "--to", secure_registry.address], {"DOCKER_CONFIG": secure_registry.env["DOCKER_CONFIG"]}
    assert "is not trusted" in built.envkiln(*words, env=env, status=1).stderr
    assert built.json(*words, "--insecure", env=env)[0]["digest"] == secure_registry.digest("fake", TAG)


@pytest.mark.slow
@pytest.mark.needs("docker-registry", "docker", "dockerd")
def test_docker_pulls_and_runs_the_digest_that_build_printed(built_tiny, real_registry, docker):
    digest = built_tiny.envkiln("build").stdout.split()[2]
    publish(built_tiny, real_registry)
    assert f"Digest: {digest}" in docker("pull", f"{real_registry.address}/team/tiny:{TAG}")
    assert (
        docker.run(f"{real_registry.address}/team/tiny@{digest}", "python", "-c", "import six; print(six.PY3)")
        == "True"
    )


@pytest.mark.parametrize(
    "typed",
    ["r.example:5000/a/b", " r.example:5000/a/b/\r", "https://R.example:5000/a/b", "docker://r.example:5000/a/b"],
)
def test_a_registry_reads_the_same_however_it_is_typed(typed):
    assert parse_registry_prefix(typed).repository(CELL) == "r.example:5000/a/b/fake"


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("", "does not start with a registry's host"),
        ("team/images", "does not start with a registry's host"),
        ("r.example/Team", "lower-case"),
        ("r.example/team:latest", "tag are added"),
        ("http://r.example", "--insecure"),
        ("s3://bucket", "envkiln export"),
        ("me:secret@r.example", "docker login"),
    ],
)
def test_what_is_no_registry_is_refused(typed, said):
    with pytest.raises(InputError, match=said) as caught:
        parse_registry_prefix(typed)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("version", ["", "1.0+local", "refs/tags/1", "1\n", "é", "9" * 128])
def test_a_version_must_fit_in_a_tag(version):
    with pytest.raises(InputError):
        release_tag(CELL, version)


def test_build_pushes_the_bare_image(built, registry):
    (image,) = built.json("build", "--push", f"{registry.address}/team", env=registry.env)
    assert registry.tags("team/fake") == ["py3.12-cpu"]
    assert registry.digest("team/fake", "py3.12-cpu") == image["digest"]
    assert "registry's host" in built.envkiln("build", "--push", "team", status=2).stderr
