"""Real pixi and conda-lock lock made-up packages, and what they write is read. They ask only loopback."""

import hashlib
import os
import shutil
import subprocess

import pytest

from envkiln.base.errors import InputError
from envkiln.base.platforms import AMD64
from envkiln.spec.imported.folders import files_in
from envkiln.spec.imported.reading import read_declared
from envkiln.spec.language.requirements import read_requirements
from support.packages import commit
from support.toml_projects import named_by_from, outdated_in

pytestmark = pytest.mark.slow


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def pyproject(name):
    return f'[build-system]\nrequires = []\nbuild-backend = "none"\n[project]\nname = "{name}"\nversion = "2.0"\n'


@pytest.fixture
def python_line(repository):
    path = repository.conda("python", "3.12.4")
    repository.conda("pip")
    for file, record in repository.records.items():
        record["md5"] = hashlib.md5(path.with_name(file).read_bytes()).hexdigest()
    repository.conda("unused")  # Writes the index again, with those.
    (repository.folder / "channel/osx-arm64").mkdir()
    (repository.folder / "channel/osx-arm64/repodata.json").write_text('{"packages": {}}')
    return f'{repository.url}/channel::python[version="==3.12.4",build="0",sha256="{sha256(path)}"]'


@pytest.fixture
def run(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/names.json").write_text("{}")
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home")}
    return lambda *words: subprocess.run(words, cwd=tmp_path / "project", env=env, check=True)


def read_after_the_hint(path, run, *more):
    """The lock is for macOS alone."""
    with pytest.raises(InputError, match="no packages for linux-64, only for osx-arm64") as caught:
        read_declared(named_by_from(path), AMD64)
    run(*caught.value.hint.split("`")[1].split(), *more)
    return read_declared(named_by_from(path), AMD64)


@pytest.mark.needs("pixi")
def test_pixi(repository, python_line, run, tmp_path):
    folder, url = tmp_path / "project", repository.url
    lib, private = repository.wheel("lib"), repository.part("own").wheel("private")
    far = f"{url}/far/simple/far/{repository.part('far').wheel('far').name}"
    shutil.copy(repository.part("near").wheel("near"), folder)
    head = commit(tmp_path / "git", {"python/pyproject.toml": pyproject("tool")})
    commit(folder / "app", {"pyproject.toml": pyproject("app")})
    (folder / "pixi.toml").write_text(f"""
        [workspace]
        channels = ["{url}/channel"]
        platforms = ["osx-arm64"]
        conda-pypi-map = {{"{url}/channel" = "names.json"}}
        [dependencies]
        python = "3.12.*"
        [pypi-options]
        index-url = "{url}/simple"
        [target.linux.pypi-dependencies]
        lib = "*"
        private = {{version = "*", index = "{url}/own/simple"}}
        far = {{url = "{far}"}}
        near = {{path = "./near-1.0-py3-none-any.whl"}}
        app = {{path = "./app"}}
        tool = {{git = "file://{tmp_path}/git", branch = "main", subdirectory = "python"}}
    """)
    run("pixi", "lock", "--no-install")
    declared = read_after_the_hint(files_in(folder)[0], run, "--no-install")
    assert (declared.conda, declared.channels) == ([python_line], [f"{url}/channel"])
    assert {f"lib==1.0 --hash=sha256:{sha256(lib)}", f"private==1.0 --hash=sha256:{sha256(private)}"} < {*declared.pip}
    direct = {one.name: one for one in read_requirements(declared.pip).direct}
    assert (direct["far"].place, direct["near"].kind, direct["app"].kind) == (far, "file", "folder")
    assert (direct["tool"].ref, direct["tool"].subdirectory) == (head, "python")
    indexes = [(index.url, index.only) for index in declared.indexes]
    assert indexes == [(f"{url}/own/simple", ("private",)), (f"{url}/simple", ())]
    assert not outdated_in(folder / "pixi.lock")
    run("pixi", "add", "--frozen", "--no-install", "unused")
    assert "asks for unused" in outdated_in(folder / "pixi.lock")


@pytest.mark.needs("conda-lock", "micromamba")
def test_conda_lock(repository, python_line, run, tmp_path):
    folder, url, lib = tmp_path / "project", repository.url, repository.wheel("lib")
    (folder / "pyproject.toml").write_text(f"""
        [build-system]
        build-backend = "setuptools.build_meta"
        [project]
        name = "app"
        dependencies = ["lib"]
        [tool.conda-lock]
        channels = ["{url}/channel"]
        platforms = ["osx-arm64"]
        allow-pypi-requests = false
        pip-repositories = ["{url}/simple"]
        [tool.conda-lock.dependencies]
        python = "3.12.*"
        pip = "*"
        lib = {{source = "pypi"}}
    """)
    options = ("--conda", shutil.which("micromamba"), "--pypi_to_conda_lookup_file", "names.json")
    run("conda-lock", "--file", "pyproject.toml", *options)
    declared = read_after_the_hint(folder / "conda-lock.yml", run, *options)
    assert python_line in declared.conda and declared.channels == [f"{url}/channel"]
    assert declared.pip == [f"lib @ {url}/simple/lib/{lib.name} --hash=sha256:{sha256(lib)}"]
    run("conda-lock", "render", "--kind", "explicit", "--platform", "linux-64")
    listed = read_declared(named_by_from(folder / "conda-linux-64.lock"), AMD64)
    assert (len(listed.conda), listed.pip) == (len(declared.conda), declared.pip) and "md5=" in listed.conda[0]


@pytest.mark.needs("conda-lock", "micromamba")
def test_conda_locks_file_is_out_of_date_once_its_source_names_more(repository, python_line, run, tmp_path):
    text = f"channels: [{repository.url}/channel]\nplatforms: [linux-64]\ndependencies:\n- python 3.12.*\n"
    (source := tmp_path / "project/environment.yml").write_text(text)
    run("conda-lock", "--conda", shutil.which("micromamba"), "--pypi_to_conda_lookup_file", "names.json")
    assert not outdated_in(lock := source.with_name("conda-lock.yml"))
    source.write_text(f"{text}- unused\n")
    assert "asks for unused" in outdated_in(lock)
