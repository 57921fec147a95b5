"""Notes a file's owner in an extended attribute, since only root may give a file away.

The mark follows its file through a rename, a hard link and an overlay's copying.
"""

import errno
import os

_MARK = "user.envkiln.owner"
Owner = tuple[int, int]


def mark_owner(path: str | os.PathLike[str], owner: Owner) -> bool:
    """Return False if the file system keeps no such attributes. The file must be writable."""
    try:
        os.setxattr(path, _MARK, b"%d:%d" % owner)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return False
    return True


def marked_owner(path: str | os.PathLike[str]) -> Owner | None:
    try:
        uid, gid = os.getxattr(path, _MARK).split(b":")
    except OSError:
        return None
    return int(uid), int(gid)


def has_lost_its_mark(path: str | os.PathLike[str]) -> bool:
    """Most programs that copy or restore a folder drop the attributes."""
    try:
        os.getxattr(path, _MARK)
    except OSError as error:
        return error.errno != errno.ENOTSUP
    return False
