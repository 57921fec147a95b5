"""Where the features, `files/` and the plugin's source are: inside a wheel, or in the checkout."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]
FEATURES = ROOT / "environments" / "features"
FILES = ROOT / "files"
