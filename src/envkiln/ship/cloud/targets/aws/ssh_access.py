"""Restricts the addresses that may connect to the build instance by SSH. By default, Packer allows all addresses."""

import os
from collections.abc import Mapping
from ipaddress import IPv4Address
from typing import Any

from requests import RequestException

from envkiln.base.errors import EnvkilnError
from envkiln.base.log import log
from envkiln.base.secrets import redacted
from envkiln.store.fetch.http import session, timeout_seconds

_RANGES = "temporary_security_group_source_cidrs"
_THIS_HOST = "temporary_security_group_source_public_ip"
_USERS_CHOICE = {_RANGES, _THIS_HOST, "security_group_id", "security_group_ids", "security_group_filter"}
_OWN_NETWORK = {"subnet_id", "subnet_filter", "vpc_id", "vpc_filter"}
_PRIVATE = ["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16"]
_ADDRESS_SERVICE = "https://checkip.amazonaws.com"


def template_access(packer: Mapping[str, Any]) -> dict[str, Any]:
    """Return the SSH access settings for a template. It may run on any host, so Packer looks up that host's address."""
    if packer.keys() & _USERS_CHOICE:
        return {}
    return {_RANGES: _PRIVATE} if _connects_privately(packer) else {_THIS_HOST: True}


def launch_access(packer: Mapping[str, Any]) -> dict[str, Any]:
    """Return the SSH access settings that override the template's, for a build from this host.

    envkiln looks up the address itself, since Packer can't combine its own lookup with address ranges.
    """
    if _THIS_HOST not in template_access(packer):
        return {}
    # A subnet may assign no public address, and Packer then connects to the private one.
    may_be_private = packer.keys() & _OWN_NETWORK and _setting(packer, "associate_public_ip_address") != "true"
    return {_THIS_HOST: None, _RANGES: [f"{_public_address()}/32", *(_PRIVATE if may_be_private else ())]}


def _connects_privately(packer: Mapping[str, Any]) -> bool:
    if interface := _setting(packer, "ssh_interface"):
        return not interface.startswith("public")
    has_gateway = bool(packer.keys() & {"ssh_bastion_host", "ssh_proxy_host"})
    return has_gateway or _setting(packer, "associate_public_ip_address") == "false"


def _setting(packer: Mapping[str, Any], name: str) -> str:
    return str(packer.get(name) or "").lower()


def _public_address() -> IPv4Address:
    service = os.environ.get("ENVKILN_ADDRESS_SERVICE") or _ADDRESS_SERVICE
    log.debug("ask %s for this host's address", service)
    try:
        answer = session().get(service, timeout=timeout_seconds())
        answer.raise_for_status()
        return IPv4Address(answer.text.strip())
    except (RequestException, ValueError):
        cause = redacted(f"can't get this host's public address from {service}; the build needs it to allow SSH")
        hint = f"name your addresses in the cloud's section, as `packer: {{{_RANGES}: [203.0.113.0/24]}}`"
        raise EnvkilnError(cause, hint=hint) from None
