"""Compiles reproducible ML environment images from a lock. docs/reference/api.md describes the public names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from envkiln.base.errors import EnvkilnError, InputError
    from envkiln.base.progress import Reporter
    from envkiln.project import Project
    from envkiln.spec.cell import Cell
    from envkiln.spec.select import Selection
    from envkiln.store.remotes import Remotes

__all__ = ["Cell", "EnvkilnError", "InputError", "Project", "Remotes", "Reporter", "Selection"]

_MODULES = {
    "Cell": "spec.cell",
    "EnvkilnError": "base.errors",
    "InputError": "base.errors",
    "Project": "project",
    "Remotes": "store.remotes",
    "Reporter": "base.progress",
    "Selection": "spec.select",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `envkiln --help` starts fast."""
    if name not in _MODULES:
        raise AttributeError(f"module 'envkiln' has no attribute '{name}'")
    return getattr(import_module(f"envkiln.{_MODULES[name]}"), name)
