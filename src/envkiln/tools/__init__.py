"""Provides the helper programs that envkiln runs, such as crane.

Each is pinned, and is fetched from conda-forge on first use unless ENVKILN_<PROGRAM> names the user's own copy.
"""

import json
import os
import shutil
from functools import cache as remembered
from pathlib import Path

from envkiln.base.archives.folder import write_folder
from envkiln.base.archives.spool import Spool
from envkiln.base.archives.trees import stacked
from envkiln.base.errors import EnvkilnError
from envkiln.base.facts import read_facts
from envkiln.base.hashing import fingerprint
from envkiln.base.platforms import AMD64, ARM64, Platform, host_platform
from envkiln.base.progress import Reporter
from envkiln.image.registry import RegistryClient
from envkiln.install.conda import installed_conda
from envkiln.model.lock import CondaPackage
from envkiln.store.cache import Cache
from envkiln.store.fetch.fetcher import Fetcher

_ONLY_FOR_TESTS = ("apptainer",)
_GLIBC_LOADERS = {AMD64: "/lib64/ld-linux-x86-64.so.2", ARM64: "/lib/ld-linux-aarch64.so.1"}


@remembered
def tool_specs() -> dict[str, str]:
    """Return the conda package spec of each helper program."""
    return read_facts(Path(__file__).with_name("tools.yaml"), dict[str, str])


def override_variable(program: str) -> str:
    return f"ENVKILN_{program.upper().replace('-', '_')}"


def pins_path(program: str, platform: Platform) -> Path:
    return Path(__file__).parent / "pins" / f"{program}.{platform.conda_subdir}.json"


def pins_of(program: str) -> list[CondaPackage]:
    """Return the pinned conda packages of a helper program for this host's architecture, or [] if there are none."""
    path = pins_path(program, host_platform())
    return [CondaPackage.model_validate(load) for load in json.loads(path.read_bytes())] if path.exists() else []


def all_pins() -> list[CondaPackage]:
    return [package for program in tool_specs() if program not in _ONLY_FOR_TESTS for package in pins_of(program)]


def overriding_program(program: str) -> Path | None:
    """Return the user's own copy of a helper program if ENVKILN_<PROGRAM> names one, or else None."""
    if not (named := os.environ.get(variable := override_variable(program))):
        return None
    if not (found := shutil.which(named)):
        raise EnvkilnError(f"{variable} names {named}, which is not a program", hint="correct it, or unset it")
    return Path(found).absolute()


def tool(program: str, cache: Cache) -> Path:
    """Return the path of a helper program from tools.yaml, downloading it first if necessary."""
    if own := overriding_program(program):
        return own
    if not can_be_fetched(program):
        if found := shutil.which(program):
            return Path(found)
        hint = f"install {tool_specs()[program]}, and put it on PATH or name it in {override_variable(program)}"
        raise EnvkilnError(f"envkiln has no pinned {program} for this host", hint=hint)
    packages, key = pins_of(program), _key(program, cache)
    prefix = cache.ensure("tools", key, lambda to: _install(packages, cache.entry("tools", key), to, cache))
    return prefix / "bin" / program


def is_at_hand(program: str, cache: Cache) -> bool:
    """Return whether a helper program is available without a download."""
    if overriding_program(program):
        return True
    return bool(cache.find("tools", _key(program, cache)) if can_be_fetched(program) else shutil.which(program))


def _key(program: str, cache: Cache) -> str:
    """Return a helper program's cache key. It includes the cache's path, since programs embed their install prefix."""
    return f"{program}-{fingerprint(pins_of(program), str(cache.path))[:16]}"


def can_be_fetched(program: str) -> bool:
    """Return whether a program is pinned for this host and can run here.

    conda-forge's C programs need glibc, which Alpine lacks. Its Go programs are static.
    """
    packages = pins_of(program)
    is_static = all(package.name != "libgcc" for package in packages)
    return bool(packages) and (is_static or os.path.exists(_GLIBC_LOADERS[host_platform()]))


def registry_client(cache: Cache, *, insecure: bool = False) -> RegistryClient:
    """Return a registry client that fetches crane only when it first contacts a registry."""
    return RegistryClient(lambda: tool("crane", cache), cache, insecure)


def _install(packages: list[CondaPackage], prefix: Path, to: Path, cache: Cache) -> None:
    fetcher, trees = Fetcher(cache, Reporter()), []
    with Spool(to.parent) as spool:
        for package in packages:
            with fetcher.opening(package) as archive:
                trees.append(installed_conda(archive, package, str(prefix), None, spool))
        write_folder(to, stacked(trees))
