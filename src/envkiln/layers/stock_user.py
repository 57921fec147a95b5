"""Removes the user `ubuntu` (uid 1000) of Canonical's images, if a cell defines an account with that name or uid."""

from collections.abc import Mapping
from dataclasses import replace

from envkiln.base.archives.entry import Tree
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import Account

_NAME, _UID = "ubuntu", 1000
STOCK_ENTRY = b"ubuntu:x:1000:1000:Ubuntu:/home/ubuntu:/bin/bash"
"""Canonical's exact passwd line. An account that only shares the name was added by someone else, and is kept."""
_TABLES = ("etc/passwd", "etc/shadow", "etc/group", "etc/gshadow")


def may_be_in_the_way(accounts: Mapping[Text, Account]) -> bool:
    return any(name == _NAME or account.uid == _UID for name, account in accounts.items())


def without_stock_user(accounts: Mapping[Text, Account], below: Tree) -> Tree:
    """Return the account files with the stock `ubuntu` user removed, or {} if no account conflicts with that user.

    Its group memberships are removed too, so that a new `ubuntu` doesn't inherit `sudo`.
    """
    if not (
        may_be_in_the_way(accounts) and (users := below.get("etc/passwd")) and STOCK_ENTRY in users.read().splitlines()
    ):
        return {}
    tree = {}
    for path in (path for path in _TABLES if path in below):
        rows = [line.split(":") for line in below[path].read().decode().splitlines()]
        for row in rows if path.endswith(("group", "gshadow")) else ():
            row[-1] = ",".join(member for member in row[-1].split(",") if member != _NAME)
        tree[path] = replace(
            below[path], data="".join(":".join(row) + "\n" for row in rows if row[0] != _NAME).encode()
        )
    return tree
