"""Real stacks that lock anywhere, and that failed at their first call with the versions that uv takes."""

import pytest

from support.packages import commit

pytestmark = pytest.mark.slow

TRAINS = "python: 3.12, pytorch: '2.10', pip: [transformers==4.39.3, accelerate]"


def calls_of(workspace):
    workspace.envkiln("build")
    return {one["name"]: one["status"] for one in workspace.json("test") if one["group"] == "call"}


def with_keys(workspace, keys):
    workspace.write("matrix.yaml", f"environments: {{cell: {{conda_cli: false, bytecode: false, {keys}}}}}")
    return workspace


@pytest.mark.parametrize(
    ("keys", "call"),
    [
        (TRAINS, "transformers-trainer"),
        ("python: 3.12, pip: [torch==2.4.1, transformers]", "transformers-torch"),
        ("python: 3.12, pip: [numpy, scipy, librosa]", "librosa"),
    ],
    ids=["an old pin's companion", "a new package beside an old torch", "a pre-release"],
)
def test_the_packages_have_met(workspace, keys, call):
    assert {status for name, status in calls_of(with_keys(workspace, keys)).items() if name.startswith(call)} == {
        "passed"
    }


def test_a_repository_from_2023_with_no_pins_runs_its_own_code(workspace, monkeypatch):
    for variable in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
        monkeypatch.setenv(variable, "2023-02-01T12:00:00Z")
    commit(workspace.path / "study", {"requirements.txt": "pandas\nscikit-learn\n"})
    workspace.envkiln("import", "study")
    workspace.envkiln("build")
    code = "import numpy, pandas, sklearn.metrics as m; pandas.DataFrame().append; numpy.NaN; m.SCORERS"
    workspace.envkiln("run", "study", "--", "python", "-c", code)


def test_an_old_sdist_is_built_with_the_tools_of_its_time(workspace):
    with_keys(workspace, "python: '3.10', pip: [pyyaml==5.4.1]").envkiln("build")
    assert workspace.shell("cell", "python -c 'import yaml; print(yaml.safe_load(\"a: 1\"))'") == "{'a': 1}"


def test_a_server_whose_application_is_missing_fails_with_its_last_lines(workspace):
    with_keys(workspace, "python: 3.12, pip: [uvicorn], command: [uvicorn, 'app.nope:app']").envkiln("build")
    [failed] = [one for one in workspace.json("test", status=1) if one["status"] == "failed"]
    assert failed["group"] == "start" and "No module named 'app'" in failed["message"]
