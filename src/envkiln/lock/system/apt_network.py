"""Collects what apt needs from this host to reach a mirror: proxies, certificate authorities and credentials."""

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
    """Return the CA certificates that Python or the system trusts. The two sets differ if Python comes from conda."""
    python = ssl.get_default_verify_paths()
    singles = Path(python.capath).glob("*.[0-9]") if python.capath else ()
    places = [python.cafile, os.environ.get("REQUESTS_CA_BUNDLE"), *_BUNDLES, *singles]
    files = {Path(place).resolve() for place in places if place and os.path.isfile(place) and os.access(place, os.R_OK)}
    if not files:
        from requests.utils import DEFAULT_CA_BUNDLE_PATH  # slow to import

        files = {Path(DEFAULT_CA_BUNDLE_PATH)}
    return b"\n".join(file.read_bytes() for file in sorted(files))


def proxy_settings() -> dict[str, str]:
    """Return the proxy variables as apt settings.

    As sandbox variables, their passwords would show in the process list.
    """
    proxies = getproxies_environment()
    return {f"Acquire::{scheme}::Proxy": proxies[scheme] for scheme in ("http", "https") if scheme in proxies}


def proxy_exceptions() -> dict[str, str]:
    """Return `no_proxy` as an environment variable, because apt has no setting that replaces it."""
    exceptions = getproxies_environment().get("no")
    return {"no_proxy": exceptions} if exceptions else {}


def host_settings(urls: Iterable[str]) -> dict[str, str]:
    """Return the host's apt settings for reaching servers. Other settings, such as hooks and pins, are left out."""
    command = ["apt-config", "dump", "--no-empty", "--format=%f=%v%n", "Acquire::http", "Acquire::https"]
    lines = output_of(command).splitlines() if shutil.which("apt-config") else []
    settings = {name.lower(): value for name, _, value in (line.partition("=") for line in lines)}
    finders = {name.split("::")[1]: settings.pop(name) for name in list(settings) if name.endswith(_PROXY_FINDERS)}
    if proxy := settings.get("acquire::http::proxy"):
        # The host's apt prefers this setting even to the variable https_proxy, so we do the same.
        settings.setdefault("acquire::https::proxy", proxy)
    return _found_proxies(finders, urls) | settings | _CREDENTIALS


def _found_proxies(finders: Mapping[str, str], urls: Iterable[str]) -> dict[str, str]:
    """Run the host's proxy detector, such as auto-apt-proxy, and return its answers as apt settings.

    The detector is a program of the host, so apt can't run it from inside the sandbox.
    """
    proxies = {}
    for url in map(urlsplit, dict.fromkeys(urls)):
        if finder := finders.get(url.scheme):
            server = f"{url.scheme}://{url.netloc.rpartition('@')[2]}/"
            if answer := output_of([finder, server], hint="fix Proxy-Auto-Detect in this host's apt settings").split():
                proxies[f"acquire::{url.scheme}::proxy::{url.hostname}"] = answer[0]
    return proxies


def files_named(settings: Mapping[str, str], urls: Iterable[str]) -> list[Path]:
    """Return the host paths to mount in apt's sandbox: credentials, certificates and local mirror folders."""
    folders = [url2pathname(urlsplit(url).path) for url in urls if url.startswith("file:")]
    return sorted({Path(path) for path in [*settings.values(), *folders] if path[:1] == "/" and os.path.exists(path)})
