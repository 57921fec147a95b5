"""Refuses to build if an installed library's version is not known to reproduce the editions' bytes."""

from functools import cache
from importlib.metadata import version

from packaging.requirements import Requirement

from envkiln.base import shipped
from envkiln.base.errors import EnvkilnError
from envkiln.base.facts import read_yaml
from envkiln.base.installing import install_hint


@cache
def require_pinned_libraries() -> None:
    for pinned in map(Requirement, read_yaml(shipped.EDITIONS / "libraries.yaml")):
        if (installed := version(pinned.name)) not in pinned.specifier:
            cause = f"{pinned.name} {installed} is installed, and that version may change images' digests"
            raise EnvkilnError(cause, hint=install_hint(str(pinned)))
