"""Solves conda requirements with rattler."""

import asyncio
import itertools
import re
from collections import defaultdict
from collections.abc import Coroutine, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import quote

import rattler
from rattler.exceptions import GatewayError, InvalidMatchSpecError, SolverError

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.log import log
from envkiln.base.platforms import Platform
from envkiln.base.secrets import redacted
from envkiln.lock.conda.channel import gateway, readable_url
from envkiln.model.channels import channels_by_name
from envkiln.model.lock import CondaPackage
from envkiln.store.cache import Cache
from envkiln.store.fetch import mirrors
from envkiln.store.fetch.unhashed import measured

T = TypeVar("T")

_NO_CHANNEL = "file:///installed/"


class Unsolvable(Exception):
    """The error for a request that no set of packages satisfies. Its message is the solver's own explanation."""


def match_spec(text: str) -> rattler.MatchSpec:
    """Parse a conda spec, ignoring any `channel::` prefix. Raise `InputError` if the spec is invalid."""
    origin = getattr(text, "origin", None)
    if "://" in text:
        raise _unlisted_channel(text)
    try:
        return rattler.MatchSpec(text.rpartition("::")[2])
    except InvalidMatchSpecError as error:
        hint = "write it like numpy, numpy=2.1 or numpy>=2,<3"
        raise InputError(f"{str(text)!r} is not a conda spec: {error}", hint=hint, origin=origin) from None


def _unlisted_channel(text: str) -> InputError:
    hint = "list the channel under `channels`, and write only the package here"
    return InputError(f"{redacted(text)!r} names a channel", hint=hint, origin=getattr(text, "origin", None))


def spec_name(text: str) -> str:
    name = match_spec(text).name.as_package_name()
    return name.normalized if name else ""


def admits(spec: str, version: str) -> bool:
    """Return whether a conda spec allows a version, ignoring the spec's build string."""
    versions = match_spec(spec).version
    return not versions or rattler.VersionSpec(versions).matches(rattler.Version(version))


def is_met_by(spec: str, package: CondaPackage) -> bool:
    return bool(match_spec(spec).matches(_record(package, _NO_CHANNEL)))


def limits_on(name: str, package: CondaPackage) -> list[str]:
    return [spec for spec in (*package.depends, *package.constrains) if re.split(r"[\s=<>!~\[]", spec)[0] == name]


