"""Locks in the shapes that Poetry's versions write. test_like_poetry.py compares with the real program."""

import pytest

from support.toml_projects import declared_in, indexes_of, line_at, notes_of, pins_of, refusal_of, written

DIGEST = "a" * 64
NEW = f"""
[[package]]
name = "Engine"
version = "2.0+cu128"
groups = ["main"]
markers = "extra == \\"gpu\\" and extra != \\"cpu\\""
files = [
    {{file = "engine-2.0+cu128-py3-none-any.whl", hash = "sha256:{DIGEST}"}},
]
source = {{ type = "legacy", url = "https://wheels.example/cu128", reference = "gpu" }}

[[package]]
name = "tomli"
version = "2.0"
groups = ["main", "test"]
markers = {{main = "python_version < \\"3.11\\""}}
files = [{{file = "tomli-2.0.tar.gz", hash = "md5:0"}}]

[extras]
cpu = []
gpu = ["engine"]

[metadata]
lock-version = "2.1"
python-versions = "^3.9"
"""
OLD = f"""
[[package]]
name = "app"
version = "1.0"
[package.dependencies]
numpy = ">=1"
plotter = {{version = "*", optional = true}}
[package.extras]
plot = ["Plotter (>=1)"]

[[package]]
name = "numpy"
version = "1.0"

[[package]]
name = "numpy"
version = "2.0"

[[package]]
name = "plotter"
version = "1.0"

[metadata]
lock-version = "1.1"
python-versions = "*"

[metadata.files]
app = [
    {{file = "app-1.0.tar.gz", hash = "sha256:{DIGEST}"}},
]
"""
OLD_PROJECT = """
[tool.poetry]
name = "model"
dependencies.app = "^1 || ^3"
dependencies.numpy = { version = "<2", python = "<3.10" }
dev-dependencies.app = { version = "*", extras = ["plot"] }
"""


def test_markers_and_groups_choose_the_packages(tmp_path):
    path = written(tmp_path / "poetry.lock", NEW)
    declared = declared_in(path)
    assert (declared.python, declared.is_lock) == (">=3.9,<4", True)
    assert declared.pip == ['tomli==2.0 ; python_full_version < "3.11"']
    assert notes_of(declared) == ["not chosen, and so left out: the extras cpu, gpu; the group test"]
    declared = declared_in(path, extras=["gpu"], groups=["test"])
    assert declared.pip == [f"engine==2.0+cu128 --hash=sha256:{DIGEST}", "tomli==2.0"]
    assert line_at(declared.pip[1].origin) == 'name = "tomli"'
    assert indexes_of(declared) == [("https://wheels.example/cu128", "engine")]
    assert len(declared_in(path, extras=["gpu", "cpu"]).pip) == 1
    assert refusal_of(path, groups=["dev"]).hint == "choose from main, test"


def test_an_old_lock_is_followed_from_its_project(tmp_path):
    path = written(tmp_path / "poetry.lock", OLD)
    assert "pyproject.toml beside it" in refusal_of(path).hint
    project = written(tmp_path / "pyproject.toml", OLD_PROJECT)
    declared = declared_in(path)
    assert (declared.pip[0], declared.files) == (f"app==1.0 --hash=sha256:{DIGEST}", [project])
    assert pins_of(declared, "3.9.0") == {"app": "1.0", "numpy": "1.0"}
    assert pins_of(declared_in(path, groups=["dev"]), "3.10.0") == {"app": "1.0", "numpy": "2.0", "plotter": "1.0"}
    assert "own package, model, is left out" in notes_of(declared)[0]


def test_an_old_lock_that_its_project_has_outgrown_is_refused(tmp_path):
    written(tmp_path / "pyproject.toml", OLD_PROJECT.replace("^1 || ^3", "^3"))
    error = refusal_of(written(tmp_path / "poetry.lock", OLD))
    assert (error.cause, line_at(error.origin)) == (
        "poetry.lock has no matching version of app",
        'dependencies.app = "^3"',
    )


@pytest.mark.parametrize(
    ("text", "hint"),
    [(NEW.partition("[metadata]")[0], "poetry lock"), (NEW.replace('"2.1"', '"3.0"'), "upgrade envkiln")],
    ids=["cut off", "too new"],
)
def test_a_lock_that_cant_be_used_is_refused(tmp_path, text, hint):
    assert hint in refusal_of(written(tmp_path / "poetry.lock", text)).hint
