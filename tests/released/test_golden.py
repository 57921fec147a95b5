"""Each edition gives its recorded digests, from made-up packages alone. golden/README.md says how that works."""

import json
from dataclasses import dataclass

import pytest

from envkiln.model.editions import editions
from released.golden.building import Golden, differences
from released.golden.contents import Contents
from released.golden.offline import offline_builder
from released.golden.stored import Record

RECORDER = "PYTHONPATH=tests .venv/bin/python -m released.golden.record"
SITE = "/opt/conda/lib/python3.12/site-packages"
KERNELS = "/usr/local/lib/libkernels.so"


@dataclass
class Built:
    record: Record
    golden: Golden
    images: dict

    def image(self, prefix):
        (found,) = (image for some in self.images.values() for image in some if image["cell"].startswith(prefix))
        return found

    def contents(self, prefix):
        return Contents.read(self.golden.layout, self.image(prefix)["digest"])


@pytest.fixture(scope="module")
def rebuild(tmp_path_factory, bwrap):
    with offline_builder(tmp_path_factory.mktemp("golden"), bwrap) as function:
        yield function


@pytest.fixture(scope="module", params=sorted(editions()), ids="edition {}".format)
def record(request):
    return Record(request.param)


@pytest.fixture(scope="module")
def built(record, rebuild, tmp_path_factory):
    if not record.exists:
        pytest.skip(f"not checked: edition {record.edition} has no record, which another test reports")
    return Built(record, *rebuild(record, tmp_path_factory.mktemp("built")))


@pytest.fixture(scope="module")
def system(built):
    return built.contents("system:")


def test_it_is_recorded(record):
    assert record.exists, f"edition {record.edition} has no golden digests; run: {RECORDER} {record.edition}"
    assert {json.loads(lock).get("edition", 1) for lock in record.locks().values()} == {record.edition}


def test_it_gives_its_digests(built):
    edition = built.record.edition
    hint = f"if the change is meant, run: {RECORDER} {edition} --again"
    if built.record.is_released:
        hint = f"edition {edition} is released, so make this change only in a new edition"
    found = differences(built.record.images(), built.images)
    assert not found, "\n".join([*found, hint])
    assert built.golden.locks() == built.record.locks()


@pytest.mark.slow
def test_it_gives_its_digests_without_namespaces(record, rebuild, tmp_path):
    assert not differences(record.images(), rebuild(record, tmp_path, ENVKILN_SANDBOX="landlock")[1])


def test_maintainer_scripts_ran(system):
    assert system.text("/etc/ssl/certs/bundle").startswith("configure on envkiln as 0 at 1577836800 in UTC")
    assert system.text("/etc/locate-preinst") == "install\n"
    assert system.text("/etc/ssh/started") == "no service starts: 101\n"
    assert system.members["/etc/alternatives/locate"].linkname == "/usr/bin/locate"
    assert "/etc/issue" not in system.members
    assert "Package: locate\n" in system.text("/var/lib/dpkg/status")
    assert "mirror.invalid" in system.text("/etc/apt/sources.list")


def test_owners_come_from_packages_and_overrides(system, record):
    assert system.owner_and_mode("/usr/bin/locate") == (0, 101, 0o2775)
    # Only its script gives it a group. An edition that loses the group must also drop the group's rights.
    keeps_owners = editions()[record.edition].steps_keep_owners
    assert system.owner_and_mode("/usr/bin/updatedb") == ((0, 101, 0o2775) if keeps_owners else (0, 0, 0o755))
    assert system.owner_and_mode("/var/lib/locate/index") == (6, 12, 0o640)
    assert system.owner_and_mode("/etc/shadow") == (0, 42, 0o640)


def test_volatile_files_are_removed(system):
    volatile = {
        "/etc/machine-id",
        "/etc/passwd-",
        "/etc/ssh/ssh_host_made_up_key",
        "/etc/ssl/private/made-up.key",
        "/opt/conda/var/cache/fontconfig/fonts",
        "/usr/share/locate/__pycache__/index.pyc",
        "/var/cache/ldconfig/aux-cache",
        "/var/lib/dpkg/status-old",
        "/var/log/dpkg.log",
    }
    assert volatile & system.members.keys() == set()
    assert {"/etc/ssl/private", "/var/log"} <= system.members.keys()


def test_bytecode_is_compiled(built, system):
    assert b"compiled" in system.data[f"{SITE}/toolbox/__pycache__/größe.cpython-312.pyc"]
    assert b"compiled" in system.data[f"{SITE}/plain/__pycache__/__init__.cpython-312.pyc"]
    assert b"compiled" in system.data[f"{SITE}/scipy/__pycache__/outdated.cpython-312.pyc"]
    is_kept = b"the package's own" in system.data[f"{SITE}/scipy/__pycache__/fresh.cpython-312.pyc"]
    assert is_kept == (built.record.edition >= 2)
    assert not any(path.endswith(".pyc") for path in built.contents("future:").members)