@dataclass(frozen=True)
class CondaSolver:
    cache: Cache
    channels: Sequence[str]
    platform: Platform
    glibc: str
    cuda: str | None = None
    have_moved: bool = False
    """Whether the channels have changed since the `preferred` packages were locked."""
    preferred: Sequence[CondaPackage] = field(default=(), repr=False)
    """The old pins, which the solver keeps wherever the requirements allow."""
    cutoff: datetime | None = None
    installed: Sequence[CondaPackage] = field(default=(), repr=False)
    """The `preferred` packages that are already in a parent's layers, and so stay usable even if no channel has them.
    """
    gone: frozenset[str] = field(default=frozenset(), repr=False)
    """The hashes of packages that the mirrors have dropped. Another build of the same version must replace each."""

    def solve(self, specs: Iterable[str], constraints: Iterable[str] = ()) -> tuple[CondaPackage, ...]:
        specs, constraints = list(specs), list(constraints)
        if any(package.sha256 in self.gone for package in self.preferred):
            constraints += (f"{package.name} =={package.version}" for package in self.preferred)
        log.debug("solve %s on %s, within %s", specs, list(self._urls.values()), constraints)
        kept = {f"{self._url_of(package)}{package.subdir}/{package.file}": package for package in self._kept}
        by_place = {(package.channel, package.subdir, package.file): package for package in self._kept}

        def solved_on(channels: list[str]) -> tuple[CondaPackage, ...]:
            solving = rattler.solve(
                channels,
                [self._on_its_channel(spec) for spec in specs],
                constraints=[match_spec(spec) for spec in constraints],
                gateway=self._gateway,
                platforms=self._subdirs,
                locked_packages=[_record(package, self._url_of(package)) for package in kept.values()],
                virtual_packages=self._virtual_packages(),
                exclude_newer=self.cutoff,
                timestamp_policy="allow-missing",
            )
            packages = (
                kept.get(record.url) or by_place.get(self._place(record)) or self._package(record)
                for record in _answer(solving)
            )
            return tuple(sorted(packages, key=lambda package: package.name))

        if kept:
            with suppress(Unsolvable):
                return solved_on([])
        return solved_on(list(self._urls.values()))

    def _url_of(self, package: CondaPackage) -> str:
        return self._urls.get(package.channel, _NO_CHANNEL)

    def _on_its_channel(self, spec: str) -> rattler.MatchSpec:
        (channel, _, rest), plain = spec.rpartition("::"), match_spec(spec)
        if channel and channel not in self._urls:
            raise _unlisted_channel(spec)
        return rattler.MatchSpec(f"{self._urls[channel].rstrip('/')}::{rest}") if channel else plain

    def builds_of(self, names: Iterable[str]) -> dict[str, list[rattler.RepoDataRecord]]:
        """Return the available builds of each package.

        As in a solve, only the first channel with the package counts.
        """
        found: dict[str, list[rattler.RepoDataRecord]] = {}
        for name, records in self.listed(list(names)).items():
            first = next(channel for channel in self._urls if any(self._place(one)[0] == channel for one in records))
            found[name] = [
                record for record in records if self._place(record)[0] == first and not self.is_too_new(record)
            ]
        return found

    def is_too_new(self, record: rattler.RepoDataRecord) -> bool:
        return bool(self.cutoff and record.timestamp and record.timestamp > self.cutoff)

    def listed(self, names: list[str]) -> dict[str, list[rattler.RepoDataRecord]]:
        asking = self._gateway.query(list(self._urls.values()), self._subdirs, names, recursive=False)
        listed = defaultdict(list)
        for record in itertools.chain(*_answer(asking)):
            listed[record.name.normalized].append(record)
        return listed

    def package_names(self) -> list[str]:
        return [name.normalized for name in _answer(self._gateway.names(list(self._urls.values()), self._subdirs))]

    @cached_property
    def _urls(self) -> dict[str, str]:
        subdirs = tuple(map(str, self._subdirs))
        return {
            name: readable_url(channel, subdirs, self.cache)
            for name, channel in channels_by_name(self.channels).items()
        }

    @cached_property
    def _names(self) -> dict[str, str]:
        return {rattler.Channel(url).base_url: name for name, url in reversed(self._urls.items())}

    @cached_property
    def _kept(self) -> list[CondaPackage]:
        pins = [package.model_copy(update={"replaced_by": None}) for package in self.preferred]
        hashes = {package.sha256 for package in self.installed}
        at_hand = [package for package in pins if package.sha256 in hashes]
        pins = [package for package in pins if package.sha256 not in hashes and package.sha256 not in self.gone]
        if not (self.have_moved and pins):
            return [*at_hand, *(package for package in pins if package.channel in self._urls)]
        offered = self.listed([package.name for package in pins])
        return [
            *at_hand,
            *filter(None, (self._same_build_in_channels(package, offered[package.name]) for package in pins)),
        ]

    def _same_build_in_channels(
        self, old: CondaPackage, offered: Sequence[rattler.RepoDataRecord]
    ) -> CondaPackage | None:
        """Return an old conda pin as the current channels offer it, or None if they no longer have that build.

        As in a solve, only the first channel that has the package counts.
        """
        channels = {self._place(record)[0] for record in offered}
        first = next((name for name in self._urls if name in channels), None)
        builds = (
            record for record in offered if record.file_name.removesuffix(".conda").removesuffix(".tar.bz2") == old.stem
        )
        found = [self._package(record) for record in builds if self._place(record)[0] == first]
        if same := next((package for package in found if package.sha256 == old.sha256), None):
            return old.model_copy(update={"channel": same.channel, "subdir": same.subdir})
        return min(found, key=lambda package: package.suffix, default=None)

    def _place(self, record: rattler.RepoDataRecord) -> tuple[str, str, str]:
        """Return a record's channel name, subdir and file name."""
        (channel_url, subdir, _), named = record.url.rsplit("/", 2), self._names
        return named.get(f"{channel_url}/") or named[f"{str(record.channel).rstrip('/')}/"], subdir, record.file_name

    def _package(self, record: rattler.RepoDataRecord) -> CondaPackage:
        channel, subdir, _ = self._place(record)
        sha256, size = (record.sha256.hex(), record.size) if record.sha256 and record.size else self._measured(record)
        return CondaPackage(
            name=record.name.normalized,
            version=str(record.version),
            build=str(record.build),
            build_number=record.build_number,
            channel=channel,
            subdir=subdir,
            suffix=".conda" if record.file_name.endswith(".conda") else ".tar.bz2",
            sha256=sha256,
            size=size,
            noarch="python" if record.noarch.python else "generic" if record.noarch.generic else None,
            site_packages=record.python_site_packages_path,
            license=record.license,
            depends=tuple(record.depends),
            constrains=tuple(record.constrains),
        )

    def _measured(self, record: rattler.RepoDataRecord) -> tuple[str, int]:
        """Download a package and return its SHA-256 and size. Channels list only an MD5 for old uploads."""
        channel, subdir, file = self._place(record)
        url = f"{mirrors.channel_url(channels_by_name(self.channels)[channel])}{subdir}/{quote(file)}"
        listed = {name: digest.hex() for name, digest in (("sha256", record.sha256), ("md5", record.md5)) if digest}
        if not listed:
            raise EnvkilnError(
                f"the index gives no hash for {redacted(url)}",
                hint="rebuild the channel's index with a current tool, such as conda-index",
            )
        return measured(url, listed, self.cache, mirrors.conda_connection())

    @property
    def _gateway(self) -> rattler.Gateway:
        return gateway(self.cache.entry("indexes", "conda"))

    @property
    def _subdirs(self) -> list[rattler.Subdir]:
        return [rattler.Subdir(self.platform.conda_subdir), rattler.Subdir("noarch")]

    def _virtual_packages(self) -> list[rattler.GenericVirtualPackage]:
        """Return the virtual packages of the image, never of this host.

        Without `__cuda` the solver picks CPU builds.
        """
        versions = {"__unix": "0", "__linux": "4.18", "__archspec": "1", "__glibc": self.glibc, "__cuda": self.cuda}
        return [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name),
                rattler.Version(str(version)),
                rattler.BuildString(self.platform.machine if name == "__archspec" else "0"),
            )
            for name, version in versions.items()
            if version
        ]


def _answer(asking: Coroutine[Any, Any, T]) -> T:
    try:
        return asyncio.run(asking)
    except SolverError as error:
        raise Unsolvable(redacted(str(error))) from None
    except GatewayError as error:
        hint = "check the network, `channels`, and the mirror that `envkiln doctor` shows"
        raise EnvkilnError(f"can't read a conda channel: {redacted(str(error))}", hint=hint) from None


def _record(package: CondaPackage, channel_url: str) -> rattler.RepoDataRecord:
    record = rattler.PackageRecord(
        package.name,
        package.version,
        rattler.BuildString(package.build),
        package.build_number,
        package.subdir,
        depends=list(package.depends),
        constrains=list(package.constrains),
        sha256=bytes.fromhex(package.sha256),
        size=package.size,
    )
    return rattler.RepoDataRecord(record, package.file, f"{channel_url}{package.subdir}/{package.file}", channel_url)
