"""The labels by which an image of ours says what it is meant for."""

from envkiln.cuda.variables import asks_for_gpus
from envkiln.image.oci import Image

TITLE, REPRODUCIBLE, USES = "org.opencontainers.image.title", "envkiln.reproducible", "envkiln.uses"


def cell_name(image: Image) -> str | None:
    labels = image.settings.get("Labels") or {}
    return str(labels.get(TITLE, "")) if REPRODUCIBLE in labels else None


def is_a_cpu_cell(image: Image) -> bool:
    """Its wheels may hold code for GPUs all the same."""
    return (cell_name(image) or "").endswith("-cpu") and not asks_for_gpus(image.env)


def uses_of(image: Image) -> list[str]:
    return str((image.settings.get("Labels") or {}).get(USES, "")).split()
