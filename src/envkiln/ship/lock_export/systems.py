"""The operating systems of laptops, by their values of `sys_platform`."""

from collections.abc import Collection

from packaging.requirements import Requirement

from envkiln.base.markers import marker_environment, marker_holds
from envkiln.lock.pip.interpreter import Interpreter

SYSTEMS = frozenset({"linux", "darwin", "win32"})
LINUX = frozenset({"linux"})

_IN_A_TAG = {"linux": "linux", "darwin": "macosx", "win32": "win"}
_UNLIKE_AN_IMAGE = {
    "darwin": {"platform_system": "Darwin", "platform_machine": "arm64"},
    "win32": {"platform_system": "Windows", "os_name": "nt", "platform_machine": "AMD64"},
}


def systems_of_file(file: str) -> frozenset[str]:
    if not file.endswith(".whl") or file.endswith("-any.whl"):
        return SYSTEMS
    return frozenset(system for system, word in _IN_A_TAG.items() if word in file.rpartition("-")[2])


def marker_for(systems: Collection[str]) -> str:
    """Return an environment marker that matches these systems, or an empty string if they are all the systems."""
    return "" if set(systems) == SYSTEMS else " or ".join(f"sys_platform == '{system}'" for system in sorted(systems))


def applies_on(system: str, requirement: Requirement, python: Interpreter, extra: str) -> bool:
    environment = marker_environment(python.version, python.platform.machine, extra) | {"sys_platform": system}
    return marker_holds(requirement, environment | _UNLIKE_AN_IMAGE.get(system, {}))