@pytest.mark.parametrize(("cell", "modules"), [("system:", {"__init__", "unordered"}), ("old:", {"__init__"})])
def test_bad_syntax_and_unstable_constants_get_no_bytecode(built, cell, modules):
    paths = (path.partition("/commands/__pycache__/")[2] for path in built.contents(cell).members)
    assert {path.partition(".")[0] for path in paths if path} == modules


@pytest.mark.parametrize(
    ("script", "line"),
    [
        ("do-it", "from commands import main"),
        ("commands-script", ""),
        ("toolbox", "from toolbox import main"),
        ("toolbox-window", "from toolbox import window"),
        ("toolbox-script", "print()"),
        ("plain", "from plain import main"),
    ],
)
def test_entry_points_are_written(system, script, line):
    text = system.text(f"/opt/conda/bin/{script}")
    assert text.startswith("#!/opt/conda/bin/python\n") and line in text
    assert system.members[f"/opt/conda/bin/{script}"].mode == 0o755


def test_conda_packages_are_relocated_linked_and_activated(system):
    assert system.data["/opt/conda/lib/librelocated.so.1"].startswith(b"binary\0/opt/conda/lib:/opt/conda/more\0\0")
    assert system.text("/opt/conda/lib/loaders.cache") == "png\nlinked loaders 2.0 0\nlinked after-loaders\n"
    assert (system.env["LOADERS"], system.env["LOADERS_DECLARED"]) == ("/opt/conda/lib/loaders", "1")
    assert "CONDA_BACKUP_XML" not in system.env


def test_known_conda_scripts_run_without_the_images_files(built, system):
    old = built.contents("old:")
    assert (system.env["XML_FILES"], old.env["XML_FILES"]) == ("seen", "hidden")
    assert old.text("/etc/cudatoolkit-linked") == "cudatoolkit 10.2 0, files hidden\n"


def test_each_builder_ran(system):
    assert "patched" in system.text("/usr/local/share/greet.c")
    assert system.text("/usr/local/bin/greet").startswith("ran /usr/bin/cc -DFLAVOUR=plain greet.c")
    assert "saw SOURCE_DATE_EPOCH=1577836800\n" in system.text("/usr/local/bin/greet")
    assert "-DMADE_UP=ON" in system.text("/usr/local/lib/libmade-by-cmake.a")
    assert "stripped with" in system.text("/usr/local/lib/libmade-by-cmake.a")
    assert system.text("/opt/configured/share/configured") == "--prefix=/opt/configured\n"
    assert "/opt/notes/notes.txt" in system.members
    assert "-m pip wheel" in system.text(f"{SITE}/plain/built.txt")
    assert "--editable" in system.text(f"{SITE}/app/built.txt")


@pytest.mark.parametrize(
    ("cell", "output", "nvcc", "gcc", "targets"),
    [
        ("torch:pytorch2.5", KERNELS, "/usr/bin/nvcc", 11, "70 75 80 90"),
        ("torch:pytorch2.6", KERNELS, "/opt/toolchain/bin/nvcc", 12, "70 75 80 90"),
        ("wheels:", f"{SITE}/fast_ops/ops.cu.so", "/opt/toolchain/bin/nvcc", 14, "70 75 80 90 100"),
        ("common:", KERNELS, "/opt/toolchain/bin/nvcc", 14, "75 80 86 89 90 100 120"),
    ],
)
def test_nvcc_compiled_for_the_cells_targets(built, cell, output, nvcc, gcc, targets):
    text = built.contents(cell).text(output)
    assert text.startswith(f"ran {nvcc} ")
    assert {f"saw SM={targets}", f"saw CC=/usr/bin/gcc-{gcc}"} <= set(text.splitlines())


def test_shipped_features_are_in_the_images(built, system):
    assert "read src/passwd.c " in system.text("/usr/lib/libnss_determined.so.2")
    assert "/usr/lib/libnss_determined.so.2\n" in system.text("/etc/ld.so.cache")
    assert "/usr/local/lib/envkiln-profile/envkiln_profile.py" in system.members
    assert "/usr/local/bin/envkiln-sshd" in built.contents("platforms:").members
    assert "read ./binding.cpp " in built.contents("torch:pytorch2.6").text(f"{SITE}/torch_mpi/built.txt")
    assert [built.contents(cell).env["CC"] for cell in ("torch:pytorch2.5", "wheels:")] == ["gcc-11", "gcc-14"]


