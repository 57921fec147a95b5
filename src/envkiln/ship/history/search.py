"""Searches published images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from envkiln.base.errors import EnvkilnError
from envkiln.base.progress import Reporter
from envkiln.base.threads import side_by_side
from envkiln.image.reader import explaining_damage
from envkiln.image.registry import RegistryClient
from envkiln.ship.history.contents import ImageContents
from envkiln.ship.history.documents import entries_of, sbom_of
from envkiln.ship.history.past_release import PastRelease
from envkiln.ship.history.queries import AdvisoryQuery, Hit, PackageQuery
from envkiln.ship.history.repository import REQUESTS_AT_ONCE


class FoundImage(NamedTuple):
    release: PastRelease
    platform: str
    packages: list[Hit]

    def as_json(self) -> dict[str, Any]:
        return self.release.as_json() | {
            "platform": self.platform,
            "packages": [hit._asdict() for hit in self.packages],
        }


@dataclass(frozen=True)
class SearchResult:
    images: list[FoundImage]
    searched: int
    """The number of images searched. Each architecture of each release counts as one."""
    unchecked: list[str]
    """The reason for each image or repository that could not be searched."""

    def as_json(self) -> dict[str, Any]:
        images = [image.as_json() for image in self.images]
        return {"images": images, "searched": self.searched, "unchecked": self.unchecked}


def search(
    query: PackageQuery | AdvisoryQuery, releases: Sequence[PastRelease], registry: RegistryClient, reporter: Reporter
) -> SearchResult:
    """Search the releases' packages. An unreadable image is listed as unchecked, and the others are still searched."""

    has_the_name: list[bool] = []

    def search_one(release: PastRelease) -> list[FoundImage] | str:
        try:
            with explaining_damage(str(release)):
                images = _contents_by_platform(release, registry, reporter).items()
                if isinstance(query, PackageQuery):
                    has_the_name.extend(any(replace(query, bounds=()).hits(one)) for _, one in images)
                return [
                    FoundImage(release, platform, sorted(set(query.hits(one)), key=str)) for platform, one in images
                ]
        except EnvkilnError as error:
            return f"{release}: {error.cause}"

    results = side_by_side(search_one, [release for release in releases if not release.is_gone], REQUESTS_AT_ONCE)
    images = [image for result in results if isinstance(result, list) for image in result]
    unchecked = [result for result in results if isinstance(result, str)]
    if isinstance(query, PackageQuery) and images and not any(has_the_name):
        reporter.warn(f"no searched image has a package named '{query.name}', in any version; check its spelling")
    return SearchResult([image for image in images if image.packages], len(images), unchecked)


def _contents_by_platform(
    release: PastRelease, registry: RegistryClient, reporter: Reporter
) -> dict[str, ImageContents]:
    locks = {entry.platform: entry.lock for entry in entries_of(release, registry) if entry.lock}
    contents = {
        platform: ImageContents(locks[platform], sbom_of(release, platform, registry)) for platform in release.platforms
    }
    if any(one.sbom is None for one in contents.values()):
        reporter.warn(
            f"{release} has no SBOM, so only its lock was searched, which doesn't list a base image's packages"
        )
    return contents
