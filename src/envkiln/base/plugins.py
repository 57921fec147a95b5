"""Discovers the modules of a package in which each is one command, format, rule or check, so no list is needed."""

import pkgutil
from importlib import import_module
from types import ModuleType


def plugin_names(package: str) -> list[str]:
    """Return the sorted names of a package's modules, with hyphens as users type them. The modules are not imported."""
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(import_module(package).__path__)]


def plugin(package: str, name: str) -> ModuleType:
    return import_module(f"{package}.{name.replace('-', '_')}")


def plugins(package: str) -> list[ModuleType]:
    return [plugin(package, name) for name in plugin_names(package)]
