"""Converts `useradd`, `adduser`, `groupadd` and `addgroup` to the `accounts` key."""

import re

from envkiln.lock.importing.dockerfile.drafting.lifting import CommandOptions, Lifting, read_options, require
from envkiln.lock.importing.dockerfile.drafting.variables import is_known

_FIRST, _LAST_OF_THE_SYSTEM = 1000, 999
_NAME = re.compile(r"[a-z0-9]+([._-][a-z0-9]+)*")


def _number(typed: str, taken: set[int], is_of_the_system: bool, at: Lifting) -> int:
    """Return the UID or GID that a `useradd` or `groupadd` gives, or else the one that the system would pick.

    Raise NotLiftable, which keeps the command as a step, if an ID has to be picked on a base image. The IDs in use
    there are unknown.
    """
    if typed:
        require(typed.isdecimal() and 0 < int(typed) < 1_000_000 and int(typed) not in taken)
        return int(typed)
    require(not at.draft.is_on_a_base and "accounts" not in at.draft.unliftable)
    if is_of_the_system:
        return next(number for number in range(_LAST_OF_THE_SYSTEM, 0, -1) if number not in taken)
    return max([_FIRST - 1, *(number for number in taken if number < 60_000)]) + 1


def _group(at: Lifting) -> bool:
    draft = at.draft
    options = read_options(at.arguments, "g:rf", "gid= system force quiet")
    require(len(options.operands) == 1 and options.operands[0] not in draft.groups)
    name = options.operands[0]
    draft.groups[name] = _number(options.last("-g --gid"), {*draft.groups.values()}, "-r --system" in options, at)
    at.require_plain("accounts")
    require(_NAME.fullmatch(name) and at.command.key not in at.reading.kept)
    draft.lone_groups[name] = at.command.key
    return True


def _useradd(at: Lifting) -> bool:
    long = "uid= gid= home-dir= home= shell= create-home no-create-home system user-group no-log-init comment= groups="
    options = read_options(at.arguments, "u:g:d:s:mMrUlc:G:", long)
    return _account(at, options, "/bin/sh", has_skeleton="-m --create-home" in options)


def _adduser(at: Lifting) -> bool:
    long = "uid= gid= ingroup= home= shell= no-create-home system group disabled-password disabled-login gecos= "
    options = read_options(at.arguments, "u:q", long + "comment= quiet")
    is_of_the_system = "--system" in options
    options.given.insert(0, ("--home", "/nonexistent") if is_of_the_system else ("", ""))
    options.given.insert(0, ("--gid", "nogroup") if is_of_the_system and "--group" not in options else ("", ""))
    shell = "/usr/sbin/nologin" if is_of_the_system else "/bin/bash"
    return _account(at, options, shell, has_skeleton=not (is_of_the_system or "--no-create-home" in options))


def _account(at: Lifting, options: CommandOptions, usual_shell: str, *, has_skeleton: bool) -> bool:
    """Add the user that a `useradd` or `adduser` command creates to the imported environment's `accounts` key.

    The UID and GID are recorded even if the command stays a step, since a later `--chown` needs them.
    """
    draft = at.draft
    require(len(options.operands) == 1 and is_known(*at.arguments) and options.operands[0] not in draft.users)
    name, group = options.operands[0], options.last("-g --gid --ingroup")
    uid = _number(options.last("-u --uid"), {one[0] for one in draft.users.values()}, "-r --system" in options, at)
    home = at.path(options.last("-d --home-dir --home") or f"/home/{name}")
    if group:
        group = next((known for known, number in draft.groups.items() if str(number) == group), group)
        require(group in draft.groups)
        gid = draft.groups[group]
    else:
        gid = draft.groups[name] = (
            uid if uid not in draft.groups.values() else _number("", {*draft.groups.values()}, False, at)
        )
    draft.users[name] = (uid, gid, home)
    at.require_plain("accounts")
    require(_NAME.fullmatch(name) and "-G --groups" not in options and at.command.key not in at.reading.kept)
    require(not (draft.is_touched(home) or draft.below(home)))
    shell = options.last("-s --shell") or usual_shell
    keys = {"uid": uid, "gid": gid if gid != uid else None, "group": group if group != name else None, "home": home}
    keys |= {"shell": shell if shell != "/bin/bash" else None, "skeleton": has_skeleton}
    draft.accounts[name] = at.traced({key: value for key, value in keys.items() if value or (key, value) == ("gid", 0)})
    draft.lone_groups.pop(group, None)
    return True


READS_STEPS = True
LIFTERS = {"groupadd|addgroup": _group, "useradd": _useradd, "adduser": _adduser}
