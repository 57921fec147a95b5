"""An old release gets the packages that it has met, and everything else stays new."""

import json
from datetime import UTC, datetime

import pytest

from support.advisories import advisory, write_zip
from support.stacks import COMPILED, conda_torch, dated_conda, with_dates

TODAY = datetime.now(UTC).date().isoformat()
THEN = "2024-04-02"


@pytest.fixture
def release(repository):
    """Publishes a wheel on a day."""
    with_dates(repository, days := {})

    def published(name, version, day, *requires, **options):
        days[repository.wheel(name, version, requires=requires, **options).name] = day

    return published


@pytest.fixture
def stack(made_up, release):
    """`models` 4.0 is old. It needs `hub`, which needs `http`, and it can use `trainer`."""
    extras = ["trainer>=0.1; extra == 'train'", "linter; extra == 'dev'"]
    release("models", "4.0", THEN, "hub", "certifi", *extras)
    release("models", "5.0", TODAY, "hub>=2", "certifi", *extras)
    for version, day in {"1.1.0": "2023-12-01", "1.2.0": "2024-03-01", "1.2.1": "2024-09-01"}.items():
        release("hub", version, day, "http")
    for version, day in {"1.3.0": "2024-05-01", "1.4.0": "2025-05-01", "2.0.0": TODAY}.items():
        release("hub", version, day, "http")
    for name in ("http", "trainer", "linter", "certifi", "other"):
        release(name, "0.1", "2024-01-01")
        release(name, "0.2", TODAY)
    return made_up


def locked(workspace, keys, *flags):
    workspace.extend(keys) if keys else None
    (result,) = workspace.json("lock", *flags)
    return workspace.locked("pypi"), result["summary"]["held_back"]


def dated_conda_python(repository, name, version, day, needs):
    path = repository.conda_python(name, version, depends=needs)
    repository.records[path.name]["timestamp"] = int(datetime.fromisoformat(f"{day}T00:00Z").timestamp() * 1000)
    repository.conda("a-later-upload")


def notes_of(workspace):
    return "\n".join(json.loads(workspace.lock_file.read_text())["basis"].get("notes", ()))


def test_an_old_pin_gets_its_times_dependencies_and_companions_and_the_rest_is_new(stack):
    versions, held = locked(stack, "pip: [models==4.0, trainer, linter, other]")
    assert versions == {
        "models": "4.0",
        "hub": "1.2.1",
        "http": "0.1",
        "trainer": "0.1",
        "certifi": "0.2",
        "linter": "0.2",
        "other": "0.2",
    }
    assert held == [
        f"{name} is {version}, not {newest}: newer versions may not work with models 4.0 from {THEN}"
        for name, version, newest in [("trainer", "0.1", "0.2"), ("http", "0.1", "0.2"), ("hub", "1.2.1", "2.0.0")]
    ]


@pytest.mark.parametrize("keys", ["pip: [models]", "pip: [models==5.0]", "pip: [models==4.0]\nas_of: none"])
def test_nothing_is_held_without_an_old_pin_or_with_as_of_none(stack, keys):
    versions, held = locked(stack, keys)
    assert (versions["hub"], versions["http"], held) == ("2.0.0", "0.2", [])


def test_an_upper_bound_is_an_old_pin_too(stack):
    assert locked(stack, "pip: ['models<5']")[0]["hub"] == "1.2.1"


@pytest.mark.parametrize(("line", "hub"), [("hub>=1.3", "1.3.0"), ("hub>=2", "2.0.0"), ("hub==1.1.0", "1.1.0")])
def test_a_hold_gives_way_to_the_user_as_little_as_it_can(stack, line, hub):
    assert locked(stack, f"pip: [models==4.0, '{line}']")[0]["hub"] == hub


def test_a_new_package_stays_new_if_the_hold_can_give_way_within_a_major_version(stack, release):
    release("app", "1.0", "2024-01-01", "hub")
    release("app", "2.0", TODAY, "hub>=1.3")
    versions, _ = locked(stack, "pip: [models==4.0, app]")
    assert (versions["app"], versions["hub"]) == ("2.0", "1.3.0")


def test_a_hold_doesnt_go_below_what_a_new_package_states_in_an_extra(stack, release):
    release("frames", "1.0", "2024-01-01", "hub; extra == 'remote'")
    release("frames", "2.0", TODAY, "hub>=1.4; extra == 'remote'")
    versions, _ = locked(stack, "pip: [models==4.0, frames]")
    assert (versions["frames"], versions["hub"]) == ("2.0", "1.4.0")


