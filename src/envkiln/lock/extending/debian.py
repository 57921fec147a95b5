"""Tells which Debian packages a cell takes from a lock that doesn't say which ones it asked for."""

from envkiln.model.closure import base_names, debian_closure
from envkiln.model.lock import Lock
from envkiln.spec.parent import Parent


def unstated_apt(parent: Parent) -> list[str]:
    """Return the names that give a cell the parent's Debian packages, beside the `apt` lines that it inherits."""
    lock = parent.lock
    if parent.has_layers or not _hides_its_apt(lock):
        return [*lock.needed_apt]
    system = debian_closure(base_names(lock.rules, lock.os, lock.debian), lock.debian)
    rest = {deb.name: deb for deb in lock.debian if deb not in system}
    brought = {name: {deb.name for deb in debian_closure([name], lock.debian, system)} for name in rest}
    names = [*lock.needed_apt]
    # Another Debian release may name the dependencies differently, so we leave those to apt.
    for name in sorted(rest, key=lambda name: -len(brought[name])):
        if not any(name in brought.get(earlier, ()) for earlier in names):
            names.append(name)
    return names


def may_bring_compilers(parent: Parent) -> bool:
    """Such a lock lists the tools that built its sources among the image's packages, and we keep them all."""
    return not parent.has_layers and _hides_its_apt(parent.lock) and any(one.apt for one in parent.lock.sources)


def _hides_its_apt(lock: Lock) -> bool:
    return not lock.basis or (lock.basis.request is None and "apt" in lock.basis.hashes)
