"""What loads and what doesn't, beyond libraries' names. The real loader is asked too."""

import json
import shutil

import pytest

from envkiln.judge.fleet.verdict import Demands, Verdict, judge
from envkiln.spec.fleet import read_fleet
from support.images import GPU_ENV, fatbin

SITE = "/usr/lib/python3.12/site-packages"
SUFFIX = ".cpython-312-x86_64-linux-gnu.so"
PYTHON = "/usr/bin/python3.12"
OPENER = """#include <dlfcn.h>
#include <stdio.h>
int PyLong_FromLong(void) { return 0; }
int main(int count, char **names) {
  for (int i = 1; i < count; i++) if (!dlopen(names[i], RTLD_NOW)) return puts(dlerror()), 1;
}"""
CALLS_F = "int f(void), PyLong_FromLong(void); int g(void) { return f() + PyLong_FromLong(); }"


@pytest.fixture
def refusal(root, bwrap):
    """What a program that opens files as Python does says of them."""
    root.program(PYTHON, OPENER, "-rdynamic")
    return lambda *paths, env=None: root.run(bwrap, PYTHON, *paths, env=env).stdout


def absent(root, name):
    """A library to link to, which the image lacks."""
    return shutil.move(root.library(f"/{name}"), root.path.parent / name)


@pytest.mark.parametrize("hashes", ["gnu", "sysv"])
def test_an_older_copy_comes_first_and_lacks_a_symbol(root, refusal, audit, found, hashes):
    script, style = "JIT { global: *; };", f"-Wl,--hash-style={hashes}"
    new = root.library("/usr/lib/libjit.so.12", "int add_12_4(void) { return 0; }", style, versions=script)
    root.library("/opt/old/libjit.so.12", "int add_12_5(void) { return 0; }", style, versions=script)
    sparse = f"{SITE}/sparse/libsparse.so.12"
    root.library(sparse, "int add_12_4(void); int g(void) { return add_12_4(); }", new, style)
    root.distribution(SITE, "sparse", sparse)
    assert (refusal(sparse), found(root)) == ("", [])
    env = {"LD_LIBRARY_PATH": "/opt/old"}
    assert "undefined symbol: add_12_4" in refusal(sparse, env=env)
    [finding] = audit(root, env=env).findings
    assert (finding.id, finding.severity, finding.path) == ("undefined-symbol", "error", sparse)
    assert "/opt/old/libjit.so.12" in finding.problem and "/usr/lib/libjit.so.12" in finding.fix


def test_the_other_string_abi_beside_a_library_that_its_framework_loads(root, refusal, audit, found):
    old, new = "_ZN3c105ErrorC2ERKSs", "_ZN3c105ErrorC2ERKNSt7__cxx1112basic_stringIcEE"
    c10 = root.library(f"{SITE}/torch/lib/libc10.so", f"int {new}(void) {{ return 0; }}")
    extension = f"{SITE}/flash{SUFFIX}"
    for symbol, works in ((new, True), (old, False)):
        root.library(extension, f"int {symbol}(void); int g(void) {{ return {symbol}(); }}", c10)
        assert (not refusal(f"{SITE}/torch/lib/libc10.so", extension)) == (not found(root)) == works
    [finding] = audit(root).errors
    assert (finding.id, finding.path) == ("undefined-symbol", extension) and "old string ABI" in finding.problem


def test_weak_symbols_and_those_of_the_host_are_no_fault(root, refusal, found):
    source = (
        "__attribute__((weak)) int h(void); int PyLong_FromLong(void); int g(void) { return h() + PyLong_FromLong(); }"
    )
    root.library(extension := f"{SITE}/fine{SUFFIX}", source)
    assert (refusal(extension), found(root)) == ("", [])


@pytest.mark.parametrize(("binding", "severity"), [("lazy", "warning"), ("now", "error")])
def test_a_program_may_start_without_a_function_that_it_never_calls(root, bwrap, found, binding, severity):
    source = "int f(void); int main(int count, char **words) { return count > 1 ? f() : 0; }"
    root.program("/usr/bin/app", source, root.library("/usr/lib/libf.so.1"), f"-Wl,-z,{binding}")
    root.library("/usr/lib/libf.so.1", "int other(void) { return 0; }")
    assert (root.run(bwrap, "/usr/bin/app").returncode == 0) == (binding == "lazy")
    assert found(root) == [("undefined-symbol", severity, "/usr/bin/app")]


