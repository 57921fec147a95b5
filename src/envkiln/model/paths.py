"""Well-known paths inside an image."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

CONDA_PREFIX = "/opt/conda"
SECOND_CONDA_PREFIX = "/opt/conda-forge"
"""The prefix for conda packages that are added to a base image with its own Python, which may occupy /opt/conda."""
CONDA_CLI_PREFIX = "/opt/conda-cli"
"""The prefix for the conda command, if its dependencies conflict with those of the user's packages."""
EDITABLE_SOURCES = "/opt/src"
TOOLCHAIN_PREFIX = "/opt/toolchain"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
START_HOOK = "envkiln_start"
"""The name of the module in site-packages that adapts each Python process to the uid that it runs as."""
RECORD_OF = "the record of "
"""The start of the label of a layer that has only a replaced package's metadata, without the package's files."""
RECORDS = "usr/share/envkiln"
"""The folder that contains the image's copy of its spec and lock, without the leading slash."""
ANY_CONDA_PREFIX = f"(?:{CONDA_PREFIX[1:]}|{SECOND_CONDA_PREFIX[1:]})"
CONDA_SCRIPT = re.compile(
    rf"{ANY_CONDA_PREFIX}/(bin/\.[^/]+-post-link\.sh|etc/conda/(activate\.d/[^/]+\.sh|env_vars\.d/[^/]+\.json))"
)
"""A pattern for the paths, without the leading slash, of conda's post-link and activation scripts."""


@dataclass(frozen=True)
class PythonPaths:
    """The paths of the Python interpreter that packages are installed for."""

    series: str
    interpreter: str
    prefix: str
    site_packages: str
    """The site-packages folder, relative to `prefix`."""


def search_path(paths: Iterable[str]) -> str:
    """Join colon-separated lists of folders, such as values of PATH, keeping only the first copy of each folder."""
    return ":".join(dict.fromkeys(folder for path in paths for folder in path.split(":") if folder))
