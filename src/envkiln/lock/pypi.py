"""Resolves Python requirements with uv, for the cell's Python and around what conda provides."""

import re
import tomllib
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging import tags
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from envkiln.base.errors import EnvkilnError
from envkiln.base.platforms import Platform
from envkiln.lock.conda import Unsolvable
from envkiln.lock.provided import Provided
from envkiln.lock.uv import compiled
from envkiln.model.lock import PyPIPackage
from envkiln.store.cache import Cache
from envkiln.store.fetch import mirrors
from envkiln.store.fetch.simple_index import files_of

_PIN = re.compile(r"^([\w.-]+)(?:==(\S+)| @ \S+)(?:.*?# via (.*))?", re.MULTILINE)
_GLIBCS_UV_KNOWS = (17, 28, *range(31, 41))
_LEGACY_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


@dataclass(frozen=True)
class PyPISolver:
    cache: Cache
    indexes: Sequence[str]
    platform: Platform
    glibc: str
    python: str
    have_moved: bool = False
    """Whether the indexes are others than those that `preferred` came from."""
    allows_prereleases: bool = False
    provided: Mapping[str, Provided] = field(default_factory=dict, repr=False)
    preferred: Sequence[PyPIPackage] = field(default=(), repr=False)
    wheels_only: bool = False

    def newest_sdist(self, text: str) -> PyPIPackage | None:
        requirement = Requirement(text)
        for index in mirrors.index_urls(self.indexes):
            files = files_of(requirement.name, index)
            sdists = {sdist.version: sdist for sdist in files if sdist.package_type == "sdist" and not sdist.is_yanked}
            if version := max(requirement.specifier.filter(filter(None, sdists)), key=Version, default=None):
                file = sdists[version]
                return _package(requirement.name, version, file.filename, file.digests, file.size)
        return None

    def versions(
        self, requirements: Iterable[str], constraints: Iterable[str], liked: Mapping[str, Provided]
    ) -> dict[str, str]:
        """What a solve would pick, if it kept the `liked` versions where it can."""
        preferred = {package.name: package.version for package in self.preferred}
        preferred |= {distribution.name: distribution.version for distribution in liked.values()}
        return {name: version for name, version, _ in self._pins(requirements, constraints, preferred)}

    def solve(self, requirements: Iterable[str], constraints: Iterable[str] = ()) -> tuple[PyPIPackage, ...]:
        """The packages to install, which are never among `provided`."""
        pins = self._pins(requirements, constraints, {package.name: package.version for package in self.preferred})
        kept = {(package.name, package.version): package for package in self.preferred if self._runs_here(package)}
        chosen = [(name, version) for name, version, _ in pins if name not in self.provided]
        with self.cache.scratch() as folder:
            new = self._files(folder, ["==".join(pin) for pin in chosen if self.have_moved or pin not in kept])
        if self.have_moved:
            kept = {pin: package for pin, package in kept.items() if _lists(new.get(package.name, {}), package)}
        packages = [kept.get(pin) or self._best_file(new[pin[0]]) for pin in chosen]
        dependents = {name: via.split(", ") for name, _, via in pins}
        return tuple(
            package.model_copy(update={"needs": tuple(name for name in dependents if package.name in dependents[name])})
            for package in packages
        )

    def _pins(
        self, requirements: Iterable[str], constraints: Iterable[str], preferred: Mapping[str, str]
    ) -> list[tuple[str, str, str]]:
        """Each package's name and version, and the names of those that need it."""
        with self.cache.scratch() as folder:
            stand_ins = [
                f"{name} @ {_stand_in(distribution, folder).as_uri()}" for name, distribution in self.provided.items()
            ]
            (folder / "constraints.txt").write_text("\n".join([*constraints, *stand_ins]))
            # uv keeps the versions that it finds in its output file.
            (folder / "pins.txt").write_text("".join(f"{name}=={version}\n" for name, version in preferred.items()))
            options = ("--constraints=constraints.txt", "--output-file=pins.txt", "--annotation-style=line")
            return _PIN.findall(self._compile(folder, requirements, *options))

    def _files(self, folder: Path, pins: Sequence[str]) -> dict[str, Any]:
        listing = tomllib.loads(self._compile(folder, pins, "--no-deps", "--format=pylock.toml")) if pins else {}
        return {package["name"]: package for package in listing.get("packages", [])}

    def _compile(self, folder: Path, requirements: Iterable[str], *options: str) -> str:
        glibc = max(minor for minor in _GLIBCS_UV_KNOWS if minor <= max(self._glibc_minor, _GLIBCS_UV_KNOWS[0]))
        target = [f"--python-version={self.python}", f"--python-platform={self.platform.machine}-manylinux_2_{glibc}"]
        flags = {"--only-binary=:all:": self.wheels_only, "--prerelease=allow": self.allows_prereleases}
        chosen = [flag for flag, is_on in flags.items() if is_on]
        return compiled(list(requirements), [*target, *options, *chosen], self.indexes, folder, self.cache)

    @property
    def _glibc_minor(self) -> int:
        return int(self.glibc.partition(".")[2])

    def _runs_here(self, package: PyPIPackage) -> bool:
        return not package.is_wheel or not parse_wheel_filename(package.file)[3].isdisjoint(self._supported_tags)

    def _best_file(self, package: Mapping[str, Any]) -> PyPIPackage:
        ranks = {tag: rank for rank, tag in enumerate(self._supported_tags)}
        ranked = [
            (ranks[tag], _file_name(wheel), wheel)
            for wheel in package.get("wheels", [])
            for tag in parse_wheel_filename(_file_name(wheel))[3]
            if tag in ranks
        ]
        file = min(ranked, key=lambda ranking: ranking[:2])[2] if ranked else package.get("sdist")
        if not file:
            raise Unsolvable(f"{package['name']} {package['version']} has no file for {self.platform}")
        return _package(package["name"], package["version"], _file_name(file), file.get("hashes", {}), file.get("size"))

    @cached_property
    def _supported_tags(self) -> list[tags.Tag]:
        """Best first."""
        version = tuple(map(int, self.python.split(".")[:2]))
        platforms = [
            f"{name}_{self.platform.machine}"
            for minor in range(self._glibc_minor, 4, -1)
            for name in filter(None, (f"manylinux_2_{minor}", _LEGACY_MANYLINUX.get(minor)))
        ] + [f"linux_{self.platform.machine}"]
        interpreter = f"cp{version[0]}{version[1]}"
        abi = interpreter + ("m" if version < (3, 8) else "")
        return [*tags.cpython_tags(version, [abi], platforms), *tags.compatible_tags(version, interpreter, platforms)]


