"""An image with `rdma`, on the software RoCE device of Debian's kernel in a qemu guest."""

import re
import shutil
import subprocess

import pytest

from envkiln.base.progress import Reporter
from envkiln.image.unpacked import image_root

pytestmark = [pytest.mark.slow, pytest.mark.mirrors, pytest.mark.needs("qemu-system-x86_64", "cpio", "apt-get")]

MODULES = (
    *("virtio", "virtio_ring", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci", "netfs", "fscache"),
    *("9pnet", "9pnet_virtio", "9p", "dummy", "crc32_generic", "udp_tunnel", "ip6_udp_tunnel"),
    *("ib_core", "ib_uverbs", "rdma_rxe"),
)
INIT = f"""#!/busybox sh
# Twice, since the order in which the modules need each other differs between kernels.
for module in {" ".join(MODULES * 2)}; do /busybox insmod /$module.ko; done
/busybox mkdir /image
/busybox mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 image /image
for kind in proc:proc sysfs:sys devtmpfs:dev tmpfs:tmp; do /busybox mount -t ${{kind%:*}} none /image/${{kind#*:}}; done
/busybox cp /job /as_nccl.py /image/tmp
PATH=/opt/conda/bin:/usr/bin:/usr/sbin /busybox chroot /image /bin/bash -e /tmp/job
/busybox poweroff -f
"""
JOB = """
ip link set lo up; ip address add 192.0.2.1/24 dev dummy0; ip link set dummy0 up
rdma link add rxe0 type rxe netdev dummy0
chmod 666 /dev/infiniband/*
as_anyone="setpriv --reuid 12345 --regid 12345 --clear-groups"
$as_anyone ibv_devinfo
$as_anyone ibv_rc_pingpong -g 1 -n 20 &
until ss -ltn | grep -q :18515; do sleep 0.1; done
$as_anyone ibv_rc_pingpong -g 1 -n 20 127.0.0.1; wait $!
$as_anyone python /tmp/as_nccl.py
"""
# NCCL opens the library only once it has a GPU. This does the same, with the names that its file holds.
AS_NCCL = """
import ctypes, mmap, re
ctypes.CDLL(path := "/opt/conda/lib/libnccl.so.2")
text = mmap.mmap((file := open(path, "rb")).fileno(), 0, prot=mmap.PROT_READ)
start = text.find(b"libibverbs.so.1\\0")
names = set(re.findall(rb"\\0(ibv_\\w+)(?=\\0)", text[max(0, start - 4000) : start + 4000]))
verbs, count = ctypes.CDLL("libibverbs.so.1"), ctypes.c_int()
# NCCL does without this one, which only the newest rdma-core has.
names.discard(b"ibv_query_port_speed")
found = [name for name in names if hasattr(verbs, name.decode())]
verbs.ibv_get_device_list(ctypes.byref(count))
print(f"NCCL's calls: {len(found)} of {len(names)}, devices: {count.value}")
"""


def guest_files(folder):
    """Its kernel and its initramfs."""
    (unpacked := folder / "unpacked").mkdir(parents=True)
    depends = subprocess.check_output(["apt-cache", "depends", "linux-image-amd64"], text=True)
    kernel = re.search(r"Depends: (linux-image-\S+)", depends)[1]
    subprocess.run(["apt-get", "download", kernel, "busybox-static"], cwd=folder, check=True, capture_output=True)
    for deb in folder.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", deb, unpacked], check=True)
    (first := folder / "initramfs").mkdir()
    for name in ("bin/busybox", *(f"{module}.ko" for module in MODULES)):
        shutil.copy(next(path for path in unpacked.rglob(name) if path.is_file()), first)
    for name, text in {"init": INIT, "job": JOB, "as_nccl.py": AS_NCCL}.items():
        (first / name).write_text(text)
        (first / name).chmod(0o755)
    subprocess.run("ls | cpio --quiet -o -H newc >../initrd", shell=True, cwd=first, check=True)
    return next(unpacked.glob("boot/vmlinuz*")), folder / "initrd"


def test_it_lists_the_device_and_completes_a_ping_pong(workspace, tmp_path):
    keys = "conda_cli: false, bytecode: false, python: 3.12, cuda: 12.4, features: [nccl, rdma], apt: [iproute2]"
    workspace.write("matrix.yaml", f"environments:\n  one: {{{keys}}}\n")
    workspace.envkiln("build")
    project = workspace.project
    root = image_root(project.images.last(project.cells()[0]), project.cache, Reporter()).path
    kernel, initrd = guest_files(tmp_path / "guest")
    machine = ["-m", "1500", "-accel", "tcg", "-cpu", "max", "-nographic", "-no-reboot", "-nic", "none"]
    boot = ["-kernel", kernel, "-initrd", initrd, "-append", "console=ttyS0 quiet panic=-1"]
    share = ["-virtfs", f"local,path={root},mount_tag=image,security_model=none,readonly=on"]
    command = ["qemu-system-x86_64", *machine, *boot, *share]
    said = subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=600).decode(errors="replace")
    assert re.search(r"hca_id:\s+rxe0", said) and "PORT_ACTIVE" in said, said
    assert said.count("20 iters in") == 2
    found, wanted = map(int, re.search(r"NCCL's calls: (\d+) of (\d+), devices: 1", said).groups())
    assert found == wanted > 10
