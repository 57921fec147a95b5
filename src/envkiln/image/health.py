"""An image's health check. The OCI specification only reserves its field, so the meaning is Docker's."""

from collections.abc import Mapping
from typing import Any


def health_command(settings: Mapping[str, Any]) -> list[str]:
    """Return the program and arguments that Docker would run. There are none if the image has no check."""
    check = settings.get("Healthcheck")
    match check.get("Test") if isinstance(check, dict) else None:
        case ["CMD", *words]:
            return list(map(str, words))
        case ["CMD-SHELL", *words]:
            return list(map(str, [*(settings.get("Shell") or ("/bin/sh", "-c")), *words]))
    return []
