import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml
from uv import find_uv_bin

from envkiln.model.lock import Lock, PyPIPackage
from envkiln.model.release import Release, ReleasedImage, write_release

EVERYTHING = {"ray": "2.61.0", "aiohttp-cors": "0.8", "wget": "1", "jupyterhub": "5.4.0", "lomond": "0.3"}
ODD_WORDS = (
    *("y", "No", "1e-3", "0o7", "010", "1_000", "null", "~", "", "2026-01-01", "=", "<<"),
    *("a: b # c", "- x", "*", "{username}", "--", "--json", " é\U0001f600 ", "\u2028\x85"),
    *("$HOME", "$(HOME)", "$$", "$$(A)", "`id`", 'it\'s "so" \\', "a,b;c|d", "one\r\n#SBATCH --nodes=9\n"),
)


def released(
    cell, digit, packages=EVERYTHING, platform="linux/amd64", registries=("one.example/ml", "two.example:5000")
):
    pins = [PyPIPackage(name=name, version=at, file="a.whl", sha256="0" * 64) for name, at in (packages or {}).items()]
    lock = Lock(format=1, cell=cell, platform=platform, spec="0" * 64, os="debian12", pypi=pins)
    return ReleasedImage(
        cell=cell,
        platform=platform,
        cuda=cell.partition("-cuda")[2] or None,
        digest=f"sha256:{'f' * 64}",
        references=[f"{registry}/{cell.partition(':')[0]}@sha256:{digit * 64}" for registry in registries],
        lock=None if packages is None else lock,
    )


@pytest.fixture
def odd_words():
    """Each means something else to YAML, a shell, the kubelet or KubeSpawner."""
    return list(ODD_WORDS)


@pytest.fixture
def site(workspace):
    """A release with a CPU cell for two platforms and a CUDA cell for one, and no matrix."""

    def publish(*images):
        write_release(workspace.path / "build/release.json", Release(version="1.0", images=images))

    def use(*words, **options):
        return workspace.envkiln("use", *words, **options)

    cpu, cuda = "train:py3.12-cpu", "train:py3.12-cuda12.4"
    publish(released(cpu, "0"), released(cpu, "0", platform="linux/arm64"), released(cuda, "1"))
    return SimpleNamespace(
        workspace=workspace,
        cpu=cpu,
        cuda=cuda,
        cpu_image=f"one.example/ml/train@sha256:{'0' * 64}",
        cuda_image=f"one.example/ml/train@sha256:{'1' * 64}",
        released=released,
        publish=publish,
        use=use,
        documents=lambda *words: list(yaml.safe_load_all(use(*words).stdout)),
    )


@pytest.fixture(scope="session")
def python_with(tmp_path_factory):
    """Makes an environment of its own for a platform's package, whose pins would clash with envkiln's."""

    def install(*words):
        folder = tmp_path_factory.mktemp("platform")
        subprocess.run([find_uv_bin(), "venv", "--quiet", "--python", sys.executable, folder], check=True)
        subprocess.run([find_uv_bin(), "pip", "install", "--quiet", "--python", folder, *words], check=True)
        return folder / "bin/python"

    return install
