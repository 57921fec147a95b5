"""The version limits that packages need but don't declare, which envkiln adds to a solve from needs.yaml."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from envkiln.spec.language.requirements import requirement_name
from envkiln.spec.needs import Needs


class UnstatedLimit(NamedTuple):
    spec: str
    """A requirement in a syntax that both conda and pip accept."""
    reason: str
    optional: bool

    def __str__(self) -> str:
        return f"{self.spec} ({self.reason})"


def limits_of(needs: Needs, versions: Mapping[str, str], overrides: Iterable[str] = ()) -> Iterator[UnstatedLimit]:
    overridden = set(map(requirement_name, overrides))
    for name, need in needs.of(versions):
        specs = (str(spec) for spec in need.limits if requirement_name(spec) not in overridden)
        yield from (UnstatedLimit(spec, f"{name} {versions[name]}: {need.why}", need.optional) for spec in specs)
