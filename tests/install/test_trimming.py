"""What a package loses in a slim image must be of no use to the code that stays."""

import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as some

from envkiln.install.debug_data import without_debug_data
from envkiln.install.suites import SuiteFinder

SITE = "lib/python3.12/site-packages"
SUITE = ["__init__.py", "helpers.py", "test_a.py", "test_b.py", "test_c.py", "conftest.py", "data/x.csv", "ext.so"]
MODULES = {"test_a.py", "test_b.py", "test_c.py", "conftest.py"}


def unused(sources, names=SUITE):
    finder = SuiteFinder()
    for path, source in (dict.fromkeys((f"pkg/tests/{name}" for name in names), "") | sources).items():
        finder.suspects(f"{SITE}/{path}")
        finder.see(f"{SITE}/{path}", source.encode())
    return {path.removeprefix(f"{SITE}/pkg/tests/") for path in finder.unused()}


@pytest.mark.parametrize(
    ("sources", "gone"),
    [
        ({"pkg/core.py": "# See test_a for the latest results.\nimport pytest"}, MODULES | {"data/x.csv"}),
        ({"pkg/tests/test_a.py": "from pkg.tests.test_b import x"}, MODULES | {"data/x.csv"}),
        ({"pkg/testing/utils.py": "from pkg.tests.helpers import x"}, MODULES),
        ({"pkg/core.py": "def f():\n    from . import (\n        other,\n        tests,\n    )"}, MODULES),
        ({"pkg/core.py": "SAMPLE = join(dirname(__file__), 'tests', 'data')"}, MODULES),
        ({"pkg/core.py": '"""\n>>> from pkg.tests.helpers import datapath\n"""'}, MODULES),
        (
            {"pkg/tests/__init__.py": "from .test_a import x", "pkg/tests/test_a.py": "from . import \\\n  test_b"},
            {"test_c.py", "conftest.py", "data/x.csv"},
        ),
    ],
)
def test_a_suite_goes_but_for_what_other_code_refers_to(sources, gone):
    assert unused(sources) == gone


def test_a_folder_without_test_modules_is_no_suite():
    assert not unused({}, ["client.py", "templates/page.html"])


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    source = "".join(f"struct s{n} {{ int a, b; }} v{n};\n" for n in range(500))
    source += 'int puts(const char *); int named(void) { return puts("ran") < 0; } int main(void) { return named(); }'
    subprocess.run(["cc", "-g", "-xc", "-", "-o", folder / "program"], input=source, text=True, check=True)
    return folder / "program"


def test_a_program_runs_without_its_debugging_data_and_keeps_its_symbols(program, tmp_path):
    shutil.copy(program, stripped := tmp_path / "stripped")
    stripped.write_bytes(without_debug_data(program.read_bytes()))
    assert subprocess.check_output([stripped]) == b"ran\n"
    assert subprocess.check_output(["nm", stripped]) == subprocess.check_output(["nm", program])
    described = subprocess.run(["readelf", "--all", "--debug-dump", stripped], capture_output=True, check=True)
    assert not described.stderr and b"DW_TAG" not in described.stdout
    assert stripped.stat().st_size < program.stat().st_size - 20_000


def test_nothing_moves_that_lies_before_a_segment(program, tmp_path):
    """patchelf maps a new segment at the end of a file. Here the stack's empty one is moved there."""
    data = bytearray(program.read_bytes())
    header = data.index((0x6474E551).to_bytes(4, "little"), 64)
    data[header + 8 : header + 16] = len(data).to_bytes(8, "little")
    shutil.copy(program, stripped := tmp_path / "stripped")
    stripped.write_bytes(result := without_debug_data(bytes(data)))
    assert subprocess.check_output([stripped]) == b"ran\n"
    assert len(result) >= len(data) and result.count(0) > data.count(0) + 10_000


@given(some.integers(0, 63), some.integers(0, 255), some.integers(0, 100_000))
def test_a_damaged_file_raises_nothing(program, place, value, length):
    data = bytearray(program.read_bytes())
    data[place] = value
    assert without_debug_data(cut := bytes(data[: length or None]))[:40] == cut[:40]
