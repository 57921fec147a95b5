"""Prevents crane and cosign from using plain HTTP with any host except loopback.

Both fall back to HTTP for private addresses and some local names, and no flag turns that off. But both are written in
Go, which sends every non-loopback HTTP request to HTTP_PROXY. So envkiln gives them a proxy that can't be reached.
"""

import os
import re
import socket
from collections.abc import Collection
from ipaddress import ip_address
from typing import NamedTuple

VARIABLE = "ENVKILN_INSECURE_REGISTRIES"
DEAD_PROXY = "http://127.0.0.1:65536"
"""A proxy on a port that can't exist, so that a request fails before any socket is opened."""

# Exempt these, because credential helpers and KMS clients inherit the proxy and get cloud credentials there by HTTP.
_METADATA_SERVICES = ("169.254.0.0/16", "fd00:ec2::/64", "metadata.google.internal")
# The hosts for which any version of the library behind crane and cosign may fall back to HTTP.
_MAY_FALL_BACK = re.compile(r"^[\d.]+$|:|127\.0\.0\.1|(^|\.)local(host)?$")


class ClientSettings(NamedTuple):
    """The `--insecure` flag and the environment variables with which to run crane or cosign."""

    insecure: bool
    env: dict[str, str | None]


def client_settings(references: Collection[str], *, insecure: bool) -> ClientSettings:
    """Return the settings that keep crane or cosign on HTTPS for these references, each of which starts with a host.

    `insecure` lifts the restriction for all of them.
    """
    hosts = {reference.partition("/")[0].lower() for reference in references}
    waived = hosts & set(os.environ.get(VARIABLE, "").lower().replace(",", " ").split())
    names = {_name_of(host) for host in hosts - waived}
    local = set(filter(is_loopback, names))
    if insecure or (waived and names == local):
        return ClientSettings(True, {})
    if not (at_risk := set(filter(_MAY_FALL_BACK.search, names))):
        return ClientSettings(False, {})
    # Go uses NO_PROXY for both schemes. Keep the user's list only if HTTPS has a proxy.
    exceptions = _variable("NO_PROXY") if _variable("HTTPS_PROXY") else ""
    direct = ",".join(filter(None, [exceptions, *sorted(local | waived), *_METADATA_SERVICES]))
    env: dict[str, str | None] = {"HTTP_PROXY": DEAD_PROXY, "NO_PROXY": direct, "http_proxy": None, "no_proxy": None}
    # The user's list may exempt the registry. With REQUEST_METHOD set, Go refuses every HTTP request regardless.
    return ClientSettings(False, env | ({"REQUEST_METHOD": "GET"} if exceptions and at_risk - local else {}))


def is_loopback(name: str) -> bool:
    """Return whether a host name is loopback. A *.localhost name is resolved, since DNS may point it elsewhere."""
    try:
        if name.endswith(".localhost"):
            return all(ip_address(found[4][0]).is_loopback for found in socket.getaddrinfo(name, None))
        return name == "localhost" or ip_address(name).is_loopback
    except (OSError, ValueError):
        return False


def waiver_hint(host: str) -> str:
    return f"serve it over TLS; or set {VARIABLE}={host} (`publish` and `release` also take --insecure)"


def _name_of(host: str) -> str:
    return re.sub(r":\d+$", "", host).strip("[]")


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")
