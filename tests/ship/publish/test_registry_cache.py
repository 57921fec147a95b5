"""A runner with an empty cache takes what the registry has, and the gate still sees all of it."""

import json
import threading
from itertools import count
from urllib.parse import parse_qs, urlsplit

import pytest
import requests

from envkiln import EnvkilnError
from envkiln.image.blobs import RepositoryBlobs
from envkiln.image.oci import digest_of
from envkiln.image.registry import RegistryClient
from envkiln.image.unpacked import unpack_blob
from envkiln.judge.audit import store
from envkiln.judge.gate import Gate
from envkiln.layers.outline import outline_name, outline_text
from envkiln.store.cache import Cache
from support.credentials import github_token
from support.hosted import DockerHub, GitLab
from support.made_up import CELL, in_edition
from support.packages import symlink
from support.registries import front_of, refusal, route_of
from support.runners import downloaded_by, empty_runner, made_by, records_in

WAIVER = "waivers: [{id: secret, path: /app/settings.py, reason: It guards nothing., expires: 2999-01-01}]"


@pytest.fixture
def project(made_up, repository, registry):
    """Locked, and never built."""
    repository.conda("tool", files={"share/tool/data": "data"})
    repository.wheel("lib")
    made_up.write("app/main.py", "print(1)\n")
    made_up.extend("conda: [tool]\npip: [lib]\nfiles: {/app: app}")
    made_up.env |= registry.env | {"ENVKILN_CRANE": str(registry.crane_path)}
    made_up.envkiln("lock")
    return made_up


def publish(runner, to, *flags):
    return runner.json("publish", "--to", to, *flags)[-1]


def layers_of(runner):
    project = runner.project
    return [layer.digest for layer in project.images.status(project.cells()[-1]).image.layers]


def packages_of(runner):
    lock = json.loads(runner.lock_file.read_text())
    return {f"sha256:{pin['sha256']}" for pin in (*lock["conda"], *lock["pypi"])}


def test_an_empty_runner_makes_and_downloads_only_what_changed(project, registry):
    with DockerHub.before(registry) as hub:
        first = publish(project, to := f"{hub.address}/ml")
        writes, hub.pulls = registry.writes(), 0
        again = publish(runner := empty_runner(project), to)
        assert (again["digest"], again["sent"], registry.writes(), hub.pulls) == (first["digest"], [], writes, 0)
    assert made_by(runner) == []
    assert downloaded_by(runner).isdisjoint({*layers_of(runner)[1:-1], *packages_of(runner)})

    project.write("app/main.py", "print(2)\n")
    edited = publish(runner := empty_runner(project), to := f"{registry.address}/ml")
    assert made_by(runner) == ["files"]
    assert downloaded_by(runner).isdisjoint({*layers_of(runner)[1:-2], *packages_of(runner)})
    assert edited["digest"] == project.json("build")[0]["digest"] != first["digest"]
    # The SBOM came from the records alone, so this one has nothing to add to it.
    assert publish(project, to)["sent"] == []

    # Commands that read the layers fetch them.
    runner.envkiln("export", "--format=oci-archive", "--to=out")
    assert set(layers_of(runner)) <= downloaded_by(runner) | {layers_of(runner)[-2]}


@pytest.mark.slow
def test_a_push_reuses_layers_and_writes_no_record_and_nothing_else_trusts_them(project, registry):
    digest, to = publish(project, f"{registry.address}/ml")["digest"], f"{registry.address}/ml"
    records, runner = records_in(registry, "ml/fake"), empty_runner(project)
    (built,) = runner.json("build", "--push", tried := f"{registry.address}/tried", "--cache-from", to)
    assert built["digest"] == registry.digest("tried/fake", "py3.12-cpu") == digest and made_by(runner) == []
    assert (records_in(registry, "ml/fake"), records_in(registry, "tried/fake")) == (records, [])

    runner.write("app/main.py", "print(2)\n")
    runner.envkiln("build", "--push", tried, "--cache-from", to)
    assert made_by(runner) == ["files"]
    publish(runner, f"{registry.address}/other")
    assert len(made_by(runner)) == len(layers_of(runner)) - 1, "all but the base image's"