def test_two_extensions_that_load_alone_and_in_one_order_only(root, refusal, audit, found):
    old = root.library("/usr/lib/libcxx.so.6", versions="CXX_1 { global: f; };")
    both = "int f(void) { return 0; } int h(void) { return 0; }"
    new = root.library("/opt/new/libcxx.so.6", both, versions="CXX_1 { global: f; }; CXX_2 { global: h; } CXX_1;")
    root.library(first := f"{SITE}/first{SUFFIX}", CALLS_F, old)
    root.library(second := f"{SITE}/second{SUFFIX}", CALLS_F.replace("f(", "h("), new, "-Wl,-rpath,/opt/new")
    assert (refusal(first), refusal(second), "CXX_2" in refusal(first, second)) == ("", "", True)
    [finding] = audit(root).findings
    assert (finding.id, finding.severity, finding.path) == (
        "import-order",
        "error",
        second,
    ) and first in finding.problem


def test_new_glibc_refuses_an_executable_stack(root, found):
    next(root.path.rglob("libc.so.6")).unlink()
    root.library(extension := f"{SITE}/old{SUFFIX}", "", "-nostdlib", "-Wl,-z,execstack")
    root.library("/usr/lib/libc.so.6", "", "-nostdlib", versions="GLIBC_2.40 { };")
    assert ("executable-stack", "error", extension) not in found(root)
    root.library("/usr/lib/libc.so.6", "", "-nostdlib", versions="GLIBC_2.41 { };")
    assert ("executable-stack", "error", extension) in found(root)


def test_one_of_several_alternatives_is_enough(root, found):
    paths = [f"{SITE}/codec/core{major}{SUFFIX}" for major in (4, 5, 6)]
    for major, path in zip((4, 5, 6), paths, strict=True):
        root.library(path, "", root.library(f"/usr/lib/libav.so.{major}"))
    root.distribution(SITE, "codec", *paths)
    for major in (4, 6):
        (root / f"/usr/lib/libav.so.{major}").unlink()
    assert found(root) == []
    (root / "/usr/lib/libav.so.5").unlink()
    assert {severity for _, severity, _ in found(root)} == {"error"}


@pytest.mark.parametrize(
    ("text", "severity"),
    [
        ("from . import (\n  core,\n  audio,\n)\n", "error"),
        ("import media.io\n", "error"),
        ("try:\n    from . import audio\nexcept ImportError:\n    pass\n", "warning"),
    ],
)
def test_an_extension_that_its_package_only_tries_blocks_nothing(root, audit, text, severity):
    root.library(core := f"{SITE}/media/core{SUFFIX}")
    root.library(audio := f"{SITE}/media/audio{SUFFIX}", "", absent(root, "libsox.so.3"))
    root.write(f"{SITE}/media/__init__.py", text)
    root.write(f"{SITE}/media/io.py", "from .audio import read\n")
    root.distribution(SITE, "media", core, audio)
    [finding] = audit(root).findings
    assert (finding.severity, finding.path) == (severity, audio) and "apt: [libsox3]" in finding.fix


def test_a_packages_only_gpu_library_must_load_where_the_image_is_for_gpus(root, audit, tmp_path):
    root.library(core := f"{SITE}/runtime/core{SUFFIX}")
    root.cuda_library(gpu := f"{SITE}/runtime/libprovider.so", fatbin([80]), flags=[absent(root, "libcublasLt.so.11")])
    root.distribution(SITE, "runtime", core, gpu)
    audited = audit(root, env=GPU_ENV)
    assert [(finding.id, finding.path) for finding in audited.errors] == [("missing-library", gpu)]
    assert (audited.libraries, list(audited.kernels)) == ([], [gpu])
    (tmp_path / "fleet.yaml").write_text("nodes: {a100: {gpu: A100, driver: 550}}")
    fleet = read_fleet(tmp_path / "fleet.yaml")
    demands = Demands("linux/amd64", "12.4", GPU_ENV, False, audited.libraries, audited.lost_gpu_code)
    assert judge(demands, fleet.nodes[0], fleet.catalog).verdict is Verdict.WONT_RUN
    of_a_cpu_cell = {"Labels": {"org.opencontainers.image.title": "a:py3.12-cpu", "envkiln.reproducible": "true"}}
    assert {finding.severity for finding in audit(root, settings=of_a_cpu_cell, fleet=fleet).findings} == {"note"}


