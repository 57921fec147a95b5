import json

import pytest

from support.advisories import advisory, affected, record, write_zip


@pytest.fixture
def fix(made_up, repository):
    for version in ("1.0", "1.1", "1.2", "1.3", "2.0"):
        repository.wheel("old", version)
        repository.wheel("bystander", version)
        repository.conda_python("native", version)

    def fixed(keys, *records, held=("old==1.0", "bystander==1.0")):
        """The cell is locked at old versions, and then allowed more."""
        plain = made_up.matrix.read_text()
        made_up.extend(f"pip: {json.dumps([*held])}\nconda: [native=1.0]")
        made_up.envkiln("lock")
        made_up.write("matrix.yaml", plain)
        made_up.extend(keys)
        made_up.envkiln("lock")
        write_zip(made_up.path / "osv" / "all.zip", *records)
        (result,) = made_up.json("lock", "--fix", "--advisories=osv")
        made_up.envkiln("lock", "--check")
        moves = {change["name"]: change["new"] for change in result["changes"]}
        return moves, {one["id"]: one["blocker"] for one in result["fix"]["remaining"]}, result["fix"]

    return fixed


FREE = "pip: [old, bystander]\nconda: [native]"


def test_each_moves_to_its_lowest_clean_version_and_nothing_else_does(fix, made_up):
    only_there = record("B-1", affected("old", "introduced 1.1 fixed 1.2"))
    moves, remaining, said = fix(FREE, advisory("A-1", "old", "1.1"), only_there, advisory("N-1", "native", "1.1"))
    assert (moves, remaining) == ({"old": "1.2", "native": "1.1 0"}, {})
    assert {one["id"] for one in said["cleared"]} == {"A-1", "N-1"}
    assert 0 < said["push"]["bytes"] <= said["pull"]["bytes"]
    assert made_up.json("scan", "--advisories=osv")["findings"] == []
    assert "no findings to fix" in made_up.envkiln("lock", "--fix", "--advisories=osv").stdout


def test_a_bound_holds_and_is_named_and_what_it_allows_is_done(fix):
    records = advisory("A-1", "old", "1.1"), advisory("A-2", "old", "2.0"), advisory("A-3", "old")
    moves, remaining, _ = fix("pip: [old<2, bystander]\nconda: [native]", *records)
    assert moves == {"old": "1.1"}
    assert "2.0 conflicts with `old<2` at environments/matrix.yaml:7:" in remaining["A-2"]
    assert remaining["A-3"] == "no version is known to fix it"


def test_a_package_that_holds_it_back_is_named(fix, repository):
    repository.wheel("holder", "1.0", requires=["old<1.2"])
    held = ["holder", "old==1.0"]
    moves, remaining, _ = fix("pip: [holder]\nconda: [native]", advisory("A-1", "old", "1.2"), held=held)
    assert not moves and "holder" in remaining["A-1"] and "<1.2" in remaining["A-1"]


def test_a_version_that_cannot_be_installed_or_moves_others_is_passed_over(fix, repository):
    repository.wheel("old", "1.1", requires=["absent"])
    repository.wheel("old", "1.2", requires=["bystander>=2"])
    assert fix(FREE, advisory("A-1", "old", "1.1"))[0] == {"old": "1.3"}


def test_conda_packages_are_fixed_in_a_cell_that_asks_nothing_of_pip(fix):
    assert fix("conda: [native]", advisory("N-1", "native", "1.2"), held=[])[0] == {"native": "1.2 0"}


def test_a_bound_for_another_python_does_not_hold(fix):
    keys = """pip: [old, "old<1.1; python_version < '3.8'", bystander]\nconda: [native]"""
    assert fix(keys, advisory("A-1", "old", "1.1"))[:2] == ({"old": "1.1"}, {})


def test_a_fix_that_has_only_a_local_version_is_taken(fix, repository):
    repository.wheel("old", "2.1+site")
    assert fix(FREE, advisory("A-1", "old", "2.1"))[:2] == ({"old": "2.1+site"}, {})


def test_the_version_after_the_last_affected_one_is_a_fix(fix):
    assert fix(FREE, record("A-1", affected("old", "introduced 0 last_affected 1.1")))[:2] == ({"old": "1.2"}, {})


def test_malware_is_no_way_out_of_other_findings(fix):
    malware = record("MAL-1", affected("old", "introduced 1.1"))
    assert fix(FREE, advisory("A-1", "old", "1.1"), advisory("A-2", "old", "1.1"), malware)[0] == {}


def test_an_exception_is_left_alone(fix, made_up):
    made_up.write("scan.yaml", "exceptions: [{id: A-1, reason: not called, expires: 2999-01-01}]")
    assert fix(FREE, advisory("A-1", "old", "1.1"))[:2] == ({}, {})


def test_a_users_file_is_not_loosened(made_up, repository):
    for version, limit in (("1.0", "<1.1"), ("1.0.1", "")):
        repository.wheel("holder", version, requires=[f"old{limit}"])
    for version in ("1.0", "1.1"):
        repository.wheel("old", version)
    made_up.write("requirements.txt", "holder==1.0\n")
    made_up.extend("from: requirements.txt")
    write_zip(made_up.path / "osv" / "all.zip", advisory("A-1", "old", "1.1"))
    made_up.envkiln("lock")
    (result,) = made_up.json("lock", "--fix", "--advisories=osv")
    assert not result["changes"] and "holder" in result["fix"]["remaining"][0]["blocker"]


def test_with_no_data_nothing_is_written(made_up):
    (made_up.path / "osv").mkdir()
    made_up.envkiln("lock", "--fix", "--advisories=osv", status=2)
    assert not list(made_up.path.glob("locks/**/*.json"))
