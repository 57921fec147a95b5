"""Detects locks from envkiln's first version that depend on a bug which has since been fixed.

Such a lock counts as stale, so that it never silently builds a different image. A lock that has metadata (`basis`) was
made after these fixes.
"""

from collections.abc import Iterator

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envkiln.base.errors import InputError
from envkiln.base.secrets import without_passwords
from envkiln.lock.staleness.code_needs import needs_of
from envkiln.model.channels import channel_name, channels_by_name
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.compose import compose
from envkiln.spec.language.conditions import matches_literally
from envkiln.spec.local_inputs import local_code
from envkiln.spec.sm import fleet_sm


def corrections(cell: Cell, lock: Lock) -> list[str]:
    return [*_conditions(cell), *_channels(cell), *_credentials(cell), *_gpus(cell), *_build_requirements(cell, lock)]


def _conditions(cell: Cell) -> Iterator[str]:
    features = cell.folder.features[cell.edition]
    then, now = compose(cell.contents, cell.axes, cell.edition, features, matches_literally), cell.composition
    if (then.own, then.from_features) != (now.own, now.from_features):
        yield "a condition under `when` is now compared as a version, which changes how it applies to this cell"


def _channels(cell: Cell) -> Iterator[str]:
    for name, channel in channels_by_name(cell.spec.channels).items():
        if name != channel_name(channel):
            yield f"two of its channels end in {channel_name(channel)}, and only one of them was searched"


def _credentials(cell: Cell) -> Iterator[str]:
    scripts: list[str] = [step.script for step in cell.spec.run]
    for name, source in cell.spec.sources.items():
        scripts += [source.script or "", *source.args]
        for variable in (variable for variable, value in source.env.items() if cell.rules.is_secret(variable, value)):
            yield f"the value of sources.{name}.env.{variable} was written into the image, and no longer is"
    if any(without_passwords(script) != script for script in scripts):
        yield "a password in a script's address was written into the image, and no longer is"


def _gpus(cell: Cell) -> Iterator[str]:
    if cell.cuda and not cell.spec.sm and any(source.cuda for source in cell.spec.sources.values()):
        try:
            then, now = (fleet_sm(cell, tegra_serves_all=was) for was in (True, False))
        except InputError:
            return  # A build reports the invalid fleet. `lock --upgrade` may fix it, so it must not fail here.
        for sm in sorted(set(then) - set(now)):
            yield f"its sources were compiled for sm {sm}, which is Jetson's and runs on none of the fleet's GPUs"


def _build_requirements(cell: Cell, lock: Lock) -> Iterator[str]:
    in_the_image = {pin.name: pin.version for pin in lock.provided} | {pin.name: pin.version for pin in lock.pypi}
    for name, source in cell.spec.sources.items():
        locked = next((locked for locked in lock.sources if locked.name == name), None)
        if source.path and locked:
            versions = in_the_image | {tool.name: tool.version for tool in locked.pypi}
            if not all(
                _is_met(line, versions) for line in needs_of(cell, name, source, local_code(cell, source)).requirements
            ):
                yield f"the build requirements of sources.{name} changed"


def _is_met(line: str, versions: dict[str, str]) -> bool:
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        return False
    version = versions.get(canonicalize_name(requirement.name))
    return bool(requirement.marker) or bool(version and requirement.specifier.contains(version, prereleases=True))
