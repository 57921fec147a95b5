"""A team adds packages to the admin's cell, lock or published image."""

import json
import re
import shutil

import pytest

from envkiln.image.unpacked import image_root
from support.made_up import as_the_first_release_locked
from support.packages import commit
from support.workspace import Workspace

ADMIN = """\
defaults:
  run: [echo once >>/ran]
environments:
  admin:
    base: oci:../base
    python: 3.12
    conda_cli: false
    bytecode: false
    conda: [tool]
    pip: [lib]
    env: {SITE: ours}
    prepend: {PATH: [/site/bin]}
    user: "1000"
    checks: {the site's own: test $SITE = ours}
"""
CELL = "admin:py3.12-cpu"
TEAM = "team:py3.12-cpu"
SITE = "opt/conda/lib/python3.12/site-packages"


@pytest.fixture
def admin(with_shell, repository, registry):
    """Locked. Since then all that it has got a newer version."""
    repository.conda("tool", depends=["native"])
    repository.conda("native", files={"lib/native/one": "1"})
    repository.wheel("lib", requires=["inner"])
    repository.wheel("inner", files={"inner/__init__.py": "", "inner/old.py": ""})
    with_shell.write("matrix.yaml", ADMIN)
    with_shell.env |= registry.env | {"ENVKILN_CRANE": str(registry.crane_path)}
    with_shell.envkiln("lock")
    repository.conda("native", "2.0", files={"lib/two": "2"})
    repository.wheel("lib", "2.0", requires=["inner"])
    repository.wheel("inner", "2.0", files={"inner/__init__.py": "new"})
    repository.wheel("added", "1.0", requires=["inner"])
    repository.wheel("added", "2.0", requires=["inner>=2"])
    repository.conda("more", depends=["native>=2"])
    return with_shell


def elsewhere(admin, text, name="team"):
    """Another folder, with an empty cache but for the helper programs."""
    team = Workspace(admin.path.with_name(name), admin.cache.with_name(f"{name}-cache"), admin.env)
    team.write("matrix.yaml", f"environments:\n  team: {{{text}}}\n")
    return team


def published(admin, registry):
    admin.envkiln("build", CELL, "--push", f"{registry.address}/site")
    return f"{registry.address}/site/{CELL}"


def extending(kind, admin, registry, keys):
    if kind == "cell":
        admin.write("matrix.yaml", f"{admin.matrix.read_text()}  team: {{extends: admin, {keys}}}\n")
        return admin
    if kind == "image":
        return elsewhere(admin, f"extends: '{published(admin, registry)}', {keys}")
    team = elsewhere(admin, f"extends: theirs.json, base: 'oci:{admin.path}/base', bytecode: false, {keys}")
    shutil.copy(admin.lock_file, team.matrix.with_name("theirs.json"))
    return team


def versions(workspace, name=TEAM):
    project = workspace.project
    lock = project.locks.current(project.cell(name))
    return {pin.name: pin.version for pin in (*lock.conda, *lock.pypi) if pin.name not in ("python", "pip")}


def tree_of(workspace, name=TEAM):
    project = workspace.project
    return image_root(project.images.current(project.cell(name)), project.cache, project.reporter).tree


def blob_downloads(registry):
    return re.findall(r"GET /v2/\S+/blobs/(sha256:\w+)", (registry.folder / "log").read_text())


@pytest.mark.parametrize("kind", ["cell", "lock", "image"])
def test_its_pins_hold_though_that_takes_an_older_addition(admin, registry, kind):
    team = extending(kind, admin, registry, "pip: [added]")
    said = team.envkiln("lock", TEAM).stdout
    assert versions(team) == {"tool": "1.0", "native": "1.0", "lib": "1.0", "inner": "1.0", "added": "1.0"}
    assert re.findall("held back: (.*)", said) == [
        "added is 1.0, not 2.0: that version needs inner>=2, and the cell has 1.0"
    ]
    team.envkiln("build", TEAM, "--frozen")
    assert {f"{SITE}/added.py", f"{SITE}/lib.py", "opt/conda/share/tool/version"} <= tree_of(team).keys()
    team.envkiln("lock", TEAM, "--update")
    assert versions(team)["inner"] == "1.0"


