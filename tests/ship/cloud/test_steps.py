"""The steps that choose packages, run with the host's real apt and dpkg in an empty root that has no network.

The packages are stand-ins with the real ones' names, origins and relations. Nothing is compiled or booted.
"""

import os
import shutil
import subprocess
from collections import defaultdict
from hashlib import sha256
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.needs("apt-get", "dpkg-deb", "update-alternatives")]

KERNEL = "6.8.0-1040-aws"
MODULES = f"usr/lib/modules/{KERNEL}"
RELEASES = {
    "ubuntu": "Origin: Ubuntu\nLabel: Ubuntu",
    "nvidia": "Origin: NVIDIA\nLabel: NVIDIA CUDA",
    "vendors": "Origin: vendors",
}
STAND_IN_PROGRAMS = {"uname": f"echo {KERNEL}", "systemctl": "", "modinfo": 'cat "$3"'}


class AptRoot:
    """Ubuntu 22.04 as far as the steps can tell. Its programs are links to the host's."""

    def __init__(self, path, bwrap, site):
        self.path, self.bwrap, self.site = path, bwrap, site
        self.indexes = defaultdict(str)
        for folder in ("bin", "sbin", "lib"):
            (path / "usr" / folder).mkdir(parents=True)
            (path / folder).symlink_to(f"usr/{folder}")
            for entry in Path("/usr", folder).iterdir():
                if not entry.name.startswith(("gcc", "modules", "mount.", *STAND_IN_PROGRAMS)):
                    (path / "usr" / folder / entry.name).symlink_to(f"/host{entry.resolve()}")
        for link in ("lib64", "usr/lib64", "usr/share"):
            (path / link).symlink_to(f"/host/usr/{link.removeprefix('usr/')}")
        for folder in ("etc/apt/preferences.d", "etc/alternatives", "var/log/apt", "var/cache/apt", "tmp", MODULES):
            (path / folder).mkdir(parents=True)
        for name, script in STAND_IN_PROGRAMS.items():
            write(path / "usr/bin" / name, f"#!/bin/sh\n{script}")
        write(path / "var/lib/dpkg/status", "")
        write(path / "etc/passwd", "root:x:0:0::/:/bin/sh\n")
        write(path / "etc/group", "root:x:0:\n")
        write(path / "etc/apt/apt.conf.d/root", 'APT::Sandbox::User "root"; DPkg::Options { "--force-unsafe-io"; };\n')

    def offer(self, repository, name, version="1.0-1", files=None, *, postinst="", **relations):
        tree, archive = self.path / "trees" / f"{name}_{version}", f"{name}_{version}.deb"
        control = (
            f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: tests\nDescription: a stand-in\n"
        )
        control += "".join(f"{relation.title()}: {packages}\n" for relation, packages in relations.items())
        scripts = {"DEBIAN/control": control, "DEBIAN/postinst": f"#!/bin/sh -e\n{postinst}\n"}
        for file, text in (scripts | (files or {})).items():
            write(tree / file, text)
        (folder := self.path / "repositories" / repository).mkdir(parents=True, exist_ok=True)
        subprocess.run(["dpkg-deb", "-Znone", "--build", tree, folder / archive], check=True, capture_output=True)
        data = (folder / archive).read_bytes()
        self.indexes[repository] += (
            f"{control}Filename: ./{archive}\nSize: {len(data)}\nSHA256: {sha256(data).hexdigest()}\n\n"
        )

    def provision(self, step, settings):
        """Runs a step as `cloud render` writes it for a machine with these settings."""
        machine = f"{{os: ubuntu-22.04, cells: fake, aws: {{regions: us-east-1}}, {settings}}}"
        self.site.write("cloud.yaml", f"machines: {{node: {machine}}}")
        (rendered,) = self.site.json("cloud", "render")
        shutil.copytree(self.site.path / rendered["folder"] / "envkiln", self.path / "envkiln", dirs_exist_ok=True)
        for name, index in self.indexes.items():
            listed = f"SHA256:\n {sha256(index.encode()).hexdigest()} {len(index)} Packages\n"
            write(self.path / "repositories" / name / "Packages", index)
            write(self.path / "repositories" / name / "Release", f"{RELEASES[name]}\n{listed}")
            write(
                self.path / f"etc/apt/sources.list.d/{name}.list", f"deb [trusted=yes] file:/repositories/{name} ./\n"
            )
        return self.run(f"apt-get update && bash /envkiln/steps/{step}.sh")

    def run(self, script):
        command = [self.bwrap, "--unshare-all", "--die-with-parent", "--uid", "0", "--gid", "0", "--cap-add", "ALL"]
        command += ["--bind", self.path, "/", "--ro-bind", "/usr", "/host/usr", "--dev", "/dev", "--proc", "/proc"]
        command += ["--chdir", "/", "bash", "-c", script]
        return subprocess.run(
            command, env={"PATH": "/usr/sbin:/usr/bin"}, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )

    def installed(self):
        return dict(line.split() for line in self.run("dpkg-query --show").stdout.splitlines())

    def held(self):
        return set(self.run("apt-mark showhold").stdout.split())


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.chmod(path, 0o755)


