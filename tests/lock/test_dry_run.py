"""A dry run says what the real run then does, and leaves the project alone."""

import pytest

from envkiln.image.layout import Layout
from support.advisories import advisory, write_zip
from support.hub import hub_for
from support.images import blob_of, image_of, tar_of
from support.made_up import CELL, in_edition
from support.packages import commit
from support.workspace import Workspace


def foretold(workspace, *words):
    """Returns the changes of the first cell, by kind and name."""
    before = workspace.files()
    dry = workspace.json("lock", *words, "--dry-run")
    assert workspace.files() == before
    assert dry == workspace.json("lock", *words)
    assert workspace.files() != before
    return {(change["kind"], change["name"]): change["new"] for change in dry[0]["changes"]}


def test_it_tells_all_that_an_update_moves(made_up, repository):
    repository.wheel("six")
    repository.conda("git")
    repository.conda("cmake")
    commit(upstream := made_up.path / "upstream", {"file": "1"})
    (words := made_up.path / "words.txt").write_text("one")
    made_up.extend(f"""
        pip: [six]
        conda: [git]
        models: [org/model]
        files: {{/words.txt: {{url: '{words.as_uri()}'}}}}
        sources:
          app: {{git: ../upstream, ref: main, builder: checkout, prefix: /app, toolchain: {{conda: [cmake]}}}}
    """)
    with hub_for(made_up) as hub:
        hub.publish("org/model", {"config.json": "{}", "model.safetensors": "1"})
        made_up.envkiln("lock")
        repository.wheel("six", "2.0")
        repository.conda("git", "1.1")
        repository.conda("cmake", "1.1")
        head = commit(upstream, {"file": "2"})
        words.write_text("two")
        revision = hub.publish("org/model", {"config.json": "{}", "model.safetensors": "2"})
        layer = blob_of(made_up.path, tar_of(("bin/bash", b"later"), ("lib64/libc.so.6", b"GLIBC_2.36")))
        Layout(made_up.path / "base").put("base", base := image_of([layer]))
        changes = foretold(made_up, "--update")
    assert changes.pop(("model", "org/model")).startswith(revision[:12])
    assert changes.pop(("download", "/words.txt"))
    assert changes == {
        ("base", "base"): base.digest,
        ("conda", "git"): "1.1 0",
        ("pypi", "six"): "2.0",
        ("source", "app"): head,
        ("tool", "cmake (builds app)"): "1.1 0",
    }


def test_it_tells_that_a_parents_tag_has_moved(made_up, repository, tmp_path):
    made_up.envkiln("build")
    team = Workspace(tmp_path / "team", made_up.cache, made_up.env)
    team.write("matrix.yaml", f"environments: {{team: {{extends: 'oci:{made_up.layout}:{CELL}'}}}}")
    foretold(team)
    repository.wheel("six")
    made_up.extend("pip: [six]")
    (built,) = made_up.json("build")
    lines = team.envkiln("lock", "--update", "--dry-run").stdout.splitlines()
    assert lines[0].endswith("would change")
    assert any("the extended image" in line and line.endswith(built["digest"][:19]) for line in lines)
    assert foretold(team, "--update") == {("base", "extends"): built["digest"], ("pypi", "six"): "1.0"}
    assert team.envkiln("lock", "--update", "--dry-run").stdout.splitlines()[-1].startswith("0 of 1 lock would change")


def test_it_goes_with_a_fix_an_upgrade_and_a_parent_that_is_not_chosen(made_up, repository):
    repository.wheel("six")
    made_up.extend("pip: [six]")
    in_edition(made_up, 2)
    repository.wheel("six", "1.1")
    write_zip(made_up.path / "osv" / "all.zip", advisory("A-1", "six", "1.1"))
    assert foretold(made_up, "--fix", "--advisories=osv") == {("pypi", "six"): "1.1"}
    assert foretold(made_up, "--upgrade") == {("edition", "edition"): "3"}
    made_up.edit("[six]", "[six<1.1]\n  team: {extends: fake}")
    assert foretold(made_up, "team")["pypi", "six"] == "1.0"


@pytest.mark.parametrize("flag", ["--check", "--export=pylock"])
def test_it_is_refused_where_it_has_no_meaning(made_up, flag):
    assert "--dry-run" in made_up.envkiln("lock", "--dry-run", flag, status=2).stderr
    assert not list(made_up.path.glob("environments/locks"))