def test_a_new_package_goes_back_rather_than_bring_a_major_version_that_the_pin_never_met(stack, release):
    release("app", "1.0", "2024-01-01", "hub")
    release("app", "1.5", "2025-06-01", "hub>=1.4", "other")
    release("app", "2.0", TODAY, "hub>=2")
    versions, held = locked(stack, "pip: [models==4.0, app]")
    assert (versions["app"], versions["hub"]) == ("1.5", "1.4.0")
    assert "app is 1.5, not 2.0: that version needs hub>=2, and the cell has 1.4.0" in held


def test_a_hold_that_cant_be_met_is_given_up_with_a_note(stack, release):
    release("app", "0.1", "2020-01-01")
    release("app", "1.0", "2024-01-01", "hub>=2")
    versions, _ = locked(stack, "pip: [models==4.0, app]")
    assert (versions["app"], versions["hub"]) == ("1.0", "2.0.0")
    assert "the requirements need hub 2.0.0" in notes_of(stack)


def test_a_release_that_a_pin_pushes_back_gets_its_own_times_dependencies(stack, release):
    release("app", "1.0", "2024-02-01", "hub<2", "other")
    release("app", "2.0", TODAY, "hub>=2", "other")
    versions, _ = locked(stack, "pip: [hub==1.2.0, app]")
    assert (versions["app"], versions["other"]) == ("1.0", "0.1")


def test_a_dependency_with_no_wheel_of_that_time_takes_the_first_that_has_one(made_up, release):
    release("old", "1.0", "2022-01-01", "arrays")
    release("arrays", "1.20.0", "2021-06-01", tag="cp38-cp38-linux_x86_64")
    for version, day in {"1.26.0": "2023-09-01", "1.26.4": "2024-02-01", "2.0.0": "2024-06-01"}.items():
        release("arrays", version, day, tag=COMPILED)
    assert locked(made_up, "pip: [old==1.0]")[0]["arrays"] == "1.26.4"


def test_a_major_version_that_the_cells_python_forces_gets_a_note(made_up, release):
    release("old", "1.0", "2022-01-01", "frames")
    release("frames", "1.4.0", "2021-06-01", tag="cp38-cp38-linux_x86_64")
    release("frames", "2.1.0", "2023-09-01", tag=COMPILED)
    locked(made_up, "pip: [old==1.0]")
    assert "frames 1.4.0 would match old 1.0 from 2022-01-01, but has no wheel" in notes_of(made_up)


def test_a_pure_dependency_is_one_that_has_met_the_cells_python(made_up, release):
    release("old", "1.0", "2022-01-01", "pure", "dated")
    release("dated", "2021.6.0", "2021-06-01")
    release("dated", "2021.12.0", "2022-01-02")
    days = {"1.0": "2021-01-01", "1.5": "2023-11-01", "1.9": "2025-01-01", "2.0": "2023-06-01"}
    for version, day in days.items():
        release("pure", version, day)
    assert locked(made_up, "pip: [old==1.0]")[0] == {"old": "1.0", "pure": "1.5", "dated": "2021.6.0"}


def test_an_add_on_by_the_same_makers_with_no_lower_bound_is_tied(made_up, release):
    def by(maker, *requires):
        return (*requires[:-1], f"{requires[-1]}\nProject-URL: Code, https://github.com/{maker}/x")

    release("other", "1.0", "2024-01-01")
    release("models", "4.0", THEN, *by("acme", "other"))
    for version, day in {"1.0": "2024-01-01", "2.0": TODAY}.items():
        release("adapters", version, day, *by("acme", "models"))
        release("stranger", version, day, *by("else", "models"))
    versions, _ = locked(made_up, "pip: [models==4.0, adapters, stranger]")
    assert (versions["adapters"], versions["stranger"]) == ("1.0", "2.0")


@pytest.mark.parametrize("keys", ["pytorch: 2.4\npip: [app]", "pip: [app, torch==2.4.1]"])
def test_a_new_package_is_not_put_beside_a_torch_that_its_extra_rejects(made_up, release, repository, keys):
    conda_torch(repository, "2.4.1")
    release("torch", "2.4.1", "2024-09-04")
    release("app", "1.0", TODAY, "models")
    for version, torch in {"4.0": "2.0", "5.0": "2.4", "5.1": "2.6"}.items():
        release("models", version, TODAY, f"torch>={torch}; extra == 'torch'", "torch>=2.9; extra == 'testing'")
    versions, held = locked(made_up, keys)
    assert versions["models"] == "5.0"
    assert held == ["models is 5.0, not 5.1: that version works only with torch>=2.6, and the cell has 2.4.1"]


