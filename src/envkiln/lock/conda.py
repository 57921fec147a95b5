"""Solves conda requirements with rattler."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import rattler
from rattler.exceptions import GatewayError, InvalidMatchSpecError, SolverError

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.log import log
from envkiln.base.platforms import Platform
from envkiln.base.secrets import redacted, without_credentials
from envkiln.model.channels import channel_name
from envkiln.model.lock import CondaPackage
from envkiln.store.cache import Cache
from envkiln.store.fetch import mirrors


class Unsolvable(Exception):
    """With the solver's own account."""


def match_spec(text: str) -> rattler.MatchSpec:
    origin = getattr(text, "origin", None)
    if "::" in text or "://" in text:
        hint = "list the channel under `channels`, and name the package alone"
        raise InputError(f"{redacted(text)!r} names a channel", hint=hint, origin=origin)
    try:
        return rattler.MatchSpec(str(text))
    except InvalidMatchSpecError as error:
        hint = "write it like numpy, numpy=2.1 or numpy>=2,<3"
        raise InputError(f"{str(text)!r} is not a conda spec: {error}", hint=hint, origin=origin) from None


def spec_name(text: str) -> str:
    name = match_spec(text).name.as_package_name()
    return name.normalized if name else ""


def client() -> rattler.Client:
    return rattler.Client.from_config(rattler.Config.from_toml('tls-root-certs = "system"'))


@cache
def _gateway(index_cache: Path) -> rattler.Gateway:
    """One for all cells, so that a channel's index is fetched and parsed once."""
    return rattler.Gateway(cache_dir=index_cache, client=client())


@dataclass(frozen=True)
class CondaSolver:
    cache: Cache
    channels: Sequence[str]
    platform: Platform
    glibc: str
    cuda: str | None = None
    preferred: Sequence[CondaPackage] = field(default=(), repr=False)
    """Kept wherever the requirements allow."""

    def solve(self, specs: Iterable[str], constraints: Iterable[str] = ()) -> tuple[CondaPackage, ...]:
        urls = {channel_name(channel): mirrors.channel_url(channel) for channel in self.channels}
        kept = {package.sha256: package for package in self.preferred if package.channel in urls}
        specs, constraints = list(specs), list(constraints)
        log.debug("solve %s on %s, within %s", specs, list(urls.values()), constraints)
        solving = rattler.solve(
            list(urls.values()),
            [match_spec(spec) for spec in specs],
            constraints=[match_spec(spec) for spec in constraints],
            gateway=self._gateway,
            platforms=self._subdirs,
            locked_packages=[_record(package, urls[package.channel]) for package in kept.values()],
            virtual_packages=self._virtual_packages(),
        )
        try:
            packages = [_package(record, urls) for record in asyncio.run(solving)]
        except SolverError as error:
            raise Unsolvable(redacted(str(error))) from None
        except GatewayError as error:
            hint = "check the network, `channels`, and the mirror that `envkiln doctor` shows"
            raise EnvkilnError(f"can't read a conda channel: {redacted(str(error))}", hint=hint) from None
        return tuple(
            sorted((kept.get(package.sha256, package) for package in packages), key=lambda package: package.name)
        )

    def package_names(self) -> list[str]:
        urls = [mirrors.channel_url(channel) for channel in self.channels]
        return [name.normalized for name in asyncio.run(self._gateway.names(urls, self._subdirs))]

    @property
    def _gateway(self) -> rattler.Gateway:
        return _gateway(self.cache.entry("indexes", "conda"))

    @property
    def _subdirs(self) -> list[rattler.Subdir]:
        return [rattler.Subdir(self.platform.conda_subdir), rattler.Subdir("noarch")]

    def _virtual_packages(self) -> list[rattler.GenericVirtualPackage]:
        """The target, never this host. Without `__cuda` the solver silently picks CPU builds."""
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


def _package(record: rattler.RepoDataRecord, urls: Mapping[str, str]) -> CondaPackage:
    if not record.sha256 or record.size is None:
        cause = f"the channel gives no SHA-256 for {record.file_name}"
        raise EnvkilnError(cause, hint="index the channel again with a current tool")
    channel_url, subdir, _ = without_credentials(record.url).rsplit("/", 2)
    return CondaPackage(
        name=record.name.normalized,
        version=str(record.version),
        build=str(record.build),
        build_number=record.build_number,
        channel=next(
            name
            for name, url in urls.items()
            if without_credentials(rattler.Channel(url).base_url) == f"{channel_url}/"
        ),
        subdir=subdir,
        suffix=".conda" if record.file_name.endswith(".conda") else ".tar.bz2",
        sha256=record.sha256.hex(),
        size=record.size,
        noarch="python" if record.noarch.python else "generic" if record.noarch.generic else None,
        site_packages=record.python_site_packages_path,
        license=record.license,
        depends=tuple(record.depends),
        constrains=tuple(record.constrains),
    )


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
