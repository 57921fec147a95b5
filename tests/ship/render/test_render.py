import json
import os
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envkiln.lock.staleness.input_hashes import input_hashes
from envkiln.model.lock import LockMetadata
from envkiln.model.lock_file import write_lock
from envkiln.ship.render.model import INHERITED, Env
from envkiln.ship.render.quoting import assignments, for_definition, one_line
from envkiln.store.fetch import mirrors
from support.packages import commit
from support.workspace import CHECKOUT, Workspace

FOLDER = "dockerfiles/tiny/py3.12-cpu.amd64"
PIECES = ["'", '"', "\\", "$", "`", "{{", "{", "}}", " ", "%post", "#", "$(id)", "a", "é", ";", "*", "~"]


def texts(*more):
    return st.lists(st.sampled_from([*PIECES, *more]), max_size=6).map("".join)


def printed(script, **env):
    return subprocess.run(["/bin/sh", "-euc", script], env=env, capture_output=True, check=True).stdout.decode()


def extend(workspace, **keys):
    """Adds keys, which leave the lock as it is, to the environment `tiny`."""
    with workspace.matrix.open("a") as file:
        file.writelines(f"    {key}: {json.dumps(value)}\n" for key, value in keys.items())


def test_the_committed_recipes_are_what_render_writes(cache_path):
    Workspace(CHECKOUT, cache_path).envkiln("render", "--check")


def test_the_committed_recipes_name_no_mirror():
    addresses = [mirrors.public_channel_url("conda-forge"), *mirrors.index_urls([]), mirrors.debian_mirror("debian")]
    hosts = [re.split("/+", address)[1].encode() for address in addresses if address]
    files = [path for path in (CHECKOUT / "dockerfiles").rglob("*") if path.is_file()]
    assert files
    assert [path for path in files for host in hosts if host in path.read_bytes()] == []


@given(st.lists(texts("\n"), min_size=1, max_size=3))
def test_a_shell_reads_a_command_as_its_words(words):
    line = one_line(["printf", "%s\\0", *words])
    assert "\n" not in line
    assert "{{" not in line
    assert printed(line).split("\0")[:-1] == words


@given(texts())
def test_a_shell_reads_a_variable_as_its_value(text):
    quoted = assignments(Env({"X": text}), for_definition)["X"]
    assert "{{" not in quoted
    assert printed(f'export X={quoted}; printf %s "$X"') == text


@pytest.mark.parametrize(
    ("base", "expected"),
    [({}, "/first /last cuda>=12 x"), ({"A": "/a", "B": "/b", "C": "own"}, "/first:/a /b:/last own")],
)
def test_variables_build_on_those_of_a_base_image(base, expected):
    env = Env({"A": f"/first:{INHERITED}", "B": f"{INHERITED}:/last"}, defaults={"C": "cuda>=12 x"})
    exports = "".join(f"export {name}={value}\n" for name, value in assignments(env, for_definition).items())
    assert printed(exports + 'printf %s "$A $B $C"', **base) == expected


def test_a_recipe_takes_the_locked_commit_from_the_address_that_a_build_names(tmp_path):
    locked = commit(tmp_path / "fork", {"word": "locked"})
    commit(tmp_path / "fork", {"word": "newer"})
    (code := tmp_path / "code").mkdir()
    command = ["bash", CHECKOUT / "dockerfiles/scripts/steps.sh", "take_commit", "file://${FORKS}/fork", locked]
    subprocess.run(command, cwd=code, env=os.environ | {"FORKS": str(tmp_path)}, check=True)
    assert {path.name: path.read_text() for path in code.iterdir()} == {"word": "locked"}


def test_check_names_each_difference_and_render_mends_it(like_tiny):
    plain = like_tiny.matrix.read_text()
    extend(like_tiny, run="touch /done")
    [recipe] = like_tiny.json("render")["recipes"]
    assert recipe["dockerfile"] == f"{FOLDER}/Dockerfile"
    (like_tiny.path / FOLDER / "conda.txt").unlink()
    (notes := like_tiny.path / FOLDER / "notes.txt").write_text("mine")
    like_tiny.matrix.write_text(plain)

    before = like_tiny.files()
    assert like_tiny.json("render", "--check", status=1)["differences"] == {
        f"{FOLDER}/Apptainer.def": "changed",
        f"{FOLDER}/Dockerfile": "changed",
        f"{FOLDER}/conda.txt": "missing",
        f"{FOLDER}/step-1.sh": "obsolete",
    }
    assert like_tiny.files() == before

    like_tiny.envkiln("render")
    assert like_tiny.envkiln("render", "--check").stdout == "dockerfiles is up to date for 1 cell\n"
    assert not (like_tiny.path / FOLDER / "step-1.sh").exists()
    assert notes.read_text() == "mine"


def test_a_file_of_the_user_is_never_replaced(like_tiny):
    (like_tiny.path / "docker-bake.hcl").write_text("mine")
    before = like_tiny.files()
    assert "docker-bake.hcl is in the way" in like_tiny.envkiln("render", "-o", ".", status=2).stderr
    assert like_tiny.files() == before


def test_choosing_a_cell_keeps_the_others_and_needs_only_their_locks(like_tiny):
    like_tiny.envkiln("render")
    with like_tiny.matrix.open("a") as file:
        file.write("  other: {python: 3.12}\n")
    assert "other:py3.12-cpu has no lock" in like_tiny.envkiln("render", status=2).stderr
    like_tiny.envkiln("render", "tiny", "--check")


def test_credentials_stay_out_of_recipes(like_tiny):
    extend(like_tiny, indexes=["https://ada:s3cret@wheels.example.org/$TEAM/simple"])
    cell = (project := like_tiny.project).cell("tiny")
    write_lock(
        project.locks.path(cell),
        project.locks.read(cell).model_copy(update={"basis": LockMetadata(hashes=input_hashes(cell))}),
    )
    like_tiny.envkiln("render")
    dockerfile = (like_tiny.path / FOLDER / "Dockerfile").read_text()
    assert "ARG TEAM\n" in dockerfile
    assert "https://wheels.example.org/$TEAM/simple" in dockerfile
    assert [path for path, data in like_tiny.files().items() if b"s3cret" in data] == [like_tiny.matrix]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"env": {"MOTD": "one\nRUN two"}}, "has a line break in the variable MOTD"),
        ({"labels": {"note": "{{ BASE }}"}}, "has the label 'note'"),
        ({"labels": {"%post": "x"}}, "has the label '%post'"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_at_its_line(like_tiny, keys, cause):
    extend(like_tiny, **keys)
    assert re.search(rf"matrix.yaml:6:\d+: .*{cause}", like_tiny.envkiln("render", status=2).stderr)
    assert not (like_tiny.path / "dockerfiles").exists()
