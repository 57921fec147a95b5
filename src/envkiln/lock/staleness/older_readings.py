"""Finds faults in a lock of an earlier edition, by comparing it with how the newest edition reads the same files.

Such a lock stays current, so that its image's digest doesn't change. The audit reports these faults, and `lock
--upgrade` solves again.
"""

from collections.abc import Iterator
from typing import NamedTuple

from packaging.requirements import Requirement

from envkiln.base.errors import InputError, Origin
from envkiln.base.formatting import size_text
from envkiln.cuda.packages import is_cuda_package, wheel_cuda_major
from envkiln.model.editions import newest_edition
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.imported.lines.addresses import has_pytorchs_path
from envkiln.spec.imported.lines.conda_line import read_conda_line
from envkiln.spec.imported.translation import Translation
from envkiln.spec.language.hashes import hashes_in
from envkiln.spec.language.requirements import applies, requirement_name, version_or_none
from envkiln.spec.pip_sources import may_take_cpu_build


class Misreading(NamedTuple):
    kind: str
    at: Origin
    problem: str
    is_certain: bool = True
    """Whether the lock is certainly wrong. If not, only a new solve, which needs the network, can tell."""


def misreadings(cell: Cell, lock: Lock) -> list[Misreading]:
    if lock.edition == newest_edition():
        return []
    cell = cell.in_edition(lock.edition)
    try:
        pairs = list(zip(cell.translations, cell.in_edition(newest_edition()).translations, strict=True))
    except InputError:
        pairs = []  # The newest edition rejects a file, which `lock --upgrade` reports.
    found = [one for then, now in pairs for one in _dropped_lines(cell, lock, then, now)]
    return [
        *found,
        *_unchecked_hashes(cell, lock, pairs),
        *_cuda_wheels(cell, lock, pairs),
        *_indexes(cell, lock, pairs),
    ]


_Pairs = list[tuple[Translation, Translation]]


def _dropped_lines(cell: Cell, lock: Lock, then: Translation, now: Translation) -> Iterator[Misreading]:
    if then.file.conda and now.file.pip and not now.file.conda:
        yield Misreading("dropped-requirement", Origin(now.file.path), "its lines are pip's, and were given to conda")
    of_pip = {pin.name: pin.version for pin in lock.provided} | {pin.name: pin.version for pin in lock.pypi}
    of_pip |= {source.name: source.sdist.version for source in lock.all_sources if source.sdist}
    of_conda = {package.name: package.version for package in lock.conda if not package.replaced_by}
    requirements = ((line, Requirement(line)) for line in now.constraints if line not in then.constraints)
    limits = [
        (line.origin, line, one.specifier, of_pip.get(requirement_name(line)))
        for line, one in requirements
        if applies(one, cell.python, cell.platform)
    ]
    for conda in (
        *(line for line in now.conda if line not in then.conda),
        *map(read_conda_line, now.conda_constraints),
    ):
        if conda.specifiers:
            version = of_pip.get(now.file.project_of(conda)) or of_conda.get(conda.name)
            limits.append((conda.origin, conda.text, conda.specifiers, version))
    overridden = set(map(requirement_name, cell.spec.pip_overrides))
    for at, line, allowed, version in limits:
        parsed = version_or_none(version or "")
        if parsed and not allowed.contains(parsed, prereleases=True) and requirement_name(line) not in overridden:
            yield Misreading("dropped-requirement", at, f"it asks for {line}, and the image has {version}")


def _unchecked_hashes(cell: Cell, lock: Lock, pairs: _Pairs) -> Iterator[Misreading]:
    provided = {one.name for one in lock.provided}
    lines = [line for line in cell.spec.pip.hashes if applies(Requirement(line), cell.python, cell.platform)]
    if unmet := [line for line in lines if requirement_name(line) in provided]:
        names = ", ".join(sorted(map(requirement_name, unmet)))
        yield Misreading(
            "unchecked-hash", unmet[0].origin, f"the image has other files than `--hash` states for {names}"
        )
    places = [direct.place.origin for direct in cell.spec.pip.direct if direct.further_hashes]
    for then, now in pairs:
        checked = {line.text.origin for line in then.pip if hashes_in(line.text)}
        places += (line.text.origin for line in now.pip if hashes_in(line.text) and line.text.origin not in checked)
    for at in places[:1]:
        yield Misreading("unchecked-hash", at, "a hash that it states was not checked", is_certain=False)


def _cuda_wheels(cell: Cell, lock: Lock, pairs: _Pairs) -> Iterator[Misreading]:
    cuda = {pin.name for pin in lock.pypi if wheel_cuda_major(pin.name, pin.version, cell.platform)}
    if cell.cuda or not cuda:
        return
    has_cuda_torch = any(pin.name == "torch" and cuda & {pin.name, *pin.needs} for pin in lock.pypi)
    is_left_out = any(
        {line.name for line in then.pip} - {line.name for line in now.pip} or _extras(then) != _extras(now)
        for then, now in pairs
    )
    if (has_cuda_torch and may_take_cpu_build(cell, "pytorch")) or (is_left_out and not has_cuda_torch):
        size = size_text(sum(pin.size or 0 for pin in lock.pypi if pin.name in cuda or is_cuda_package(pin.name)))
        yield Misreading(
            "cuda-in-cpu-cell", cell.environment.origin, f"the cell has no CUDA, and {size} of CUDA wheels"
        )


def _extras(translation: Translation) -> set[tuple[str, str]]:
    return {(line.name, extra) for line in translation.pip if line.requirement for extra in line.requirement.extras}


def _indexes(cell: Cell, lock: Lock, pairs: _Pairs) -> Iterator[Misreading]:
    """Yield a possible fault if an older edition may have used the default index instead of the user's own index.

    A lock stores no hosts, so it doesn't show which index a wheel came from.
    """
    unread = (index.url for then, now in pairs for index in now.indexes if index not in then.indexes)
    indexes = [*filter(None, [cell.spec.pip.index_url, *(now.replacing_index for _, now in pairs)]), *unread]
    hashed = set(map(requirement_name, cell.spec.pip.hashes))
    sdists = (source.sdist for source in lock.sources if source.sdist)
    if any(not pin.asked and pin.name not in hashed for pin in (*lock.pypi, *sdists)):
        for index in [index for index in indexes if not has_pytorchs_path(index)][:1]:
            problem = "a package that is meant to come from this index may have come from the default one"
            yield Misreading("default-index", index.origin, problem, is_certain=False)