@pytest.mark.slow
def test_a_forged_record_misleads_only_those_who_name_its_registry(project, registry):
    (honest,) = project.json("build")
    project.write("app/main.py", "print('forged')\n")
    project.envkiln("build")
    (path,) = project.layout.glob("*/*.layers")
    forged = json.loads(path.read_bytes().partition(b"\n")[2])
    project.write("app/main.py", "print(1)\n")
    project.envkiln("build")
    keys = [layer[0] for layer in json.loads(path.read_bytes().partition(b"\n")[2])[1]]
    project.write("app/main.py", "print('forged')\n")
    publish(project, to := f"{registry.address}/ml")
    record = registry.get(f"ml/fake/blobs/{records_in(registry, 'ml/fake')[0]}").text
    for layer, key in zip(forged[1], keys, strict=True):
        record = record.replace(layer[0], key)
    plant(registry, "ml/fake", record.encode())

    project.write("app/main.py", "print(1)\n")
    misled = (runner := empty_runner(project)).json("build", "--cache-from", to)[0]["digest"]
    assert misled != honest["digest"]
    assert runner.envkiln("build", "--verify", misled, status=1).stdout.split()[2] == honest["digest"]
    assert publish(runner, f"{registry.address}/other")["digest"] == honest["digest"]


def plant(registry, repository, record):
    """Put a record beside the newest, as anyone may who can push."""
    address = f"http://{registry.address}/v2/{repository}/blobs/uploads/"
    requests.post(address, record, params={"digest": digest_of(record)}).raise_for_status()
    tag = next(tag for tag in registry.tags(repository) if ".layers-" in tag)
    later = f"{tag.rsplit('-', 2)[0]}-{'f' * 12}-{digest_of(record)[7:]}"
    registry.crane("tag", f"{registry.address}/{repository}:{tag}", later)


def test_a_longer_prefix_is_not_trusted_with_the_shorter_one(project, registry):
    publish(project, trials := f"{registry.address}/ml/trials")
    (runner := empty_runner(project)).envkiln("build", "--cache-from", trials)
    publish(runner, f"{registry.address}/ml")
    assert len(made_by(runner)) == len(layers_of(runner)) - 1, "all but the base image's"


@pytest.mark.slow
def test_conflicts_that_a_damaged_record_hides_show_in_a_build_without_it(project, repository, registry):
    repository.conda("rival", files={"share/tool/data": "other"})
    project.edit("[tool]", "[tool, rival]")
    assert (conflicts := project.json("build")[0]["conflicts"])
    publish(project, to := f"{registry.address}/ml", "--allow-audit-errors")
    for blob in registry.get(f"ml/fake/blobs/{records_in(registry, 'ml/fake')[0]}").json()["facts"]:
        requests.delete(f"http://{registry.address}/v2/ml/fake/blobs/{blob}").raise_for_status()
    (runner := empty_runner(project)).envkiln("build", "--cache-from", to)
    assert runner.json("build")[0]["conflicts"] == conflicts


def test_a_failed_test_still_counts_when_publish_has_to_build_another_image(project, with_shell, registry):
    project.extend("run: [{script: echo $RANDOM$RANDOM >/stamp, network: true}]\nchecks: {never: exit 1}")
    project.envkiln("lock", "--update")
    publish(project, first := f"{registry.address}/ml", "--allow-audit-errors")
    (runner := empty_runner(project)).envkiln("build", "--cache-from", first)
    runner.envkiln("test", status=1)
    words = "publish", "--to", f"{registry.address}/other", "--allow-audit-errors"
    assert "was built again" in (said := runner.envkiln(*words, status=1).stderr) and "failed-test" in said
    assert "failed-test" in runner.envkiln(*words, status=1).stderr


@pytest.mark.slow
def test_verify_finds_the_labels_of_an_image_whose_layers_stayed_in_the_registry(project, registry):
    publish(project, to := f"{registry.address}/ml")
    words = "build", "--push", f"{registry.address}/tried", "--cache-from", to, "--label=commit=1"
    (built,) = (runner := empty_runner(project)).json(*words)
    runner.envkiln("build", "--verify", built["digest"])


