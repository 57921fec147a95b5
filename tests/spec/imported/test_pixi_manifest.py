import re

import pytest

from envkiln.base.platforms import ARM64
from support.toml_projects import declared_in, indexes_of, line_at, notes_of, refusal_of, written

MANIFEST = """
[workspace]
name = "model"
channels = ["conda-forge", { channel = "last", priority = -1 }]
platforms = ["linux-64", "linux-aarch64", "osx-arm64"]
exclude-newer = "2025-01-02"

[dependencies]
python = "3.12.*"
numpy = ">= 1.26, <3"
ffmpeg = "*"

[target.linux-64.dependencies]
numpy = "<2"

[target.osx-arm64.dependencies]
mlx = "*"

[pypi-dependencies]
rich = "*"
kernels = { git = "https://git.example/kernels.git", rev = "abc" }

[activation.env]
MODE = "plain"
DATA = "$PIXI_PROJECT_ROOT/data"

[feature.gpu]
channels = ["nvidia"]
platforms = ["linux-64"]
system-requirements.cuda = "12.4"
dependencies.pytorch = { version = "2.5.*", build = "cuda*", channel = "conda-forge" }
dependencies.nccl = { version = ">=2", build-number = ">=1" }
pypi-dependencies.xformers = { version = ">=0.0.28", index = "https://wheels.example/cu124", extras = ["all"] }
activation.env.MODE = "gpu"

[feature.lint.dependencies]
ruff = "*"

[environments]
gpu = ["gpu"]
lint = { features = ["lint"], no-default-feature = true }
"""
LOCAL = '[workspace]\nchannels = []\nplatforms = ["linux-64"]\n'


@pytest.fixture
def manifest(tmp_path):
    return lambda text: written(tmp_path / "pixi.toml", text)


def test_the_default_environment_is_taken_for_the_platform(manifest):
    declared = declared_in(manifest(MANIFEST))
    assert (declared.name, declared.cuda, declared.exclude_newer) == ("model", None, "2025-01-02")
    assert (declared.conda, declared.channels) == (["python 3.12.*", "numpy <2", "ffmpeg"], ["conda-forge", "last"])
    assert line_at(declared.conda[1].origin) == 'numpy = "<2"'
    assert declared.pip == ["rich", "kernels @ git+https://git.example/kernels.git@abc"]
    assert declared.env == {"MODE": "plain"}
    assert notes_of(declared) == [
        "the variable DATA is not set, since only a shell can work out its value",
        "not chosen, and so left out: the environments gpu, lint",
    ]
    assert declared_in(manifest(MANIFEST), platform=ARM64).conda[1] == "numpy >=1.26,<3"


def test_an_environment_adds_its_features(manifest):
    declared = declared_in(manifest(MANIFEST), groups=["gpu"])
    assert (declared.cuda, declared.env) == ("12.4", {"MODE": "gpu"})
    assert declared.channels == ["nvidia", "conda-forge", "last"]
    assert declared.conda[:2] == ["conda-forge::pytorch 2.5.* cuda*", 'nccl[version=">=2",build_number=">=1"]']
    assert declared.pip[0] == "xformers[all]>=0.0.28"
    assert indexes_of(declared) == [("https://wheels.example/cu124", "xformers")]
    assert declared_in(manifest(MANIFEST), groups=["lint"]).conda == ["ruff"]


def test_a_wrong_choice_is_refused(manifest):
    path = manifest(MANIFEST)
    assert refusal_of(path, groups=["cuda"]).hint == "choose from default, gpu, lint"
    assert "only one pixi environment" in refusal_of(path, groups=["gpu", "lint"]).cause
    assert "is not for linux-aarch64" in refusal_of(path, groups=["gpu"], platform=ARM64).cause
    assert "no extra" in refusal_of(path, extras=["gpu"]).cause


def test_pypi_options_are_taken_or_noted(manifest):
    text = """
        [pypi-options]
        index-url = "https://main.example"
        extra-index-urls = ["https://extra.example"]
        find-links = [{ path = "wheels" }, { url = "https://links.example" }]
        no-build = true
        dependency-overrides.numpy = ">=2"
        [activation]
        scripts = ["setup.sh"]
        [constraints]
        openssl = "<4"
    """
    declared = declared_in(manifest(LOCAL + text))
    assert indexes_of(declared) == [("https://extra.example",), ("https://main.example",)]
    assert declared.pip == ["-f ./wheels", "-f https://links.example", "--only-binary :all:"]
    assert declared.overrides == ["numpy>=2"]
    assert (declared.conda_constraints, declared.replacing_index) == (["openssl <4"], "https://main.example")
    assert notes_of(declared) == ["`activation.scripts` is not used"]


def test_a_platform_can_name_cuda(manifest):
    text = """
        [workspace]
        platforms = [{ name = "big-gpu", platform = "linux-64", cuda = "12.8" }]
        [target.big-gpu.dependencies]
        nccl = "*"
    """
    declared = declared_in(manifest(text))
    assert (declared.cuda, declared.conda) == ("12.8", ["nccl"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[dependencies]\na = { path = "a" }', "has `path`, which is not supported"),
        ('[pypi-dependencies]\na = "1.2"', "not a range of versions"),
        ('[environments]\ndefault = ["gpu"]', "no feature 'gpu'"),
        ('[system-requirements]\ncuda = "new"', "not a CUDA version"),
    ],
)
def test_a_fault_is_refused_at_its_line(manifest, text, cause):
    error = refusal_of(manifest(LOCAL + text))
    assert cause in error.cause
    assert error.origin.line == 5


def test_an_old_manifest_is_known_under_any_name(tmp_path):
    text = re.sub(r"\[workspace\]", "[project]", MANIFEST)
    assert declared_in(written(tmp_path / "gpu.toml", text)).conda[0] == "python 3.12.*"


def test_in_a_pyproject_extras_and_groups_are_features(tmp_path):
    text = """
        [project]
        name = "model"
        requires-python = ">=3.11"
        dependencies = ["rich"]
        optional-dependencies.plot = ["seaborn"]
        [dependency-groups]
        test = ["pytest"]
        [tool.pixi]
        workspace = { channels = ["conda-forge"], platforms = ["linux-64"] }
        dependencies.ffmpeg = "*"
        pypi-dependencies.model = { path = ".", editable = true }
        environments = { full = ["plot", "test"], bare = { features = ["test"], no-default-feature = true } }
    """
    path = written(tmp_path / "pyproject.toml", text)
    declared = declared_in(path, groups=["full"])
    assert (declared.python, declared.conda, declared.files) == (">=3.11", ["ffmpeg"], [])
    assert declared.pip == ["rich", "seaborn", "pytest", "-e model @ ."]
    assert declared_in(path, groups=["bare"]).pip == ["pytest"]
    assert refusal_of(path, groups=["x"]).hint == "choose from bare, default, full, test"
