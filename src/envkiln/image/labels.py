"""Reads the labels in which an envkiln image states its cell and its intended uses."""

from envkiln.cuda.variables import asks_for_gpus
from envkiln.image.oci import Image

TITLE, REPRODUCIBLE, USES = "org.opencontainers.image.title", "envkiln.reproducible", "envkiln.uses"


def cell_name(image: Image) -> str | None:
    labels = image.settings.get("Labels") or {}
    return str(labels.get(TITLE, "")) if REPRODUCIBLE in labels else None


def is_a_cpu_cell(image: Image) -> bool:
    """Return whether envkiln built the image from a CPU cell. Its wheels may still contain GPU code."""
    return (cell_name(image) or "").endswith("-cpu") and not asks_for_gpus(image.env)


def uses_of(image: Image) -> list[str]:
    return str((image.settings.get("Labels") or {}).get(USES, "")).split()
