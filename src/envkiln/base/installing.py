"""Writes the hint that tells the user how to install an optional library that envkiln needs."""

import shlex
import sys


def install_hint(requirement: str) -> str:
    """Return a hint with the pip command that installs `requirement` into the Python that runs envkiln.

    The `pip` on PATH belongs to another Python after `pipx install` or `uv tool install`.
    """
    return f"run `{shlex.join([sys.executable, '-m', 'pip', 'install', requirement])}`"
