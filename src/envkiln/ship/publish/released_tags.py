"""Stops `build --push` from moving a tag that `publish` set."""

from contextlib import suppress

from envkiln.base.errors import InputError
from envkiln.image.registry import Refused, RegistryClient, referrers_tag
from envkiln.ship.publish.names import moving_tag, short_digest
from envkiln.ship.publish.records import records_of


def require_unreleased_tag(cell: str, digest: str, repository: str, registry: RegistryClient) -> str | None:
    """Return the digest that the cell's moving tag points to now, or None.

    Raise if that is a published image other than `digest`.
    """
    tag, current = f"{repository}:{moving_tag(cell)}", None
    # Some registries deny reads of a repository that doesn't exist yet. The push reports a real lack of access.
    with suppress(Refused):
        current = registry.digest(tag)
    if current and current != digest and is_published(current, repository, registry):
        cause = f"{tag} points to a published release ({short_digest(current)}), which `build --push` does not replace"
        raise InputError(cause, hint="push to another prefix to try the image out, or use `envkiln publish`")
    return current


def is_published(image: str, repository: str, registry: RegistryClient) -> bool:
    if records_of(image, repository, registry):
        return True
    # Older versions of envkiln wrote no records, but attached an SBOM and provenance to each architecture's image.
    manifest = registry.manifest_by_digest(repository, image)
    subject = next(iter(manifest.children if manifest else ()), image)
    if not (listing := registry.manifest(f"{repository}:{referrers_tag(subject)}")):
        return False
    from envkiln.ship.publish import provenance, sbom  # slow to import

    types = {entry.get("artifactType") for entry in listing.document.get("manifests") or ()}
    return types >= {sbom.MEDIA_TYPE, provenance.MEDIA_TYPE}
