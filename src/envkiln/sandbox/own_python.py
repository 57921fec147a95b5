"""Starts a sandbox supervisor with envkiln's own Python interpreter, isolated from the user's Python settings."""

import os
import sys

from envkiln.base import shipped

_START = "import sys; sys.path.append(sys.argv[1]); from envkiln.sandbox.{}.supervisor import main; main(sys.argv[2:])"


def supervisor_command(package: str) -> list[str]:
    # Some Python builds can't find libpython without LD_LIBRARY_PATH, so pass it on.
    python = ["env", f"LD_LIBRARY_PATH={os.environ.get('LD_LIBRARY_PATH', '')}", sys.executable, "-I", "-S"]
    return [*python, "-c", _START.format(package), str(shipped.PACKAGE.parent)]
