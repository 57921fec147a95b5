"""Real Packer runs the real provisioning in an emulated Debian 12, and the disk is then booted.

The guest reaches Debian's mirror, and a stand-in for NVIDIA's and AWS's repositories on loopback.
"""

import base64
import json
import re
import subprocess
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from benchmark.daemons import free_address
from envkiln.base.hashing import fingerprint
from envkiln.store.cache import Cache
from envkiln.store.fetch.mirrors import debian_mirror
from support.cloud import serving

pytestmark = [
    pytest.mark.slow,
    pytest.mark.needs(
        *("qemu-system-x86_64", "qemu-img", "ssh", "ssh-keygen", "mmdebstrap", "syslinux", "mcopy", "mkfs.vfat"),
        *("sfdisk", "debugfs", "apt-ftparchive", "gpg"),
    ),
]

GUEST = Path(__file__).parent / "guest"
CELL = "tiny:py3.12-cpu"
TAG = f"registry.example.com/ml/{CELL}"
CLOUD = """\
machines:
  node:
    os: debian-12
    cells: [tiny]
    registry: registry.example.com/ml
    disk_gb: 6
    driver: {{version: 535, from: os, fabric_manager: true}}
    filesystems: [nfs, efs, lustre]
    repositories:
      container-toolkit: {{address: "http://10.0.2.2:{port} ./", key: "http://10.0.2.2:{port}/key"}}
      efs: {{address: "http://10.0.2.2:{port}/efs ./", key: "http://10.0.2.2:{port}/key"}}
      lustre: {{address: "http://10.0.2.2:{port}/lustre ./", key: "http://10.0.2.2:{port}/key"}}
    qemu:
      source: {source}
      packer: {{accelerator: tcg, cpu_model: qemu64, cpus: 2, memory: 2048}}
"""


def run(*command):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, errors="replace").stdout.strip()


class Disk:
    """Reads a disk's root file system without booting it."""

    def __init__(self, qcow2, raw):
        run("qemu-img", "convert", "-O", "raw", qcow2, raw)
        self.partition = f"{raw}?offset={128 << 20}"

    def read(self, path):
        return run("/sbin/debugfs", "-R", f"cat {path}", self.partition)

    def names(self, folder):
        lines = run("/sbin/debugfs", "-R", f"ls -p {folder}", self.partition).splitlines()
        return {line.split("/")[5] for line in lines if line.split("/")[1] != "0"} - {".", ".."}


@pytest.fixture(scope="module")
def source(cache_path):
    """Made once a day, since the mirror drops old kernels' headers and drivers."""
    scripts = [(GUEST / name).read_text() for name in ("make-disk.sh", "prepare-guest.sh")]
    make = partial(run, GUEST / "make-disk.sh", debian_mirror("debian"), debian_mirror("debian-security"))
    return Cache(cache_path).ensure("roots", f"guest-{fingerprint(scripts, time.strftime('%F'))[:16]}", make)


