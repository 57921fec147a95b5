"""What differs between two locks of a cell."""

from typing import NamedTuple

from envkiln.lock.model import Lock


class Change(NamedTuple):
    kind: str
    """base, debian, conda, pypi or source."""
    name: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        if self.old and self.new:
            return f"{self.name} {self.old} → {self.new}"
        return f"+{self.name} {self.new}" if self.new else f"-{self.name} {self.old}"


def changes_between(old: Lock | None, new: Lock | None) -> list[Change]:
    before, after = _versions(old), _versions(new)
    changed = (key for key in sorted(before.keys() | after.keys()) if before.get(key) != after.get(key))
    return [Change(*key, before.get(key), after.get(key)) for key in changed]


def _versions(lock: Lock | None) -> dict[tuple[str, str], str]:
    if not lock:
        return {}
    return {
        **({("base", "base"): lock.base.digest} if lock.base else {}),
        **{("debian", each.name): each.version for each in lock.debian},
        **{("conda", each.name): f"{each.version} {each.build}" for each in lock.conda},
        **{("pypi", each.name): each.version for each in lock.pypi},
        **{
            ("source", each.name): each.archive.file if each.archive else each.commit or "local"
            for each in lock.sources
        },
    }
