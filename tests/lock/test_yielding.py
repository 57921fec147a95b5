"""What the user asked of conda holds, and what only came along makes way for pip."""

import random

import pytest

from support.made_up import files_of
from support.stacks import lock_of


@pytest.fixture
def served(made_up, repository):
    """A server whose newest release needs a later certifi than the conda command brings."""
    repository.conda_python("certifi", "2025.1")
    repository.wheel("certifi", "2026.1")
    repository.wheel("server", "0.8", requires=["certifi"])
    repository.wheel("server", "0.35", requires=["certifi>=2026"])
    made_up.edit("conda_cli: false", "conda_cli: true")
    made_up.extend("pip: [server]")
    return made_up


def test_a_wheel_takes_the_place_of_what_came_along(served, repository):
    repository.conda_python("conda", depends=["certifi"])
    assert "which conda installed only as dependencies: certifi" in served.envkiln("build").stderr
    assert served.locked("pypi") == {"certifi": "2026.1", "server": "0.35"}
    records = [path.split("/")[-2] for path in files_of(served) if "certifi" in path and path.endswith("METADATA")]
    assert records == ["certifi-2026.1.dist-info"]
    assert any("conda-meta/certifi-2025.1" in path for path in files_of(served))


def test_conda_moves_a_package_that_it_has_in_pips_version(served, repository):
    repository.conda_python("conda", depends=["certifi"])
    repository.conda_python("certifi", "2026.5")
    repository.wheel("server", "0.36", requires=["certifi==2025.1"])
    repository.wheel("certifi", "2025.1")
    served.envkiln("lock")
    assert (served.locked("pypi"), served.locked("conda")["certifi"]) == ({"server": "0.36"}, "2025.1")


def test_the_conda_command_lives_apart_if_it_objects(served, repository):
    repository.conda_python("conda", depends=["certifi <2026"])
    served.envkiln("build")
    assert served.locked("pypi") == {"certifi": "2026.1", "server": "0.35"}
    assert "conda" not in served.locked("conda") and served.locked("conda_cli")["certifi"] == "2025.1"
    files = files_of(served)
    assert "/opt/conda-cli/bin/conda" in files["opt/conda/bin/conda"]
    assert "opt/conda-cli/site-packages/certifi-2025.1.dist-info/METADATA" in files
    assert served.json("lock", "--update", "server")[0]["changes"] == []


@pytest.mark.parametrize("asked", ["certifi", "client"])
def test_what_the_user_asked_of_conda_holds_and_the_summary_says_so(served, repository, asked):
    repository.conda_python("conda")
    repository.conda_python("client", depends=["certifi <2026"])
    served.extend(f"conda: [{asked}]")
    (held,) = served.json("lock")[0]["summary"]["held_back"]
    assert held == "server is 0.8, not 0.35: that version needs certifi>=2026, and the cell has 2025.1"
    assert not any(package.get("replaced_by") for package in lock_of(served)["conda"])


def test_a_package_that_is_added_later_is_no_older_for_the_old_pins(served, repository):
    repository.conda_python("conda", depends=["certifi"])
    repository.wheel("six")
    served.edit("[server]", "[six]")
    served.envkiln("lock")
    served.edit("[six]", "[six, server]")
    served.envkiln("lock")
    assert served.locked("pypi")["server"] == "0.35"


def test_a_small_addition_moves_no_pin_and_reads_no_other_page(served, repository):
    repository.conda_python("conda", depends=["certifi"])
    served.envkiln("lock")
    repository.wheel("certifi", "2027.1")
    repository.conda_python("certifi", "2026.1")
    repository.wheel("six")
    served.edit("[server]", "[server, six]")
    repository.requests.clear()
    assert [change["name"] for change in served.json("lock")[0]["changes"]] == ["six"]
    assert not [path for path in repository.requests if "certifi" in path or "repodata" in path]


def test_a_constraint_holds_for_what_came_along_and_no_wheel_needs(made_up, repository):
    for name, version in (("six", "1.0"), ("pip", "24.0")):
        repository.wheel(name, version)
    made_up.write("limits.txt", "pip==24.0\nunrelated==1")
    made_up.extend("pip: [six, -c limits.txt]")
    made_up.envkiln("lock")
    assert made_up.locked("pypi") == {"pip": "24.0", "six": "1.0"}


def test_the_extras_of_a_large_conda_package_count_and_an_unknown_one_is_noted(made_up, repository):
    metadata = 'Name: ray\nVersion: 1.0\nRequires-Dist: six; extra == "serve"\n'
    files = {"site-packages/ray-1.0.dist-info/METADATA": metadata, "big": random.Random(0).randbytes(16_000_000)}
    repository.conda("ray-core", files=files, depends=["python"])
    repository.wheel("six")
    made_up.extend("conda: [ray-core]\npip: ['ray[serve,sreve]']")
    assert "ray 1.0 has no extra 'sreve'" in made_up.envkiln("lock").stdout
    assert made_up.locked("pypi") == {"six": "1.0"}