def test_the_last_publish_has_the_newest_record_and_retire_leaves_no_other(project, registry):
    digests, to = [], f"{registry.address}/ml"
    for number in (1, 2, 1):
        project.write("app/main.py", f"print({number})\n")
        digests.append(publish(project, to)["digest"])

    def recorded():
        return [registry.get(f"ml/fake/blobs/{one}").json()["image"] for one in records_in(registry, "ml/fake")]

    assert recorded() == digests
    # This record's image is no longer in the repository.
    left = next(tag for tag in registry.tags("ml/fake") if tag.startswith(f"sha256-{digests[1][7:31]}.layers-"))
    manifest = registry.get(f"ml/fake/manifests/{left}").json() | {"annotations": {"of": "another image"}}
    registry.put(f"ml/fake/manifests/sha256-{'0' * 24}{left[31:]}", json.dumps(manifest))
    project.write("app/main.py", "print(3)\n")
    last = publish(project, to)["digest"]
    project.envkiln("release", "retire", "--registry", to, "--keep", "1", "--yes", "--no-machine-images")
    assert recorded() == [last]


@pytest.mark.slow
def test_a_platform_that_stays_the_same_gets_a_record_under_the_new_index(project, with_shell, registry):
    project.envkiln("lock", "--update")
    first = publish(project, to := f"{registry.address}/ml", "--allow-audit-errors")
    project.extend("platform: [linux/amd64, linux/arm64]")
    project.envkiln("lock")
    second = publish(project, to, "--allow-audit-errors")
    assert first["platforms"]["linux/amd64"] == second["platforms"]["linux/amd64"]
    assert sum(tag.startswith(f"sha256-{second['digest'][7:31]}.layers-") for tag in registry.tags("ml/fake")) == 2


def test_a_reused_layer_passes_the_gate_again(project, registry, monkeypatch):
    project.write("app/settings.py", f"TOKEN = '{github_token()}'\n")
    project.write("audit.yaml", WAIVER)
    publish(project, to := f"{registry.address}/ml")
    project.matrix.with_name("audit.yaml").unlink()
    for words in (["publish", "--to", to], ["build", "--push", f"{registry.address}/tried", "--cache-from", to]):
        assert "secret at /app/settings.py" in (runner := empty_runner(project)).envkiln(*words, status=1).stderr
        assert made_by(runner) == [] and layers_of(runner)[-2] not in downloaded_by(runner)

    # Another release of envkiln may look for more, so it reads the layers itself.
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(store, "_code", lambda *_: "another release")
    later = (runner := empty_runner(project)).project
    with pytest.raises(EnvkilnError, match=r"secret at /app/settings\.py"):
        later.publish(later.cells(), [to], release=runner.path / "release.json")
    assert made_by(runner) == [] and set(layers_of(runner)) <= downloaded_by(runner)


@pytest.mark.slow
def test_a_network_steps_layer_is_never_reused_and_a_failed_test_still_counts(project, with_shell, registry):
    project.extend("run: [{script: echo $RANDOM$RANDOM >/stamp, network: true}]\nchecks: {never: exit 1}")
    project.envkiln("lock", "--update")
    first = publish(project, to := f"{registry.address}/ml", "--allow-audit-errors")
    (built,) = (runner := empty_runner(project)).json("build", "--cache-from", to)
    assert built["digest"] != first["digest"] and made_by(runner) == ["run step 1", "spec and lock"]
    runner.envkiln("test", status=1)
    assert "failed-test" in runner.envkiln("publish", "--to", to, "--allow-audit-errors", status=1).stderr


@pytest.mark.parametrize("part", [*(pytest.param(one, marks=pytest.mark.slow) for one in ("record", "facts")), "layer"])
def test_what_the_registry_has_lost_is_made_again_and_put_back(project, registry, part):
    digest, to = publish(project, f"{registry.address}/ml")["digest"], f"{registry.address}/ml"
    (record,) = records_in(registry, "ml/fake")
    facts = list(registry.get(f"ml/fake/blobs/{record}").json()["facts"])
    for blob in {"record": [record], "facts": facts, "layer": layers_of(project)[1:2]}[part]:
        requests.delete(f"http://{registry.address}/v2/ml/fake/blobs/{blob}").raise_for_status()
    assert publish(runner := empty_runner(project), to)["digest"] == digest
    assert len(made_by(runner)) == {"record": len(layers_of(runner)) - 1, "facts": 0, "layer": 1}[part]
    assert "PASS" in registry.crane("validate", "--remote", f"{to}/fake@{digest}")
    publish(runner := empty_runner(project), to)
    assert made_by(runner) == [] and downloaded_by(runner).isdisjoint(layers_of(runner)[1:-1])


