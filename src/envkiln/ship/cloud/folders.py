"""Temporary folders of gigabytes, which the next build removes if the command that made them was killed."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = ".build-"


@contextmanager
def holding_folder(folder: Path, operation: int = fcntl.LOCK_EX) -> Iterator[None]:
    """Locks the folder itself, so that no lock file is left among the user's. A killed process loses the lock."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def build_folder(parent: Path) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        # Until it is held, a new folder looks abandoned.
        with holding_folder(parent):
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent.absolute()))
            stack.enter_context(holding_folder(folder))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def remove_abandoned(parent: Path) -> None:
    """Those of a running command stay, and so do those that we may not remove."""
    if not parent.is_dir():
        return
    with holding_folder(parent):
        for folder in parent.glob(f"{_PREFIX}*"):
            with suppress(OSError), holding_folder(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                shutil.rmtree(folder)
