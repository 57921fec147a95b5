"""Large temporary build folders. If a command is killed, the next build removes the folders that it left."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = ".build-"


@contextmanager
def locking_folder(folder: Path, operation: int = fcntl.LOCK_EX) -> Iterator[None]:
    """Lock the folder itself, so that no lock file is left among the user's files. The lock ends with the process."""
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
        # A new folder looks abandoned until it is locked, so lock the parent meanwhile.
        with locking_folder(parent):
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent.absolute()))
            stack.enter_context(locking_folder(folder))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def remove_abandoned(parent: Path) -> None:
    """Remove the build folders in `parent` that no running command has locked. Skip those that can't be removed."""
    if not parent.is_dir():
        return
    with locking_folder(parent):
        for folder in parent.glob(f"{_PREFIX}*"):
            with suppress(OSError), locking_folder(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                shutil.rmtree(folder)
