"""The part of an edition that says how pip's requirements are built from their code, and modules compiled."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BuildRules:
    """The building.yaml that first sets a field explains it. The defaults are how editions 1 and 2 build."""

    sees_dev_packages: bool = False
    version_variables: tuple[str, ...] = ("SETUPTOOLS_SCM_PRETEND_VERSION",)
    takes_versions_from_git: bool = False
    watches_version_lines: bool = False
    """Whether a lock is stale once a local project's `__version__` has changed."""
    uncompiled: str | None = None