def test_files_accounts_and_the_step_are_applied(system):
    assert system.owner_and_mode("/etc/motd") == (2000, 2000, 0o600)
    assert "worker:x:2000:2000::/var/lib/worker:" in system.text("/etc/passwd")
    assert system.text("/etc/greeting") == "hello world from /work with /opt/conda/lib/loaders\n"
    assert "/usr/share/doc/locate" not in system.members
    assert [path for path, data in system.data.items() if b"dummy-" in data] == []


def test_a_child_lies_on_its_parent_and_removes_what_moved(built, system):
    parent, child = ([layer["digest"] for layer in built.image(cell)["layers"]] for cell in ("system:", "child:"))
    assert child[: len(parent)] == parent
    modules = [f"{SITE}/moving/v1.py", f"{SITE}/moving/v2.py"]
    assert [path in system.members for path in modules] == [True, False]
    assert [path in built.contents("child:").members for path in modules] == [False, True]


def test_cuda_and_frameworks_lie_below_other_large_packages(built):
    labels = [layer["holds"] for layer in built.image("wheels:")["layers"]]
    large = ["nvidia-cublas-cu12", "python", "torch", "duckdb"]
    assert [name for label in labels if (name := label.split()[0]) in large] == large
    assert built.contents("wheels:").media_types == {"application/vnd.oci.image.layer.v1.tar+zstd"}


def test_cuda_cells_ask_for_their_drivers_and_hold_their_builds(built):
    cells = ["old:", "torch:pytorch2.5", "torch:pytorch2.6"]
    wanted = ["cuda>=10.2", "cuda>=11.8 driver>=450.80.02", "cuda>=12.4 driver>=525"]
    assert [built.contents(cell).env["NVIDIA_REQUIRE_CUDA"] for cell in cells] == wanted
    # Later editions may know this CUDA's driver.
    assert built.contents("future:").env["NVIDIA_REQUIRE_CUDA"] == "cuda>=13.4" or built.record.edition > 2
    torch = built.contents("torch:pytorch2.6")
    assert "pytorch 2.6.0 cuda124_0\n" in torch.text("/opt/conda/conda-meta/pinned")
    assert f"{SITE}/envkiln_{'user' if built.record.edition == 1 else 'start'}.pth" in torch.members


def test_users_files_are_translated(built):
    exported, frozen = built.contents("exported:pytorch2.2-py3.10-cuda12.1"), built.contents("frozen:")
    spec = json.loads(exported.text("/usr/share/envkiln/spec.json"))
    assert {line.partition("=")[0] for line in spec["conda"]} == {"python", "pytorch", "pytorch-ignite"}
    assert exported.env["DATA"] == "/opt/conda/data" and "HUB_TOKEN" not in exported.env
    assert built.image("frozen:")["cell"] == "frozen:pytorch1.13-py3.10-cuda11.7"
    assert "pkg-resources" not in frozen.text("/usr/share/envkiln/spec.json")


def test_the_users_own_files_models_and_certificates_are_in_the_image(built):
    if built.record.edition < 3:
        assert "environments/own/matrix.yaml" not in built.images
        return
    app, labels = built.contents("app:"), {layer["holds"] for layer in built.image("app:")["layers"]}
    assert {"files: weights.bin", "files: code 2/2", "download: made-up/large/model.safetensors"} <= labels
    assert {"/app/generated.py", "/data/words.txt", "/hub-models/made-up/tagged"} <= app.members.keys()
    assert {"/app/.env", "/app/debug.log", "/app/docs", "/app/cache/old.txt"} & app.members.keys() == set()
    assert app.text("/etc/seen-by-step") == "/app/web /app/web/package.json\n"
    assert app.text("/etc/service-api") == app.text(f"{SITE}/service/api.py") == 'ROUTES = ["/health"]\n'
    assert app.owner_and_mode("/srv/state") == (10001, 50, 0o755)
    assert app.text(app.env["SSL_CERT_FILE"]).count("BEGIN CERTIFICATE") == 2

    slim = built.contents("slim:")
    left_out = {"/usr/bin/dpkg", "/opt/conda/include/made-up.h", f"{SITE}/with_tests/tests/test_it.py"}
    assert left_out & slim.members.keys() == set() and "/opt/conda/share/doc/LICENSE" in slim.members
    assert slim.media_types == {"application/vnd.oci.image.layer.v1.tar+zstd"}


def test_nothing_of_this_host_is_in_an_image(system):
    assert [path for path in system.members if path.startswith("/host")] == []
    binaries = [path for path, data in system.data.items() if data.startswith(b"\x7fELF") and b"made up" not in data]
    assert [path for path in binaries if not path.endswith("/libnss_envkiln.so.2")] == []
