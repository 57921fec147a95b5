"""A release's machine images as the `resource_pools` of Determined's master.yaml."""

from collections.abc import Iterable
from typing import Any

from envkiln.model.release import MachineImage


def resource_pools(images: Iterable[MachineImage]) -> list[dict[str, Any]]:
    """Disks are left out: Determined starts no machines from them."""
    return [_pool(image) for image in images if image.cloud != "qemu"]


def _pool(image: MachineImage) -> dict[str, Any]:
    size = int(image.details.get("disk_gb", 200))
    if image.id.startswith("ami-"):
        provider = {"type": "aws", "region": image.region, "image_id": image.id, "root_volume_size": size}
    else:
        provider = {"type": "gcp", "boot_disk_source_image": image.id, "boot_disk_size": size}
    pool: dict[str, Any] = {"pool_name": f"{image.name}-{image.region if 'region' in provider else image.cloud}"}
    pool["provider"] = provider
    # A CUDA image runs CPU tasks too, and saves their pulling another.
    cuda = image.details.get("cuda_image")
    if cpu := image.details.get("cpu_image", cuda):
        pool["task_container_defaults"] = {"image": {"cpu": cpu, "cuda": cuda or cpu}}
    return pool
