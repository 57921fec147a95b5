"""Chooses the Debian packages that give a base image the files of an ordinary system, such as time zones."""

from collections.abc import Mapping
from typing import NamedTuple

from envkiln.base.errors import EnvkilnError
from envkiln.base.log import log
from envkiln.base.once import Once
from envkiln.lock.system.base_image import BaseImage
from envkiln.model.lock import Lock
from envkiln.model.ordinary_system import ExpectedFile


class BaseAdditions(NamedTuple):
    apt: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def base_additions(base: BaseImage | None, lock: Lock, old: Lock, once: Once) -> BaseAdditions:
    """Return the Debian packages that add standard files which a base image lacks, with notes about them.

    The user didn't request these packages, so a missing or failing apt gives a note and never an error.
    """
    if not (base and base.cell.spec.base and (system := lock.rules.ordinary_system)):
        return BaseAdditions()
    missing = {
        what: expected
        for what, expected in system.expected.items()
        if not any(base.entry(path[1:]) for path in expected.paths)
    }
    chosen = _chosen(missing, set(old.needed_apt) if old.base == lock.base else set())
    if len(chosen) < len(missing) and base.entry("usr/bin/apt-cache"):
        chosen = once.get(("base additions", base.digest), lambda: _installable(missing, base)) | chosen
    names, notes = tuple(sorted(set(chosen.values()))), []
    if chosen:
        notes.append(f"the base image lacks {', '.join(chosen)}, so its apt installs {', '.join(names)}")
    if left := [what for what in missing if what not in chosen]:
        notes.append(f"the base image lacks {', '.join(left)}, and has no apt that can add them; add them to it")
    return BaseAdditions(names, tuple(notes))


def _chosen(missing: Mapping[str, ExpectedFile], offered: set[str]) -> dict[str, str]:
    return {
        what: name
        for what, expected in missing.items()
        if (name := next((name for name in expected.packages if name in offered), None))
    }


def _installable(missing: Mapping[str, ExpectedFile], base: BaseImage) -> dict[str, str]:
    try:
        with base.apt() as apt:
            chosen = _chosen(missing, set(apt.run("apt-cache", "pkgnames").split()))
            apt.run("apt-get", "--simulate", "--no-remove", "install", "--", *chosen.values())
    except EnvkilnError as error:
        log.debug("the base's apt adds nothing: %s", error.cause)
        return {}
    return chosen
