import json
import subprocess

import pytest

from benchmark.daemons import program
from envkiln import InputError
from envkiln.image.oci import INDEX, MANIFEST, canonical, descriptor, index_of
from envkiln.model.release import MachineImage, Release, update_release
from envkiln.ship.history.retention import Limits
from envkiln.store.cache import Cache
from envkiln.tools import tool
from support.registries import front_of, refusal
from support.workspace import Workspace

pytestmark = [pytest.mark.slow, pytest.mark.needs("docker-registry")]


def reasons(plan):
    return {f"{row['cell'].partition(':')[0]} {row['version']}": row["reason"] for row in plan}


def going(plan):
    return sorted(name for name, reason in reasons(plan).items() if not reason)


def attachments(site, environment, digest):
    listing = site.registry.get(f"ml/{environment}/manifests/{digest.replace(':', '-')}")
    return [entry["digest"] for entry in listing.json()["manifests"]] if listing.ok else []


def platforms(site, version):
    return [
        entry["digest"] for entry in site.registry.get(f"ml/both/manifests/py3.12-cpu-{version}").json()["manifests"]
    ]


def test_old_releases_go_only_when_confirmed_and_every_kept_tag_still_pulls(site):
    old_app, (old_amd64, shared_arm64) = site.digest("app", 1), platforms(site, 1)
    old_attachments = attachments(site, "both", old_amd64)
    rehearsed = site.release("retire", "--keep=1", "--json")
    assert "add --yes" in rehearsed.stderr and not site.registry.writes()

    plan = site.json("retire", "--keep=1", "--yes")
    assert going(plan) == going(json.loads(rehearsed.stdout)) == ["app 1", "app 2", "both 1"]
    assert reasons(plan)["steady 1"] == "tagged py3.12-cpu"
    assert not site.has("app", old_app) and not attachments(site, "app", old_app)
    assert old_attachments and not any(site.has("both", digest) for digest in (old_amd64, *old_attachments))
    assert [site.has("both", digest) for digest in attachments(site, "both", shared_arm64)] == [True, True]

    collect = [program("docker-registry"), "garbage-collect", site.registry.folder / "config.yml"]
    assert "blob eligible for deletion" in subprocess.run(collect, capture_output=True, text=True, check=True).stdout
    for environment, versions in {"app": "3", "both": "23", "steady": "123"}.items():
        tags = [tag for tag in site.registry.tags(f"ml/{environment}") if not tag.startswith("sha256-")]
        assert tags == ["py3.12-cpu", *(f"py3.12-cpu-{version}" for version in versions)]
        for tag in tags:
            assert "PASS" in site.registry.crane("validate", "--remote", f"{site.prefix}/{environment}:{tag}")
    left = site.json("find", "pip")
    assert (len(left["images"]), left["unchecked"]) == (8, [])


def test_age_and_count_must_both_allow_it(site):
    dates = {row["version"]: row["date"] for row in site.json("list", at="/app")}
    assert going(site.json("retire", "--older-than=1h", at="/app")) == []
    assert going(site.json("retire", "--older-than", dates["2"], at="/app")) == ["app 1"]
    assert going(site.json("retire", "--older-than=0h", "--keep=2", at="/app")) == ["app 1"]


def test_a_publish_without_a_version_displaces_no_release_that_has_one(site):
    for old, new in (("conda: [openssl]", "env: {NIGHT: first}"), ("first", "second")):
        site.project.edit(old, new)
        site.publish("app")
    plan = site.json("retire", "--keep=1", at="/app")
    assert [(row["version"], row["action"]) for row in plan[:3]] == [
        (None, "kept"),
        (None, "would retire"),
        ("3", "kept"),
    ]


