"""hollow.py PACKAGE...: deletes the files of packages and keeps their records, so that conda and pip miss nothing.

A package is the path of a record in conda-meta, or the name of a Python distribution.
"""

import json
import sys
from pathlib import Path

for package in sys.argv[1:]:
    if package.endswith(".json"):
        record = Path(package)
        paths = [record.parents[1] / name for name in json.loads(record.read_text())["files"]]
    else:
        from importlib.metadata import files

        paths = [Path(each.locate()) for each in files(package) or () if ".dist-info/" not in str(each)]
    for path in paths:
        if path.is_symlink() or path.is_file():
            path.unlink()
