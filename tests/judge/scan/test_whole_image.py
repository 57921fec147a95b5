"""A policy judges all that a cell's image holds, whether or not its lock names it."""

import json
import shutil

import pytest

from support.advisories import advisory, write_zip
from support.made_up import CELL

METADATA = "Name: redis\nVersion: 4.4.2\n"


@pytest.fixture(autouse=True)
def policy(made_up):
    write_zip(made_up.path / "data/PyPI.zip", advisory("A-1", "redis", "4.4.3"))
    made_up.env["ENVKILN_ADVISORIES"] = "data"
    made_up.write("scan.yaml", "require_data: [PyPI]")


@pytest.fixture
def renamed(made_up, repository):
    """conda's redis-py installs PyPI's redis, in a cell with no `pip` line."""
    for version in ("4.4.2", "4.4.3"):
        files = {f"site-packages/redis-{version}.dist-info/METADATA": METADATA.replace("4.4.2", version)}
        repository.conda("redis-py", version, files, depends=["python"])
    made_up.extend("conda: [redis-py=4.4.2]")
    made_up.envkiln("lock")
    return made_up


@pytest.fixture
def publish(made_up, crane, registry):
    env = registry.env | {"ENVKILN_CRANE": str(crane)}
    return lambda status: made_up.envkiln("publish", "--to", f"{registry.address}/team", env=env, status=status).stderr


def found(workspace, *targets):
    findings = workspace.json("scan", *targets, status=1)["findings"]
    return [(finding["package"], finding["id"], finding["inferred"]) for finding in findings]


def test_a_conda_package_goes_by_its_distribution_in_a_cell_with_no_pip_line(renamed):
    assert found(renamed) == found(renamed, renamed.lock_file) == [("redis-py", "A-1", False)]
    renamed.edit("redis-py=4.4.2", "redis-py")
    renamed.envkiln("lock", "--fix")
    assert renamed.locked("conda")["redis-py"] == "4.4.3"
    assert "is met by what is covered" in renamed.envkiln("scan").stdout


def test_a_conda_package_that_cant_be_read_is_no_pass(renamed, repository):
    requests = len(repository.requests)
    result = renamed.json("scan", status=1, env={"ENVKILN_OFFLINE": "1"})
    assert ["pip", "redis-py"] in [gap["packages"] for gap in result["uncovered"]]
    assert "was not checked" in result["policy"]["violations"][0]["cause"]
    renamed.envkiln("report")
    assert len(repository.requests) == requests


@pytest.mark.parametrize(
    "name", ["redis-4.4.2.dist-info/METADATA", "redis.egg-info/PKG-INFO", "redis-4.4.2-py3-none-any.whl"]
)
def test_a_distribution_that_files_copies_in_is_scanned_before_and_after_the_build(made_up, name):
    made_up.write(f"vendor/{name}", METADATA)
    made_up.extend("files: {/app/vendor: vendor}")
    for command, read in (("lock", "lock"), ("build", "image")):
        made_up.envkiln(command)
        result = made_up.json("scan", status=1)
        assert [(one["id"], one["place"]) for one in result["findings"]] == [("A-1", f"/app/vendor/{name}")]
        assert result["scanned"][0]["from"] == read


def test_publish_judges_what_a_package_has_vendored_and_says_what_it_could_not(made_up, repository, publish):
    files = {"app/_vendor/redis-4.4.2.dist-info/METADATA": METADATA, "app/redis-1-py3-none-any.whl": "its own data"}
    repository.wheel("app", files=files | {"app.libs/libwebp-0123abcd.so.7": ""})
    made_up.extend("pip: [app]")
    made_up.envkiln("lock")
    made_up.envkiln("build")
    assert "redis 4.4.2 at /opt/conda/lib/python3.12/site-packages/app/_vendor/" in publish(1)
    assert found(made_up) == [("redis", "A-1", False)]
    assert ["app"] in [gap["packages"] for gap in made_up.json("scan", status=1)["uncovered"]]
    exception = "{id: A-1, cell: '*cpu', reason: Unused., expires: 2999-01-01}"
    made_up.write("scan.yaml", f"require_data: [PyPI]\nexceptions: [{exception}]")
    assert f"{CELL} meets environments/scan.yaml only as far as it is covered" in publish(0)
    digest = json.loads((made_up.path / "build/release.json").read_text())["images"][0]["digest"]
    made_up.envkiln("scan", "--vex", "vex.json")
    [statement] = json.loads((made_up.path / "vex.json").read_text())["statements"]
    assert [one["@id"] for one in statement["products"]] == [f"pkg:oci/fake@{digest}", "pkg:oci/fake?tag=py3.12-cpu"]


def test_what_a_step_installs_is_scanned(with_shell):
    folder = "/srv/redis-4.4.2.dist-info"
    with_shell.extend(f"run: {json.dumps([f'mkdir -p {folder} && printf {METADATA!r} >{folder}/METADATA'])}")
    with_shell.envkiln("lock")
    assert "step" in [gap["kind"] for gap in with_shell.json("scan")["uncovered"]]
    with_shell.envkiln("build")
    assert found(with_shell) == [("redis", "A-1", False)]


def test_a_machine_that_publishes_without_the_layers_still_judges_the_whole_image(
    made_up, repository, publish, tmp_path
):
    made_up.write("vendor/redis-4.4.2.dist-info/METADATA", METADATA)
    made_up.extend("files: {/app/vendor: vendor}")
    made_up.write("scan.yaml", "require_data: [PyPI]\nfail_at: never")
    made_up.envkiln("lock")
    made_up.envkiln("build")
    publish(0)
    shutil.rmtree(made_up.path / "build")
    made_up.cache = tmp_path / "new-cache"
    made_up.write("scan.yaml", "require_data: [PyPI]")
    repository.requests.clear()
    assert "redis 4.4.2 at /app/vendor" in publish(1)
    assert not repository.requests
