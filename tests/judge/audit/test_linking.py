"""Each verdict is held against the real loader, run on the same files."""

import shutil

import pytest

from support.images import GPU_ENV, tar_of

APP = "/usr/bin/app"
VERSION = "int f(void) {{ return {}; }}".format


def test_a_library_that_the_loader_does_not_search(root, bwrap, audit, found):
    root.program(APP, "int f(void); int main(void) { return f(); }", root.library("/usr/local/lib/libf.so.1.2"))
    assert "libf.so.1" in root.run(bwrap, APP).stderr
    [finding] = audit(root).findings
    assert (finding.id, finding.severity, finding.path) == ("missing-library", "error", APP)
    assert "/usr/local/lib" in finding.fix and "ldconfig" in finding.fix
    assert found(root, env={"LD_LIBRARY_PATH": "/usr/local/lib"}) == []

    root.ldconfig("/usr/local/lib")
    assert root.run(bwrap, APP).returncode == 0
    assert found(root) == []


def test_a_library_that_a_later_layer_deletes(root, found):
    root.program(APP, "int main(void) {}", root.library("/usr/lib/libf.so.1"))
    assert found(root) == []
    assert found(root, tar_of(("usr/lib/.wh.libf.so.1", b""))) == [("missing-library", "error", APP)]


@pytest.mark.parametrize(("tag", "starts"), [("--disable-new-dtags", True), ("--enable-new-dtags", False)])
def test_rpath_reaches_dependencies_and_runpath_does_not(root, bwrap, found, tag, starts):
    inner = root.library("/opt/lib/libinner.so.1")
    outer = root.library("/opt/lib/libouter.so.1", "", inner)
    root.program(APP, "int main(void) {}", outer, f"-Wl,{tag},-rpath,$ORIGIN/../../opt/lib,-rpath-link,{inner.parent}")
    assert (root.run(bwrap, APP).returncode == 0) == starts
    assert found(root) == ([] if starts else [("missing-library", "error", APP)])


def test_a_missing_interpreter(root, bwrap, audit):
    root.program(APP, "int main(void) {}", "-Wl,--dynamic-linker,/lib/ld-musl-x86_64.so.1")
    assert root.run(bwrap, APP).returncode
    [finding] = audit(root).errors
    assert "/lib/ld-musl-x86_64.so.1" in finding.problem


def test_an_extension_may_count_on_its_package_but_not_on_the_os(root, found):
    site = "/usr/lib/python3.12/site-packages"
    extension = f"{site}/vision/_C.cpython-312-x86_64-linux-gnu.so"
    root.library(extension, "", root.library(f"{site}/torch/lib/libc10.so"), root.library("/usr/lib/libGL.so.1"))
    assert found(root) == []
    (root / "/usr/lib/libGL.so.1").unlink()
    assert found(root) == [("missing-library", "error", extension)]


def test_an_older_copy_lacks_a_symbol_version(root, bwrap, audit, found):
    root.library("/usr/lib/libf.so.1", "int g(void) { return 0; }", versions="F_1 { global: g; };")
    new = root.library("/opt/lib/libf.so.1", versions="F_1 { }; F_2 { global: f; } F_1;")
    root.program(APP, "int f(void); int main(void) { return f(); }", new)
    assert "`F_2' not found" in root.run(bwrap, APP).stderr
    [finding] = audit(root).findings
    assert (finding.id, finding.severity, finding.path) == ("missing-symbol-version", "error", APP)
    assert "F_2" in finding.problem and "/opt/lib/libf.so.1" in finding.fix

    env = {"LD_LIBRARY_PATH": "/opt/lib"}
    assert root.run(bwrap, APP, env=env).returncode == 0
    assert found(root, env=env) == []