@pytest.mark.parametrize(
    ("more", "expected"),
    [("", ("2.5", "0.62")), (", 'arrays>=2.6'", ("2.6", "0.63b1")), (", --pre", ("2.6", "0.63b1"))],
)
def test_a_prerelease_is_a_last_resort(made_up, release, more, expected):
    for version in ("2.5", "2.6"):
        release("arrays", version, TODAY)
    release("jit", "0.62", TODAY, "arrays<2.6")
    release("jit", "0.63b1", TODAY, "arrays")
    release("audio", "1.0", TODAY, "jit")
    versions, _ = locked(made_up, f"pip: [arrays, audio{more}]")
    assert (versions["arrays"], versions["jit"]) == expected


def test_as_of_dates_the_imported_lines_and_not_the_others(stack):
    stack.write("requirements.txt", "models\n")
    versions, held = locked(stack, "from: requirements.txt\npip: [other]\nas_of: 2024-04-10")
    assert versions == {"models": "4.0", "hub": "1.2.0", "http": "0.1", "certifi": "0.2", "other": "0.2"}
    assert "models is 4.0, not 5.0: `as_of: 2024-04-10` prefers versions from that date" in held


def test_as_of_wins_over_the_date_of_a_pin_in_the_project(stack):
    assert locked(stack, "pip: [models==4.0]\nas_of: 2025-06-01")[0]["hub"] == "1.4.0"


def test_as_of_never_limits_a_feature_or_what_did_not_exist_then(stack, release):
    release("young", "1.0", "2025-01-01")
    release("young", "2.0", TODAY)
    stack.write("features/ours.yaml", "pip: [other]\n")
    versions, _ = locked(stack, "features: [ours]\npip: [linter, young]\nas_of: 2024-04-10")
    assert versions == {"linter": "0.1", "young": "2.0", "other": "0.2"}


def test_a_lock_keeps_its_pins_and_says_how_to_get_the_old_ones(stack):
    locked(stack, "pip: [hub]")
    stack.edit("[hub]", "[hub, models==4.0]")
    assert locked(stack, "")[0]["hub"] == "2.0.0"
    assert "the earlier pins of hub were kept" in notes_of(stack)
    versions, held = locked(stack, "", "--update")
    assert versions["hub"] == "1.2.1"
    stack.edit("[hub,", "[hub, other,")
    assert locked(stack, "") == (versions | {"other": "0.2"}, held)


def test_lowering_a_pin_takes_its_ties_along(stack):
    locked(stack, "pip: [models, trainer]")
    stack.edit("[models,", "[models==4.0,")
    versions, _ = locked(stack, "")
    assert (versions["hub"], versions["trainer"]) == ("1.2.1", "0.1")


def test_a_siblings_new_pins_dont_reach_a_cell_with_an_old_pin(stack):
    stack.edit("python: 3.12", "python: [3.11, 3.12]")
    stack.extend("pip: [models]\nwhen: [{if: {python: 3.12}, pip: [models==4.0]}]")
    stack.envkiln("lock", "fake:py3.11-cpu")
    stack.envkiln("lock")
    project = stack.project
    hubs = [pin.version for cell in project.cells() for pin in project.locks.read(cell).pypi if pin.name == "hub"]
    assert sorted(hubs) == ["1.2.1", "2.0.0"]


def test_a_fix_moves_a_held_package_and_it_stays_there(stack):
    locked(stack, "pip: [models==4.0]")
    write_zip(stack.path / "data/PyPI.zip", advisory("A-1", "hub", "2.0.0"))
    stack.envkiln("lock", "--fix", env={"ENVKILN_ADVISORIES": "data"})
    stack.edit("[models==4.0]", "[models==4.0, other]")
    versions, _ = locked(stack, "")
    assert (versions["hub"], versions["http"]) == ("2.0.0", "0.1")


def test_nothing_is_held_to_a_release_that_the_cells_python_broke(made_up, release):
    release("old", "1.0", "2024-01-05", "pydantic")
    for version, day in {"2.5.3": "2023-12-22", "2.7.1": "2024-04-23", "2.7.4": "2024-06-12", "2.13.0": TODAY}.items():
        release("pydantic", version, day)
    assert locked(made_up, "pip: [old==1.0]")[0]["pydantic"] == "2.7.4"


def test_a_hold_doesnt_go_back_past_an_extra_that_is_asked_for(stack, release):
    for version, day in {"1.4.1": "2025-05-02", "1.5.0": "2025-07-01", "2.0.0": TODAY}.items():
        release("hub", version, day, "http", "other; extra == 'fast'\nProvides-Extra: fast")
    versions, _ = locked(stack, "pip: [models==4.0, 'hub[fast]']")
    assert versions["hub"] == "1.4.1" and "other" in versions


