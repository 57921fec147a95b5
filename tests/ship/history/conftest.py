"""Three releases in the reference registry.

| Cell | 1 | 2 | 3 |
|---|---|---|---|
| app | urllib3 1.26.5 | urllib3 2.0.4 | urllib3 2.0.7 |
| both, for two platforms | | a new base for amd64 | |
| steady | | | |

Their base is Debian 12 with libssl3 and setuptools, of which the locks know nothing.
"""

import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import pytest

from envkiln.image.layout import Layout
from support.images import blob_of, image_of, tar_of
from support.made_up import made_up_project
from support.packages import repository_in
from support.registries import Registry, started_reference_registry
from support.workspace import Workspace

MATRIX = """\
defaults: {python: 3.12, conda_cli: false, bytecode: false}
environments:
  app: {base: "oci:../base", conda: [openssl], pip: [urllib3==1.26.5]}
  both: {base: "oci:../two", platform: [linux/amd64, linux/arm64]}
  steady: {base: "oci:../base"}
"""
DPKG_STATUS = b"Package: libssl3\nStatus: install ok installed\nSource: openssl\nVersion: 3.0.9-1\nArchitecture: all\n"


@dataclass
class Site:
    """A registry with the three releases, the project that published them, and a machine that has nothing."""

    registry: Registry
    project: Workspace
    stranger: Workspace

    @property
    def prefix(self):
        return f"{self.registry.address}/ml"

    def release(self, *words, at="", **options):
        """On the machine that has nothing."""
        return self.stranger.envkiln("release", *words, "--registry", self.prefix + at, **options)

    def json(self, *words, at="", **options):
        return self.stranger.json("release", *words, "--registry", self.prefix + at, **options)

    def digest(self, environment, version=None):
        return self.registry.digest(f"ml/{environment}", "py3.12-cpu" + (f"-{version}" if version else ""))

    def has(self, environment, digest):
        return self.registry.get(f"ml/{environment}/manifests/{digest}").ok

    def publish(self, *words):
        self.project.envkiln("build", words[0])
        return self.project.json("publish", *words, "--to", self.prefix)


def put_base(workspace, name, architecture="amd64", note=b""):
    files = tar_of(
        ("bin/bash", b"not a shell" + note),
        ("lib64/libc.so.6", b"GLIBC_2.36"),
        ("etc/os-release", b'ID=debian\nVERSION_ID="12"\n'),
        ("var/lib/dpkg/status", DPKG_STATUS),
        (
            "usr/local/lib/python3.9/site-packages/setuptools-58.1.0.dist-info/METADATA",
            b"Name: setuptools\nVersion: 58.1.0\n",
        ),
    )
    Layout(workspace.path / name).put("base", image_of([blob_of(workspace.path, files)], architecture=architecture))


@pytest.fixture(scope="session")
def published(tmp_path_factory, crane):
    folder = tmp_path_factory.mktemp("history")
    with (
        repository_in(folder / "repository") as repository,
        started_reference_registry(folder / "registry", crane, is_secure=False) as registry,
    ):
        project = made_up_project(folder / "project", repository)
        project.env |= registry.env | {"ENVKILN_CRANE": str(crane)}
        repository.conda("openssl", "3.1.2")
        for version in ("1.26.5", "2.0.4", "2.0.7"):
            repository.wheel("urllib3", version)
        for name, architecture in (("base", "amd64"), ("two", "amd64"), ("two", "arm64")):
            put_base(project, name, architecture)
        project.write("matrix.yaml", MATRIX)
        site = Site(registry, project, None)
        site.publish("*", "--version=1")
        project.edit("1.26.5", "2.0.4")
        put_base(project, "two", note=b"newer")
        project.envkiln("lock", "both", "--update", "base")
        site.publish("*", "--version=2")
        project.edit("2.0.4", "2.0.7")
        site.publish("*", "--version=3")
        yield site


@pytest.fixture
def copied_site(published, tmp_path):
    """Copies all of it to another address."""

    @contextmanager
    def started(*, allows_deletion):
        with (
            patch.dict(os.environ, REGISTRY_STORAGE_DELETE_ENABLED=str(allows_deletion).lower()),
            started_reference_registry(
                tmp_path / "registry", published.registry.crane_path, is_secure=False
            ) as registry,
        ):
            shutil.copytree(published.registry.folder / "data", registry.folder / "data", dirs_exist_ok=True)
            project = Workspace(tmp_path / "project", published.project.cache, published.project.env)
            shutil.copytree(published.project.path, project.path)
            manifest = project.path / "build/release.json"
            manifest.write_text(manifest.read_text().replace(published.registry.address, registry.address))
            (tmp_path / "new").mkdir()
            env = registry.env | {"ENVKILN_CRANE": str(registry.crane_path)}
            yield Site(registry, project, Workspace(tmp_path / "new", tmp_path / "empty-cache", env))

    return started


@pytest.fixture
def site(copied_site):
    with copied_site(allows_deletion=True) as started:
        yield started


@pytest.fixture
def site_without_records(site):
    """`app` as an earlier envkiln left it, with no tag left on its first image."""
    first = site.digest("app", 1)
    manifest = site.registry.get(f"ml/app/manifests/{first}")
    records = [site.registry.digest("ml/app", tag) for tag in site.registry.tags("ml/app") if ".release-" in tag]
    for digest in (*records, first):
        site.registry.crane("delete", f"{site.prefix}/app@{digest}")
    site.registry.put(f"ml/app/manifests/{first}", manifest.content)
    return site