@pytest.mark.slow
def test_a_layer_that_stays_damaged_stops_the_publish(project, registry):
    publish(project, f"{registry.address}/ml")
    top = layers_of(project)[-1]
    with front_of(registry.address, lambda one: (one.command, route_of(one)[2]) == ("GET", top) and (200, {})) as front:
        said = empty_runner(project).envkiln("publish", "--to", f"{front}/ml", "--version=2", status=1).stderr
    assert f"keeps a damaged copy of the blob {top}" in said and "py3.12-cpu-2" not in registry.tags("ml/fake")


@pytest.mark.slow
def test_a_child_with_files_downloads_none_of_its_published_parent(project, registry):
    with GitLab.before(registry) as gitlab:
        publish(project, to := f"{gitlab.address}/ml")
        team = empty_runner(project)
        team.write(
            "matrix.yaml", f"environments: {{team: {{extends: '{to}/{CELL}', files: {{/share: app}}, workdir: /work}}}}"
        )
        team.envkiln("lock")
        digest = publish(runner := empty_runner(team), to)["digest"]
        assert downloaded_by(runner).isdisjoint(layers_of(project)[1:-1])
        assert digest == team.json("build")[0]["digest"]


@pytest.mark.slow
def test_a_parent_that_is_never_published_is_reused_on_each_platform(project, with_shell, registry):
    project.extend("platform: [linux/amd64, linux/arm64]")
    project.write("matrix.yaml", f"{project.matrix.read_text()}  team: {{extends: fake, files: {{/more: app}}}}\n")
    project.envkiln("lock", "--update")
    first = publish(project, to := f"{registry.address}/ml", "team", "--allow-audit-errors")
    again = publish(runner := empty_runner(project), to, "team", "--allow-audit-errors")
    assert again["platforms"] == first["platforms"] and len(first["platforms"]) == 2
    assert not list(runner.cache.glob("layers/*")) and len(records_in(registry, "ml/team")) == 2


@pytest.mark.slow
@pytest.mark.parametrize("edition", [1, 2])
def test_an_earlier_editions_layers_are_reused_too(project, registry, edition):
    in_edition(project, edition)
    publish(project, to := f"{registry.address}/ml", "--allow-audit-errors")
    project.write("app/main.py", "print(2)\n")
    edited = publish(runner := empty_runner(project), to, "--allow-audit-errors")
    assert made_by(runner) == ["files"] and edited["digest"] == project.json("build")[0]["digest"]


def test_an_outline_from_packing_is_that_of_the_unpacked_layer(project, repository):
    repository.conda("linked", files={"lib/deep/er/file": "", f"lib/{'long' * 30}": symlink("deep/er")})
    (project.matrix.with_name("app") / "link").symlink_to("main.py")
    project.edit("[tool]", "[tool, linked]")
    project.edit("{/app: app}", "{/app: {from: app, owner: '7:8'}}")
    project.envkiln("build")
    cache = (built := project.project).cache
    for layer in built.images.last(built.cell(CELL)).layers[1:]:
        noted = json.loads(cache.entry("notes", outline_name(layer)).read_bytes())
        assert noted == json.loads(outline_text(unpack_blob(cache, layer).tree)) != {}


@pytest.mark.parametrize("field", ["token", "access_token"])
def test_each_request_for_a_blob_has_a_token_with_the_rights_that_it_needs(registry, tmp_path, monkeypatch, field):
    issued = {}

    def answer(request):
        query = parse_qs(urlsplit(request.path).query)
        if request.path.startswith("/token"):
            issued[token := f"number-{next(numbers)}"] = " ".join(query["scope"])
            return 200, {field: token}
        needed = ["ml/new:push" if request.command in ("POST", "PUT") else "ml/new:pull"]
        rights = issued.get(request.headers.get("Authorization", "").removeprefix("Bearer "), "")
        if not all(one in rights for one in [*needed, *(f"{source}:pull" for source in query.get("from", ()))]):
            challenge = {"WWW-Authenticate": f'Bearer realm="http://{request.headers["Host"]}/token"'}
            return refusal(401, "UNAUTHORIZED", "no access", challenge)
        return (201, {}) if "mount" in query else None

    monkeypatch.setenv("DOCKER_CONFIG", registry.env["DOCKER_CONFIG"])
    numbers, digest = count(), digest_of(b"blob")
    with front_of(registry.address, answer) as address:
        blobs = RepositoryBlobs(RegistryClient(lambda: registry.crane_path, Cache(tmp_path / "c")), f"{address}/ml/new")
        assert blobs.size_of(digest) is None
        blobs.send(digest, b"blob")
        issued.clear()  # The tokens expire.
        assert blobs.size_of(digest) == 4 and blobs.save(digest, tmp_path / "saved")
        assert blobs.mount(digest, f"{address}/ml/old")


