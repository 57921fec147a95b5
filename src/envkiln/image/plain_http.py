"""Keeps crane and cosign from using plain HTTP with anything but this host.

Both fall back to it for private addresses and some local names, and no flag turns that off. Both are written in Go,
which sends each plain request that is not for loopback to HTTP_PROXY. So they get a proxy that can't be dialled.
"""

import os
import re
import socket
from collections.abc import Collection
from ipaddress import ip_address
from typing import NamedTuple

VARIABLE = "ENVKILN_INSECURE_REGISTRIES"
DEAD_PROXY = "http://127.0.0.1:65536"
"""There is no such port, so the request fails before a socket is opened."""

# Credential helpers and KMS clients inherit the variables, and get a cloud's credentials from these over plain HTTP.
_METADATA_SERVICES = ("169.254.0.0/16", "fd00:ec2::/64", "metadata.google.internal")
# This covers the rules of all releases of the library that crane and cosign share.
_MAY_FALL_BACK = re.compile(r"^[\d.]+$|:|127\.0\.0\.1|(^|\.)local(host)?$")


class ClientSettings(NamedTuple):
    """How to start a client."""

    insecure: bool
    env: dict[str, str | None]


def client_settings(references: Collection[str], *, insecure: bool) -> ClientSettings:
    """Each reference starts with a registry's host. `insecure` waives the rules for all of them."""
    hosts = {reference.partition("/")[0].lower() for reference in references}
    waived = hosts & set(os.environ.get(VARIABLE, "").lower().replace(",", " ").split())
    names = {_name_of(host) for host in hosts - waived}
    local = set(filter(is_loopback, names))
    if insecure or (waived and names == local):
        return ClientSettings(True, {})
    if not (tempting := set(filter(_MAY_FALL_BACK.search, names))):
        return ClientSettings(False, {})
    # Go has one list of exceptions for both schemes. The user's list is needed only if HTTPS has a proxy.
    exceptions = _variable("NO_PROXY") if _variable("HTTPS_PROXY") else ""
    direct = ",".join(filter(None, [exceptions, *sorted(local | waived), *_METADATA_SERVICES]))
    env: dict[str, str | None] = {"HTTP_PROXY": DEAD_PROXY, "NO_PROXY": direct, "http_proxy": None, "no_proxy": None}
    # That list may name the registry. With this variable Go refuses every plain request, whatever the list says.
    return ClientSettings(False, env | ({"REQUEST_METHOD": "GET"} if exceptions and tempting - local else {}))


def is_loopback(name: str) -> bool:
    """Names under .localhost should be, but a resolver may ask the network for them."""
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
