"""Each name in docs/reference/api.md of the first release."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from envkiln import EnvkilnError, InputError, Project, Remotes, Reporter, Selection
from released.patterns import differences
from released.records import digests_of

LOCKING = """
import json, envkiln

project = envkiln.Project("environments/matrix.yaml")
for update in (False, ["pip"]):
    (result,) = project.lock(cells=project.cells(), update=update)
    changes = [[change.kind, change.name, change.old, change.new] for change in result.changes]
    print(json.dumps([result.cell.name, result.is_changed, changes]))
"""


class Listener(Reporter):
    def __init__(self):
        self.warnings, self.tasks = [], []

    def note(self, message):
        pass

    def warn(self, message):
        self.warnings.append(message)

    @contextmanager
    def task(self, label, total_bytes=None):
        self.tasks.append(label)
        yield lambda size: None


@pytest.fixture(scope="module")
def release():
    return Path(__file__).parent / "1"


def project_of(made_up, reporter=None, vendor="vendor"):
    vendor = vendor and str(made_up.path / vendor)
    remotes = Remotes(vendor=vendor, offline=True, shared_cache=None, shared_cache_read_only=False)
    return Project(made_up.matrix, layout=made_up.layout, cache=made_up.cache, reporter=reporter, remotes=remotes)


def test_cells_are_chosen_and_described(made_up):
    project = project_of(made_up)
    (cell,) = project.cells(Selection(names=["gpu"], cuda="12.4", framework=None, platform="linux/amd64"))
    assert (cell.name, cell.python, cell.cuda) == ("gpu:py3.12-cuda12.4", "3.12", "12.4")
    assert (cell.frameworks, cell.platform.name) == ({}, "linux/amd64")
    assert [len(project.cells(selection=None)), len(project.cells(Selection(cuda="none")))] == [5, 3]
    assert project.cell(name="settings", platform="linux/arm64").platform.name == "linux/arm64"


def test_a_lock_is_current_stale_or_missing(made_up):
    made_up.edit("conda: [kernels]", "conda: [kernels, commands]")
    (made_up.path / "environments/locks/packages/py3.12-cpu.amd64.json").unlink()
    project = project_of(made_up)
    states = [project.lock_state(cell=project.cell(name)) for name in ("settings", "gpu:*12.4", "packages")]
    assert states == ["current", "stale", "missing"]


def test_lock_tells_its_changes(made_up, repository):
    made_up.write("matrix.yaml", "environments:\n  new:\n    base: oci:base\n    python: 3.12\n    conda_cli: false\n")
    repository.conda("python", "3.12.0")
    repository.conda("pip", "25.0")
    made_up.use_mirror(repository)
    made_up.envkiln("lock")
    repository.conda("pip", "26.0")
    change = {"kind": "conda", "name": "pip", "old": "25.0 0", "new": "26.0 0"}
    env = os.environ | made_up.env | {"ENVKILN_CACHE": str(made_up.cache)}
    printed = subprocess.check_output([sys.executable, "-c", LOCKING], cwd=made_up.path, env=env)
    kept, updated = map(json.loads, printed.splitlines())
    assert (kept, updated) == (["new:py3.12-cpu", False, []], ["new:py3.12-cpu", True, [list(change.values())]])
    repository.conda("pip", "27.0")
    pattern = [{"cell": "new:py3.12-cpu", "state": "<text>", "changes": [change | {"old": "26.0 0", "new": "27.0 0"}]}]
    assert differences(pattern, made_up.json("lock", "--update")) == []


def test_build_returns_images_and_talks_only_to_the_reporter(made_up, capfd):
    project = project_of(made_up, listener := Listener())
    results = project.build(cells=project.cells(), frozen=True, relock_missing=False, jobs=1, executor="local")
    recorded = next(answer for answer in made_up.read("answers.json") if answer["words"][:2] == ["build", "--frozen"])
    printed = json.loads(json.dumps([built.as_json() for built in results]))
    assert differences(recorded["prints"], printed) == []
    assert digests_of(printed) == made_up.released_images()
    described = [(built.cell.name, built.image.digest, built.image.size) for built in results]
    assert described == [(image["cell"], image["digest"], image["size"]) for image in recorded["prints"]]
    assert listener.tasks and "clash.txt" in listener.warnings[0]
    assert tuple(capfd.readouterr()) == ("", "")


def test_run_and_test_return_their_results(tiny, tmp_path):
    (tmp_path / "note").write_text("mounted")
    cell, mounts = (project := tiny.project).cell("tiny"), [f"{tmp_path}:/mnt:ro"]
    command = ["sh", "-c", "cat /mnt/note; id -u >&2; exit 3"]
    ran = project.run(cell=cell, command=command, user="12345", mounts=mounts, network=False, gpu=False, capture=True)
    assert (ran.status, ran.stdout, ran.stderr) == (3, "mounted", "12345\n")
    check = next(check for check in project.test(cells=[cell], profiles=()) if check.group == "import")
    assert (check.cell, check.platform, check.name, check.status) == (cell.name, "linux/amd64", "six", "passed")
    assert isinstance(check.message, str) and isinstance(check.seconds, float)


def test_failures_have_a_cause_a_hint_and_an_origin(made_up):
    project = project_of(made_up, vendor=None)
    with pytest.raises(EnvkilnError) as failure:
        project.build([project.cell("packages")], frozen=True)
    assert not isinstance(failure.value, InputError) and failure.value.cause and failure.value.hint
    made_up.extend("pyton: 3.12")
    project = project_of(made_up)
    with pytest.raises(InputError) as failure:
        project.cells()
    assert isinstance(failure.value, EnvkilnError)
    assert (
        "pyton" in failure.value.cause and "python" in failure.value.hint and "matrix.yaml" in str(failure.value.origin)
    )
