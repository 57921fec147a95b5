"""CI runners that start with nothing, and what they take from a registry."""

import re
import shutil
from itertools import count

from support.workspace import Workspace

_NUMBERS = count()


def empty_runner(like):
    """A checkout of the project, with no cache and no layout."""
    folder = like.path.with_name(f"runner-{next(_NUMBERS)}")
    shutil.copytree(like.path, folder, ignore=lambda top, names: ["build"] if top == str(like.path) else [])
    return Workspace(folder, folder.with_name(f"{folder.name}-cache"), dict(like.env))


def made_by(runner):
    """The labels of the layers that it made for the last image of its layout's last cell."""
    project = runner.project
    image = project.images.status(project.cells()[-1]).image
    labelled = zip(image.layers[-len(image.layer_origins) :], image.layer_origins, strict=True)
    here = {path.stat().st_ino for path in runner.cache.glob("layers/*/blob")}
    return [
        label.removeprefix("envkiln: ")
        for one, label in labelled
        if one.path.exists() and one.path.stat().st_ino in here
    ]


def downloaded_by(runner):
    """The digests of the blobs and packages in its cache."""
    return {
        f"sha256:{path.name}" for path in runner.cache.glob("downloads/*") if re.fullmatch("[0-9a-f]{64}", path.name)
    }


def records_in(registry, repository):
    """The digests of the records of layers, the oldest first."""
    tags = (tag.split("-") for tag in registry.tags(repository) if ".layers-" in tag)
    return [f"sha256:{parts[-1]}" for parts in sorted(tags, key=lambda parts: int(parts[-2], 16))]
