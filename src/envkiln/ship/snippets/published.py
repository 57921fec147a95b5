"""Finds the cells that a user names in a release manifest. The matrix is optional, and only improves the messages."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from envkiln.base.errors import EnvkilnError, InputError, shown, suggest
from envkiln.base.globs import names_cell
from envkiln.base.platforms import PLATFORMS
from envkiln.lock.locks import open_matrix
from envkiln.model.release import DEFAULT_RELEASE, ReleasedImage, named_release
from envkiln.ship.publish.determined import published_reference
from envkiln.ship.publish.names import parse_registry_prefix
from envkiln.ship.snippets.parts.workload import PublishedCell

_CELL = r"\w[\w.-]*:\w[\w.+-]*"
_REFERENCE = r"[\w.:\[\]-]+/[\w./-]+@sha256:[0-9a-f]{64}"


@dataclass(frozen=True)
class PublishedCells:
    release: str
    """The path of a release manifest, or the version in the default manifest."""
    matrix: Path
    registry: str | None = None
    platform: str | None = None

    def named(self, patterns: Sequence[str]) -> list[PublishedCell]:
        """Return the published cells that match the patterns, in the order of the patterns."""
        names = dict.fromkeys(name for pattern in patterns for name in self._matches(pattern))
        return [self._cell(name) for name in names]

    @property
    def is_asked_for(self) -> bool:
        """Return whether the user named a release or a registry."""
        return Path(self.release) != DEFAULT_RELEASE or self.registry is not None

    def has(self, patterns: Sequence[str]) -> bool:
        published = [image.cell for image in self._images] if Path(self.release).exists() else []
        return any(_matching(pattern, published) for pattern in patterns)

    def is_gone_from_matrix(self, name: str) -> bool:
        return bool(self._in_matrix) and name not in self._in_matrix

    @cached_property
    def _images(self) -> list[ReleasedImage]:
        return [image for image in named_release(self.release).images if image.references]

    @cached_property
    def _in_matrix(self) -> list[str]:
        """Return the matrix's cell names, or none if the matrix is missing or broken, as outside a project."""
        try:
            return list(dict.fromkeys(cell.name for cell in open_matrix(self.matrix)[0].cells))
        except EnvkilnError:
            return []

    def _matches(self, pattern: str) -> list[str]:
        published = [image.cell for image in self._images]
        if found := _matching(pattern, published):
            return found
        if unpublished := _matching(pattern, self._in_matrix):
            raise InputError(f"{unpublished[0]} is not published", hint=self._how_to_publish(unpublished[0]))
        known = {*published, *(name.partition(":")[0] for name in published)}
        hint = suggest(pattern, known) if known else "the release manifest has no images; run `envkiln publish` first"
        raise InputError(f"no published cell of the release matches '{pattern}'", hint=hint)

    def _how_to_publish(self, name: str) -> str:
        cell = shlex.join([name, "-f", shown(self.matrix)])
        place = self.registry or next(
            (image.references[0].rpartition("/")[0] for image in self._images), "REGISTRY/PREFIX"
        )
        is_default = Path(self.release) == DEFAULT_RELEASE or not Path(self.release).exists()
        flags = shlex.join(["--to", place, *([] if is_default else ["--release", self.release])])
        return f"run `envkiln build {cell}`, then `envkiln publish {cell} {flags}`"

    def _cell(self, name: str) -> PublishedCell:
        everywhere = [image for image in self._images if image.cell == name]
        choices = " or ".join(f"--platform {image.platform}" for image in everywhere)
        if not (images := [image for image in everywhere if self.platform in (None, image.platform)]):
            raise InputError(f"{name} is not published for {self.platform}", hint=f"give {choices}")
        if len({image.references[0].rpartition("@")[2] for image in images}) > 1:
            raise InputError(f"the architectures of {name} were published separately", hint=f"give {choices}")
        first = images[0]
        reference = published_reference(
            first, "" if self.registry is None else str(parse_registry_prefix(self.registry))
        )
        # The name and reference go into comments and file names, where they can't be quoted, so validate them.
        is_whole = re.fullmatch(_CELL, name, re.ASCII) and re.fullmatch(_REFERENCE, reference, re.ASCII)
        if not is_whole or first.platform not in PLATFORMS:
            cause = f"the release manifest is damaged: it has {name!r} for {first.platform!r} at {reference!r}"
            raise InputError(cause, hint="restore it, or move it away and publish again")
        digests = tuple(image.digest for image in images)
        platforms = tuple(image.platform for image in images)
        return PublishedCell(name, first.cuda, reference, platforms, first.lock, first.run, digests)


def _matching(pattern: str, names: Sequence[str]) -> list[str]:
    return [name for name in names if names_cell(pattern, name)]
