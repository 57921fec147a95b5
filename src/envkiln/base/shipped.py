"""Locates the `files/` folder that envkiln ships: inside the package in a wheel, or next to `src/` in a checkout."""

import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
FILES = PACKAGE / "files" if (PACKAGE / "files").is_dir() else PACKAGE.parents[1] / "files"
EDITIONS = FILES / "editions"
BUNDLED = Path(sys.prefix, "share", "envkiln")
"""An optional folder of pinned downloads that are installed with envkiln, as in its image for CI runners.

It has the structure that `envkiln vendor` writes, and is searched before anything is downloaded.
"""