@pytest.mark.slow
@pytest.mark.needs("docker-registry")
def test_layers_that_another_repository_has_are_mounted(project, real_registry):
    project.write("matrix.yaml", project.matrix.read_text().replace("  fake:", "  fake: &same") + "  twin: *same\n")
    project.envkiln("lock")
    to = f"{real_registry.address}/ml"
    first, twin = project.json("publish", "--to", to)
    shared = set(layers_of(project)[:-1])
    assert shared <= {one["digest"] for one in first["sent"]} and shared.isdisjoint(
        one["digest"] for one in twin["sent"]
    )

    project.write("matrix.yaml", f"{project.matrix.read_text()}  third: *same\n")
    project.envkiln("lock")
    rehearsed = publish(empty_runner(project), to, "third", "--dry-run")
    third = publish(runner := empty_runner(project), to, "third")
    assert third["sent"] == rehearsed["sent"] and shared.isdisjoint(one["digest"] for one in third["sent"])
    assert downloaded_by(runner).isdisjoint(layers_of(runner)[1:-1])
    assert "PASS" in real_registry.crane("validate", "--remote", third["reference"])


@pytest.mark.slow
@pytest.mark.needs("docker-registry")
def test_layers_travel_from_one_target_to_another_behind_a_password(project, registry, secure_registry):
    project.env |= secure_registry.env
    digest = publish(project, first := f"{secure_registry.address}/ml")["digest"]
    publish(runner := empty_runner(project), first, "--to", f"{registry.address}/ml")
    assert made_by(runner) == [] and "PASS" in registry.crane(
        "validate", "--remote", f"{registry.address}/ml/fake@{digest}"
    )

    del project.env["SSL_CERT_FILE"]
    publish(runner := empty_runner(project), first, "--insecure")
    assert made_by(runner) == []


@pytest.mark.slow
def test_an_edit_of_an_installed_project_needs_no_build_tools(like_tiny, registry):
    pyproject = 'build-system.requires = ["setuptools"]\nproject = {name = "mine", version = "1.0"}\n'
    like_tiny.write("mine/pyproject.toml", pyproject)
    like_tiny.write("mine/src/mine/__init__.py", "")
    like_tiny.write("mine/src/mine/cli.py", "print(1)\n")
    like_tiny.edit("[six]", "[six, ./mine]")
    like_tiny.env |= registry.env | {"ENVKILN_CRANE": str(registry.crane_path)}
    like_tiny.envkiln("lock")
    publish(like_tiny, to := f"{registry.address}/ml")
    like_tiny.write("mine/src/mine/cli.py", "print(2)\n")
    done = (runner := empty_runner(like_tiny)).envkiln("publish", "--to", to, "--verbose")
    assert "building mine with" not in done.stderr and downloaded_by(runner).isdisjoint(layers_of(runner)[:3])
    assert like_tiny.json("build")[0]["digest"] in done.stdout


def test_package_layers_travel_while_the_gate_judges_and_the_users_own_never_do(project, registry, monkeypatch):
    project.write("app/settings.py", f"TOKEN = '{github_token()}'\n")
    layers = {layer["holds"]: layer["digest"] for layer in project.json("build")[0]["layers"]}
    of_packages = [digest for label, digest in layers.items() if "packages" in label]
    has_travelled, judge = threading.Semaphore(0), Gate.__call__
    send = RepositoryBlobs.send
    monkeypatch.setattr(RepositoryBlobs, "send", lambda *arguments: (send(*arguments), has_travelled.release()))

    def late(gate, images):
        assert all(has_travelled.acquire(timeout=60) for _ in of_packages)
        judge(gate, images)

    monkeypatch.setattr(Gate, "__call__", late)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(EnvkilnError, match="may not leave"):
        project.project.publish(project.project.cells(), [f"{registry.address}/ml"], release=project.path / "release")
    assert [digest for digest in layers.values() if registry.get(f"ml/fake/blobs/{digest}").ok] == of_packages != []
    assert not any("manifests" in write for write in registry.writes())
