"""`exclude_newer` as a cooling-off period."""

import json
from datetime import UTC, datetime, timedelta, timezone

import pytest

from envkiln.spec.imported.projects.durations import as_a_period, seconds_in
from envkiln.spec.language.period import start_of_period
from support.advisories import advisory, write_zip
from support.later import ten_days_later
from support.made_up import in_edition
from support.stacks import dated_conda, with_dates


@pytest.fixture
def release(made_up, repository):
    """Publishes a version of the conda package `git` and of these wheels, some days ago."""
    with_dates(repository, days := {})

    def publish(version, age, wheels=("six", "idna"), **options):
        day = str(datetime.now(UTC).date() - timedelta(age))
        dated_conda(repository, "git", version, day)
        for name in wheels:
            repository.wheel(name, version, **options)
            days[f"{name}-{version}-"] = day

    return publish


def versions(workspace, environment="fake"):
    (path,) = workspace.path.glob(f"environments/locks/{environment}/py3.12*")
    lock = json.loads(path.read_text())
    return {
        pin["name"]: pin["version"] for pin in (*lock["conda"], *lock["pypi"]) if pin["name"] not in ("python", "pip")
    }


def test_a_lock_stays_as_days_pass_and_each_solve_counts_from_its_own_day(made_up, release):
    release("1.0", 30)
    release("2.0", 2)
    made_up.extend("conda: [git]\npip: [six]\nexclude_newer: 7 days")
    (locked,) = made_up.json("lock")
    assert versions(made_up) == {"git": "1.0", "six": "1.0"}
    assert locked["summary"]["held_back"] == [
        "six is 1.0, not 2.0: that version is newer than `exclude_newer: 7 days` allows"
    ]
    before = made_up.lock_file.read_bytes()
    ten_days_later(made_up, "lock", "--check")
    ten_days_later(made_up, "lock")
    made_up.envkiln("lock", "--update")
    assert made_up.lock_file.read_bytes() == before
    release("2.1", 1, ["six"])
    assert "only its notes" in made_up.envkiln("lock", "--update", "--dry-run").stdout
    made_up.edit("[six]", "[six, idna]")
    ten_days_later(made_up, "lock")
    assert versions(made_up) == {"git": "1.0", "six": "1.0", "idna": "2.0"}
    ten_days_later(made_up, "lock", "--update")
    assert versions(made_up) == {"git": "2.1", "six": "2.1", "idna": "2.0"}


def test_a_new_period_moves_only_the_pins_that_are_too_recent(made_up, release):
    release("1.0", 30)
    made_up.extend("pip: [idna]")
    made_up.envkiln("lock")
    release("1.1", 20)
    release("2.0", 2)
    made_up.edit("[idna]", "[idna, six]\n    conda: [git]")
    made_up.envkiln("lock")
    assert versions(made_up) == {"git": "2.0", "six": "2.0", "idna": "1.0"}
    made_up.extend("exclude_newer: 1 week")
    made_up.envkiln("lock")
    assert versions(made_up) == (cooled := {"git": "1.1", "six": "1.1", "idna": "1.0"})

    made_up.edit("python: 3.12", "python: [3.11, 3.12]")
    (sibling,) = made_up.json("lock", "*3.11*")
    assert {one["name"]: one["new"] for one in sibling["changes"]}["idna"] == "1.0"
    made_up.edit("exclude_newer: 1 week", "")
    made_up.envkiln("lock")
    assert versions(made_up) == cooled


def test_a_parents_pins_stay_and_its_period_holds_for_additions(made_up, release, repository):
    release("1.0", 30, ["six", "idna", "attrs"])
    made_up.extend("pip: [attrs]")
    made_up.envkiln("lock")
    release("1.1", 20, ["attrs"])
    release("2.0", 2)
    made_up.edit("[attrs]", "[attrs, six]\n    conda: [git]")
    # This addition moves one of the parent's pins, so the solve looks at the index for all of them.
    repository.wheel("app", requires=["attrs>1.0"])
    children = "  team: {extends: fake, pip: [app], exclude_newer: 7d}\n  member: {extends: team, pip: [idna]}\n"
    made_up.write("matrix.yaml", made_up.matrix.read_text() + children)
    made_up.envkiln("lock")
    assert versions(made_up, "member") == {"git": "2.0", "six": "2.0", "attrs": "1.1", "app": "1.0", "idna": "1.0"}


