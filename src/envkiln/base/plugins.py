"""Finds the files of a folder in which each is one command, format, rule or check, so that adding one edits no list."""

import pkgutil
from importlib import import_module
from types import ModuleType


def plugin_names(package: str) -> list[str]:
    """Sorted, as users type them. None of them is imported."""
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(import_module(package).__path__)]


def plugin(package: str, name: str) -> ModuleType:
    return import_module(f"{package}.{name.replace('-', '_')}")


def plugins(package: str) -> list[ModuleType]:
    return [plugin(package, name) for name in plugin_names(package)]