@pytest.mark.parametrize("kind", ["cell", "lock", "image"])
def test_what_has_to_move_is_reported_and_leaves_no_file_behind(admin, registry, kind):
    team = extending(kind, admin, registry, "pip: [added>=2], conda: [more]")
    said = team.envkiln("build", TEAM).stderr
    assert versions(team) == {
        "tool": "1.0",
        "native": "2.0",
        "lib": "1.0",
        "inner": "2.0",
        "added": "2.0",
        "more": "1.0",
    }
    assert re.findall(r"'s (\w+) moves from 1.0", said) == ["native", "inner"]
    tree = tree_of(team)
    assert [path for path in tree if re.search(r"old\.py|inner-1|native/|native-1", path)] == []
    assert tree[f"{SITE}/inner/__init__.py"].read() == b"new"
    assert {"opt/conda/lib/two", f"{SITE}/lib.py"} <= tree.keys()


@pytest.mark.parametrize("kind", ["cell", "image"])
def test_its_layers_settings_and_checks_are_inherited(admin, registry, kind):
    team = extending(kind, admin, registry, "pip: [added], run: [echo $SITE >>/ran], env: {TEAM: one}")
    theirs = [layer["digest"] for layer in admin.json("build", CELL)[0]["layers"]]
    assert [layer["digest"] for layer in team.json("build", TEAM)[0]["layers"]][: len(theirs)] == theirs
    said = team.shell(TEAM, "echo $(</ran) $TEAM $UID ${PATH%%:*}")
    assert said == "once ours one 1000 /site/bin"
    assert list(team.project.cell(TEAM).spec.checks) == ["the site's own"]
    assert "extends" in team.envkiln("why", TEAM, "native").stdout


def test_a_version_of_ones_own_takes_the_place_of_the_inherited_line(admin, registry):
    admin.edit("pip: [lib]", "pip: [lib<2]")
    team = extending("image", admin, registry, "pip: [lib>=2]")
    assert "lib moves from 1.0 to 2.0" in team.envkiln("lock").stdout


def test_published_layers_are_neither_downloaded_nor_uploaded(admin, registry):
    team = extending("image", admin, registry, "pip: [added]")
    theirs = {layer["digest"] for layer in admin.json("build")[0]["layers"]}
    team.envkiln("lock")
    shutil.rmtree(team.cache)
    before = len(blob_downloads(registry)), len(registry.writes())
    (built,) = team.json("build", "--frozen", "--push", f"{registry.address}/teams")
    assert theirs.isdisjoint(blob_downloads(registry)[before[0] :])
    assert not [
        write for write in registry.writes()[before[1] :] if write.startswith("PUT") and write[-64:] in str(theirs)
    ]
    assert registry.digest("teams/team", "py3.12-cpu") == built["digest"]
    registry.crane("validate", "--remote", f"{registry.address}/teams/{TEAM}")
    assert team.shell(TEAM, "echo $SITE") == "ours"


def test_an_image_stays_pinned_and_needs_no_registry_until_it_is_updated(admin, registry):
    team = extending("image", admin, registry, "pip: [added]")
    first = team.json("build")[0]["digest"]
    assert not [path for path in team.matrix.parent.rglob("*.json") if registry.address.encode() in path.read_bytes()]
    admin.envkiln("lock", "--update")
    published(admin, registry)
    asked = (registry.folder / "log").read_text()
    team.envkiln("lock", "--check")
    assert team.json("build")[0]["digest"] == first
    assert (registry.folder / "log").read_text() == asked
    team.envkiln("lock", "--update", "base")
    assert versions(team)["lib"] == "2.0"
    assert team.json("prune") == {"locks": [], "images": []}


