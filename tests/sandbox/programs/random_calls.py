"""Runs in a sandbox: makes seeded random calls on a small tree, and prints what each gave."""

import errno
import os
import random
import stat
import sys

FOLDERS = ["", "d", "d/e", "empty", "closed", "to-d", "new", "new/e", "d/..", "/tmp", "/tmp/new"]
NAMES = ["a", "b", "hard", "fixed", "d", "e", "empty", "closed", "to-d", "to-a", "dangling", "new", "other"]


def path():
    typed = os.path.join(random.choice(["/top", "/top", ""]), random.choice(FOLDERS + [""] * 4), random.choice(NAMES))
    return typed + ("/" if random.random() < 0.05 else "")


def described(status):
    size = status.st_size if stat.S_ISREG(status.st_mode) else None
    return oct(status.st_mode), size, status.st_uid, status.st_gid


def opened(name, flags, then):
    file = os.open(name, flags | os.O_NONBLOCK, 0o666)
    try:
        return then(file)
    finally:
        os.close(file)


def mode():
    return random.choice([0o755, 0o700, 0o644, 0o555, 0o444, 0o2755, 0o1777])


CALLS = {
    "stat": lambda p: described(os.stat(p)),
    "lstat": lambda p: described(os.lstat(p)),
    "list": lambda p: sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in os.scandir(p)),
    "read": lambda p: opened(p, os.O_RDONLY, lambda file: os.read(file, 99)),
    "read or create": lambda p: opened(p, os.O_CREAT, lambda file: described(os.fstat(file))),
    "write": lambda p: opened(p, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, lambda file: os.write(file, b"new")),
    "append": lambda p: opened(p, os.O_WRONLY | os.O_APPEND, lambda file: os.write(file, b"more")),
    "create": lambda p: opened(p, os.O_RDWR | os.O_CREAT | os.O_EXCL, lambda file: described(os.fstat(file))),
    "name": lambda p: opened(p, os.O_PATH | os.O_NOFOLLOW, lambda file: described(os.fstat(file))),
    "fchmod": lambda p: opened(p, os.O_RDONLY, lambda file: os.fchmod(file, mode())),
    "fchown": lambda p: opened(p, os.O_RDONLY, lambda file: os.fchown(file, 7, 8) or described(os.fstat(file))),
    "path of": lambda p: opened(p, os.O_RDONLY, lambda file: os.readlink(f"/proc/self/fd/{file}")),
    "mkdir": lambda p: os.mkdir(p, mode()),
    "rmdir": os.rmdir,
    "unlink": os.unlink,
    "rename": lambda p: os.rename(p, path()),
    "link": lambda p: os.link(p, path(), follow_symlinks=False),
    "symlink": lambda p: os.symlink(path().rstrip("/"), p),
    "readlink": os.readlink,
    "chmod": lambda p: os.chmod(p, mode()),
    "chown": lambda p: os.chown(p, random.choice([-1, 0, 7]), random.choice([-1, 8])),
    "lchown": lambda p: os.lchown(p, 7, 8),
    "truncate": lambda p: os.truncate(p, 2),
    "utime": lambda p: os.utime(p, (5, 5)) or os.stat(p).st_mtime,
    "access": lambda p: [os.access(p, wanted) for wanted in (os.F_OK, os.W_OK, os.X_OK)],
    "chdir": lambda p: (os.chdir(p), os.getcwd(), os.chdir("/top")),
}

random.seed(int(sys.argv[1]))
for _ in range(int(sys.argv[2])):
    name, operand = random.choice(list(CALLS)), path()
    try:
        result = CALLS[name](operand)
    except OSError as error:
        result = f"{errno.errorcode[error.errno]} {error.filename2 or ''}"
    print(name, operand, result)
