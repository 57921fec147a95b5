"""What outside the registry still needs a published image."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from envkiln.base.errors import shown
from envkiln.model.lock import Lock
from envkiln.model.release import Release, parent_images


def uses_of_images(manifests: Mapping[Path, Release], locks: Sequence[Lock]) -> dict[str, str]:
    """By digest. Of several uses, the one that is hardest to mend is named."""
    uses = {image.digest: f"in {shown(path)}" for path, release in manifests.items() for image in release.images}
    uses |= {digest: f"the lock of {lock.cell} builds on it" for lock in locks for digest in parent_images(lock)}
    for machine in (machine for release in manifests.values() for machine in release.machine_images):
        use = f"in the machine image {machine.name} ({machine.id})"
        uses |= {reference.rpartition("@")[2]: use for reference in machine.images}
    return uses