def test_a_change_to_the_parent_cell_reaches_its_child(admin, registry):
    extending("cell", admin, registry, "pip: [added]").envkiln("build")
    admin.edit("SITE: ours", "SITE: changed")
    admin.envkiln("lock", "--check")
    assert "has changed since it was built" in admin.envkiln("test", TEAM, status=2).stderr
    admin.edit("pip: [lib]", "pip: [lib>=2]")
    assert "which it extends, has no current lock" in admin.envkiln("build", TEAM, "--frozen", status=2).stderr
    admin.envkiln("build", TEAM, "--push", f"{registry.address}/site")
    assert (versions(admin)["lib"], admin.shell(TEAM, "echo $SITE")) == ("2.0", "changed")
    admin.envkiln("lock", CELL, "--update", "inner")
    assert "extends changed" in admin.envkiln("build", TEAM, "--frozen", status=2).stderr


def test_what_came_from_private_places_stays_without_them(admin, repository, registry):
    private = repository.part("private")
    private.conda("secret-tool")
    private.wheel("own", requires=["inner"])
    commit(admin.path / "code", {"file": ""})
    admin.edit("conda: [tool]", f"conda: [tool, secret-tool]\n    channels: [{private.url}/channel]")
    admin.edit("pip: [lib]", f"pip: [lib, own]\n    indexes: [{private.url}/simple]")
    admin.extend("sources: {code: {git: ../code, ref: main, builder: checkout, prefix: /code, against: [native]}}")
    image = published(admin, registry)
    shutil.rmtree(private.folder)
    shutil.rmtree(admin.path / "code")
    team = elsewhere(admin, f"extends: '{image}', pip: [added, own]")
    team.envkiln("build")
    assert {"secret-tool", "own", "added"} <= versions(team).keys()
    assert "code/file" in tree_of(team)
    assert repository.url not in tree_of(team)["usr/share/envkiln/spec.json"].read().decode()
    team.edit("pip: [added, own]", "conda: [more]")
    assert "beside native ==1.0 0 of" in team.envkiln("lock", status=2).stderr
    team.edit("conda: [more]", "pip: [added>=2]")
    assert "requires inner==1.0" in team.envkiln("lock", status=2).stderr


def test_a_child_takes_its_parents_edition_and_can_be_extended_in_turn(admin, registry):
    as_the_first_release_locked(admin)
    team = extending("image", admin, registry, "pip: [added], bytecode: false")
    team.envkiln("lock", "--upgrade")
    assert json.loads(next(team.matrix.parent.glob("locks/team/*")).read_text())["format"] == 1
    team.envkiln("build", "--push", f"{registry.address}/teams")
    third = elsewhere(admin, f"extends: '{registry.address}/teams/{TEAM}', conda: [more]", "third")
    third.envkiln("build")
    assert versions(third) == versions(team) | {"native": "2.0", "more": "1.0"}
    assert "opt/conda/lib/native" not in tree_of(third)


def test_what_is_asked_of_conda_takes_the_place_of_an_inherited_wheel(admin, repository, registry):
    repository.conda_python("inner")
    team = extending("cell", admin, registry, "conda: [inner]")
    assert "both have" not in team.envkiln("build", TEAM).stderr
    tree = tree_of(team)
    assert "opt/conda/conda-meta/inner-1.0-0.json" in tree and f"{SITE}/inner/old.py" not in tree


def test_conda_brings_no_namesake_over_a_private_wheel(admin, repository, registry):
    (private := repository.part("private")).wheel("own")
    admin.edit("pip: [lib]", f"pip: [own]\n    indexes: [{private.url}/simple]")
    repository.conda_python("own", "9.0")
    repository.conda("lenient", depends=["own"])
    repository.conda("strict", depends=["own>=9"])
    team = extending("image", admin, registry, "conda: [lenient], pip: ['own[more]']")
    assert "the extra in own[more] is ignored" in team.envkiln("build").stderr
    assert [path for path in tree_of(team) if path.endswith("METADATA") and "own-" in path] == [
        f"{SITE}/own-1.0.dist-info/METADATA"
    ]
    team.edit("lenient", "strict")
    assert "but strict needs another version" in team.envkiln("lock", status=2).stderr


@pytest.mark.parametrize("line", ["pip_exclude: [inner]", "pip_overrides: [inner==1.0]"])
def test_ones_own_line_wins_over_an_inherited_exclusion_or_override(admin, registry, line):
    admin.extend(line)
    team = extending("image", admin, registry, "pip: [inner==2.0]")
    team.envkiln("lock")
    assert versions(team)["inner"] == "2.0"


