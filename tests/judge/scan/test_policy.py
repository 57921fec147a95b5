import json

import pytest

from envkiln.model.lock_file import write_lock
from support.advisories import HIGH, MEDIUM, advisory, conda, days_ago, deb, lock_with, wheel, write_zip

ALL = {"HIGH", "MEDIUM", "UNRATED", "UNFIXED", "INFERRED"}


@pytest.fixture(autouse=True)
def findings(folder):
    pins = {"pypi": [wheel("six", "1.0")], "conda": [conda("libcurl", "8.0", channel="main")]}
    write_lock(folder.path / "lock.json", lock_with(debian=[deb("bash", "5")], **pins))
    write_zip(
        folder.path / "data/PyPI.zip",
        advisory("HIGH", "six", "2", cvss=HIGH, aliases=["CVE-2026-1"]),
        advisory("MEDIUM", "six", "2", cvss=MEDIUM),
        advisory("UNRATED", "six", "2"),
        advisory("UNFIXED", "six", cvss=HIGH, summary="[click](https://example.invalid) {0}"),
    )
    write_zip(folder.path / "data/Debian.zip", advisory("INFERRED", "curl", "9.0-1", "Debian:12", cvss=HIGH))
    folder.env["ENVKILN_ADVISORIES"] = "data"


def failing(folder, policy, *flags, status=1):
    folder.write("scan.yaml", policy)
    result = folder.json("scan", "lock.json", *flags, status=status)
    return {finding["id"] for finding in result["findings"] if finding["ruling"] == "fails"}


def test_without_a_policy_findings_are_only_reported(folder):
    result = folder.json("scan", "lock.json")
    assert {finding["id"] for finding in result["findings"]} == ALL
    assert result["policy"] is None


def test_without_a_policy_old_advisories_get_a_warning(folder):
    assert "days old" not in folder.envkiln("scan", "lock.json").stderr
    write_zip(folder.path / "data/PyPI.zip", advisory("OLD", "other", modified=days_ago(812)))
    assert "warning: the advisories are 812 days old" in folder.envkiln("scan", "lock.json").stderr


@pytest.mark.parametrize(
    ("policy", "allowed"),
    [
        ("fail_at: low", set()),
        ("fail_at: high", {"MEDIUM"}),
        ("fail_at: critical", ALL - {"UNRATED"}),
        ("fail_at: never", ALL),
        ("fail_unrated: false", {"UNRATED"}),
        ("fail_unfixed: no", {"UNFIXED"}),
        ("fail_inferred: false", {"INFERRED"}),
        ("\ufefffail_at: critical\r\nfail_unrated: false\r\n", ALL),
        ("exceptions: [{id: cve-2026-1, reason: x, expires: 2999-01-01}]", {"HIGH"}),
        ("exceptions: [{id: HIGH, package: Six, cell: made, reason: x, expires: 2999-01-01}]", {"HIGH"}),
        ("exceptions: [{id: HIGH, package: other, reason: x, expires: 2999-01-01}]", set()),
        ("exceptions: [{id: HIGH, cell: '*cuda*', reason: x, expires: 2999-01-01}]", set()),
    ],
)
def test_what_fails(folder, policy, allowed):
    assert failing(folder, policy, status=int(allowed != ALL)) == ALL - allowed


def test_an_expired_exception_is_named_and_no_longer_counts(folder):
    assert "HIGH" in failing(folder, "exceptions:\n- {id: HIGH, reason: x, expires: 2020-01-31}")
    done = folder.envkiln("scan", "lock.json", status=1)
    assert "scan.yaml:2:8: the exception for HIGH expired on 2020-01-31" in done.stderr
    assert "the image violates the policy " in done.stdout and ": 5 violations" in done.stdout


def test_missing_data_breaks_the_policy_unless_it_says_otherwise(folder):
    (folder.path / "data/Debian.zip").unlink()
    folder.write("scan.yaml", "fail_at: never")
    [violation] = folder.json("scan", "lock.json", status=1)["policy"]["violations"]
    assert "no advisories for Debian:12" in violation["cause"]
    other = folder.write("other.yaml", "fail_at: never\nrequire_data: [PyPI]")
    assert "other.yaml is met" in folder.envkiln("scan", "lock.json", "--policy", other).stdout


def test_a_denied_channel(folder):
    folder.write("scan.yaml", "fail_at: never\ndeny: {channels: [main, nvidia]}")
    assert "libcurl is from the denied channel main" in folder.envkiln("scan", "lock.json", status=1).stdout


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ("fail_at: hihg", "did you mean 'high'"),
        ("severity: high", "unknown key 'severity'"),
        ("exceptions: [{id: A, expires: 2999-01-01}]", "'reason' is missing"),
        ("exceptions: [{id: A, reason: x}]", "'expires' is missing"),
        ("exceptions: [{id: A, reason: x, expires: 01/02/2027}]", "year-month-day"),
        ("deny: {licences: [AGPL]}", "write 'AGPL*'"),
        ("max_age_days: a month", "takes a whole number"),
        ("", "expected `key: value` lines"),
    ],
)
def test_a_bad_policy_is_named(folder, policy, words):
    folder.write("scan.yaml", policy)
    error = folder.envkiln("scan", "lock.json", status=2).stderr
    assert error.startswith("environments/scan.yaml:1:") and words in error


EXCEPTIONS = """\
author: Platform team
exceptions:
  - {id: CVE-2026-1, reason: Never called., expires: 2999-01-01, justification: vulnerable_code_not_in_execute_path}
  - {id: INFERRED, reason: Waits for a rebuild., expires: 2999-01-01}
  - {id: MEDIUM, reason: Long ago., expires: 2020-01-01}
"""


def test_exceptions_that_hold_are_exported_as_openvex(folder):
    assert "no policy" in folder.envkiln("scan", "lock.json", "--vex", "vex.json", status=2).stderr
    failing(folder, EXCEPTIONS, "--vex", "vex.json")
    document = json.loads((folder.path / "vex.json").read_text())
    accepted, unaffected = document["statements"]
    assert document["author"] == "Platform team"
    assert (accepted["status"], accepted["action_statement"]) == ("affected", "Waits for a rebuild.")
    assert (unaffected["status"], unaffected["justification"]) == (
        "not_affected",
        "vulnerable_code_not_in_execute_path",
    )
    assert unaffected["vulnerability"] == {"name": "HIGH", "aliases": ["CVE-2026-1"]}
    assert unaffected["products"] == [{"@id": "pkg:oci/made", "subcomponents": [{"@id": "pkg:pypi/six@1.0"}]}]


def test_sarif_points_at_the_line_of_the_lock_and_leaves_out_what_is_excepted(folder):
    failing(folder, EXCEPTIONS + "deny: {channels: main}", "--sarif", "out/scan.sarif")
    [run] = json.loads((folder.path / "out/scan.sarif").read_text())["runs"]
    results, rules = (
        {one["ruleId"]: one for one in run["results"]},
        {one["id"]: one for one in run["tool"]["driver"]["rules"]},
    )
    assert results.keys() == rules.keys() == ALL - {"HIGH", "INFERRED"} | {"policy"}
    place = results["MEDIUM"]["locations"][0]["physicalLocation"]
    lines = (folder.path / place["artifactLocation"]["uri"]).read_text().splitlines()
    assert '"name": "six"' in lines[place["region"]["startLine"] - 1]
    assert (results["MEDIUM"]["level"], rules["MEDIUM"]["properties"]["security-severity"]) == ("error", "5.3")
    assert rules["UNFIXED"]["shortDescription"]["text"] == r"\[click\](https://example.invalid) {{0}}"