@pytest.fixture(scope="module")
def built(tiny, source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("qemu")
    workspace = tiny.copy_to(folder / "work")
    before = Disk(source, folder / "source.raw")
    (kernel,) = before.names("/usr/lib/modules")
    workspace.driver = re.search(r"\0version=([\d.]+)", before.read("/opt/compiled/nvidia-modeset.ko"))[1]
    run(GUEST / "make-repository.sh", folder / "repository", workspace.driver, kernel)
    for name in ("efs", "lustre"):
        (folder / "repository" / name).symlink_to(".")
    (folder / "source.raw").unlink()
    with serving(partial(SimpleHTTPRequestHandler, directory=folder / "repository")) as server:
        workspace.write("cloud.yaml", CLOUD.format(port=server.server_port, source=source))
        (workspace.result,) = workspace.json("cloud", "build", "--layout", tiny.layout)
    yield workspace
    Path(workspace.result["id"]).unlink()


@pytest.fixture(scope="module")
def guest(built, tmp_path_factory):
    """Runs commands on the booted disk. Its network leads nowhere: only our SSH connection comes in."""
    folder = tmp_path_factory.mktemp("boot")
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    key = base64.b64encode((folder / "key.pub").read_bytes()).decode()
    port = free_address().partition(":")[2]
    qemu = subprocess.Popen(
        [
            *("qemu-system-x86_64", "-accel", "tcg", "-smp", "2", "-m", "2048", "-display", "none", "-snapshot"),
            *("-serial", f"file:{folder}/console", "-drive", f"file={built.result['id']},if=virtio"),
            *("-nic", f"user,model=virtio,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"),
            *("-smbios", f"type=11,value=io.systemd.credential.binary:ssh.authorized_keys.root={key}"),
        ]
    )
    options = ("StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=error", "ConnectTimeout=60")
    ssh = ["ssh", "-F", "none", "-i", folder / "key", "-p", port, *(f"-o{option}" for option in options)]
    ssh += ["-oBatchMode=yes", "root@127.0.0.1"]
    try:
        deadline = time.monotonic() + 1800
        while subprocess.run([*ssh, "systemctl is-system-running --wait; true"], capture_output=True).returncode:
            assert qemu.poll() is None and time.monotonic() < deadline, (folder / "console").read_bytes()
            time.sleep(5)
        yield partial(run, *ssh)
    finally:
        qemu.kill()
        qemu.wait()


def test_it_verified_itself_and_is_in_the_manifest(built, tiny):
    log = (built.path / "build/cloud/logs/node-qemu.log").read_text()
    assert "ok: the machine has rebooted" in log and f"ok: {TAG} runs" in log
    (image,) = json.loads((built.path / "build/release.json").read_text())["machine_images"]
    assert image["id"] == built.result["id"]
    assert image["images"] == [f"{TAG}@{tiny.project.images.last(tiny.project.cell(CELL)).digest}"]


def test_a_second_run_builds_nothing(built, tiny):
    assert built.json("cloud", "build", "--layout", tiny.layout) == [built.result | {"state": "reused"}]


def test_the_disk_has_no_identity_and_no_way_in(built, tmp_path):
    disk = Disk(built.result["id"], tmp_path / "disk.raw")
    assert "sshd_config" in disk.names("/etc/ssh")
    assert not [name for name in disk.names("/etc/ssh") if name.startswith("ssh_host_")]
    assert "machine-id" in disk.names("/etc") and disk.read("/etc/machine-id") == ""
    assert disk.names("/root/.ssh") == set()
    assert "envkiln" not in disk.names("/var/tmp")
    assert "random-seed" not in disk.names("/var/lib/systemd")
    assert "mok.key" not in disk.names("/var/lib/dkms")
    (tmp_path / "disk.raw").unlink()


def test_docker_runs_the_image_with_no_network(guest, tiny):
    assert "00000000" not in guest("cut -f2 /proc/net/route").split(), "there is a default route"
    image = tiny.project.images.last(tiny.project.cell(CELL))
    (found,) = json.loads(guest(f"docker image inspect {TAG}"))
    assert found["Id"] == json.loads(image.manifest_bytes)["config"]["digest"]
    assert found["RootFS"]["Layers"] == [layer.diff_id for layer in image.layers]
    assert json.loads(guest("cat /etc/envkiln/images.json"))[0]["digest"] == image.digest
    assert guest(f"docker run --rm --pull never {TAG} python -c 'import six; print(six.PY3)'") == "True"


def test_the_driver_and_the_kernel_are_held(guest, built):
    held = set(guest("apt-mark showhold").split())
    kernel = f"linux-image-{guest('uname -r')}"
    assert {"nvidia-kernel-dkms", "libcuda1", "nvidia-fabricmanager-535", "linux-image-cloud-amd64", kernel} <= held
    assert guest("modinfo --field version nvidia-current") == built.driver
    assert guest("dpkg-query --show --showformat '${Version}' nvidia-fabricmanager-535") == f"{built.driver}-1"


def test_the_new_machine_has_its_own_identity_and_its_services(guest):
    assert re.fullmatch("[0-9a-f]{32}", guest("cat /etc/machine-id"))
    services = "docker nvidia-persistenced nvidia-fabricmanager envkiln-monitor@gpu envkiln-monitor@journal"
    assert guest(f"systemctl is-enabled {services}").split() == ["enabled"] * 5
    assert "neither AWS nor Google" in guest("journalctl --unit envkiln-monitor@journal")
    # Debian's package has the driver's module loaded at boot, which fails without a GPU.
    failed = guest("systemctl list-units --failed --plain --no-legend | cut -d' ' -f1").split()
    assert set(failed) <= {"systemd-modules-load.service"}
