"""Maps Debian package names to Ubuntu's, so that features, tables and users' lists work on both systems."""

import re
from collections.abc import Sequence

from envkiln.lock.system.apt import Apt
from envkiln.model.lock import Deb
from envkiln.model.ubuntu import ubuntu_names


def stand_ins_for(wanted: Sequence[str], apt: Apt) -> dict[str, str]:
    """Return Ubuntu's replacement for each wanted package that it has renamed.

    Ubuntu 24.04 added t64 to many names, and apt follows a rename only if no other package provides the old name.
    """
    known = set(apt.run("apt-cache", "pkgnames").split())
    renamed = [f"{name}t64" for name in wanted if name not in known and f"{name}t64" in known]
    # A package that doesn't provide its old name, such as libaio1t64, has renamed its library too, so it is no
    # replacement.
    found = {
        old: stanza["Package"]
        for stanza in apt.stanzas("show", renamed)
        if _provides(stanza.get("Provides", ""), old := stanza["Package"].removesuffix("t64"))
    }
    table = ubuntu_names().stand_ins.items()
    return found | {old: new for old, new in table if old in wanted and (old not in known or new in wanted)}


def standing_in(deb: Deb, name: str) -> Deb:
    """Return the pin of a renamed Ubuntu package, with the `name` that the cell requested added to its `provides`.

    The build looks the package up by the requested name.
    """
    provides = deb.provides if _provides(deb.provides, name) else f"{deb.provides}, {name}".removeprefix(", ")
    return deb.model_copy(update={"provides": provides})


def stands_in(deb: Deb, name: str) -> bool:
    return deb.name in (f"{name}t64", ubuntu_names().stand_ins.get(name)) and _provides(deb.provides, name)


def _provides(relations: str, name: str) -> bool:
    return name in re.split(r"[\s,]+", relations)
