"""What differs between two locks of a cell."""

from typing import NamedTuple

from envkiln.base.formatting import size_text
from envkiln.base.hashing import fingerprint
from envkiln.model.lock import Lock


class Change(NamedTuple):
    kind: str
    """edition, base, debian, conda, pypi, source, model or download."""
    name: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        if self.old and self.new:
            return f"{self.name} {self.old} → {self.new}"
        return f"+{self.name} {self.new}" if self.new else f"-{self.name} {self.old}"


def changes_between(old: Lock | None, new: Lock | None) -> list[Change]:
    before, after = _versions(old), _versions(new)
    if old and new:
        before["edition", "edition"], after["edition", "edition"] = str(old.edition), str(new.edition)
        old_files, new_files = _files(old), _files(new)
        for key in old_files.keys() & new_files.keys():
            if before[key] == after[key] and old_files[key] != new_files[key]:
                before[key] += f" (sha256:{old_files[key]:.12})"
                after[key] += f" (sha256:{new_files[key]:.12})"
    changed = (key for key in sorted(before.keys() | after.keys()) if before.get(key) != after.get(key))
    return [Change(*key, before.get(key), after.get(key)) for key in changed]


def _files(lock: Lock) -> dict[tuple[str, str], str]:
    """One version may be other bytes on another index."""
    return {
        **{("conda", package.name): package.sha256 for package in lock.conda},
        **{("pypi", package.name): package.sha256 for package in lock.pypi},
        **{("model", model.repo): fingerprint(model.files) for model in lock.all_models},
        **{("source", source.name): source.archive.sha256 for source in lock.sources if source.archive},
    }


def _versions(lock: Lock | None) -> dict[tuple[str, str], str]:
    if not lock:
        return {}
    return {
        **({("base", "base"): lock.base.digest} if lock.base else {}),
        **({("base", "extends"): f"sha256:{lock.extends.image}"} if lock.extends and lock.extends.image else {}),
        **{("debian", deb.name): deb.version for deb in lock.debian},
        **{("conda", package.name): f"{package.version} {package.build}" for package in lock.conda},
        **{("conda", f"{package.name} (of the conda command)"): package.version for package in lock.conda_cli},
        **{("pypi", package.name): package.version for package in lock.pypi},
        **{
            ("source", source.name): source.archive.file if source.archive else source.commit or "local"
            for source in lock.all_sources
        },
        **{("model", model.repo): f"{model.commit:.12} ({size_text(model.size)})" for model in lock.all_models},
        **{("download", file.path): f"sha256:{file.sha256:.12}" for file in lock.all_downloads},
    }
