"""Locates the `files/` folder that envkiln ships: inside the package in a wheel, or next to `src/` in a checkout."""

import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
FILES = PACKAGE / "files" if (PACKAGE / "files").is_dir() else PACKAGE.parents[1] / "files"
EDITIONS = FILES / "editions"
BUNDLED = Path(sys.prefix, "share", "envkiln")
"""The folder of pinned files that an installation may include, in `envkiln vendor`'s layout. The CI runner has one."""
