"""Helper programs: pinned, and fetched from conda-forge on first use unless the user names their own."""

import json
import os
import shutil
from pathlib import Path

from envkiln.cache.store import Cache
from envkiln.errors import EnvkilnError
from envkiln.facts import facts
from envkiln.hashing import fingerprint
from envkiln.lock.model import CondaPackage
from envkiln.platforms import Platform, host_platform
from envkiln.progress import Reporter

_ONLY_FOR_TESTS = ("apptainer",)


def override_variable(program: str) -> str:
    return f"ENVKILN_{program.upper().replace('-', '_')}"


def pins_path(program: str, platform: Platform) -> Path:
    return Path(__file__).parent / "pins" / f"{program}.{platform.conda_subdir}.json"


def pins_of(program: str) -> list[CondaPackage]:
    """Empty if it has none for this host."""
    path = pins_path(program, host_platform())
    return [CondaPackage.model_validate(each) for each in json.loads(path.read_bytes())] if path.exists() else []


def all_pins() -> list[CondaPackage]:
    return [package for program in facts("tools") if program not in _ONLY_FOR_TESTS for package in pins_of(program)]


def tool(program: str, cache: Cache) -> Path:
    """Where one of the programs of facts/tools.yaml is."""
    variable = override_variable(program)
    if named := os.environ.get(variable):
        if not (found := shutil.which(named)):
            raise EnvkilnError(f"{variable} names {named}, which is not a program", hint="mend it, or unset it")
        return Path(found).absolute()
    if not (packages := pins_of(program)):
        if found := shutil.which(program):
            return Path(found)
        hint = f"install {facts('tools')[program]}, and put it on PATH or name it in {variable}"
        raise EnvkilnError(f"envkiln has no pinned {program} for this host", hint=hint)
    # Programs have their prefix written into them, so a cache that was moved needs new copies.
    key = f"{program}-{fingerprint(packages, str(cache.path))[:16]}"
    prefix = cache.ensure("tools", key, lambda to: _install(packages, cache.entry("tools", key), to, cache))
    return prefix / "bin" / program


def _install(packages: list[CondaPackage], prefix: Path, to: Path, cache: Cache) -> None:
    from envkiln.archives.folder import write_folder
    from envkiln.archives.spool import Spool
    from envkiln.archives.trees import stacked
    from envkiln.fetch.inputs import Fetcher
    from envkiln.layers.conda import installed_conda

    fetcher = Fetcher(cache, Reporter())
    with Spool(to.parent) as spool:
        write_folder(to, stacked(installed_conda(each, str(prefix), None, fetcher, spool) for each in packages))
