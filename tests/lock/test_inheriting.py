"""With nothing added, a cell has the packages of the lock, the image or the cell that it extends."""

import json
import shutil
from dataclasses import fields

import pytest

from envkiln.judge.audit.inheritance import findings
from envkiln.spec.language.model import AXES, Environment
from envkiln.spec.language.requirements import Requirements
from envkiln.spec.merge import Spec
from support.debian import DebianMirror, Key
from support.packages import serving

CELL, TEAM = "fake:py3.12-cpu", "team:py3.12-cpu"
SLOW = {kind: pytest.param(kind, marks=pytest.mark.slow) for kind in ("image", "lock", "earlier lock")}

INHERITED = {
    "os": ("os: debian-13", lambda spec: spec.os),
    "base": ("base: 'oci:../base'", lambda spec: spec.base),
    "base_python": ("base: 'oci:../base', base_python: true", lambda spec: spec.base_python),
    "features": ("features: [own]", lambda spec: spec.features),
    "apt": ("apt: [htop]", lambda spec: spec.apt),
    "conda": ("conda: [tool]", lambda spec: spec.conda),
    "channels": ("channels: [own]", lambda spec: spec.channels),
    "conda_cli": ("conda_cli: false", lambda spec: spec.conda_cli),
    "pip_dependencies_of": ("pip_dependencies_of: [lib]", lambda spec: spec.pip_dependencies_of),
    "pip_overrides": ("pip_overrides: [lib<2]", lambda spec: spec.pip_overrides),
    "pip_exclude": ("pip_exclude: [lib]", lambda spec: spec.pip_exclude),
    "exclude_newer": ("exclude_newer: 2024-01-01", lambda spec: spec.exclude_newer),
    "as_of": ("as_of: 2024-01-01", lambda spec: spec.as_of),
    "indexes": ("indexes: [{url: 'http://127.0.0.1/own', only: [lib]}]", lambda spec: spec.index_projects),
    "from_pypi": ("from_pypi: [jax]", lambda spec: spec.from_pypi),
    "sm": ("sm: [80]", lambda spec: spec.sm),
    "checks": ("checks: {works: 'true'}", lambda spec: spec.checks),
    "uses": ("uses: [rdma]", lambda spec: spec.uses),
    "bytecode": ("bytecode: false", lambda spec: spec.bytecode),
    "compression": ("compression: zstd", lambda spec: spec.compression),
    "pip.wanted": ("pip: [lib]", lambda spec: spec.pip.wanted),
    "pip.indexes": ("pip: ['--extra-index-url http://127.0.0.1/own']", lambda spec: spec.indexes),
    "replacing_index": ("pip: ['--index-url http://127.0.0.1/own']", lambda spec: spec.replacing_index),
    "pip.find_links": ("pip: [-f features]", lambda spec: spec.pip.find_links),
    "pip.uses_indexes": ("pip: [--no-index]", lambda spec: spec.pip.uses_indexes),
    "pip.no_binary": ("pip: [--no-binary lib]", lambda spec: spec.pip.no_binary),
    "pip.only_binary": ("pip: ['--only-binary :all:']", lambda spec: spec.pip.only_binary),
    "slim": ("slim: true", lambda spec: spec.slim),
    "pip.allows_prereleases": ("pip: [--pre]", lambda spec: spec.pip.allows_prereleases),
}
"""For each key that a child's spec takes from its parent's: a line that sets it, and where the spec has it."""
NOT_INHERITED = {
    "the parent's layers have the result": (
        *("files", "downloads", "models", "certificates", "accounts", "sources", "run", "pip.direct", "pip_builds"),
    ),
    "the parent's configuration has it": (
        *("env", "prepend", "labels", "workdir", "user", "command", "entrypoint", "ports", "volumes", "stop_signal"),
        "healthcheck",
    ),
    "it chooses cells, or brings other keys": (*AXES, "extends", "include", "exclude", "from_", "when", "refuse"),
    "it only holds the cell back until its files are there": ("awaits",),
    "the solve takes it from the parent's record and pins": ("pip.constraints", "pip.hashes", "conda_constraints"),
    "it is part of an inherited key": ("feature_apt", "dependencies_of", "index_projects", "pip.index_url"),
    "it only says where lines were read": ("pip.files", "user_files", "pip.unused"),
}


def test_every_key_is_inherited_or_listed_as_not():
    """If this fails for a new key, hand it down in spec/inherited_settings.py and spec/record.py, or list it above."""
    keys = {*Environment.model_fields, *(field.name for field in fields(Spec))} - {"pip"}
    keys |= {f"pip.{field.name}" for field in fields(Requirements)}
    assert sorted(keys) == sorted([*INHERITED, *(key for listed in NOT_INHERITED.values() for key in listed)])


