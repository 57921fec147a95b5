"""Where the features, `files/` and the plugin's source are: inside a wheel, or in the checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]
FEATURES = ROOT / "environments" / "features"
FILES = ROOT / "files"