def test_the_pin_of_an_image_has_no_variables_and_must_be_there(admin, registry):
    team = extending("image", admin, registry, "pip: [added]")
    team.envkiln("lock")
    (pin,) = team.matrix.parent.glob("locks/_extended/*")
    assert '"SITE"' not in pin.read_text()
    pin.unlink()
    assert "is missing" in team.envkiln("lock", "--check", status=1).stdout
    team.envkiln("build", "--frozen", status=2)
    team.envkiln("build")
    assert pin.exists()


def test_axes_choose_among_the_cells_that_are_extended(admin):
    admin.edit("python: 3.12", "python: [3.11, 3.12]")
    admin.write(
        "matrix.yaml", f"{admin.matrix.read_text()}  all: {{extends: admin}}\n  one: {{extends: all, python: 3.11}}\n"
    )
    assert [cell.name for cell in admin.project.cells()][2:] == ["all:py3.11-cpu", "all:py3.12-cpu", "one:py3.11-cpu"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("extends: admn", "did you mean 'admin'"),
        ("extends: 'admin:py3.9-cpu'", "no cell matches"),
        ("extends: team", "no other environment"),
        ("extends: gone.json", "does not exist"),
        ("extends: 'oci:../base'", "`base` and `base_python: true`"),
        ("extends: admin, python: 3.11", "has `python: 3.12`"),
        ("extends: admin, cuda: 12.4", "has `cuda: none`"),
        ("extends: admin, base: none", "sets `base` differently"),
        ("extends: admin, include: [{pip: [a]}]", "`include`"),
        ("extends: other}\n  other: {extends: team", "team → other → team"),
        ("extends: locks/admin/py3.12-cpu.amd64.json", "name that image in `base`"),
    ],
)
def test_bad_input_is_refused_at_its_line(admin, keys, said):
    admin.write("matrix.yaml", f"{ADMIN}  team: {{{keys}}}\n")
    refusal = admin.envkiln("lock", status=2).stderr
    assert said in refusal
    assert "matrix.yaml:15:" in refusal


@pytest.mark.mirrors
def test_a_real_image_gains_a_compiled_wheel_with_no_download_of_its_layers(tiny, workspace, registry):
    tiny.envkiln("build", "--push", f"{registry.address}/site", env=registry.env)
    workspace.env |= registry.env
    workspace.write(
        "matrix.yaml", f"environments:\n  team: {{extends: '{registry.address}/site/tiny:py3.12-cpu', pip: [idna]}}"
    )
    workspace.envkiln("build")
    assert set(blob_downloads(registry)).isdisjoint(layer["digest"] for layer in tiny.json("build")[0]["layers"][:-1])
    script = "python -c 'import idna, os, six; print(os.path.exists(idna.__cached__))'"
    assert workspace.shell(TEAM, script) == "True"


@pytest.mark.slow
@pytest.mark.mirrors
def test_debian_and_conda_packages_and_a_move_on_a_real_image_also_offline(like_tiny, registry, tmp_path):
    like_tiny.env |= registry.env
    like_tiny.envkiln("build", "--push", f"{registry.address}/site")
    keys = f"extends: '{registry.address}/site/tiny:py3.12-cpu', apt: [tree], conda: [jq], pip: [six==1.16.0]"
    team = elsewhere(like_tiny, keys)
    digest = team.json("build")[0]["digest"]
    script = "dpkg --audit; tree --version | cut -c1-4; jq -n 1; pip check; pip freeze | grep six"
    assert team.shell(TEAM, script).splitlines() == ["tree", "1", "No broken requirements found.", "six==1.16.0"]
    team.envkiln("audit", TEAM)
    team.envkiln("vendor", "--to", tmp_path / "vendor")
    shutil.rmtree(team.cache)
    shutil.rmtree(team.layout)
    assert team.json("build", "--offline", "--vendor", tmp_path / "vendor")[0]["digest"] == digest
