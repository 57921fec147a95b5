"""Puts the scripts that make layers into those layers' keys."""

from functools import cache
from pathlib import Path

from envkiln.base import shipped
from envkiln.base.facts import read_facts
from envkiln.base.hashing import file_sha256


@cache
def script_hashes(*scripts: str) -> tuple[str, ...]:
    """Of those that differ from the first release's, so that its keys stay. Paths are under layers/."""
    hashes = {script: file_sha256(shipped.PACKAGE / "layers" / script) for script in scripts}
    return tuple(found for script, found in hashes.items() if found != _released().get(script))


@cache
def _released() -> dict[str, str]:
    return read_facts(Path(__file__).with_name("released_scripts.yaml"), dict[str, str])