def test_what_a_moving_tag_or_a_machine_image_uses_stays(site):
    site.release("rollback", "--to=1", at="/app")
    site.project.write("cloud.yaml", "machines: {}")
    words = ["release", "retire", "--keep=1", "--yes"]
    assert "--no-machine-images" in site.project.envkiln(*words, status=2).stderr

    machine = MachineImage(name="gpu", cloud="aws", id="ami-1", images=(f"both:py3.12-cpu@{platforms(site, 1)[0]}",))
    update_release(site.project.path / "build/release.json", Release(machine_images=(machine,)))
    plan = site.project.json(*words)
    assert going(plan) == ["app 2"]
    assert reasons(plan)["app 1"] == "tagged py3.12-cpu"
    assert reasons(plan)["both 1"] == "in the machine image gpu (ami-1)"


def test_the_parent_of_a_kept_release_or_of_a_lock_stays(site, tmp_path):
    team = Workspace(tmp_path / "team", site.project.cache, site.project.env)
    team.write("matrix.yaml", f"environments:\n  team: {{extends: '{site.prefix}/app:py3.12-cpu-1'}}\n")
    team.envkiln("build")
    plan = team.json("release", "retire", "--keep=1", "--registry", f"{site.prefix}/app")
    assert reasons(plan)["app 1"] == "the lock of team:py3.12-cpu builds on it"

    team.envkiln("publish", "--to", site.prefix, "--version=1")
    plan = site.json("retire", "--keep=1", at="/app")
    assert reasons(plan)["app 1"] == f"{site.prefix}/team:py3.12-cpu-1 is built on it"
    assert list(reasons(team.json("release", "retire", "--keep=1"))) == ["team 1"], "not the other project's releases"


def test_what_others_published_stays_with_all_that_it_names(site):
    registry, old_amd64, second = site.registry, platforms(site, 1)[0], site.digest("app", 2)

    def described(environment, digest):
        return descriptor(MANIFEST, registry.get(f"ml/{environment}/manifests/{digest}").content)

    registry.crane("tag", f"{site.prefix}/app:py3.12-cpu-1", "paper")
    registry.crane("mutate", f"{site.prefix}/app:py3.12-cpu-2", "--env=A=b", "-t", f"{site.prefix}/app:py3.12-cpu-0")
    registry.put("ml/both/manifests/theirs", index_of([described("both", old_amd64)]))
    ours = attachments(site, "app", second)
    theirs = canonical(registry.get(f"ml/app/manifests/{ours[0]}").json() | {"artifactType": "text/theirs"})
    registry.put(f"ml/app/manifests/{(entry := descriptor(MANIFEST, theirs))['digest']}", theirs)
    registry.put(f"ml/app/manifests/{second.replace(':', '-')}", index_of([described("app", ours[0]), entry]))

    plan = site.json("retire", "--keep=1", "--yes")
    assert going(plan) == ["app 2", "both 1"] and reasons(plan)["app 1"] == "tagged paper"
    assert not site.has("app", second) and site.has("app", entry["digest"])
    assert entry["digest"] in attachments(site, "app", second)
    for name in ("app:paper", "app:py3.12-cpu-0", f"both@{old_amd64}"):
        assert "PASS" in registry.crane("validate", "--remote", f"{site.prefix}/{name}")
    assert registry.get("ml/both/manifests/theirs").json()["mediaType"] == INDEX


def test_images_without_a_record_stay(site_without_records):
    writes = site_without_records.registry.writes()
    plan = site_without_records.json("retire", "--keep=1", "--yes", at="/app")
    assert [row["reason"] for row in plan] == ["no record says that envkiln published it"] * 3
    assert site_without_records.registry.writes() == writes


def test_signatures_go_with_their_image(site, cache_path):
    cosign = tool("cosign", Cache(cache_path))
    site.project.env = site.project.env | {
        "ENVKILN_COSIGN": str(cosign),
        "COSIGN_PASSWORD": "",
        "HOME": str(site.project.path),
    }
    subprocess.run([cosign, "generate-key-pair"], cwd=site.project.path, env=site.project.variables(), check=True)
    site.project.envkiln("publish", "app", "--to", site.prefix, "--version=3", "--sign=cosign.key")
    signed = site.digest("app", 3)
    assert len(attached := attachments(site, "app", signed)) == 5

    site.project.edit("conda: [openssl]", "env: {FOURTH: yes}")
    site.publish("app", "--version=4")
    site.release("retire", "--keep=1", "--yes", at="/app")
    assert not any(site.has("app", digest) for digest in (signed, *attached))
    of_the_kept_image = site.digest("app", 4).replace(":", "-")[:24]
    others = [tag for tag in site.registry.tags("ml/app") if not tag.startswith(of_the_kept_image)]
    assert others == ["py3.12-cpu", "py3.12-cpu-4"]