@pytest.mark.parametrize("key", INHERITED)
def test_a_childs_spec_has_the_key(workspace, key):
    line, value = INHERITED[key]
    workspace.write("features/own.yaml", "env: {A: b}")
    environments = f"plain: {{python: 3.12}}, parent: {{python: 3.12, {line}}}, child: {{extends: parent}}"
    workspace.write("matrix.yaml", f"environments: {{{environments}}}")
    plain, parent, child = (value(cell.spec) for cell in workspace.project.cells())
    assert child == parent != plain


def child_of(parent, kind, keys=""):
    """Locks the parent, and adds the environment `team`."""
    parent.envkiln("build" if kind == "image" else "lock")
    named = {"cell": "fake", "image": f"'oci:{parent.layout}:{CELL}'"}.get(kind, "theirs.json")
    if named == "theirs.json":
        lock = json.loads(parent.lock_file.read_text())
        lock["basis"] = {key: part for key, part in lock["basis"].items() if kind == "lock" or key != "request"}
        parent.write(named, json.dumps(lock))
        named += ", base: 'oci:../base'" if lock.get("base") else ""
    parent.write("matrix.yaml", f"{parent.matrix.read_text()}  team: {{extends: {named}, {keys}}}\n")
    return parent


def lock_of(workspace, name):
    (path,) = workspace.path.glob(f"environments/locks/{name.partition(':')[0]}/*")
    return json.loads(path.read_text())


def packages(workspace, name):
    lock = lock_of(workspace, name)
    return {kind: lock.get(kind) for kind in ("debian", "conda", "conda_cli", "pypi")}


def wheels(workspace):
    return {wheel["name"]: wheel["version"] for wheel in lock_of(workspace, TEAM)["pypi"]}


@pytest.fixture
def bent(with_shell, repository):
    """A parent that bends its packages' requirements in every way."""
    repository.wheel("lib", requires=["inner<2", "unwanted", "middle[fast]"])
    repository.wheel("middle", requires=["heavy; extra == 'fast'", "small; extra == 'fast'"])
    repository.wheel("app", requires=["small"])
    for name in ("unwanted", "heavy", "small", "inner", "added"):
        repository.wheel(name)
    repository.wheel("inner", "2.0")
    repository.wheel("early", "2.0rc1")
    repository.wheel("early", "1.0")
    with_shell.write("constraints.txt", "inner<2")
    with_shell.extend("""
        pip: [lib, early, --pre, -c constraints.txt]
        pip_overrides: [inner==2.0]
        pip_exclude: [unwanted, heavy]
        pip_dependencies_of: [app]
    """)
    return with_shell


@pytest.mark.parametrize("kind", ["cell", SLOW["image"], SLOW["lock"], "earlier lock"])
def test_overrides_and_exclusions_hold_with_and_without_an_addition(bent, repository, kind):
    child_of(bent, kind)
    repository.wheel("app", "2.0", requires=["small", "added"])
    bent.envkiln("lock", TEAM)
    assert packages(bent, TEAM) == packages(bent, CELL)
    before = wheels(bent)
    assert before == {"early": "2.0rc1", "inner": "2.0", "lib": "1.0", "middle": "1.0", "small": "1.0"}
    bent.edit(", }", ", pip: [added]}")
    bent.envkiln("lock", TEAM)
    assert wheels(bent) == before | {"added": "1.0"}


def test_a_line_that_the_parents_solve_loosened_stays_loose(made_up, repository):
    repository.conda("tool", "2.0")
    repository.wheel("added")
    made_up.write("environment.yml", "dependencies: [tool=2.0=gone_1]")
    made_up.extend("from: environment.yml")
    child_of(made_up, "cell", "pip: [added]").envkiln("lock")
    assert packages(made_up, TEAM)["conda"] == packages(made_up, CELL)["conda"]


def test_a_grandparents_constraint_holds(made_up, repository):
    for version in ("1.0", "2.0"):
        repository.wheel("lib", version)
    made_up.write("constraints.txt", "lib<2")
    made_up.extend("pip: [-c constraints.txt]")
    made_up.write("matrix.yaml", made_up.matrix.read_text() + "  middle: {extends: fake}\n")
    made_up.write("matrix.yaml", made_up.matrix.read_text() + "  team: {extends: middle, pip: [lib]}\n")
    made_up.envkiln("lock")
    assert wheels(made_up) == {"lib": "1.0"}


@pytest.fixture
def without_an_index(with_shell, repository):
    (folder := with_shell.matrix.with_name("wheels")).mkdir()
    for name in ("own", "added"):
        shutil.copy(repository.part("elsewhere").wheel(name), folder)
        repository.wheel(name, "9.0")
    with_shell.extend("pip: [--no-index, -f wheels, own]")
    return with_shell


