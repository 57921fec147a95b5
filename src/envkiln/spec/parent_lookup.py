"""Finds the parents that an environment's `extends` names. The environment gets one cell for each parent."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from envkiln.base.errors import InputError, shown, suggest
from envkiln.base.file_memory import FileMemory
from envkiln.base.platforms import AMD64
from envkiln.model.lock import Lock
from envkiln.model.lock_file import read_lock
from envkiln.spec.cell import Cell, ParentCell
from envkiln.spec.language.conditions import matches
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import ABSENT, FRAMEWORKS, Environment, Variant
from envkiln.spec.parent import ImagePin, Parent, record_of_a_lock

_OF_ITS_LOCK = "to change it, extend that cell's lock file, which gives only the packages"


class LockStore(Protocol):
    file_memory: FileMemory

    def in_its_edition(self, cell: Cell) -> Cell: ...

    def oldest_edition(self, environment: str) -> int: ...

    def read(self, cell: Cell) -> Lock | None: ...

    def image_pin(self, reference: Text, platform: str) -> ImagePin: ...


def parents_of(
    name: Text,
    environments: dict[Text, Environment],
    defaults: Variant,
    cells_of: Callable[[Text], list[Cell]],
    locks: LockStore,
) -> Sequence[ParentCell | Parent]:
    environment = environments[name]
    named = environment.extends
    assert named
    if environment.include or environment.exclude:
        hint = "use axes to choose which cells to extend, and `when` to add contents to some of them"
        raise InputError("`extends` can't be combined with `include` or `exclude`", hint=hint, origin=named.origin)
    found: Sequence[ParentCell | Parent]
    if named.endswith(".json"):
        found = [_lock_file(named)]
    elif "/" in named or named.startswith("oci:"):
        pins = (locks.image_pin(named, one) for one in environment.platform or defaults.platform or [AMD64.name])
        found = [Parent(named, pin.spec, pin.lock, has_layers=True, image=pin) for pin in pins]
    else:
        found = [ParentCell(named, cell, _lock_of(cell, locks)) for cell in _cells(name, named, environments, cells_of)]
    return _chosen(found, environment)


def require_same_system(cell: Cell) -> None:
    """Raise InputError if a cell changes a setting that its parent's layers have already fixed, such as the OS."""
    if not (cell.extends and (inherited := cell.inherited)):
        return
    spec, named = cell.spec, cell.extends.named
    if not cell.inherits_layers:
        if cell.extends.record.os == "base" and not spec.base:
            raise cell.error("extends a lock that has a base image", hint="name that image in `base`", at=named)
        return
    kept = {
        "base": (spec.base or ABSENT) == inherited.base,
        "os": bool(spec.base) or spec.os == inherited.os,
        "base_python": spec.base_python == inherited.base_python,
        "conda_cli": spec.conda_cli or not inherited.conda_cli,
        "from_pypi": all(
            one in inherited.from_pypi or cell.extends.record.axes[one] == ABSENT for one in spec.from_pypi
        ),
    }
    for key in (key for key in kept if not kept[key]):
        raise cell.error(
            f"sets `{key}` differently from its parent {named}", hint=f"leave the key out; {_OF_ITS_LOCK}", at=named
        )
    for source in (name for record in cell.extends.record.lineage for name in spec.sources if name in record.sources):
        raise cell.error(
            f"has a source '{source}' that {named} already has", hint=f"rename it; {_OF_ITS_LOCK}", at=source
        )


def _cells(name: Text, named: Text, environments: Iterable[Text], cells_of: Callable[[Text], list[Cell]]) -> list[Cell]:
    matches_it = re.compile(fnmatch.translate(named.partition(":")[0])).match
    if not (chosen := [other for other in filter(matches_it, environments) if other != name]):
        nearest = suggest(named, (other for other in environments if other != name))
        hint = f"{nearest}; a lock's name ends in .json, and an image is REGISTRY/NAME:TAG or oci:DIR:NAME"
        raise InputError(f"no other environment matches '{named}'", hint=hint, origin=named.origin)
    cells = [cell for other in chosen for cell in cells_of(other)]
    if not (found := [cell for cell in cells if ":" not in named or fnmatch.fnmatchcase(cell.name, named)]):
        hint = suggest(named, {cell.name for cell in cells})
        raise InputError(f"no cell matches '{named}'", hint=hint, origin=named.origin)
    return found


def _lock_of(cell: Cell, locks: LockStore) -> Lock | InputError | None:
    try:
        return locks.read(cell)
    except InputError as error:
        return error


def _lock_file(named: Text) -> Parent:
    if not (lock := read_lock(named.as_path())):
        hint = "paths are relative to the file that names them"
        raise InputError(f"{shown(named.as_path())} does not exist", hint=hint, origin=named.origin)
    return Parent(named, record_of_a_lock(lock), lock, has_layers=False)


def _chosen(found: Sequence[ParentCell | Parent], environment: Environment) -> Sequence[ParentCell | Parent]:
    """Filter the possible parents that `extends` names, keeping those that match the environment's axes.

    Raise InputError if none matches, since an axis can't change a parent's value. An axis may add a framework that no
    parent has.
    """
    for axis, patterns in environment.axes().items():
        having = [one for one in found if any(matches(one.record.axes[axis], pattern) for pattern in patterns)]
        if not (having or (axis in FRAMEWORKS and all(one.record.axes[axis] == ABSENT for one in found))):
            has = ", ".join(dict.fromkeys(one.record.axes[axis] for one in found))
            cause = f"{environment.extends} has `{axis}: {has}`, which an environment that extends it can't change"
            raise InputError(cause, hint="leave the axis out", origin=patterns[0].origin)
        found = having or found
    return found
