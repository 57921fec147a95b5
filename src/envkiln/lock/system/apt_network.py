"""What apt needs from this host to reach a mirror: proxies, certificate authorities and credentials."""

import os
import shutil
import ssl
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, url2pathname

from envkiln.base.process import output_of

_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Ubuntu, Arch, Alpine, NixOS
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  # Fedora, RHEL
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",  # SUSE
    "/etc/ssl/cert.pem",
)
_CREDENTIALS = {"Dir::Etc::netrc": "/etc/apt/auth.conf", "Dir::Etc::netrcparts": "/etc/apt/auth.conf.d"}
_PROXY_FINDERS = ("::proxy-auto-detect", "::proxyautodetect")


def authorities() -> bytes:
    """Those that Python trusts and those of the system. They differ where Python comes from conda."""
    python = ssl.get_default_verify_paths()
    singles = Path(python.capath).glob("*.[0-9]") if python.capath else ()
    places = [python.cafile, os.environ.get("REQUESTS_CA_BUNDLE"), *_BUNDLES, *singles]
    files = {Path(place).resolve() for place in places if place and os.path.isfile(place) and os.access(place, os.R_OK)}
    if not files:
        from requests.utils import DEFAULT_CA_BUNDLE_PATH  # slow to import

        files = {Path(DEFAULT_CA_BUNDLE_PATH)}
    return b"\n".join(file.read_bytes() for file in sorted(files))


def proxy_settings() -> dict[str, str]:
    """The proxy variables as apt's settings. A sandbox's variables show in the process list, passwords and all."""
    proxies = getproxies_environment()
    return {f"Acquire::{scheme}::Proxy": proxies[scheme] for scheme in ("http", "https") if scheme in proxies}


def proxy_exceptions() -> dict[str, str]:
    """The variable that no setting can replace."""
    exceptions = getproxies_environment().get("no")
    return {"no_proxy": exceptions} if exceptions else {}


def host_settings(urls: Iterable[str]) -> dict[str, str]:
    """Of the settings of the host's apt, only those for reaching servers: no hooks, no pins."""
    command = ["apt-config", "dump", "--no-empty", "--format=%f=%v%n", "Acquire::http", "Acquire::https"]
    lines = output_of(command).splitlines() if shutil.which("apt-config") else []
    settings = {name.lower(): value for name, _, value in (line.partition("=") for line in lines)}
    finders = {name.split("::")[1]: settings.pop(name) for name in list(settings) if name.endswith(_PROXY_FINDERS)}
    if proxy := settings.get("acquire::http::proxy"):
        # apt prefers this one even to the variable https_proxy.
        settings.setdefault("acquire::https::proxy", proxy)
    return _found_proxies(finders, urls) | settings | _CREDENTIALS


def _found_proxies(finders: Mapping[str, str], urls: Iterable[str]) -> dict[str, str]:
    """A program that finds the proxy, such as auto-apt-proxy, is the host's and can't run in a sandbox."""
    proxies = {}
    for url in map(urlsplit, dict.fromkeys(urls)):
        if finder := finders.get(url.scheme):
            server = f"{url.scheme}://{url.netloc.rpartition('@')[2]}/"
            if answer := output_of([finder, server], hint="mend Proxy-Auto-Detect in this host's apt settings").split():
                proxies[f"acquire::{url.scheme}::proxy::{url.hostname}"] = answer[0]
    return proxies


def files_named(settings: Mapping[str, str], urls: Iterable[str]) -> list[Path]:
    """What a sandbox must be shown: credentials, certificates, and mirrors that are folders."""
    folders = [url2pathname(urlsplit(url).path) for url in urls if url.startswith("file:")]
    return sorted({Path(path) for path in [*settings.values(), *folders] if path[:1] == "/" and os.path.exists(path)})
