"""Names for content: of files, and of the frozen values that say how to make something."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(*values: object) -> str:
    """The hash of plain values, models and dataclasses. Fields with `compare=False` are left out."""
    text = json.dumps(values, sort_keys=True, separators=(",", ":"), default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()


def _plain(value: Any) -> object:
    # Not by its class: a build with nothing to do comes here, and has no time to import pydantic.
    if hasattr(value, "model_dump"):
        # Leaving defaults out lets a model gain a field without renaming all that was stored.
        return value.model_dump(mode="json", exclude_defaults=True)
    if key := getattr(value, "key", None):
        return key
    return compared_fields(value)


def compared_fields(value: Any) -> dict[str, object]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
