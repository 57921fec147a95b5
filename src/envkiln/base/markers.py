"""Evaluates the environment markers of Python requirements for the target image, and never for this host."""

from collections.abc import Mapping

from packaging.markers import UndefinedComparison
from packaging.requirements import Requirement

from envkiln.base.versions import series


def marker_environment(python: str, machine: str, extra: str = "") -> dict[str, str]:
    """Return a value for every PEP 508 variable, as uv assumes them for manylinux.

    All of them are given because `packaging` would take a missing one from this host.
    """
    return {
        "extra": extra,
        "implementation_name": "cpython",
        "implementation_version": python,
        "os_name": "posix",
        "platform_machine": machine,
        "platform_python_implementation": "CPython",
        # An image has no kernel. uv uses an empty string, which sorts lowest, and "0" does the same in `packaging`.
        "platform_release": "0",
        "platform_system": "Linux",
        "platform_version": "",
        "python_full_version": python,
        "python_version": series(python),
        "sys_platform": "linux",
    }


def marker_holds(requirement: Requirement, environment: Mapping[str, str]) -> bool:
    try:
        return not requirement.marker or requirement.marker.evaluate(environment)
    except UndefinedComparison:
        return True  # uv also ignores a marker that it can't evaluate.
