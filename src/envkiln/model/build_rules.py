"""An edition's rules for building pip requirements from source, and for compiling modules to bytecode."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BuildRules:
    """The `building` table of an edition.

    files/editions/3/building.yaml explains the fields. The defaults are the behaviour of editions 1 and 2.
    """

    sees_dev_packages: bool = False
    version_variables: tuple[str, ...] = ("SETUPTOOLS_SCM_PRETEND_VERSION",)
    takes_versions_from_git: bool = False
    watches_version_lines: bool = False
    """Whether a lock becomes stale when a local project's `__version__` changes."""
    uncompiled: str | None = None
