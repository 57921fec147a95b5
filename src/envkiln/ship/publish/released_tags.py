"""Keeps a bare push from moving a tag that a release set."""

from contextlib import suppress

from envkiln.base.errors import InputError
from envkiln.image.registry import Refused, RegistryClient, referrers_tag
from envkiln.ship.publish.names import moving_tag, short_digest
from envkiln.ship.publish.records import records_of


def require_unreleased_tag(cell: str, digest: str, repository: str, registry: RegistryClient) -> str | None:
    """Refuse to give the cell's moving tag to `digest` while that tag names another image, which was published.

    Return what the tag names now."""
    tag, current = f"{repository}:{moving_tag(cell)}", None
    # Some registries refuse to read a repository that doesn't exist yet. If access is the cause, the push says so.
    with suppress(Refused):
        current = registry.digest(tag)
    if current and current != digest and is_published(current, repository, registry):
        cause = f"{tag} names a published release ({short_digest(current)}), which `build --push` does not replace"
        raise InputError(cause, hint="push to another prefix to try the image out, or use `envkiln publish`")
    return current


def is_published(image: str, repository: str, registry: RegistryClient) -> bool:
    if records_of(image, repository, registry):
        return True
    # An envkiln that wrote no records left an SBOM and a provenance on each platform's image.
    manifest = registry.manifest_by_digest(repository, image)
    subject = next(iter(manifest.children if manifest else ()), image)
    if not (listing := registry.manifest(f"{repository}:{referrers_tag(subject)}")):
        return False
    from envkiln.ship.publish import provenance, sbom  # slow to import

    types = {entry.get("artifactType") for entry in listing.document.get("manifests") or ()}
    return types >= {sbom.MEDIA_TYPE, provenance.MEDIA_TYPE}
