"""The line that `envkiln test` proposes for a failure mends it."""

import re

import pytest

from envkiln.judge.testing.distribution import Distributions, InstalledDistribution
from envkiln.judge.testing.misfit import misfit_in
from support.stacks import with_dates

HUB = {
    "0.28.0": ("2024-03-01", "class Hub:\n    def __init__(self, batches): pass\n"),
    "0.28.1": ("2024-05-01", "class Hub:\n    def __init__(self, batches): pass\n"),
    "1.0": ("2025-01-01", "class Hub:\n    def __init__(self): pass\n"),
}
TRAINER = {
    "4.0": ("2024-04-01", "def train():\n    import hub\n    hub.Hub(batches=1)\n"),
    "5.0": ("2025-02-01", "def train():\n    import hub\n    hub.Hub()\n"),
}
MISSING = {
    "import pkg_resources": 'pip: ["setuptools<81"]',
    "import imp": 'python: "3.11"',
    "from collections import Mapping": 'python: "3.9"',
    "from PIL import Image": 'pip: ["pillow"]',
    "import ctypes; ctypes.CDLL('libGL.so.1')": "apt: [libgl1]",
    "import subprocess; subprocess.run('ffmpeg')": "apt: [ffmpeg]",
    "raise ImportError('run `pip install aide`, since this needs aide>=0.2')": 'pip: ["aide>=0.2"]',
    "assert 1 == 2": None,
}


@pytest.fixture
def stack(like_tiny, repository):
    days = {}
    for name, releases in (("hub", HUB), ("trainer", TRAINER)):
        for version, (day, source) in releases.items():
            repository.wheel(name, version, {f"{name}.py": source}, requires=["hub"] if name == "trainer" else [])
            days[f"{name}-{version}-"] = day
    with_dates(repository, days)
    like_tiny.extend(f"as_of: none\nindexes: [{repository.url}/simple]")
    like_tiny.write("calls.yaml", "trainer: {does: trains, script: 'import trainer; trainer.train()'}")
    return like_tiny


def proposal(workspace, **options):
    [failed] = (one for one in workspace.json("test", status=1, **options) if one["status"] == "failed")
    return failed["message"].splitlines()[-1]


def rebuild(workspace, old, new):
    workspace.edit(old, new)
    workspace.envkiln("lock")
    workspace.envkiln("build")


def test_the_newer_package_is_bounded_to_the_older_ones_time(stack):
    rebuild(stack, "[six]", "[trainer==4.0]")
    assert proposal(stack) == 'fix: trainer 4.0 is from 2024-04-01, before hub 1.0: add `pip: ["hub<0.29"]`'
    assert "trainer 4.0 and hub 1.0 don't fit" in proposal(stack, env={"ENVKILN_OFFLINE": "1"})
    rebuild(stack, "==4.0]", '==4.0, "hub<0.29"]')
    stack.envkiln("test")


def test_a_pinned_package_stays_and_the_other_moves(stack):
    rebuild(stack, "[six]", "[trainer, hub==0.28.0]")
    assert proposal(stack).endswith('add `pip: ["trainer<4.1"]`')


def test_what_is_missing_is_named_by_its_package(like_tiny):
    calls = (f'c{number}: {{when: six, does: fails, script: "{script}"}}' for number, script in enumerate(MISSING))
    like_tiny.write("calls.yaml", "\n".join(calls))
    like_tiny.envkiln("build")
    messages = [one["message"] for one in like_tiny.json("test", status=1) if one["group"] == "call"]
    lines = [re.search(r"^fix: .*`(.*)`", message, re.MULTILINE) for message in messages]
    assert [line and line[1] for line in lines] == list(MISSING.values())


@pytest.mark.parametrize(
    ("frames", "error", "pair"),
    [
        ("app numba", "ImportError: Numba needs NumPy 2.3 or less. Got NumPy 2.6.", "numba numpy <2.4"),
        ("app", "ImportError: numpy>=1.17,<2 is required for a normal functioning", "app numpy <2,>=1.17"),
        ("app", "ImportError: App requires version '3.1' or newer of 'numpy'", "app numpy >=3.1"),
        ("app", "ImportError: it requires numpy>=2, and a GUI", None),
        ("app numba numpy", "AttributeError: module 'numpy' has no attribute 'trapz'", "numba numpy None"),
        ("app", "ValueError: numpy.dtype size changed, may indicate binary incompatibility", "app numpy None"),
        ("app", "ModuleNotFoundError: No module named 'numba.decorators'", "app numba None"),
        ("app numba", "ImportError: cannot import name '_macos' from 'numba'", None),
        ("app", "ModuleNotFoundError: No module named 'absent.part'", None),
        ("app", "AttributeError: 'NoneType' object has no attribute 'x'", None),
    ],
)
def test_an_error_shows_which_packages_do_not_fit(tmp_path, frames, error, pair):
    versions = {"app": "1", "numba": "0.63", "numpy": "2.6.0"}
    found = {name: InstalledDistribution(name, one, "/s", [f"/s/{name}/__init__.py"]) for name, one in versions.items()}
    lines = "".join(f'  File "/s/{name}/__init__.py", line 1, in <module>\n' for name in frames.split())
    misfit = misfit_in(f"Traceback (most recent call last):\n{lines}{error}\n", Distributions(found, tmp_path))
    assert (misfit and f"{misfit.user.name} {misfit.provider.name} {misfit.stated}") == pair
