"""Reads conda's configuration from all the places that conda reads it from.

A missed file could contain a private channel's URL, and the public channel of the same name would be used instead.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from envkiln.base.errors import EnvkilnError, shown
from envkiln.base.once import once_per_call


@once_per_call
def conda_settings() -> dict[str, Any]:
    """Return conda's merged settings. Later files win, and mappings such as `custom_channels` merge key by key."""
    settings: dict[str, Any] = {}
    for path in filter(os.path.isfile, _paths()):
        try:
            own = dict(yaml.safe_load(path.read_bytes()) or {})
        except (yaml.YAMLError, ValueError, TypeError):
            cause = f"{shown(path)} is not a valid conda configuration file"
            raise EnvkilnError(cause, hint="fix its YAML; envkiln reads conda's mirrors from it") from None
        for key, value in own.items():
            earlier = settings.get(key)
            settings[key] = earlier | value if isinstance(earlier, dict) and isinstance(value, dict) else value
    return settings


def _paths() -> Iterator[Path]:
    env, home = os.environ, Path(os.path.expanduser("~"))
    # An activated conda sets CONDA_EXE, which is in the bin folder of its installation.
    root = env.get("CONDA_ROOT") or os.path.dirname(os.path.dirname(env.get("CONDA_EXE", "")))
    xdg = env.get("XDG_CONFIG_HOME") and f"{env['XDG_CONFIG_HOME']}/conda"
    for folder in ("/etc/conda", "/var/lib/conda", root, xdg, f"{home}/.config/conda", f"{home}/.conda"):
        yield from _in_folder(folder)
    yield from (home / ".condarc", home / ".mambarc")
    yield from _in_folder(env.get("CONDA_PREFIX"))
    if named := env.get("CONDARC"):
        yield from (path := Path(os.path.expanduser(named)), *_drop_ins(path))


def _in_folder(folder: str | None) -> list[Path]:
    return [Path(folder, ".condarc"), Path(folder, "condarc"), *_drop_ins(Path(folder, "condarc.d"))] if folder else []


def _drop_ins(folder: Path) -> list[Path]:
    is_readable = os.path.isdir(folder) and os.access(folder, os.R_OK)
    return sorted(path for path in folder.iterdir() if path.suffix in (".yml", ".yaml")) if is_readable else []
