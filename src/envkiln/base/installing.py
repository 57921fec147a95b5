"""The hint for a library that envkiln's own environment lacks."""

import shlex
import sys


def install_hint(requirement: str) -> str:
    """Name envkiln's own Python, since the `pip` on PATH is another one after `pipx install` or `uv tool install`."""
    return f"run `{shlex.join([sys.executable, '-m', 'pip', 'install', requirement])}`"
