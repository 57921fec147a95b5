"""The plugin's Makefile, and the shape of the library that it makes."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = [pytest.mark.needs("cc"), pytest.mark.needs("make")]

SOURCE = Path(__file__).parents[2] / "libnss_plugin"
LIBRARY = "libnss_determined.so.2"
FUNCTIONS = """
    setpwent getpwent_r endpwent getpwnam_r getpwuid_r
    setgrent getgrent_r endgrent getgrnam_r getgrgid_r initgroups_dyn
    setspent getspent_r endspent getspnam_r
"""


def run(*command: str | Path) -> str:
    """Returns stdout and stderr together. Only PATH is passed on: an outer make must not lend its flags."""
    result = subprocess.run(
        command,
        env={"PATH": os.environ["PATH"]},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=120,
        check=False,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


def make(build: Path, *arguments: str, source: Path = SOURCE) -> str:
    return run("make", "--silent", "--no-print-directory", "-C", source, f"BUILD={build}", *arguments)


def dynamic_entries(library: Path) -> list[tuple[str, str]]:
    return re.findall(r"\((NEEDED|SONAME|RPATH|RUNPATH)\).*\[(.*)\]", run("readelf", "--dynamic", library))


@pytest.fixture(scope="module")
def library(tmp_path_factory: pytest.TempPathFactory) -> Path:
    build = tmp_path_factory.mktemp("nss-build")
    make(build)
    return build / LIBRARY


def test_only_the_nss_functions_are_exported(library: Path) -> None:
    symbols = run("nm", "--dynamic", "--defined-only", library).splitlines()
    assert {line.split()[-1] for line in symbols} == {f"_nss_determined_{name}" for name in FUNCTIONS.split()}


def test_only_libc_is_needed(library: Path) -> None:
    # On Arm, the stack protector's canary lives in libc's loader.
    entries = [entry for entry in dynamic_entries(library) if not entry[1].startswith("ld-linux")]
    assert entries == [("NEEDED", "libc.so.6"), ("SONAME", LIBRARY)]


@pytest.mark.parametrize(("arguments", "folder"), [([], "usr/lib"), (["LIBDIR=/lib64"], "lib64")])
def test_install_copies_just_the_library(library: Path, tmp_path: Path, arguments: list[str], folder: str) -> None:
    root = tmp_path / "a root"
    make(library.parent, "install", f"DESTDIR={root}", *arguments)
    installed = [path for path in root.rglob("*") if not path.is_dir()]
    assert installed == [root / folder / LIBRARY]
    assert installed[0].read_bytes() == library.read_bytes()


def test_the_bytes_do_not_depend_on_the_folder(tmp_path: Path) -> None:
    copy = shutil.copytree(SOURCE, tmp_path / "another folder", ignore=shutil.ignore_patterns("build"))
    make(tmp_path / "first", "CFLAGS=-g")
    make(Path("second"), "CFLAGS=-g", source=copy)
    assert (tmp_path / "first" / LIBRARY).read_bytes() == (copy / "second" / LIBRARY).read_bytes()


def test_flags_are_honoured_but_an_rpath_is_not(tmp_path: Path) -> None:
    make(
        tmp_path,
        "CPPFLAGS=-Ddebug_log=renamed_by_cppflags",
        "CFLAGS=-g",
        "LDFLAGS=-Wl,-rpath,/opt/conda/lib -Wl,--build-id=0xfeedc0de",
    )
    description = run("readelf", "--all", "--wide", tmp_path / LIBRARY)
    assert "renamed_by_cppflags" in description
    assert ".debug_info" in description
    assert "feedc0de" in description
    assert "/opt/conda/lib" not in description


@pytest.mark.parametrize(
    "compiler", ["cc", pytest.param("clang", marks=[pytest.mark.slow, pytest.mark.needs("clang")])]
)
def test_there_are_no_warnings(tmp_path: Path, compiler: str) -> None:
    assert make(tmp_path, f"CC={compiler}") == ""


def test_the_parser_properties_hold(tmp_path: Path) -> None:
    assert make(tmp_path, "check", "CFLAGS=-O0", "SEED=1") == "seed 1: properties hold for 3000 files\n"


@pytest.mark.slow
@pytest.mark.needs("clang")
def test_a_short_fuzz_run_finds_nothing(tmp_path: Path) -> None:
    assert re.search(r"^Done [1-9]\d* runs", make(tmp_path, "fuzz", "FUZZ_SECONDS=5"), re.MULTILINE)