def test_a_registry_that_forbids_deletion_is_named_and_loses_nothing(copied_site):
    with copied_site(allows_deletion=False) as site:
        tags = site.registry.tags("ml/app")
        *_, cause, hint = site.release("retire", "--keep=1", "--yes", status=2).stderr.splitlines()
        assert cause.startswith(f"error: {site.registry.address} forbids deletion of {site.prefix}/app@sha256:")
        assert "REGISTRY_STORAGE_DELETE_ENABLED" in hint and site.registry.tags("ml/app") == tags


def test_a_retirement_that_was_cut_short_is_finished_by_the_next(site):
    old_amd64, deleted = platforms(site, 1)[0], []

    def answer(request):
        if request.command == "DELETE":
            deleted.append(request.path)
        return refusal(403, "DENIED", "the token has expired") if request.command == "DELETE" and deleted[1:] else None

    with front_of(site.registry.address, answer) as address:
        words = ["release", "retire", "--keep=1", "--yes", "--registry", f"{address}/ml/both"]
        assert "forbids deletion" in site.stranger.envkiln(*words, status=2).stderr
    assert site.has("both", old_amd64) and site.json("list", at="/both")[-1]["gone"]
    site.release("retire", "--keep=3", "--yes", at="/both")
    assert not site.has("both", old_amd64)
    assert [row["version"] for row in site.json("list", at="/both")] == ["3", "2"]


@pytest.mark.parametrize(
    ("keep", "age"), [(None, None), (0, None), (None, "90"), (None, "-1d"), (None, "9" * 20 + "d")]
)
def test_limits_that_say_nothing_are_refused(keep, age):
    with pytest.raises(InputError):
        Limits.parse(keep, age)


def test_tags_go_first_where_the_registry_deletes_no_image_that_has_one(site):
    deleted_tags = []

    def answer(request):
        name = request.path.rpartition("/")[2]
        if request.command != "DELETE":
            return None
        if not name.startswith("sha256:"):
            deleted_tags.append(name)
            return 202, {}
        tags = set(site.registry.tags("ml/app")).difference(deleted_tags)
        is_tagged = any(site.registry.digest("ml/app", tag) == name for tag in tags)
        return refusal(400, "GOOGLE_MANIFEST_DANGLING_TAG", "still referenced by a tag") if is_tagged else None

    with front_of(site.registry.address, answer) as address:
        site.stranger.envkiln("release", "retire", "--keep=2", "--yes", "--registry", f"{address}/ml/app")
    assert deleted_tags[0] == "py3.12-cpu-1"
    assert [row["version"] for row in site.json("list", at="/app")] == ["3", "2"]


def test_an_image_stays_whole_for_a_kept_release_an_index_or_a_record_that_cannot_be_read(site):
    site.project.edit('steady: {base: "oci:../base"', 'steady: {env: {FOURTH: yes}, base: "oci:../base"')
    site.publish("steady", "--version=4")
    first = site.registry.get("ml/app/manifests/py3.12-cpu-1").content
    site.registry.put("ml/app/manifests/theirs", index_of([descriptor(MANIFEST, first)]))
    tag = next(tag for tag in site.registry.tags("ml/both") if f"{site.digest('both', 1)[7:]}.release-" in tag)
    record = site.registry.get(f"ml/both/manifests/{tag}").json()
    site.registry.put(f"ml/both/manifests/{tag}", canonical(record | {"annotations": {"envkiln.release": "{"}}))

    done = site.release("retire", "--keep=2", "--json")
    why = reasons(json.loads(done.stdout))
    assert (why["steady 1"], why["app 1"]) == ("the same image as 3", "part of theirs")
    assert why["both 1"].startswith("no record") and f"{tag} is not a record" in done.stderr