def test_a_fix_that_is_too_recent_is_named_and_waits(made_up, release):
    release("1.0", 30)
    release("1.1", 2)
    made_up.extend("pip: [six]\nexclude_newer: 7 days")
    write_zip(made_up.path / "osv" / "all.zip", advisory("A-1", "six", "1.1"))
    (result,) = made_up.json("lock", "--fix", "--advisories=osv")
    (remaining,) = result["fix"]["remaining"]
    assert remaining["blocker"].startswith("1.1 is too new for `exclude_newer: 7 days` at environments/matrix.yaml:8:")
    ten_days_later(made_up, "lock", "--fix", "--advisories=osv")
    assert versions(made_up) == {"six": "1.1"}


@pytest.mark.parametrize("line", ["pip: [six==2.0]", "conda: [git=2.0]"])
def test_a_refusal_names_the_period(made_up, release, line):
    release("1.0", 30)
    release("2.0", 2)
    made_up.extend(f"{line}\nexclude_newer: 7 days")
    assert "`exclude_newer: 7 days` allows" in made_up.envkiln("lock", status=2).stderr


def test_an_imported_period_waits_for_the_upgrade_of_a_released_lock(made_up, release):
    release("1.0", 30)
    release("2.0", 2)
    project = '[project]\nname = "app"\ndependencies = ["six"]\n[tool.uv]\npackage = false\n'
    made_up.write("pyproject.toml", project)
    made_up.extend("from: pyproject.toml")
    in_edition(made_up, 2)
    made_up.write("pyproject.toml", project + 'exclude-newer = "P1W"\n')
    made_up.envkiln("lock", "--check")
    assert "`envkiln lock --upgrade` applies it" in made_up.envkiln("lock", "--update").stdout
    assert versions(made_up) == {"six": "2.0"}
    made_up.envkiln("lock", "--upgrade")
    assert versions(made_up) == {"six": "1.0"}
    made_up.envkiln("lock", "--check")


@pytest.mark.parametrize("typed", ["7", "1 month", "-7 days", "7 days ago", "10000 days", "1.5 days", "\u0667 days"])
def test_what_is_no_period_is_refused_at_its_line(workspace, typed):
    workspace.write("matrix.yaml", f"environments:\n  a:\n    python: 3.12\n    exclude_newer: {typed}\n")
    error = workspace.envkiln("list", status=2).stderr
    assert "matrix.yaml:4:20" in error
    assert "like 7 days" in error


@pytest.mark.parametrize(
    ("period", "start"),
    [
        ("7 days", "2026-03-03T00:00Z"),
        ("1w", "2026-03-03T00:00Z"),
        ("36 hours", "2026-03-08T12:00Z"),
        ("2 hours", "2026-03-10T20:30Z"),
        ("0 days", "2026-03-10T22:30Z"),
        ("9999 weeks", "1970-01-01T00:00Z"),
    ],
)
def test_a_period_is_never_shorter_than_it_says(period, start):
    now = datetime(2026, 3, 11, 7, 30, tzinfo=timezone(timedelta(hours=9)))
    assert start_of_period(period, now) == datetime.fromisoformat(start)


def test_the_durations_of_uv_and_pixi():
    periods = {
        **dict.fromkeys(("7d", "1 week", "7 days ago", "P7D", "P1W", "168h"), "7 days"),
        "PT24H": "1 day",
        "1w 2d": "9 days",
        "1 day, 2 hours": "26 hours",
        "1h30m": "2 hours",
        "0d": "0 days",
        "90min": "2 hours",
        "1.5d": "36 hours",
        "2wk": "14 days",
        "3m": "1 hour",
        "3M": "92 days",
        "1y": "366 days",
    }
    assert {typed: as_a_period(seconds_in(typed)) for typed in periods} == periods
    assert {seconds_in(typed) for typed in ("", "7", "soon", "7 dayz", "P", "d7", "7d or so")} == {None}