@pytest.mark.parametrize(("otherwise", "severity"), [("fast = None", "warning"), ("raise SystemExit", "error")])
def test_an_only_extension_may_be_an_accelerator(root, found, otherwise, severity):
    root.library(fast := f"{SITE}/pure/fast{SUFFIX}", "", absent(root, "libgone.so.1"))
    text = '"""Use it so:\nfrom pure import fast\n"""\n'
    text += f"try:\n    from . import fast\nexcept ImportError:\n    {otherwise}\n"
    root.write(top := f"{SITE}/pure/__init__.py", text)
    root.distribution(SITE, "pure", fast, top)
    assert found(root) == [("missing-library", severity, fast)]


def test_an_extension_for_another_python_counts_only_if_there_is_no_right_one(root, found):
    root.library(stale := f"{SITE}/pkg/c.cpython-310-x86_64-linux-gnu.so")
    root.write(f"{SITE}/pkg/__init__.py", "from . import c")
    assert found(root) == [("wrong-python", "error", stale)]
    root.library(f"{SITE}/pkg/c{SUFFIX}")
    assert found(root) == []


def test_what_unrelated_files_have_hides_nothing(root, refusal, found):
    root.program("/opt/other/python3.13", "int PyNew(void) { return 0; } int main(void) {}", "-rdynamic")
    root.library(first := f"{SITE}/first{SUFFIX}", "int PyNew(void); int g(void) { return PyNew(); }")
    root.library(second := f"{SITE}/second{SUFFIX}", "", root.library(theirs := f"{SITE}/other/libomp.so.1"))
    root.distribution(SITE, "second", second)
    root.distribution(SITE, "other", theirs)
    assert refusal(first) and refusal(second)
    assert found(root) == [("missing-library", "error", second), ("undefined-symbol", "error", first)]


def test_a_file_in_a_librarys_place_that_is_none(root, bwrap, found):
    root.program("/usr/bin/app", "int main(void) {}", root.library("/usr/lib/libf.so.1"))
    root.write("/usr/lib/libf.so.1", "version 1\noid sha256:0\n")
    assert root.run(bwrap, "/usr/bin/app").returncode == 127
    assert found(root) == [("missing-library", "error", "/usr/bin/app")]


@pytest.mark.parametrize("env", [{"LD_LIBRARY_PATH": "./opt/own"}, {"LD_PRELOAD": "/opt/own/libf.so.1"}])
def test_rarer_ways_to_a_library(root, bwrap, found, env):
    root.program("/usr/bin/app", "int f(void); int main(void) { return f(); }", root.library("/opt/own/libf.so.1"))
    assert (root.run(bwrap, "/usr/bin/app", env=env).returncode, found(root, env=env)) == (0, [])


def test_a_plugin_of_a_library_that_works_is_no_error(root, found):
    main = root.library(f"{SITE}/nvidia/libfile.so.0")
    root.library(
        plugin := f"{SITE}/nvidia/libfile_rdma.so.1", "", main, absent(root, "libmlx5.so.1"), "-Wl,-rpath,$ORIGIN"
    )
    root.distribution(SITE, "file", f"{SITE}/nvidia/libfile.so.0", plugin)
    assert found(root) == [("missing-library", "note", plugin)]


@pytest.mark.parametrize("manager", ["conda", "dpkg"])
def test_what_a_distribution_ships_for_other_programs_to_load_draws_no_note(root, found, manager):
    root.library("/usr/lib/libmath.so.1")
    root.library("/usr/lib/libmath_blacs.so.1", "int MPI_Abort(void); int g(void) { return MPI_Abort(); }")
    root.library("/usr/lib/libmath_ucx.so.1", "", absent(root, "libucp.so.0"))
    assert [severity for _, severity, _ in found(root)] == ["warning", "warning"]
    files = [f"lib/libmath{suffix}.so.1" for suffix in ("", "_blacs", "_ucx")]
    if manager == "conda":
        root.write("/usr/conda-meta/math-1-0.json", json.dumps({"name": "math", "version": "1", "files": files}))
    else:
        root.write("/var/lib/dpkg/status", "Package: math\nStatus: install ok installed\nVersion: 1\n")
        root.write("/var/lib/dpkg/info/math.list", "".join(f"/usr/{file}\n" for file in files))
    assert found(root) == []
