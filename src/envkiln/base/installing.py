"""Writes the hint that tells the user how to install an optional library that envkiln needs."""

import shlex
import sys
from importlib.util import find_spec


def install_hint(requirement: str) -> str:
    """Return a hint with the command that installs `requirement` into the Python that runs envkiln.

    The `pip` on PATH belongs to another Python after `pipx install` or `uv tool install`. The latter installs no pip,
    but envkiln depends on uv.
    """
    installer = ["pip"] if find_spec("pip") else ["uv", "pip"]
    return f"run `{shlex.join([sys.executable, '-m', *installer, 'install', requirement])}`"
