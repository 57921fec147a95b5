"""OSV's names for the versions of Debian and Ubuntu, and for their kernels."""

import re

DEBIAN, UBUNTU = "Debian", "Ubuntu"
"""OSV's names for these ecosystems. A record adds the version, as in `Debian:12` and `Ubuntu:24.04:LTS`."""

_DEBIANS_KERNEL = re.compile(r"linux(-[\d.]+)?(-signed-\w+)?")
_UBUNTUS_KERNELS = re.compile(r"linux(-(?!firmware|base$|atm$).+)?")
"""A pattern for Ubuntu's kernel source packages. There are about a hundred, such as linux-aws-6.8."""


def system_ecosystem(system: str, release: str) -> str:
    """Return OSV's ecosystem name for a system, given ID and VERSION_ID from its /etc/os-release."""
    is_lts = system == "ubuntu" and re.fullmatch(r"\d[02468]\.04", release)
    return f"{system.capitalize()}:{release}{':LTS' if is_lts else ''}"


def family_of(ecosystem: str) -> str:
    return ecosystem.partition(":")[0]


def with_pro(ecosystem: str) -> str:
    """Return the Ubuntu Pro counterpart of an ecosystem.

    Once a package's fixes need a subscription, Ubuntu lists its vulnerabilities only there, though they affect
    everyone.
    """
    return ecosystem.replace(f"{UBUNTU}:", f"{UBUNTU}:Pro:")


def is_a_kernel(source: str, ecosystem: str) -> bool:
    kernels = {DEBIAN: _DEBIANS_KERNEL, UBUNTU: _UBUNTUS_KERNELS}.get(family_of(ecosystem))
    return bool(kernels and kernels.fullmatch(source))
