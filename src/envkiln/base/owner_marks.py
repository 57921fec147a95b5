"""Records a file's intended owner in an extended attribute, because only root can really change the owner.

The attribute stays with the file when it is renamed, hard-linked or copied up by an overlay.
"""

import errno
import os

_MARK = "user.envkiln.owner"
Owner = tuple[int, int]


def mark_owner(path: str | os.PathLike[str], owner: Owner) -> bool:
    """Record the owner of a writable file. Return False if the file system doesn't support extended attributes."""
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
    """Return whether a file lacks the extended attribute with its intended owner, as happens after a copy.

    Return False if the file system has no extended attributes at all.
    """
    try:
        os.getxattr(path, _MARK)
    except OSError as error:
        return error.errno != errno.ENOTSUP
    return False
