"""Solves against the real conda-forge and PyPI."""

import pytest

from envkiln import InputError


def solved(workspace):
    project = workspace.project
    return project.lock(project.cells())[0].lock


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("pip: [six]", "conda: [numpyy]", ["'numpyy'", "did you mean 'numpy'?"]),
        ("pip: [six]", "conda: [numpy=99]", ["can't get numpy=99", "would work"]),
        ("pip: [six]", "pip: [six==99]", ["can't get six==99 from PyPI"]),
        ("pip: [six]", "apt: [htopp]", ["'htopp'", "did you mean 'htop'?"]),
    ],
)
def test_what_cant_be_had_is_named_with_a_way_out(like_tiny, old, new, words):
    like_tiny.edit(old, new)
    before = like_tiny.files()
    with pytest.raises(InputError) as raised:
        solved(like_tiny)
    assert raised.value.origin.line == 5
    assert all(word in str(raised.value) for word in words)
    assert like_tiny.files() == before


def test_pips_limits_move_condas_package_instead_of_doubling_it(like_tiny, repository):
    repository.wheel("picky", requires=["numpy<2"])
    like_tiny.edit("[six]", "[picky]")
    like_tiny.extend(f"conda: [numpy]\nindexes: [{repository.url}/simple]")
    lock = solved(like_tiny)
    assert [package.name for package in lock.pypi] == ["picky"]
    assert next(package.version for package in lock.conda if package.name == "numpy").startswith("1.")


@pytest.mark.parametrize(("requires", "words"), [([], "a CPU build of torch"), (["nvidia-cublas-cu11"], "for CUDA 11")])
def test_a_cuda_cell_refuses_a_cpu_wheel_and_a_second_cuda(like_tiny, repository, requires, words):
    repository.wheel("torch", "2.5.0", requires=requires)
    repository.wheel("nvidia_cublas_cu11")
    like_tiny.extend(f"cuda: 12.4\npytorch: 2.5\nfrom_pypi: [pytorch]\nindexes: [{repository.url}/simple]")
    with pytest.raises(InputError, match=words):
        solved(like_tiny)


def test_a_framework_built_for_numpy_1_gets_numpy_1(like_tiny, repository):
    repository.wheel("torch", "2.2.0", requires=["numpy"])
    like_tiny.extend(f"pytorch: 2.2\nfrom_pypi: [pytorch]\nindexes: [{repository.url}/simple]")
    assert next(package.version for package in solved(like_tiny).pypi if package.name == "numpy").startswith("1.")


def test_credentials_reach_neither_lock_nor_messages(like_tiny, repository):
    repository.wheel("private")
    like_tiny.edit("[six]", "[private]")
    like_tiny.extend(f"indexes: ['{repository.url.replace('//', '//me:${TOKEN}@')}/simple']")
    done = like_tiny.envkiln("build", env={"TOKEN": "hunter2"})
    like_tiny.edit("[private]", "[private==2]")
    failed = like_tiny.envkiln("lock", env={"TOKEN": "hunter2"}, status=2)
    lock = next(like_tiny.path.glob("environments/locks/*/*")).read_text()
    assert "hunter2" not in lock + done.stderr + failed.stderr + like_tiny.shell("tiny", "cat /usr/share/envkiln/*")


@pytest.mark.parametrize(("text", "words"), [("<<<<<<< HEAD", "not valid JSON"), ('{"format": 99}', "upgrade envkiln")])
def test_a_lock_that_cant_be_read_is_kept(like_tiny, text, words):
    (path := next(like_tiny.path.glob("environments/locks/*/*"))).write_text(text)
    assert words in like_tiny.envkiln("build", status=2).stderr
    assert path.read_text() == text
