"""What is taken from a folder that `files`, `sources` or `pip` names."""

import json
import os
import subprocess
import sys

import pytest

from envkiln.spec.local_inputs import read_local_inputs
from support.credentials import private_key
from support.made_up import files_of, in_edition, put_shell_base

GIT = ["git", "-c", "user.name=tests", "-c", "user.email=tests@example.org"]
SOURCE = {
    "app/main.py": "code",
    "app/.env.example": "A=",
    "app/data/.keep": "",
    "app/sub/.gitignore": "*.tmp\n!kept.log\n",
}
SOURCE |= {
    "app/sub/kept.log": "kept",
    ".gitignore": "*.log\n/build/\nwandb/\n.env\n",
    ".dockerignore": "app/data/*.csv\n",
}
IGNORED = ["app/run.log", "app/wandb/run/1.json", "app/only/logs/a.log", "app/data/big.csv", "app/sub/a.tmp"]
NEVER = {"app/.env": "A=b", "app/.netrc": "a", "app/.aws/credentials": "a", "app/key": private_key()}
ENVIRONMENT = {"app/env/pyvenv.cfg": "", "app/env/lib/a.py": ""}


def write(workspace, files):
    for path, text in files.items():
        workspace.write(f"../{path}", text)


def litter(workspace):
    write(workspace, dict.fromkeys(IGNORED, "litter") | NEVER | ENVIRONMENT)


def taken(workspace, under="app/"):
    workspace.envkiln("build")
    return sorted(path.removeprefix(under) for path in files_of(workspace) if path.startswith(under))


def digest(workspace):
    return workspace.json("build", "--frozen")[0]["digest"]


@pytest.fixture
def app(made_up):
    write(made_up, SOURCE)
    made_up.extend("files: {/app: ../app}")
    return made_up


def test_a_clean_clone_and_a_littered_work_tree_give_one_digest(app, tmp_path):
    app.edit("{/app: ../app}", "{/app: ../app, /whole: ..}")
    app.envkiln("lock")
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"], ["clone", "-q", ".", tmp_path / "clone"]):
        subprocess.run([*GIT, *words], cwd=app.path, check=True)
    clone = type(app)(tmp_path / "clone", app.cache, app.env)
    litter(app)
    app.write("../.git/info/exclude", "main.py\n")
    said = app.envkiln("build").stderr
    assert digest(app) == digest(clone)
    assert taken(app) == [".env.example", "data/.keep", "main.py", "sub/.gitignore", "sub/kept.log"]
    assert (
        "not copied from app/: .env, .netrc, key and 1 more (credentials); env/ (environments and caches); run.log"
        in said
    )


def test_an_ignored_file_that_changes_leaves_the_image_current(app):
    litter(app)
    first = app.json("build")
    app.write("../app/run.log", "a line more")
    app.envkiln("export", "--format", "oci-archive")
    app.write("../.gitignore", "main.py\n")
    assert app.json("build")[0]["digest"] != first[0]["digest"]


def test_a_build_sees_an_edit_to_an_ignore_file_that_it_does_not_copy(app):
    app.write("../.dockerignore", "**/.gitignore\n")
    assert "sub/kept.log" in taken(app)
    app.envkiln("build")
    app.write("../app/sub/.gitignore", "")
    assert "sub/kept.log" not in taken(app)


def test_a_dockerfiles_own_list_does_not_switch_gitignore_off(app):
    app.write("../.dockerignore", "*\n!src\n")
    app.write("../app/run.log", "")
    assert "run.log" not in taken(app)


def test_an_ignore_file_means_the_same_in_a_locale_that_is_not_utf_8(app):
    write(app, {".gitignore": "café.txt\n", "app/café.txt": ""})
    app.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "café.txt" not in taken(app)


def test_a_pattern_that_matches_nothing_is_named(app):
    app.edit("../app}", "{from: ../app, exclude: [./sub, app/data]}}")
    assert "sub/ (excluded); nothing matches app/data under `exclude`" in app.envkiln("build").stderr


def test_an_ignored_folder_is_never_opened(app):
    litter(app)
    events = ("open", "os.scandir", "os.listdir")
    watch = f"sys.addaudithook(lambda event, of: event in {events} and print(of[0], file=sys.stderr))"
    for _ in range(2):
        command = [sys.executable, "-c", f"import sys; from envkiln.cli import main; {watch}; main(['build'])"]
        opened = subprocess.run(command, cwd=app.path, env=app.variables(), capture_output=True, text=True, check=True)
        paths = [line for line in opened.stderr.splitlines() if "left out" not in line]
        assert paths and not [path for path in paths if "wandb" in path or "app/env" in path]


