"""Limits that packages have and their metadata lacks."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from envkiln.model.facts import traps
from envkiln.spec.language.requirements import requirement_name


class TrapLimit(NamedTuple):
    spec: str
    """Valid for conda and for pip."""
    reason: str
    optional: bool

    def __str__(self) -> str:
        return f"{self.spec} ({self.reason})"


def limits_of(versions: Mapping[str, str], overrides: Iterable[str] = ()) -> Iterator[TrapLimit]:
    overridden = set(map(requirement_name, overrides))
    for trap in traps():
        for trigger in map(Requirement, trap.when):
            with suppress(InvalidVersion, KeyError):
                if trigger.specifier.contains(Version(version := versions[trigger.name]), prereleases=True):
                    specs = (spec for spec in trap.needs if requirement_name(spec) not in overridden)
                    yield from (
                        TrapLimit(spec, f"{trigger.name} {version}: {trap.why}", trap.optional) for spec in specs
                    )
