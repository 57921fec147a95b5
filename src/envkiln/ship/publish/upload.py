"""Where a cell is pushed, and under which tags."""

from dataclasses import dataclass

from envkiln.ship.publish.names import RegistryPrefix, moving_tag
from envkiln.ship.publish.publication import Publication


@dataclass(frozen=True)
class Upload:
    """A cell's images and their attachments, together with the registry and the tags that they are pushed to."""

    publication: Publication
    prefix: RegistryPrefix
    release_tag: str | None
    sets_moving_tag: bool

    @property
    def repository(self) -> str:
        return self.prefix.repository(self.publication.name)

    @property
    def reference(self) -> str:
        return f"{self.repository}@{self.publication.digest}"

    @property
    def tags(self) -> list[str]:
        """Return the tags in the order in which they are set: the version tag, then the moving tag."""
        moving = moving_tag(self.publication.name) if self.sets_moving_tag else None
        return [tag for tag in (self.release_tag, moving) if tag]
