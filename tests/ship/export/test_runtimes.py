"""Real images, exported and given to the runtimes that the formats are for."""

import json
import os
import subprocess
from functools import partial

import pytest

from envkiln.image.layout import Layout
from envkiln.store.cache import Cache
from envkiln.tools import tool
from support.workspace import Workspace

pytestmark = pytest.mark.slow

CELL = "mpi:py3.12-cpu"
ODD = """it's "$HOME" `id` \\ é"""
MATRIX = f"""
environments:
  mpi:
    python: 3.12
    conda_cli: false
    conda: [openmpi=4.1, mpi4py]
    env: {{ODD: {json.dumps(ODD)}, CHANGED: image}}
    command: [python3, -c, "print('by default')"]
"""
ENVIRONMENT = ["python3", "-c", "import json, os; print(json.dumps(dict(os.environ)))"]
FILES = "find /opt /usr -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum"
REDUCTION = """
from mpi4py import MPI
world = MPI.COMM_WORLD
total = world.reduce(10 ** world.rank)
if world.rank == 0:
    print(world.size, total)
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory, cache_path):
    workspace = Workspace(tmp_path_factory.mktemp("mpi"), cache_path)
    workspace.write("matrix.yaml", MATRIX)
    workspace.envkiln("build")
    return workspace


@pytest.fixture(scope="module")
def image(built):
    return Layout(built.layout).get(CELL, built.project.cell(CELL).platform.name)


@pytest.fixture(scope="module")
def files(built):
    return built.shell(CELL, FILES)


@pytest.fixture(scope="module")
def apptainer(built):
    built.envkiln("export", "--format=sif", "--to=image.sif")
    program = tool("apptainer", Cache(built.cache))
    built.env |= {"PATH": f"{os.environ['PATH']}:{program.parent}", "APPTAINER_CONFIGDIR": str(built.path / "config")}
    return program


def output(built, *words, env=None):
    variables = os.environ | built.env | (env or {})
    done = subprocess.run(words, cwd=built.path, env=variables, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"
    return done.stdout.strip()


def test_apptainer_sees_the_images_files_and_variables(built, image, files, apptainer):
    start = (apptainer, "exec", "--userns", "--env=CHANGED=user", "image.sif")
    seen = json.loads(output(built, *start, *ENVIRONMENT, env={"ODD": "the host's"}))
    assert seen["ODD"] == ODD
    assert seen.items() >= (image.env | {"CHANGED": "user", "LD_LIBRARY_PATH": "/.singularity.d/libs"}).items()
    assert output(built, *start, "sh", "-c", FILES) == files


def test_apptainer_runs_inspects_and_extends_the_file(built, apptainer):
    assert output(built, apptainer, "run", "--userns", "image.sif") == "by default"
    assert output(built, apptainer, "run", "--userns", "image.sif", "echo", "a  $b") == "a  $b"
    assert f"org.opencontainers.image.title: {CELL}" in output(built, apptainer, "inspect", "image.sif")
    output(built, "cp", "image.sif", "more.sif")
    output(built, apptainer, "sif", "add", "--datatype=7", "more.sif", built.matrix)
    assert output(built, apptainer, "sif", "dump", "3", "more.sif") == MATRIX.strip()
    assert output(built, apptainer, "run", "--userns", "more.sif") == "by default"


@pytest.mark.needs("mpirun")
def test_the_hosts_mpirun_reduces_across_two_containers(built, apptainer):
    env = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "OMPI_MCA_btl": "self,vader",
        # Ranks in user namespaces of their own may not read each other's memory.
        "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    }
    rank = (apptainer, "exec", "--userns", "image.sif", "python3", "-c", REDUCTION)
    assert output(built, "mpirun", "-np", "2", *rank, env=env) == "2 11"


def test_a_sqsh_is_reproducible_and_starts_as_enroot_would(built, image, files, bwrap):
    """enroot is in no registry. This follows its steps: unsquashfs, /etc/environment, and `sh /etc/rc`."""
    built.envkiln("export", "--format=sqsh", "--to=one.sqsh", "--release=one.json")
    one_core = partial(os.sched_setaffinity, 0, [min(os.sched_getaffinity(0))])
    built.envkiln("export", "--format=sqsh", "--to=two.sqsh", "--release=two.json", preexec_fn=one_core)
    output(built, "cmp", "one.sqsh", "two.sqsh")
    output(built, tool("mksquashfs", Cache(built.cache)).with_name("unsquashfs"), "-d", "root", "one.sqsh")
    variables = (built.path / "root/etc/environment").read_text().splitlines()
    start = (
        bwrap,
        "--unshare-user",
        "--ro-bind",
        "root",
        "/",
        "--dev",
        "/dev",
        "env",
        "-i",
        *variables,
        "sh",
        "/etc/rc",
    )
    assert output(built, *start) == "by default"
    assert json.loads(output(built, *start, *ENVIRONMENT)).items() >= image.env.items()
    assert output(built, *start, "sh", "-c", FILES) == files


@pytest.mark.needs("docker", "dockerd")
def test_docker_loads_and_runs_it(built, image, files, docker):
    assert built.json("export", "--load=docker", env=docker.env)[0]["engine"] == "docker"
    assert docker.run(CELL) == "by default"
    assert json.loads(docker.run(CELL, *ENVIRONMENT)).items() >= image.env.items()
    assert docker.run(CELL, "sh", "-c", FILES) == files
    (archive,) = built.json("export", "--format=docker-archive")
    assert docker("load", "--quiet", "--input", archive["location"]) == f"Loaded image: {CELL}"


@pytest.mark.needs("docker")
def test_an_engine_that_is_not_running_is_named(built):
    nowhere = {"DOCKER_HOST": f"unix://{built.path}/none", "DOCKER_CONTEXT": ""}
    assert "`docker info`" in built.envkiln("export", "--load=docker", env=nowhere, status=1).stderr


@pytest.mark.needs("podman")
def test_podman_loads_it_and_reads_the_oci_archive(built, image, tmp_path):
    (tmp_path / "storage.conf").write_text(
        f'[storage]\ndriver = "overlay"\ngraphroot = "{tmp_path}/graph"\nrunroot = "{tmp_path}/run"\n'
    )
    (tmp_path / "containers.conf").write_text(
        f'[containers]\ndefault_ulimits = []\n[engine]\ntmp_dir = "{tmp_path}/tmp"\nevents_logger = "none"\n'
        'runtime = "runc"\ncgroup_manager = "cgroupfs"\n'
    )
    env = {"CONTAINERS_STORAGE_CONF": f"{tmp_path}/storage.conf", "CONTAINERS_CONF": f"{tmp_path}/containers.conf"}
    limits = ("--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024")
    built.envkiln("export", "--load=podman", env=env)
    assert (
        output(built, "podman", "run", "--rm", "--pull=never", "--network=none", *limits, CELL, env=env) == "by default"
    )
    output(built, "podman", "rmi", CELL, env=env)
    built.envkiln("export", "--format=oci-archive", "--to=image.tar")
    output(built, "podman", "load", "--input=image.tar", env=env)
    assert output(built, "podman", "image", "inspect", "--format={{.Digest}}", CELL, env=env) == image.digest
    output(built, "podman", "rmi", CELL, env=env)
