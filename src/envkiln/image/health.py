"""Reads an image's health check. The OCI specification only reserves the field, so Docker's meaning is used."""

from collections.abc import Mapping
from typing import Any


def health_command(settings: Mapping[str, Any]) -> list[str]:
    """Return the command that Docker would run as the image's health check, or [] if the image has none."""
    check = settings.get("Healthcheck")
    match check.get("Test") if isinstance(check, dict) else None:
        case ["CMD", *words]:
            return list(map(str, words))
        case ["CMD-SHELL", *words]:
            return list(map(str, [*(settings.get("Shell") or ("/bin/sh", "-c")), *words]))
    return []
