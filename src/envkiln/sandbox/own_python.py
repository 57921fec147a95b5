"""Starts one of the sandbox's supervisors with this Python, and with nothing else of the user's settings."""

import os
import sys

from envkiln.base import shipped

_START = "import sys; sys.path.append(sys.argv[1]); from envkiln.sandbox.{}.supervisor import main; main(sys.argv[2:])"


def supervisor_command(package: str) -> list[str]:
    # Some Pythons find their own library only by this variable.
    python = ["env", f"LD_LIBRARY_PATH={os.environ.get('LD_LIBRARY_PATH', '')}", sys.executable, "-I", "-S"]
    return [*python, "-c", _START.format(package), str(shipped.PACKAGE.parent)]
