import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from envkiln.base.errors import EnvkilnError
from envkiln.base.platforms import AMD64, ARM64, host_platform
from envkiln.base.progress import Reporter
from envkiln.image.unpacked import image_root
from envkiln.sandbox.emulation import launcher, smallest_program
from envkiln.sandbox.interface import Sandbox
from support.workspace import CHECKOUT

OTHER = ARM64 if host_platform() == AMD64 else AMD64
QEMU = f"qemu-{OTHER.machine}-static"
VARIABLE = f"ENVKILN_QEMU_{OTHER.machine.upper()}"
ELF_MACHINE = {AMD64: b"\x3e\0", ARM64: b"\xb7\0"}


def root_with_program(folder, platform):
    (program := folder / "program").write_bytes(smallest_program(platform))
    program.chmod(0o755)
    return folder


def host_runs(program):
    try:
        return subprocess.run([program]).returncode == 0
    except OSError:
        return False


@pytest.fixture
def host_without_emulator(tmp_path):
    if host_runs(root_with_program(tmp_path, OTHER) / "program"):
        pytest.skip("not checked: this host has an emulator registered")


def test_the_hosts_own_programs_need_no_emulator(kind, tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, "nothing")
    assert Sandbox(kind, root_with_program(tmp_path, host_platform())).run(["/program"]) == 0


@pytest.mark.needs(QEMU)
@pytest.mark.parametrize("uid", [0, 1234])
def test_a_foreign_program_runs_and_the_host_stays_as_it_was(kind, tmp_path, host_without_emulator, uid):
    root = root_with_program(tmp_path, OTHER)
    assert Sandbox(kind, root, uid=uid, platform=OTHER).run(["/program"]) == 0
    assert not host_runs(root / "program")
    assert not Path("/proc/sys/fs/binfmt_misc/envkiln").exists()


@pytest.mark.needs(QEMU)
def test_an_emulator_that_the_host_registered_is_used(bwrap):
    """The private table stands in for a host's, and qemu is hidden from the program inside."""
    code = (
        "import sys; from envkiln.base.platforms import PLATFORMS; from envkiln.sandbox.emulation import launcher\n"
        "print(launcher(PLATFORMS[sys.argv[1]], sys.argv[2]))"
    )
    inside = ["env", "PATH=/nowhere", sys.executable, "-c", code, OTHER.name, bwrap]
    assert subprocess.check_output([*launcher(OTHER, bwrap), *inside], text=True) == "()\n"


def test_a_missing_qemu_is_named_with_how_to_get_it(kind, tmp_path, host_without_emulator, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(EnvkilnError, match=rf"(?s){OTHER} .* needs qemu-user.*qemu-user-static.*{VARIABLE}"):
        kind.describe_emulation(OTHER)


def test_a_qemu_that_needs_the_hosts_libraries_is_refused(kind, host_without_emulator, monkeypatch):
    monkeypatch.setenv(VARIABLE, "true")
    with pytest.raises(EnvkilnError, match=r"(?s)true can't run .* statically linked"):
        kind.describe_emulation(OTHER)


@pytest.mark.mirrors
def test_doctor_tells_of_the_other_platform_without_failing(workspace):
    results = workspace.json("doctor", env={VARIABLE: "nothing"})
    (result,) = (result for result in results if result["name"] == f"{OTHER} images")
    assert not result["ok"] and not result["required"]
    assert VARIABLE in result["detail"]


@pytest.mark.slow
@pytest.mark.parametrize("request_", ["conda: [mkl]", "apt: [intel-microcode]", "pip: [mkl]"])
def test_a_package_that_only_x86_has_is_reported_by_lock(workspace, request_):
    cell = f"python: 3.13, conda_cli: false, platform: [linux/amd64, linux/arm64],\n  {request_}"
    workspace.write("matrix.yaml", f"environments: {{both: {{{cell}}}}}")
    error = workspace.envkiln("lock", "--platform=linux/arm64", status=2).stderr
    assert "matrix.yaml:2:" in error
    assert "linux/arm64" in error or "aarch64" in error
    assert not list(workspace.path.glob("environments/locks/**/*.json"))


@pytest.mark.slow
@pytest.mark.needs(QEMU)
def test_the_cross_arch_example_holds_only_the_targets_code_and_runs(workspace, tmp_path):
    name, target = "cross-arch:py3.13-cpu", f"--platform={OTHER}"
    workspace.write("matrix.yaml", (CHECKOUT / "environments/examples/cross-arch.yaml").read_text())
    workspace.envkiln("build", target)
    project = workspace.project
    image = project.images.last(project.cell(name, OTHER.name))
    tree = image_root(image, project.cache, Reporter()).tree
    starts = (next(entry.chunks(), b"") for entry in tree.values() if entry.kind == "file")
    machines = Counter(start[18:20] for start in starts if start.startswith(b"\x7fELF"))
    assert list(machines) == [ELF_MACHINE[OTHER]] and machines.total() > 500

    (tmp_path / "passwd").write_text("task:x:4321:4321::/tmp:/bin/bash\n")
    code = (
        "import numpy, os, platform, pwd\n"
        "print(platform.machine(), numpy.ones(3) @ numpy.ones(3), pwd.getpwuid(os.getuid()).pw_name)"
    )
    as_task = ("--user=4321:4321", f"--mount={tmp_path}:/run/determined/etc:ro")
    assert workspace.shell(name, f"python3 -c '{code}'", target, *as_task) == f"{OTHER.machine} 3.0 task"
    variables = workspace.envkiln("run", name, target, "--", "env").stdout.splitlines()
    assert {line.partition("=")[0] for line in variables} == {*image.env, "HOME", "PWD"}
    workspace.shell(name, "exit 7", target, status=7)
