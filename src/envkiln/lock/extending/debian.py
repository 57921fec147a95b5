"""Infers which Debian packages a parent requested, when the parent's lock doesn't record that."""

from envkiln.model.closure import base_names, debian_closure
from envkiln.model.lock import Lock
from envkiln.spec.parent import Parent


def unstated_apt(parent: Parent) -> list[str]:
    """Return the apt packages that the parent has but that its recorded `apt` key doesn't list.

    A cell that extends the parent must request these too, in order to get all of the parent's Debian packages.
    """
    lock = parent.lock
    if parent.has_layers or not _hides_its_apt(lock):
        return [*lock.needed_apt]
    system = debian_closure(base_names(lock.rules, lock.os, lock.debian), lock.debian)
    rest = {deb.name: deb for deb in lock.debian if deb not in system}
    brought = {name: {deb.name for deb in debian_closure([name], lock.debian, system)} for name in rest}
    names = [*lock.needed_apt]
    # Another Debian version may name the dependencies differently, so request only the top-level packages.
    for name in sorted(rest, key=lambda name: -len(brought[name])):
        if not any(name in brought.get(earlier, ()) for earlier in names):
            names.append(name)
    return names


def may_bring_compilers(parent: Parent) -> bool:
    """Return whether extending the parent may put build tools into the child's image.

    Some older locks list the tools that built their sources among the image's packages. The two can't be told apart, so
    the child installs both.
    """
    return not parent.has_layers and _hides_its_apt(parent.lock) and any(one.apt for one in parent.lock.sources)


def _hides_its_apt(lock: Lock) -> bool:
    return not lock.basis or (lock.basis.request is None and "apt" in lock.basis.hashes)