@pytest.mark.parametrize("kind", ["cell", SLOW["image"], SLOW["lock"]])
def test_no_index_is_asked_unless_the_child_names_one(without_an_index, repository, kind):
    folder = "" if kind == "cell" else "-f wheels, "
    team = child_of(without_an_index, kind, f"pip: [{folder}added]")
    team.envkiln("lock", TEAM)
    assert wheels(team) == {"own": "1.0", "added": "1.0"}
    repository.wheel("public")
    team.edit("added]", "public]")
    assert "`indexes: [default]`" in team.envkiln("lock", TEAM, status=2).stderr
    assert not [path for path in repository.requests if path.startswith("/simple")]
    team.edit("public]", "public], indexes: [default]")
    team.envkiln("lock", TEAM)
    assert wheels(team) == {"own": "1.0", "public": "1.0"}


def test_a_private_index_of_an_image_keeps_the_default_one_out(with_shell, repository):
    (private := repository.part("private")).wheel("own")
    repository.wheel("added")
    with_shell.extend(f"pip: [--index-url {private.url}/simple, own]")
    assert "`indexes: [default]`" in child_of(with_shell, "image", "pip: [added]").envkiln("lock", status=2).stderr
    assert not [path for path in repository.requests if path.startswith("/simple")]


def test_with_nothing_added_no_index_hears_of_the_parents_wheels(with_shell, repository):
    (private := repository.part("private")).wheel("own")
    with_shell.extend(f"pip: [own]\nindexes: [{private.url}/simple]")
    child_of(with_shell, "image", "env: {TEAM: one}").envkiln("build", TEAM)
    assert packages(with_shell, TEAM) == packages(with_shell, CELL)
    assert not [path for path in repository.requests if path.startswith("/simple")]


def test_a_locks_source_is_repeated_or_given_up_but_never_dropped(made_up):
    made_up.write("code/file", "")
    made_up.extend(source := "sources: {notes: {path: code, builder: checkout, prefix: /notes}}")
    child_of(made_up, "lock")
    assert "`pip_exclude: [notes]`" in made_up.envkiln("lock", TEAM, status=2).stderr
    made_up.edit(", }", ", pip_exclude: [notes]}")
    made_up.envkiln("lock", TEAM)
    made_up.edit("pip_exclude: [notes]", source)
    made_up.envkiln("lock", TEAM)
    assert lock_of(made_up, TEAM)["sources"] == lock_of(made_up, CELL)["sources"]


@pytest.fixture
def on_debian(made_up, tmp_path, cache_path, bwrap):
    mirror = DebianMirror(tmp_path / "mirror", key := Key())
    mirror.add("htop", Depends="libcurses")
    mirror.add("libcurses")
    mirror.add("compiler", Depends="libthreads")
    mirror.add("libthreads")
    (tmp_path / "site-key").write_bytes(key.public)
    made_up.edit("base: oci:../base", "apt: [htop]")
    made_up.cache = cache_path
    with serving(mirror.folder) as address:
        made_up.env |= {
            "ENVKILN_DEBIAN_KEYRING": str(tmp_path / "site-key"),
            "ENVKILN_DEBIAN_MIRROR": f"http://{address}/debian",
            "ENVKILN_DEBIAN_SECURITY_MIRROR": f"http://{address}/debian-security",
        }
        yield made_up


@pytest.mark.parametrize("kind", ["lock", SLOW["earlier lock"]])
def test_a_locks_debian_packages_are_inherited(on_debian, kind):
    child_of(on_debian, kind).envkiln("lock", TEAM)
    assert packages(on_debian, TEAM) == packages(on_debian, CELL)
    assert on_debian.json("why", TEAM, "libcurses")[0]["chain"][1:] == ["htop", "libcurses"]


@pytest.mark.slow
def test_a_locks_compilers_are_not_inherited(on_debian):
    on_debian.write("code/file", "")
    on_debian.edit("[htop]", "[libthreads]")
    on_debian.extend("sources: {made: {path: code, builder: checkout, prefix: /made, toolchain: {apt: [compiler]}}}")
    child_of(on_debian, "lock", "pip_exclude: [made]").envkiln("lock", TEAM)
    theirs, own = ({deb["name"] for deb in packages(on_debian, name)["debian"]} for name in (CELL, TEAM))
    assert theirs - own == {"compiler"}


@pytest.mark.slow
def test_the_audit_names_what_an_earlier_solve_lost(on_debian, repository):
    repository.wheel("lib")
    on_debian.extend("pip: [lib]")
    child_of(on_debian, "earlier lock").envkiln("lock", TEAM)
    project = on_debian.project
    lock = project.locks.read(cell := project.cell(TEAM))
    assert not list(findings(cell, lock))
    lost = {"debian": tuple(deb for deb in lock.debian if deb.name != "htop"), "pypi": ()}
    (finding,) = findings(cell, lock.model_copy(update=lost))
    assert finding.severity == "error" and "in htop, lib," in finding.problem
    project.locks.write(cell, lock.model_copy(update=lost))
    on_debian.envkiln(*finding.fix.split("`")[1].split()[1:])
    assert not list(findings(cell, project.locks.read(cell)))