def _package(name: str, version: str, file: str, hashes: Mapping[str, str], size: int | None) -> PyPIPackage:
    if "sha256" not in hashes:
        raise EnvkilnError(f"the index gives no SHA-256 for {file}", hint="use one that lists hashes (PEP 503)")
    return PyPIPackage(name=canonicalize_name(name), version=version, file=file, sha256=hashes["sha256"], size=size)


def _lists(listing: Mapping[str, Any], package: PyPIPackage) -> bool:
    files = [*listing.get("wheels", []), listing.get("sdist", {})]
    return any(file.get("hashes", {}).get("sha256") == package.sha256 for file in files)


def _file_name(file: Mapping[str, Any]) -> str:
    return unquote(urlsplit(file.get("url") or file["path"]).path.rpartition("/")[2])


def _stand_in(provided: Provided, folder: Path) -> Path:
    """A wheel of metadata alone. As a constraint it makes uv accept this version and follow only its extras."""
    stem = f"{provided.name.replace('-', '_')}-{provided.version}"
    extras = sorted(set(re.findall(r"""extra\s*==\s*["']([^"']+)""", "\n".join(provided.extras))))
    lines = ["Metadata-Version: 2.1", f"Name: {provided.name}", f"Version: {provided.version}"]
    lines += [f"Provides-Extra: {extra}" for extra in extras] + [f"Requires-Dist: {line}" for line in provided.extras]
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
    return path
