"""Adds envkiln's output folder, build/, to .gitignore."""

import re
from pathlib import Path

from envkiln.base.atomic import write_atomically

_LINE = "/build/"
_HAS_A_RULE = re.compile(rb"^(\xef\xbb\xbf)?!?(\*\*)?/?build\b", re.MULTILINE)


def ignore_outputs(folder: Path) -> Path | None:
    """Add `/build/` to the .gitignore in `folder` and return its path, or return None if nothing was written.

    Nothing is written if there is already a rule for `build`, or if build/ is the user's own folder.
    """
    path, build = folder / ".gitignore", folder / "build"
    old = path.read_bytes() if path.is_file() else b""
    is_the_users = build.exists() and not (build / "oci").is_dir()
    if is_the_users or _HAS_A_RULE.search(old) or b"\0" in old:
        return None
    newline = b"\r\n" if b"\r\n" in old else b"\n"
    if not path.exists():
        write_atomically(path, _LINE.encode() + newline)
        return path
    with path.open("ab") as file:
        file.write((newline if old and not old.endswith(b"\n") else b"") + _LINE.encode() + newline)
    return path
