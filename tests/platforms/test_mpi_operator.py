"""A launcher and two workers, with the files and variables that the MPI operator gives its pods."""

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.mirrors, pytest.mark.needs("unshare", "nsenter", "ip")]

WORKERS = {"127.0.0.2": "sum-worker-0.sum.team.svc", "127.0.0.3": "sum-worker-1.sum.team.svc"}
OPERATORS_VARIABLES = {
    "OMPI_MCA_orte_default_hostfile": "/etc/mpi/hostfile",
    "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
    "OMPI_MCA_plm_rsh_args": "-o ConnectionAttempts=10",
}
# UCX would look for the host's devices, which /sys still lists.
OVER_TCP = ["--mca", "pml", "ob1", "--mca", "btl", "tcp,self", "--mca", "btl_tcp_if_include", "pods"]
# Every sandbox has the same host name, and mpirun tells nodes apart by theirs.
NAMED = [
    *("unshare", "--map-current-user", "--keep-caps", "--uts", "sh", "-ec"),
    'hostname "$0"; exec setpriv --inh-caps=-all --ambient-caps=-all "$@"',
]
RANK = """
import os
from mpi4py.MPI import COMM_WORLD as world
seen = world.gather([os.getuid(), *os.environ["SSH_CONNECTION"].split()[2:], os.environ.get("POD")])
if seen:
    print(seen)
"""


@pytest.fixture(scope="module")
def image(image_with):
    return image_with("mpi-operator")


@pytest.mark.parametrize(
    ("sshd", "pods"),
    [
        (["envkiln-sshd"], ['a "$pod" at 127.0.0.2', 'a "$pod" at 127.0.0.3']),
        (["/usr/sbin/sshd", "-De"], [None, None]),
    ],
    ids=["the-images-command", "the-operators-default"],
)
def test_mpirun_reaches_two_workers_without_root(image, network, tmp_path, sshd, pods):
    (keys := tmp_path / "keys").mkdir()
    (config := tmp_path / "config").mkdir()
    secret = {"/home/mpiuser/.ssh": keys}
    make = "cd .ssh; ssh-keygen -q -t ecdsa -b 521 -N '' -f id_rsa; cp id_rsa.pub authorized_keys; chmod 1777 ."
    network.start(image, "sh", "-ec", make, mounts=secret).output()
    (config / "hostfile").write_text("".join(f"{name} slots=1\n" for name in WORKERS.values()))
    with network.hosts.open("a") as hosts:
        hosts.writelines(f"{address} {name}\n" for address, name in WORKERS.items())
    for address, name in WORKERS.items():
        env = {"POD": f'a "$pod" at {address}'}
        command = [*NAMED, name.partition(".")[0], *sshd, "-o", f"ListenAddress={address}"]
        network.start(image, *command, env=env, mounts=secret).wait_for("listening")

    command = ["mpirun", "-n", "2", *OVER_TCP, "python", "-c", RANK]
    launcher = network.start(image, *command, env=OPERATORS_VARIABLES, mounts={**secret, "/etc/mpi": config})
    assert str([[1000, address, "2222", pod] for address, pod in zip(WORKERS, pods, strict=True)]) in launcher.output()


def test_the_profile_passes(image):
    assert image.failures("mpi-operator", status=0) == ""


def test_with_another_uid_and_open_mpi_4_the_profile_passes_too(image_with):
    image = image_with("mpi-operator: {uid: 1001}, mpi: {openmpi: 4}")
    assert image.shell("image", "id -u; id -un") == "1001\nmpiuser"
    assert image.failures("mpi-operator", status=0) == ""


@pytest.mark.parametrize(
    ("files", "causes"),
    [
        (
            "/etc/ssh/ssh_config.d/mpi-operator.conf: {text: 'Port 2222'}, /etc/ssh/ssh_host_rsa_key: {text: x}",
            ["it needs StrictHostKeyChecking no", "would share these host keys", "the job's key doesn't log in"],
        ),
        ("/opt/conda/etc/prte-default-hostfile: {text: '#'}", ["did not go to the host in /etc/mpi/hostfile"]),
        ("/home/mpiuser/.bashrc: {text: '#'}", ["doesn't get the image's PATH"]),
    ],
    ids=["ssh", "hostfile", "path"],
)
def test_the_profile_names_what_is_broken(image, tmp_path, files, causes):
    messages = image.changed(tmp_path, f"files: {{{files}}}").failures("mpi-operator", status=1)
    assert [cause for cause in causes if cause not in messages] == [], messages
