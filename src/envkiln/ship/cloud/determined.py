"""Turns a release's machine images into the `resource_pools` of Determined's master.yaml."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from envkiln.base.errors import InputError, Origin, shown
from envkiln.base.progress import Reporter
from envkiln.model.release import MachineImage, Release, read_release

_SMALLEST_DISK_GB = 100
"""The smallest disk that Determined's master accepts. A disk may be larger than its machine image."""


def resource_pools(path: Path, reporter: Reporter, *, by_tag: bool = False) -> list[dict[str, Any]]:
    """Return a resource pool for each machine image. qemu disks are left out, since Determined can't start them."""
    release = read_release(path)
    if not (images := [image for image in release.machine_images if image.cloud != "qemu"]):
        raise InputError(
            f"{shown(path)} lists no machine image on AWS or Google Cloud", hint="run `envkiln cloud publish`"
        )
    pools = [_pool(image, _task_images(image, by_tag=by_tag), path) for image in images]
    if not by_tag:
        for doubt in dict.fromkeys(doubt for image in images for doubt in _digest_warnings(image, release)):
            reporter.warn(doubt)
    return pools


def _pool(image: MachineImage, task_images: dict[str, str], path: Path) -> dict[str, Any]:
    if not (typed := image.details.get("disk_gb", "200")).isdecimal():
        cause = f"the release manifest is damaged: {image.id} has a disk of '{typed}' GB"
        raise InputError(cause, hint="run `envkiln cloud publish` to rewrite the entry", origin=Origin(path))
    size = max(int(typed), _SMALLEST_DISK_GB)
    if image.id.startswith("ami-"):
        provider = {"type": "aws", "region": image.region, "image_id": image.id, "root_volume_size": size}
    else:
        provider = {"type": "gcp", "boot_disk_source_image": image.id, "boot_disk_size": size}
    pool: dict[str, Any] = {"pool_name": f"{image.name}-{image.region if 'region' in provider else image.cloud}"}
    pool["provider"] = provider
    if task_images:
        pool["task_container_defaults"] = {"image": task_images}
    return pool


def _task_images(image: MachineImage, *, by_tag: bool) -> dict[str, str]:
    cuda = image.details.get("cuda_image")
    # With no CPU image, use the CUDA image for CPU tasks too, so that nodes needn't pull another.
    tags = {"cpu": image.details.get("cpu_image", cuda), "cuda": cuda}
    return {device: tag if by_tag else _pinned(tag, image) for device, tag in tags.items() if tag}


def _pinned(tag: str, image: MachineImage) -> str:
    """Return the tag with its digest added, if the tag includes a registry.

    Docker resolves a digest only through a registry, and would ask Docker Hub about a name without one.
    """
    if "/" not in tag:
        return tag
    return next((reference for reference in image.images if reference.startswith(f"{tag}@")), tag)


def _digest_warnings(image: MachineImage, release: Release) -> Iterator[str]:
    published = {
        (reference.partition("@")[0], released.digest)
        for released in release.images
        for reference in released.references
    }
    for reference in _task_images(image, by_tag=False).values():
        tag, _, digest = reference.partition("@")
        if not digest:
            yield f"{image.name}: {tag} is not pinned by digest; give the machine a `registry`, and build it again"
        elif (repository := tag.rpartition(":")[0], digest) not in published:
            yield (
                f"{image.name}: nodes will ask {repository} for {digest}, but the manifest lists no such image there;"
                " publish the cell, or add --tags"
            )
