"""The structure of pixi.lock in formats 4 to 7.

We don't use rattler's reader, because it reports no line numbers, no indexes and no editable flags.
"""

from pydantic import Field

from envkiln.spec.imported.lines.generated import GeneratedMapping
from envkiln.spec.language.document import Text
from envkiln.spec.language.fields import Line

FORMATS = range(4, 8)


class PixiPlace(GeneratedMapping):
    url: Line | None = None
    path: Line | None = None


class PixiReference(GeneratedMapping):
    """An entry in a pixi.lock environment's package list, which gives a package's location under exactly one key."""

    conda: Line | None = None
    conda_source: Line | None = None
    pypi: Line | None = None

    @property
    def location(self) -> Text | None:
        return self.conda or self.conda_source or self.pypi


class PixiPackage(PixiReference, PixiPlace):
    """A package's description.

    Up to format 5 its location is in `url` or `path`, and later in the same key as its reference.
    """

    name: Line | None = None
    version: Line | None = None
    sha256: Line | None = None
    md5: Line | None = None
    channel: Line | None = None
    index: Line | None = None
    editable: bool = False

    @property
    def location(self) -> Text | None:
        return super().location or self.url or self.path


class PixiEnvironment(GeneratedMapping):
    channels: tuple[PixiPlace, ...] = ()
    indexes: tuple[Line, ...] = ()
    """The default index, followed by the extra indexes."""
    find_links: tuple[PixiPlace, ...] = Field((), alias="find-links")
    packages: dict[Line, tuple[PixiReference, ...]] = Field({})
    """The packages for each platform name."""


class PixiPlatform(GeneratedMapping):
    name: Line
    subdir: Line | None = None


class PixiLockFile(GeneratedMapping):
    version: int
    platforms: tuple[PixiPlatform, ...] = ()
    environments: dict[Line, PixiEnvironment]
    packages: tuple[PixiPackage, ...]

    def subdir_of(self, platform: str) -> str:
        return next((one.subdir for one in self.platforms if one.name == platform and one.subdir), platform)
