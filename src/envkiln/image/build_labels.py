"""Adds and removes the labels of `build --label`, which are not part of the spec.

A labelled image records in its configuration what each label replaced, so the exact unlabelled image can be recovered
from any copy of it. Runtimes ignore that record, and a Dockerfile build drops it.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from envkiln.base.errors import InputError
from envkiln.image.labels import TITLE
from envkiln.image.oci import Image

_REPLACED = "envkiln.replaced-labels"


def require_usable_labels(labels: Mapping[str, str]) -> None:
    for name, value in labels.items():
        if not re.fullmatch(r"[^\s=\0-\x1f\x7f\ud800-\udfff]+", name):
            raise InputError(f"{name!a} is not a valid label name", hint="write it like org.example.commit")
        if name == TITLE or name.startswith("envkiln."):
            hint = "choose another name, such as org.opencontainers.image.description"
            raise InputError(f"the label {name} is reserved for envkiln, so --label can't set it", hint=hint)
        if re.search("[\0\ud800-\udfff]", value):
            raise InputError(f"the value of the label {name} is not valid UTF-8 text", hint="encode it, as with base64")


def labelled(image: Image, labels: Mapping[str, str]) -> Image:
    """Return the image with these build labels, replacing any build labels that it already has."""
    image = unlabelled(image)
    if not labels:
        return image
    own = image.settings.get("Labels") or {}
    settings = {**image.settings, "Labels": {**own, **labels}}
    return replace(image, config={**image.config, "config": settings, _REPLACED: {key: own.get(key) for key in labels}})


def unlabelled(image: Image) -> Image:
    if not (replaced := _replaced(image)):
        return image
    labels = {name: value for name, value in {**image.settings["Labels"], **replaced}.items() if value is not None}
    config = {key: value for key, value in image.config.items() if key != _REPLACED}
    return replace(image, config=config | {"config": {**image.settings, "Labels": labels}})


def build_labels_of(image: Image) -> dict[str, str]:
    return {name: image.settings["Labels"][name] for name in sorted(_replaced(image))}


def _replaced(image: Image) -> Mapping[str, str | None]:
    """Return the value that each label had before `build --label` set it, or None for a label that is new.

    The image's configuration stores these values. Return {} if they name a label that the image no longer has.
    """
    note, labels = image.config.get(_REPLACED), image.settings.get("Labels") or {}
    return note if isinstance(note, dict) and all(name in labels for name in note) else {}
