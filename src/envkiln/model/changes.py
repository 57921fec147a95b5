"""Lists the differences between two locks of a cell."""

import re
from typing import NamedTuple

from envkiln.base.formatting import size_text
from envkiln.base.hashing import fingerprint
from envkiln.model.lock import Lock

_IMAGES = {"base": "the base image", "extends": "the extended image"}


class Change(NamedTuple):
    kind: str
    """The kind of thing that changed: edition, compression, base, debian, conda, pypi, source, tool, model or download.
    """
    name: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        if self.old and self.new:
            return f"{self.name} {self.old} → {self.new}"
        return f"+{self.name} {self.new}" if self.new else f"-{self.name} {self.old}"

    def brief(self) -> "Change":
        """Return the change for display, with short hashes and descriptive names for base and extended images."""
        old, new = (text and re.sub(r"\b([0-9a-f]{12})[0-9a-f]{28,}\b", r"\1", text) for text in (self.old, self.new))
        if old == new:
            old, new = self.old, self.new
        return Change(self.kind, _IMAGES.get(self.name, self.name) if self.kind == "base" else self.name, old, new)


def changes_between(old: Lock | None, new: Lock | None) -> list[Change]:
    before, after = _versions(old), _versions(new)
    if old and new:
        before["edition", "edition"], after["edition", "edition"] = str(old.edition), str(new.edition)
        # Compare build tools only for sources that both locks have. An added or removed source is already one change.
        built = {source.name for source in old.sources} & {source.name for source in new.sources}
        before, after = before | _tools(old, built), after | _tools(new, built)
        old_files, new_files = _files(old), _files(new)
        for key in old_files.keys() & new_files.keys():
            if before[key] == after[key] and old_files[key] != new_files[key]:
                before[key] += f" (sha256:{old_files[key]:.12})"
                after[key] += f" (sha256:{new_files[key]:.12})"
    changed = (key for key in sorted(before.keys() | after.keys()) if before.get(key) != after.get(key))
    return [Change(*key, before.get(key), after.get(key)) for key in changed]


def _files(lock: Lock) -> dict[tuple[str, str], str]:
    """Return the hash of each pinned file, by kind and name. Two indexes may serve different files for one version."""
    return {
        **{("conda", package.name): package.sha256 for package in lock.conda},
        **{("conda", f"{package.name} (of the conda command)"): package.sha256 for package in lock.conda_cli},
        **{("pypi", package.name): package.sha256 for package in lock.pypi},
        **{("model", model.repo): fingerprint(model.files) for model in lock.all_models},
        **{("source", source.name): source.archive.sha256 for source in lock.sources if source.archive},
    }


def _tools(lock: Lock, sources: set[str]) -> dict[tuple[str, str], str]:
    """Return the versions of the tools that build these sources.

    The tools are not in the image, but changing one compiles the source again.
    """
    tools: dict[tuple[str, str], str] = {}
    for source in (one for one in lock.sources if one.name in sources):
        versions = {deb.name: deb.version for deb in (source.nvcc.debs if source.nvcc else ())}
        versions |= {wheel.name: wheel.version for wheel in source.pypi}
        versions |= {package.name: f"{package.version} {package.build}" for package in source.conda}
        tools |= {("tool", f"{name} (builds {source.name})"): version for name, version in versions.items()}
    return tools


def _versions(lock: Lock | None) -> dict[tuple[str, str], str]:
    if not lock:
        return {}
    return {
        **({("compression", "the fleet's choice of"): lock.compression} if lock.compression else {}),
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