@pytest.mark.parametrize("name", ["libnccl.so.2", "libcudnn.so.8", "libcudart.so.12", "libmpi.so.40"])
@pytest.mark.parametrize("tag", ["--disable-new-dtags", "--enable-new-dtags"])
def test_two_copies_and_the_one_that_is_taken(root, bwrap, audit, found, name, tag):
    copies = {7: f"/opt/conda/lib/{name}.7", 8: f"/opt/base/{name}.8"}
    built = [root.library(path, VERSION(number)) for number, path in copies.items()]
    root.program(APP, "int f(void); int main(void) { return f(); }", built[0], f"-Wl,{tag},-rpath,/opt/conda/lib")
    env = GPU_ENV | {"LD_LIBRARY_PATH": "/opt/base:/usr/local/nvidia/lib64"}
    taken = copies[root.run(bwrap, APP, env=env).returncode]
    [finding] = audit(root, env=env).findings
    assert (finding.id, finding.severity) == ("duplicate-library", "warning")
    assert "app" in next(part for part in finding.problem.split("; ") if taken in part).split(" takes")[0]

    shutil.copy(built[0], built[1])
    assert [severity for _, severity, _ in found(root, env=env)] == ["note"]
    shutil.rmtree(root / "/opt/base")
    assert found(root, env=env) == []


def test_a_stub_left_on_the_path_after_linking(root, bwrap, found):
    stubs = "/usr/local/cuda/lib64/stubs"
    stub = root.library(f"{stubs}/libcuda.so", VERSION(34), "-Wl,-soname,libcuda.so.1")
    root.program(APP, "int f(void); int main(void) { return f(); }", stub)
    assert found(root, env=GPU_ENV) == []

    root.ldconfig(stubs)
    assert root.run(bwrap, APP).returncode == 34
    assert found(root, env=GPU_ENV) == [("driver-stub", "error", f"{stubs}/libcuda.so")]
    root.ldconfig()
    assert found(root, env=GPU_ENV) == []


@pytest.mark.parametrize(
    ("size", "expected"), [(0, ("driver-stub", "error")), (2 << 20, ("driver-in-image", "warning"))]
)
def test_what_a_driver_leaves_in_an_image(root, found, size, expected):
    root.write("/usr/lib/libcuda.so.535.54", bytes(size))
    root.link("/usr/lib/libcuda.so.1", "libcuda.so.535.54")
    assert found(root) == [(*expected, "/usr/lib/libcuda.so.535.54")]


def test_a_download_that_was_cut_short(root, bwrap, found):
    library = root.library("/usr/lib/libf.so.1")
    root.program(APP, "int f(void); int main(void) { return f(); }", library)
    library.write_bytes(library.read_bytes()[:5000])
    assert root.run(bwrap, APP).returncode
    assert found(root) == [("damaged-elf", "error", "/usr/lib/libf.so.1")]


def test_a_cut_that_spares_what_is_loaded(root, bwrap, found):
    library = root.library("/usr/lib/libf.so.1")
    root.program(APP, "int f(void); int main(void) { return f(); }", library)
    library.write_bytes(library.read_bytes()[:-100])
    assert root.run(bwrap, APP).returncode == 0
    assert found(root) == [("damaged-elf", "warning", "/usr/lib/libf.so.1")]


def test_a_library_that_links_to_itself(root, bwrap, found):
    root.program(APP, "int main(void) {}", root.library("/usr/lib/libf.so.1.0"))
    root.link("/usr/lib/libf.so.1", "libf.so.1")
    assert root.run(bwrap, APP).returncode
    assert found(root) == [("missing-library", "error", APP), ("symlink-loop", "warning", "/usr/lib/libf.so.1")]
    root.link("/usr/lib/libf.so.1", "libf.so.1.0")
    assert found(root) == []


def test_a_program_for_the_build_hosts_processor(tmp_path, root, found):
    data = root.program(APP, "int main(void) {}").read_bytes()
    assert ("wrong-architecture", "error", APP) in found(root, architecture="ppc64le")
    assert found(tar_of(("opt/tool", data)), architecture="ppc64le") == [("wrong-architecture", "warning", "/opt/tool")]
    assert found(root) == []
