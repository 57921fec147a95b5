"""Where things are in an image."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

CONDA_PREFIX = "/opt/conda"
SECOND_CONDA_PREFIX = "/opt/conda-forge"
"""For conda packages beside a base image's Python, which may itself be in /opt/conda."""
CONDA_CLI_PREFIX = "/opt/conda-cli"
"""For the conda command, where what it needs doesn't fit what the user's packages need."""
EDITABLE_SOURCES = "/opt/src"
TOOLCHAIN_PREFIX = "/opt/toolchain"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
START_HOOK = "envkiln_start"
"""The module in site-packages that fits each Python process to its uid."""
RECORD_OF = "the record of "
"""Starts the label of a layer that has only a package's record."""
RECORDS = "usr/share/envkiln"
"""The folder with the image's own spec and lock, as a path in a tree."""
ANY_CONDA_PREFIX = f"(?:{CONDA_PREFIX[1:]}|{SECOND_CONDA_PREFIX[1:]})"
CONDA_SCRIPT = re.compile(
    rf"{ANY_CONDA_PREFIX}/(bin/\.[^/]+-post-link\.sh|etc/conda/(activate\.d/[^/]+\.sh|env_vars\.d/[^/]+\.json))"
)
"""Matches the paths of link and activation scripts in a tree."""


@dataclass(frozen=True)
class PythonPaths:
    """The interpreter that packages are installed for."""

    series: str
    interpreter: str
    prefix: str
    site_packages: str
    """Relative to the prefix."""


def search_path(paths: Iterable[str]) -> str:
    """Joins values like PATH's. A folder counts where it first comes."""
    return ":".join(dict.fromkeys(folder for path in paths for folder in path.split(":") if folder))
