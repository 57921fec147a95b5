"""Pins a base image, and finds out what it already contains."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

from packaging.version import InvalidVersion, Version

from envkiln.base.archives.entry import Entry
from envkiln.base.archives.trees import resolved
from envkiln.base.errors import EnvkilnError
from envkiln.base.hashing import fingerprint
from envkiln.base.progress import Reporter
from envkiln.image.inventory import inventory_of
from envkiln.image.oci import Image
from envkiln.image.pull import remote_image
from envkiln.image.records import DPKG_STATUS, record_parser
from envkiln.image.unpacked import Root, image_root
from envkiln.lock.conda.provided import Provided
from envkiln.lock.staleness.origins import OriginChanges
from envkiln.lock.staleness.request import Update, base_request
from envkiln.lock.system.apt import Apt
from envkiln.lock.system.ubuntu import KEYRING, ubuntu_apt
from envkiln.model.facts import framework_of, frameworks
from envkiln.model.lock import BASE_IMAGE, Base, BasePython, Lock
from envkiln.model.paths import CONDA_PREFIX
from envkiln.sandbox.container import container
from envkiln.sandbox.interface import Sandbox
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache
from envkiln.store.fetch.base_reference import UBUNTU_IMAGE, base_reference
from envkiln.tools import registry_client

_ASK_PYTHON = """
import json, platform, sys, sysconfig
paths = sysconfig.get_paths()
print(json.dumps([platform.python_version(), sys.executable, paths["scripts"], paths["platlib"], sys.path]))
"""
_MIRROR_HINT = f"set {UBUNTU_IMAGE} to a copy of Canonical's repository, such as registry.example.com/library/ubuntu"
_LIBC = re.compile(r"(usr/)?lib(64|/[^/]+-gnu)/libc\.so\.6")


@dataclass(frozen=True)
class BaseImage:
    cell: Cell
    digest: str
    image: Image
    root: Root
    cache: Cache

    @property
    def pin(self) -> Base:
        if (parent := self.cell.parent) and parent.has_layers and parent.lock.base:
            return parent.lock.base
        python = self._python[0] if self.cell.spec.base_python else None
        return Base(asked=_asked(self.cell), sha256=self.digest.partition(":")[2], python=python)

    @property
    def sandbox(self) -> Sandbox:
        return container(self.image, self.root, self.cache, user="0")

    def entry(self, path: str) -> Entry | None:
        return self.root.tree.get(resolved(path, self.root.tree))

    @cached_property
    def debs(self) -> set[str]:
        """Return the names of the Debian packages that are installed in the base image."""
        parse = record_parser(DPKG_STATUS)
        return {record.name for record in parse(self._read(DPKG_STATUS[1:]))} if parse else set()

    def _read(self, path: str) -> bytes:
        return entry.read() if (entry := self.entry(path)) else b""

    @cached_property
    def _status(self) -> str:
        return self._read(DPKG_STATUS[1:]).decode(errors="replace")

    @contextmanager
    def apt(self) -> Iterator[Apt]:
        """Yield an apt that resolves packages for this image.

        A custom `base` uses its own apt, so that its sources, keys and preferences apply.
        """
        cell = self.cell
        if not cell.spec.base:
            suite = cell.rules.debian[cell.spec.os].suite
            with ubuntu_apt(self.cache, suite, cell.platform, self._read(KEYRING), self._status) as apt:
                yield apt
            return
        if not self.entry(DPKG_STATUS[1:]) or not self.entry("usr/bin/apt-get"):
            hint = "use a base image that is derived from Debian or Ubuntu"
            raise cell.error("needs Debian packages, and its base has no apt", hint=hint, at=cell.spec.base)
        with self.cache.scratch() as home:
            apt = Apt(home, home / "lists", self.sandbox, self._status)
            apt.configure({})
            apt.run("apt-get", "update", hint="check the base's own apt sources")
            yield apt

    @cached_property
    def glibc(self) -> str:
        libraries = (self.entry(path) for path in self.root.tree if _LIBC.fullmatch(path))
        minors = [
            int(minor) for library in libraries if library for minor in re.findall(rb"GLIBC_2\.(\d+)", library.read())
        ]
        if not minors or not self.entry("bin/bash"):
            hint = "use a base image that is derived from Debian, Ubuntu or a similar system"
            raise self.cell.error("has a base without glibc and bash", hint=hint, at=self.cell.spec.base)
        return f"2.{max(minors)}"

    @cached_property
    def provided(self) -> dict[str, Provided]:
        """Return the Python distributions in the base image.

        If one is installed twice, use the copy that Python imports.
        """
        order = {resolved(folder, self.root.tree): rank for rank, folder in enumerate(self._python[1]) if folder}
        found = sorted(self._distributions(order), reverse=True)
        theirs = parent.lock if (parent := self.cell.parent) and parent.has_layers else None
        added = {pin.name for pin in theirs.beside_conda} if theirs else set()
        return {distribution.name: distribution for _, distribution in found if distribution.name not in added}

    def has_its_own_build_of(self, project: str) -> bool:
        """Return whether the base image's build of a framework differs from the one that PyPI's wheels are compiled
        against.

        That is true of conda's builds, and of vendor builds such as 2.6.0a0+nv24.11.
        """
        version, known = Version(self.provided[project].version), frameworks()[str(framework_of(project))]
        from_conda = (package.name for package in inventory_of(self.root.tree) if package.manager == "conda")
        return (
            known.conda in from_conda
            or (version.is_prerelease and not version.is_devrelease)
            or "nv" in (version.local or "")
        )

    def require_fit(self) -> None:
        cell = self.cell
        if not cell.spec.base:
            named = dict(re.findall(r'^(\w+)="?([^"\n]*)', self._read("etc/os-release").decode(errors="replace"), re.M))
            if f"{named.get('ID')}-{named.get('VERSION_ID')}" != cell.spec.os:
                cause = (
                    f"asks for {cell.spec.os}, and {base_reference(cell)} is {named.get('PRETTY_NAME', 'no Ubuntu')}"
                )
                raise cell.error(cause, hint=_MIRROR_HINT, at=cell.spec.os)
        if not cell.spec.base_python:
            if self.entry(f"{CONDA_PREFIX}/bin/python"):
                hint = "use that Python, with `base_python: true`"
                raise cell.error(f"has a base with its own {CONDA_PREFIX}", hint=hint, at=cell.spec.base)
            return
        versions = [("python", cell.python, self._python[0].version)]
        for name, wanted in cell.frameworks.items():
            found = self.provided.get(frameworks()[name].distribution)
            if found or name not in cell.spec.from_pypi:
                versions.append((name, wanted, Version(found.version).base_version if found else "none"))
        for name, wanted, has in versions:
            if not f"{has}.".startswith(f"{wanted}."):
                hint = f"take it from PyPI with `from_pypi: [{name}]`" if has == "none" else f"write `{name}: {has}`"
                raise cell.error(f"asks for {name} {wanted}, and its base has {has}", hint=hint, at=wanted)

    @cached_property
    def _python(self) -> tuple[BasePython, list[str]]:
        outcome = self.sandbox.capture(["/usr/bin/env", "python3", "-s", "-c", _ASK_PYTHON])
        if outcome.status:
            cause = f"has a base in which python3 doesn't run: {outcome.stderr.strip()}"
            raise self.cell.error(cause, hint="remove `base_python` to get Python from conda", at=self.cell.spec.base)
        version, interpreter, scripts, site_packages, search_path = json.loads(outcome.stdout.splitlines()[-1])
        prefix = scripts.removesuffix("/bin")
        site_packages = site_packages.removeprefix(f"{prefix}/")
        return BasePython(
            version=version, interpreter=interpreter, prefix=prefix, site_packages=site_packages
        ), search_path

    def _distributions(self, order: dict[str, int]) -> Iterator[tuple[int, Provided]]:
        for package in inventory_of(self.root.tree):
            if package.manager == "pip" and (folder := package.folder[1:]) in order:
                with suppress(InvalidVersion):
                    yield order[folder], Provided(package.name, str(Version(package.version)), BASE_IMAGE, [])


def open_base(
    cell: Cell, old: Lock, update: Update, changed: OriginChanges, cache: Cache, reporter: Reporter
) -> BaseImage | None:
    if cell.spec.os not in cell.rules.debian and not cell.spec.base:
        hint = "run `envkiln lock --upgrade`" + (" for what it extends" if cell.extends else "")
        raise cell.error(
            f"is locked in edition {cell.edition}, which has no {cell.spec.os}", hint=hint, at=cell.spec.os
        )
    if not (reference := base_reference(cell)):
        return None
    if cell.inherits_layers and old.base:
        ancestor = cell.published_ancestor
        reference, digest = (ancestor[0], ancestor[1].digest) if ancestor else (reference, old.base.digest)
        with reporter.task("read the base image"):
            image = remote_image(reference, registry_client(cache)).pull(digest)
        return BaseImage(cell, digest, image, image_root(image, cache, reporter), cache)
    kept = old.base if old.base and old.base.asked == _asked(cell) and BASE_IMAGE not in update else None
    remote = remote_image(reference, registry_client(cache))
    if kept and changed.base and not remote.offers(kept.digest):
        kept = None
    try:
        digest = kept.digest if kept else remote.resolve(cell.platform.name)
        with reporter.task("read the base image"):
            image = remote.pull(digest)
    except EnvkilnError as error:
        error.hint = error.hint if cell.spec.base else f"{error.hint}; or {_MIRROR_HINT}"
        raise
    base = BaseImage(cell, digest, image, image_root(image, cache, reporter), cache)
    base.require_fit()
    return base


def _asked(cell: Cell) -> str:
    return base_request(cell) if cell.spec.base else fingerprint(cell.spec.os)[:12]
