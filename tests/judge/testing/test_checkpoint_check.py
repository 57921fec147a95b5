"""Which cells can read Determined's checkpoints. tests/shipped resumes real trials."""

from envkiln import Project
from envkiln.base.versions import is_at_least
from envkiln.model.lock import Lock
from support.workspace import CHECKOUT

VARIABLE, CHECK = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "PyTorch reads a checkpoint as Determined does"


def test_every_shipped_pytorch_cell_is_checked_and_only_those_that_need_it_lose_the_safe_default():
    for cell in Project(CHECKOUT / "environments/matrix.yaml").cells():
        pytorch = cell.frameworks.get("pytorch")
        assert (CHECK in cell.spec.checks) == bool(pytorch), cell.name
        assert cell.spec.env.get(VARIABLE) == ("1" if pytorch and is_at_least(pytorch, "2.6") else None), cell.name


def test_an_edition_1_cell_gets_the_check_and_not_the_variable(workspace):
    workspace.write("matrix.yaml", "environments: {a: {python: 3.12, pytorch: 2.6, features: [determined]}}")
    new = workspace.project.cell("a")
    assert VARIABLE in new.spec.env
    lock = Lock(format=1, os="debian-12", cell=new.name, platform=new.platform.name, spec="0" * 64)
    workspace.project.locks.write(new, lock)
    cell = workspace.project.cell("a")
    assert (CHECK in cell.spec.checks, VARIABLE in cell.spec.env) == (True, False)