@pytest.fixture
def root(tmp_path, bwrap, fake_site):
    machine = AptRoot(tmp_path / "root", bwrap, fake_site)
    machine.offer("ubuntu", "nfs-common")
    machine.offer("vendors", "amazon-efs-utils")
    machine.offer("vendors", "lustre-client-utils", files={"usr/sbin/mount.lustre": "#!/bin/sh"})
    machine.offer("ubuntu", f"linux-image-{KERNEL}")
    return machine


def offer_lustre(root, kernel):
    files = {f"usr/lib/modules/{kernel}/updates/lustre.ko": ""}
    relations = {"depends": f"linux-image-{KERNEL}", "recommends": "lustre-client-utils"}
    root.offer("vendors", f"lustre-client-modules-{kernel}", files=files, **relations)


def offer_drivers(root, *, kernels_gcc):
    """Ubuntu's are the newer. Either side's module is built only by the kernel's own compiler."""
    config = {f"{MODULES}/build/.config": f"CONFIG_GCC_VERSION={kernels_gcc}0300\n"}
    root.offer("ubuntu", f"linux-headers-{KERNEL}", files=config)
    root.offer("ubuntu", f"linux-modules-extra-{KERNEL}", files={f"{MODULES}/kernel/ib_umad.ko.zst": ""})
    for major in (11, 12):
        root.offer("ubuntu", f"gcc-{major}", files={f"usr/bin/gcc-{major}": f"#!/bin/sh\necho {major}"})
    root.offer("ubuntu", "gcc", depends="gcc-11", postinst="ln -s gcc-11 /usr/bin/gcc")
    root.offer("ubuntu", "infiniband-diags")
    root.offer("vendors", "nvidia-container-toolkit")
    root.offer("nvidia", "nvlsm")
    for side, version in (("ubuntu", "580.95.05-0ubuntu0.22.04.1"), ("nvidia", "580.82.07-0ubuntu1")):
        dkms = f"test $(/usr/bin/gcc) = {kernels_gcc}; echo {version.partition('-')[0]} >/{MODULES}/nvidia.ko"
        root.offer(side, "nvidia-dkms-580-open", version, depends="gcc", postinst=dkms)
        root.offer(side, "libnvidia-compute-580", version)
    parts = "nvidia-dkms-580-open, libnvidia-compute-580"
    root.offer("nvidia", "nvidia-open", "580.82.07-0ubuntu1", depends=parts)
    root.offer("nvidia", "nvidia-open", "590.44.01-0ubuntu1", depends="nvidia-dkms-590-open")
    root.offer("nvidia", "nvidia-fabricmanager", "580.82.07-1")
    root.offer("nvidia", "nvidia-fabricmanager", "580.95.05-1")
    root.offer("ubuntu", "nvidia-headless-580-server-open", "580.95.05-0ubuntu0.22.04.1", depends=parts)
    root.offer("ubuntu", "nvidia-utils-580-server", "580.95.05-0ubuntu0.22.04.1")
    for version in ("580.82.07", "580.95.05"):
        root.offer("ubuntu", "nvidia-fabricmanager-580", f"{version}-0ubuntu0.22.04.1")


