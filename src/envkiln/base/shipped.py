"""Where the checkout's `files/` is: inside a wheel, or beside `src/`."""

import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
FILES = PACKAGE / "files" if (PACKAGE / "files").is_dir() else PACKAGE.parents[1] / "files"
EDITIONS = FILES / "editions"
BUNDLED = Path(sys.prefix, "share", "envkiln")
"""An installation may bring pinned files along, laid out as `envkiln vendor` does. The CI runner's image does."""
