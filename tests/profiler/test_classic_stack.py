"""Profilers in real images with the classic stack's Python."""

import re
from xml.etree import ElementTree

import pytest

from envkiln import Project
from support.packages import commit
from support.workspace import CHECKOUT

CLASSIC = Project(CHECKOUT / "environments/examples/determined-classic.yaml")
# It ends only once it has read a profile of each of its phases, so they were written while it ran.
JOB = """
import glob, sys

def is_in_a_profile(name):
    return any(name + " (job.py" in open(path).read() for path in glob.glob("profiles/*.folded"))

def first_phase():
    while not is_in_a_profile("first_phase"):
        sum(range(10**6))

def second_phase():
    while not is_in_a_profile("second_phase"):
        sum(range(10**6))

first_phase()
second_phase()
print(sys.version[:4])
sys.exit(7)
"""


def full_cells():
    return [cell for cell in CLASSIC.cells() if cell.name.startswith("classic-full:")]


def matrix_with(contents):
    (python,) = {cell.python for cell in full_cells()}
    return f"environments:\n  old:\n    python: {python}\n    conda_cli: false\n    {contents}\n"


def test_the_classic_stack_has_the_profiler_and_no_pyflame():
    found = {("py-spy" in cell.spec.conda, "pyflame" in cell.spec.sources) for cell in full_cells()}
    assert found == {(True, False)}


@pytest.mark.slow
def test_periods_are_written_while_a_job_runs_on_its_python(workspace, tmp_path):
    workspace.write("matrix.yaml", matrix_with("features: [profiler]"))
    workspace.envkiln("build")
    (task := tmp_path / "task").mkdir()
    (task / "job.py").write_text(JOB)
    script = "cd /mnt; timeout 300 envkiln-profile --period 1 -- python job.py"
    assert workspace.shell("old", script, "--user=4242:4242", f"--mount={task}:/mnt", status=7) == "3.6."

    first, *later = sorted(task.glob("profiles/*.folded"))
    assert "second_phase" not in first.read_text()
    assert any("second_phase" in period.read_text() for period in later)
    for period in (first, *later):
        assert "(job.py:" in "".join(ElementTree.parse(period.with_suffix(".svg")).getroot().itertext())
    assert {result["status"] for result in workspace.json("test")} == {"passed"}


@pytest.mark.slow
def test_the_manuals_pyflame_source_builds_a_stand_in_with_its_patches(workspace, tmp_path):
    """Like pyflame, the stand-in has no `configure` yet, and looks for Python's headers with pkg-config."""
    configure = """AC_INIT([pyflame], [1])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CXX
PKG_CHECK_MODULES([PYTHON3], [python-3.6])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
"""
    automake = "bin_PROGRAMS = pyflame\npyflame_SOURCES = main.cc\npyflame_CPPFLAGS = $(PYTHON3_CFLAGS)\n"
    main = '#include <Python.h>\n#include "patched.h"\nint main() { printf("%s %d", PATCHED, PY_MINOR_VERSION); }\n'
    code = {"configure.ac": configure, "Makefile.am": automake, "main.cc": main, "patched.h": '#define PATCHED ""\n'}
    head = commit(tmp_path / "pyflame", code)

    (example,) = re.findall(r"```yaml\n(.*?)```", (CHECKOUT / "docs/guides/profiler.md").read_text(), re.DOTALL)
    example = re.sub(r"git: .*\n( +)ref: .*", rf"git: {tmp_path}/pyflame\n\1ref: '{head}'", example)
    first, second = re.findall(r"patches/[\w-]+\.patch", example)
    patch = '--- a/patched.h\n+++ b/patched.h\n@@ -1 +1 @@\n-#define PATCHED "{}"\n+#define PATCHED "{}"\n'
    workspace.write(first, patch.format("", "once"))
    workspace.write(second, patch.format("once", "twice"))
    workspace.write("matrix.yaml", matrix_with(example.replace("\n", "\n    ")))
    workspace.envkiln("build")
    assert workspace.shell("old", "pyflame") == "twice 6"