def test_what_is_named_is_taken(app):
    litter(app)
    write(app, {"app/wandb/.env": "A=b", "app/wandb/a.log": ""})
    app.edit("{/app: ../app}", "{/app/runs: ../app/wandb, /app/log: ../app/run.log, /app/key: ../app/key}")
    assert taken(app) == ["key", "log", "runs/a.log", "runs/run/1.json"]


def test_a_folder_that_would_have_only_dotfiles_is_an_error(app):
    litter(app)
    app.edit("../app}", "../app/data}")
    refusal = app.envkiln("build", status=2).stderr
    assert "nothing but dotfiles" in refusal and "big.csv" in refusal
    app.edit("../app/data}", "{from: ../app/data, include: ['*.csv']}}")
    assert taken(app) == [".keep", "big.csv"]


def test_include_and_exclude_adjust_the_rule_and_only_a_name_takes_a_credential(app):
    litter(app)
    write(app, {"app/wandb/.env": "A=b"})
    patterns = {"include": ["wandb", "*.csv", ".e*", "key", "env/lib/a.py"], "exclude": ["sub", ".keep"]}
    app.edit("../app}", json.dumps({"from": "../app", **patterns}) + "}")
    assert taken(app) == [".env.example", "data/big.csv", "env/lib/a.py", "key", "main.py", "wandb/run/1.json"]


@pytest.mark.parametrize("edition", [2, 3])
def test_our_outputs_are_never_inputs(made_up, registry, crane, edition):
    made_up.env |= registry.env | {"ENVKILN_CRANE": str(crane)}
    made_up.extend("files: {/app: ..}")
    in_edition(made_up, edition)
    first = digest(made_up)
    made_up.envkiln("export", "--format", "oci-archive", "--to", "build/export", "--to", "elsewhere")
    made_up.envkiln("publish", "--to", f"{registry.address}/team")
    made_up.envkiln("report")
    made_up.envkiln("render")
    assert digest(made_up) == first
    made_up.write("../.gitignore", "/build/\n.gitignore\n" if edition == 3 else "/build/\n")
    assert not [path for path in taken(made_up) if path.startswith("build")]


def test_a_released_edition_asks_before_it_drops_anything_but_a_credential(app):
    write(app, dict.fromkeys(IGNORED, "litter") | ENVIRONMENT)
    in_edition(app, 2)
    app.write("../app/.env", "A=b")
    refusal = app.envkiln("build", "--frozen", status=2).stderr
    assert "data/big.csv, env/, only/logs/a.log, run.log, sub/a.tmp and 1 more" in refusal and ".env" not in refusal
    app.edit("../app}", "{from: ../app, include: ['*']}}")
    # The second release gave this digest for the same folder without its .env.
    assert digest(app) == "sha256:227e939416fa5da53f97071055acfd2e2a16620470c70f0fc514f1d0fda04bdf"
    app.edit("include: ['*']", "exclude: [env, wandb, '*.log', '*.csv', '*.tmp']")
    assert taken(app) == [".env.example", "data/.keep", "main.py", "sub/.gitignore"]
    app.edit(", exclude: [env, wandb, '*.log', '*.csv', '*.tmp']", "")
    app.envkiln("lock", "--upgrade")
    assert "sub/kept.log" in taken(app)


@pytest.mark.parametrize("keys", ["pip: [-e ../app]", "sources: {app: {path: ../app, builder: checkout, prefix: /a}}"])
def test_sources_and_pips_folders_follow_the_same_rule(made_up, bwrap, repository, keys):
    put_shell_base(made_up, bwrap)
    project = '[project]\nname = "app"\nversion = "1"\n[build-system]\nrequires = []\nbuild-backend = "none"\n'
    write(made_up, SOURCE | {"app/pyproject.toml": project})
    litter(made_up)
    made_up.extend(keys)
    made_up.envkiln("lock")
    made_up.envkiln("render")
    rendered = made_up.path / "dockerfiles/shared/local-app"
    names = sorted(os.path.relpath(path, rendered) for path in rendered.rglob("*") if path.is_file())
    assert names == [".env.example", "data/.keep", "main.py", "pyproject.toml", "sub/.gitignore", "sub/kept.log"]

    if "pip" in keys:
        made_up.extend("sources: {app: {include: [run.log]}}")
    else:
        made_up.edit("builder:", "include: [run.log], builder:")
    (cell,) = made_up.project.cells()
    assert "run.log" in read_local_inputs(cell, made_up.project.locks.current(cell)).code["app"].tree
