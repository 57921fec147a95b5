"""Solves on made-up repodata and indexes."""

import json

import pytest


@pytest.fixture
def stack(made_up, repository):
    for version in ("1.26.4", "2.1.0"):
        repository.conda_python("numpy", version)
        repository.wheel("numpy", version)
    repository.wheel("six")
    for version in ("11.8", "12.4"):
        repository.conda("cuda-version", version)
    repository.conda("cuda-cudart", "12.4.1", depends=["cuda-version 12.4.*"])
    repository.conda("cudatoolkit", "11.8.0", depends=["cuda-version 11.8.*"])
    repository.conda("pytorch", "2.5.1", build="cpu_0", depends=["python"])
    repository.conda("pytorch", "2.5.1", build="cuda124_0", depends=["python 3.11.*", "cuda-version 12.4.*", "__cuda"])
    return made_up


def builds(workspace):
    return {pin["name"]: pin["build"] for pin in json.loads(workspace.lock_file.read_text())["conda"]}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("conda: [numpyy]", ["'numpyy'", "did you mean 'numpy'?"]),
        ("conda: [numpy=99]", ["can't get numpy=99", "numpy 2.1.0 would work"]),
        ("pip: [six==99]", ["can't get six==99 from PyPI"]),
        ("pytorch: 2.5\ncuda: 12.4", ["a CUDA build of pytorch 2.5", "it would work with Python 3.11"]),
    ],
)
def test_what_cant_be_had_is_named_with_a_way_out(stack, keys, words):
    stack.extend(keys)
    before = stack.files()
    error = stack.envkiln("lock", status=2).stderr
    assert "matrix.yaml:7:" in error
    assert [phrase for phrase in words if phrase not in error] == []
    assert stack.files() == before


@pytest.mark.parametrize(
    ("keys", "listed"),
    [
        ("pytorch: 2.6\ncuda: 12.4", "there are CUDA builds of pytorch 2.7.0 for Python 3.12; 2.5.1\n"),
        ("pytorch: 2.7", "there are CPU builds of pytorch 2.5.1 to 2.6.0\n"),
    ],
)
def test_a_refusal_lists_only_the_builds_that_the_cell_could_use(stack, repository, keys, listed):
    repository.conda("pytorch", "2.6.0", build="cpu_0", depends=["python"])
    repository.conda("pytorch", "2.7.0", build="cuda124_0", depends=["python >=3.12,<3.13", "__cuda"])
    stack.extend(keys)
    assert listed in stack.envkiln("lock", status=2).stderr


@pytest.mark.parametrize(("cuda", "build"), [("none", "cpu_0"), ("12.4", "cuda124_0")])
def test_a_framework_that_is_only_a_dependency_gets_the_cells_build(stack, repository, cuda, build):
    repository.conda("trainer", depends=["pytorch"])
    stack.edit("3.12", "3.11")
    stack.extend(f"cuda: {cuda}\nconda: [trainer]")
    stack.envkiln("lock")
    assert builds(stack)["pytorch"] == build


def test_pips_limits_move_condas_package_instead_of_doubling_it(stack, repository):
    repository.wheel("picky", requires=["numpy<2"])
    stack.extend("conda: [numpy]\npip: [picky]")
    stack.envkiln("lock")
    assert (stack.locked("pypi"), stack.locked("conda")["numpy"]) == ({"picky": "1.0"}, "1.26.4")


@pytest.mark.parametrize(("requires", "words"), [([], "a CPU build of torch"), (["nvidia-cublas-cu11"], "for CUDA 11")])
def test_a_cuda_cell_refuses_a_cpu_wheel_and_a_second_cuda(stack, repository, requires, words):
    repository.wheel("torch", "2.5.0", requires=requires)
    repository.wheel("nvidia_cublas_cu11")
    stack.extend("cuda: 12.4\npytorch: 2.5\nfrom_pypi: [pytorch]")
    assert words in stack.envkiln("lock", status=2).stderr


def test_a_framework_built_for_numpy_1_gets_numpy_1(stack, repository):
    repository.wheel("torch", "2.2.0", requires=["numpy"])
    stack.extend("pytorch: 2.2\nfrom_pypi: [pytorch]")
    stack.envkiln("lock")
    assert stack.locked("pypi")["numpy"] == "1.26.4"


def test_locks_change_only_what_is_asked_or_what_vanished(made_up, repository):
    first = {name: repository.conda(name) for name in ("aa", "bb", "cc")}
    made_up.extend("conda: [aa, bb, cc]")
    made_up.envkiln("lock")
    for name in (*first, "dd"):
        repository.conda(name, "2.0")

    def versions():
        return [made_up.locked("conda")[name] for name in first]

    made_up.edit("cc]", "cc, dd]")
    before = made_up.files()
    assert "no longer matches its lock" in made_up.envkiln("build", "--frozen", status=2).stderr
    assert made_up.files() == before
    assert [change["name"] for change in made_up.json("lock")[0]["changes"]] == ["dd"]
    made_up.envkiln("lock", "--update", "aa")
    assert versions() == ["2.0", "1.0", "1.0"]

    repository.withdraw(first["bb"])
    assert "bb-1.0-0.tar.bz2 is on none of the mirrors" in made_up.envkiln("build", status=1).stderr
    repository.conda("bb", build="1")
    assert "RELOCKED" in made_up.envkiln("build", "--relock-missing").stderr
    assert versions() == ["2.0", "1.0", "1.0"]


def test_a_lock_that_cant_be_read_is_kept(made_up):
    path = made_up.write("locks/fake/py3.12-cpu.amd64.json", "<<<<<<< HEAD")
    assert "not valid JSON" in made_up.envkiln("build", status=2).stderr
    assert path.read_text() == "<<<<<<< HEAD"
