"""Computes the hashes of files and of immutable values, such as the recipes of layers."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(*values: object) -> str:
    """Return the SHA-256 of JSON values, models and dataclasses. Fields with `compare=False` are ignored."""
    text = json.dumps(values, sort_keys=True, separators=(",", ":"), default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()


def _plain(value: Any) -> object:
    # Don't use isinstance: a build with nothing to do runs this code, and importing pydantic would slow it down.
    if hasattr(value, "model_dump"):
        # Leave out defaults, so that adding a field to a model doesn't change the existing hashes.
        return value.model_dump(mode="json", exclude_defaults=True)
    if key := getattr(value, "key", None):
        return key
    return compared_fields(value)


def compared_fields(value: Any) -> dict[str, object]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