def test_lustre_can_be_mounted(root):
    offer_lustre(root, KERNEL)
    done = root.provision("filesystems", "")
    assert done.returncode == 0, done.stdout
    assert root.run("command -v mount.lustre").returncode == 0 and f"lustre-client-modules-{KERNEL}" in root.held()


def test_a_kernel_that_fsx_lacks_fails_only_those_who_asked_for_lustre(root):
    for kernel in ("6.8.0-999-aws", "6.8.0-1039-aws"):
        offer_lustre(root, kernel)
    done = root.provision("filesystems", "")
    assert done.returncode == 0 and "envkiln warns: there is no Lustre client" in done.stdout, done.stdout
    assert root.run('source /envkiln/settings.sh; printf "%s," "${FILESYSTEMS[@]}"').stdout == "nfs,efs,"
    done = root.provision("filesystems", "filesystems: [lustre]")
    assert done.returncode == 1 and "the newest is for 6.8.0-1039-aws" in done.stdout, done.stdout


@pytest.mark.parametrize(
    ("vendor", "driver", "fabric_manager"),
    [
        ("nvidia", "580.82.07-0ubuntu1", {"nvidia-fabricmanager": "580.82.07-1"}),
        ("os", "580.95.05-0ubuntu0.22.04.1", {"nvidia-fabricmanager-580": "580.95.05-0ubuntu0.22.04.1"}),
    ],
)
def test_the_whole_driver_comes_from_the_chosen_side(root, vendor, driver, fabric_manager):
    offer_drivers(root, kernels_gcc=11)
    done = root.provision("nvidia", f"driver: {{version: 580, from: {vendor}}}")
    assert done.returncode == 0, done.stdout
    installed = root.installed()
    assert (installed["nvidia-dkms-580-open"], installed["libnvidia-compute-580"]) == (driver, driver)
    assert {name: version for name, version in installed.items() if "fabricmanager" in name} == fabric_manager


def test_the_driver_is_built_by_the_kernels_compiler(root):
    offer_drivers(root, kernels_gcc=12)
    done = root.provision("nvidia", "driver: 580")
    assert done.returncode == 0 and (root.path / MODULES / "nvidia.ko").exists(), done.stdout


def test_a_b200_has_what_fabric_manager_needs_and_the_kernel_stays_held(root):
    offer_drivers(root, kernels_gcc=11)
    done = root.provision("nvidia", "driver: 580")
    assert done.returncode == 0, done.stdout
    assert {"nvlsm", "infiniband-diags"} <= root.installed().keys()
    assert root.run("cat /etc/modules-load.d/*").stdout == "ib_umad\n"
    assert {f"linux-headers-{KERNEL}", f"linux-modules-extra-{KERNEL}"} <= root.held()


def test_a_fast_network_gets_its_drivers_or_the_build_fails(root):
    for name in ("rdma-core", "ibverbs-providers", "ibverbs-utils"):
        root.offer("ubuntu", name)
    drivers = {f"{MODULES}/kernel/{name}.ko.zst": "" for name in ("ib_uverbs", "efa")}
    root.offer("ubuntu", f"linux-modules-extra-{KERNEL}", files=drivers)
    done = root.provision("networks", "networks: efa")
    assert done.returncode == 0, done.stdout
    assert "rdma-core" in root.installed() and f"linux-modules-extra-{KERNEL}" in root.held()
    assert (root.path / "etc/modules-load.d/envkiln-networks.conf").read_text().split() == ["efa", "ib_uverbs"]
    refused = root.provision("networks", "networks: roce")
    assert refused.returncode and "has no module mlx5_ib" in refused.stdout