def test_a_pair_stays_together_if_the_index_has_lost_the_early_files_of_one(made_up, release):
    for version, day in {"0.1": "2023-01-01", "0.2": "2023-10-01", "0.3": TODAY}.items():
        release("front", version, day, f"back=={version}; extra == 'cpu'")
        if version != "0.1":
            release("back", version, day)
    assert locked(made_up, "pip: [front, back]\nas_of: 2023-06-30")[0] == {"front": "0.2", "back": "0.2"}


@pytest.mark.parametrize(("name", "is_locked_first"), [("certifi", False), ("arrays", True)])
def test_a_hold_moves_neither_certificates_nor_the_locks_pins_back(made_up, release, name, is_locked_first):
    release("old", "1.0", THEN, "frames")
    for version, day, bound in (("1.0", "2024-01-01", "<2"), ("2.0", TODAY, "")):
        release(name, version, day)
        release("frames", version, day, name + bound)
    made_up.extend(f"pip: [{name}]")
    if is_locked_first:
        made_up.envkiln("lock")
    made_up.edit(f"[{name}]", f"[{name}, old==1.0]")
    assert locked(made_up, "")[0] == {"old": "1.0", "frames": "2.0", name: "2.0"}


def test_a_date_that_cant_be_read_counts_as_none(made_up, release):
    for version in ("1.0", "2.0"):
        release("models", version, "last spring", "hub")
        release("hub", version, TODAY)
    locked(made_up, "pip: [models==1.0]")
    assert "the index gives no dates for models" in notes_of(made_up)


def test_two_pins_of_which_one_rejects_the_other_get_a_note(made_up, release):
    release("frames", "2.2", THEN, "sql>=2; extra == 'sql'")
    release("sql", "1.4", THEN)
    locked(made_up, "pip: [frames==2.2, sql==1.4]")
    assert "frames 2.2 works only with sql>=2, and the cell has 1.4" in notes_of(made_up)


def test_old_code_keeps_pkg_resources(stack, release, repository):
    for version in ("81.0", "84.0"):
        repository.conda_python("setuptools", version)
        release("setuptools", version, TODAY)
    repository.conda_python("pip", "26.0", depends=["setuptools"])
    _, held = locked(stack, "pip: [other==0.1]")
    assert stack.locked("conda")["setuptools"] == "81.0" and "pkg_resources" in held[0]


def test_an_index_with_no_dates_locks_and_says_what_was_not_judged(made_up, repository):
    for version in ("1.0", "2.0"):
        repository.wheel("models", version, requires=["hub"])
        repository.wheel("hub", version)
    assert locked(made_up, "pip: [models==1.0]")[0]["hub"] == "2.0"
    assert "the index gives no dates for models" in notes_of(made_up)
    made_up.edit("models==1.0", "models")
    assert locked(made_up, "as_of: 2024-01-01")[0]["hub"] == "2.0"
    assert "the index gives no dates for hub, models" in notes_of(made_up)


@pytest.mark.parametrize("keys", ["conda: [models=4.0]", "conda: [models]\nas_of: 2024-04-10"])
def test_condas_python_packages_are_held_and_its_libraries_stay_new(made_up, repository, keys):
    for day, models, rest in ((THEN, "4.0", "1.0"), (TODAY, "5.0", "2.0")):
        dated_conda_python(repository, "models", models, day, ["hub", "libssl"])
        dated_conda_python(repository, "hub", rest, day, [])
        dated_conda(repository, "libssl", rest, day)
    _, held = locked(made_up, keys)
    assert [made_up.locked("conda")[name] for name in ("models", "hub", "libssl")] == ["4.0", "1.0", "2.0"]
    cause = "`as_of: 2024-04-10` prefers" if "as_of" in keys else "newer versions may not work with models 4.0"
    assert any(line.startswith(f"hub is 1.0, not 2.0: {cause}") for line in held)


def test_a_hold_in_conda_gives_way_to_another_package_that_is_asked_for(made_up, repository):
    for name, version, day, needs in (
        *(("models", "4.0", THEN, ["hub"]), ("app", "0.1", "2018-01-01", []), ("app", "3.0", TODAY, ["hub >=1.3"])),
        *(("hub", "1.2", THEN, []), ("hub", "1.3", "2025-01-01", []), ("hub", "2.0", TODAY, [])),
    ):
        dated_conda_python(repository, name, version, day, needs)
    locked(made_up, "conda: [models=4.0, app]")
    assert [made_up.locked("conda")[name] for name in ("app", "hub")] == ["3.0", "1.3"]
