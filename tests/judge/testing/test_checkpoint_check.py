"""How the `determined` feature keeps checkpoints safe. tests/shipped resumes real trials with real PyTorch."""

import os
import pickle
import subprocess
import sys

import pytest

from envkiln.model.editions import editions
from envkiln.model.lock import Lock

VARIABLE = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"
CHECKS = ("PyTorch reads a checkpoint as Determined does", "PyTorch refuses a checkpoint that would run code")


@pytest.mark.parametrize(("edition", "checks", "is_unsafe"), [(1, 1, False), (2, 1, True), (3, 2, False)])
def test_only_edition_2_turns_the_safe_default_off(workspace, edition, checks, is_unsafe):
    workspace.write("matrix.yaml", "environments: {a: {python: 3.12, pytorch: 2.6, features: [determined]}}")
    new = workspace.project.cell("a")
    lock = Lock(format=1, os="debian-12", cell=new.name, platform=new.platform.name, spec="0" * 64)
    workspace.project.locks.write(new, lock.in_edition(edition))
    spec = workspace.project.cell("a").spec
    assert (sum(check in spec.checks for check in CHECKS), VARIABLE in spec.env) == (checks, is_unsafe)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_the_start_hook_adjusts_a_module_once_it_is_imported_and_imports_nothing_itself(tmp_path):
    rules, folder = editions()[3], tmp_path / "after-import"
    folder.mkdir()
    (folder / "harness.trial.py").write_text(rules.text("files/after-import/trial_state.py"))
    hook = rules.text("templates/start_hook.py").replace("/usr/local/lib/envkiln/after-import", str(folder))
    (tmp_path / "hook.py").write_text(hook)
    (tmp_path / "harness").mkdir()
    (tmp_path / "harness/trial.py").write_text("import pickle\ndef load(name): return pickle.load(open(name, 'rb'))\n")
    (tmp_path / "plain").write_bytes(pickle.dumps({"batches_trained": 4}))
    (tmp_path / "crafted").write_bytes(pickle.dumps({"batches_trained": MakesAFolder()}))
    script = """import hook, sys
assert not {"harness", "pickle", "numpy"} & set(sys.modules)
from harness import trial
print(trial.load("plain"))
trial.load("crafted")"""
    done = subprocess.run([sys.executable, "-Sc", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "{'batches_trained': 4}\n" and "UnpicklingError" in done.stderr
    assert not (tmp_path / "ran").exists()
