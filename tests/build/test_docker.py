"""An image is an ordinary system to real Docker, and to the people who build on it."""

import os
import shutil
import ssl

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.needs("docker", "dockerd", "docker-registry")]

CELL = "plain:py3.12-cpu"
MATRIX = "environments: {plain: {python: 3.12, conda: [numpy], pip: [six]}}"

# The host may reach its mirrors through a proxy with a certificate of its own, which no image knows.
DOCKERFILE = """\
ARG BASE
FROM $BASE
COPY host.pem /usr/local/share/host.pem
ARG CONDA_SSL_VERIFY=/usr/local/share/host.pem PIP_CERT=/usr/local/share/host.pem
RUN echo 'Acquire::https::CAInfo "/usr/local/share/host.pem";' >/etc/apt/apt.conf.d/host
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends jq
RUN conda install --yes toolz
RUN pip install --no-cache-dir pyfiglet
"""


def derive(docker, base, folder):
    folder.mkdir()
    (folder / "Dockerfile").write_text(DOCKERFILE)
    shutil.copyfile(ssl.get_default_verify_paths().cafile, folder / "host.pem")
    proxies = [f"--build-arg={name}" for name in os.environ if name.lower().endswith("_proxy")]
    words = ["build", "--network=host", f"--build-arg=BASE={base}", *proxies, "--tag=derived", folder]
    return docker(*words, env={"DOCKER_BUILDKIT": "0"})


def test_apt_conda_and_pip_work_in_an_image_built_from_ours(workspace, docker, real_registry, tmp_path):
    workspace.write("matrix.yaml", MATRIX)
    [built] = workspace.json("build")
    real_registry.crane("push", workspace.layout, reference := f"{real_registry.address}/{CELL}")
    assert built["digest"] in docker("pull", reference)
    assert docker.run(reference, "python", "-c", "import numpy; print(numpy.arange(4).sum())", flags=["-u12345"]) == "6"

    derive(docker, reference, tmp_path / "context")
    assert docker.run("derived", "jq", "-n", "1 + 1") == "2"
    assert docker.run("derived", "python", "-c", "import numpy, pyfiglet, six, toolz; print('all')") == "all"
    assert docker.run("derived", "pip", "check") == "No broken requirements found."
    assert docker.run("derived", "dpkg", "--audit") == ""
