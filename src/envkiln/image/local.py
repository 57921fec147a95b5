"""Opens images that other tools wrote: OCI layouts, and the archives of `docker save`, podman and skopeo."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from envkiln.base.errors import InputError, shown, suggest
from envkiln.base.platforms import host_platform
from envkiln.image.finders import files_in_archive, files_in_folder
from envkiln.image.oci import LAYER, Image
from envkiln.image.reader import LayoutReader, blob_at, diff_ids_of, explaining_damage, names_of, parsed, platform_name

_SCHEMES = ("oci:", "oci-archive:", "docker-archive:")
_ARCHIVE = re.compile(r"\.(tar|tar\.gz|tgz)(:|$)")


class _Choice(NamedTuple):
    names: tuple[str, ...]
    platform: str
    open: Callable[[], Image]


def is_local(target: str) -> bool:
    """Return whether an image argument names files on this host, and not a cell or an image in a registry."""
    if target.startswith("docker://"):
        return False
    is_spelled_so = target.startswith((*_SCHEMES, "/", ".", "~")) or bool(_ARCHIVE.search(target))
    is_in_a_folder = "/" in target and os.path.isdir(target.partition("/")[0])
    return is_spelled_so or is_in_a_folder or os.path.isfile(target) or os.path.isfile(f"{target}/oci-layout")


def open_local(target: str, platform: str | None = None) -> Image:
    """Open the image at `[oci:|oci-archive:|docker-archive:]PATH[:NAME]`, by default for this host's architecture."""
    path, name = _split(target)
    with explaining_damage(shown(path)):
        reader = LayoutReader(files_in_folder(path) if path.is_dir() else files_in_archive(path))
        choices = list(_in_layout(reader))
        # Docker 25 and later write both formats, but give the full image names only in manifest.json.
        if reader.has_file("manifest.json") and not any(name in choice.names or not name for choice in choices):
            choices = list(_in_docker_archive(reader))
        return _chosen(choices, path, name, platform).open()


def _split(target: str) -> tuple[Path, str]:
    """Split `[SCHEME:]PATH[:NAME]` into the path and the image's name.

    Both may contain colons, so take the longest path that exists.
    """
    parts = (target.partition(":")[2] if target.startswith(_SCHEMES) else target).split(":")
    for count in range(len(parts), 0, -1):
        if parts[0] and (path := Path(":".join(parts[:count])).expanduser()).exists():
            return path, ":".join(parts[count:])
    raise InputError(f"there is no file or folder '{parts[0]}'", hint="give oci:DIR[:NAME], or the path of an archive")


def _chosen(choices: list[_Choice], path: Path, name: str, platform: str | None) -> _Choice:
    if not choices:
        raise InputError(f"{shown(path)} contains no image", hint="pass an OCI layout or a `docker save` archive")
    names = {name for choice in choices for name in choice.names}
    if name and name not in names:
        raise InputError(f"{shown(path)} has no image '{name}'", hint=suggest(name, names))
    choices = [choice for choice in choices if not name or name in choice.names]
    if not name and len({choice.names for choice in choices}) > 1:
        raise InputError(
            f"{shown(path)} contains several images", hint=f"add a colon and one of {', '.join(sorted(names))}"
        )
    wanted = [choice for choice in choices if choice.platform == (platform or host_platform().name)]
    if platform and not wanted:
        offered = ", ".join(sorted({choice.platform for choice in choices}))
        raise InputError(f"{shown(path)} has no image for {platform}", hint=f"it has {offered}")
    return (wanted or choices)[0]


def _in_layout(reader: LayoutReader) -> Iterator[_Choice]:
    for listed in reader.listed():
        for entry in reader.images_under(listed["digest"]):
            # Skip attestations, whose platform is unknown/unknown.
            if entry.platform.startswith("linux/"):
                yield _Choice(names_of(listed), entry.platform, partial(reader.image, entry.digest))


def _in_docker_archive(reader: LayoutReader) -> Iterator[_Choice]:
    def image(config: Any, layers: list[str]) -> Image:
        pairs = zip(layers, diff_ids_of(config), strict=True)
        return Image(config, tuple(blob_at(reader.file(name), LAYER, "", diff_id) for name, diff_id in pairs))

    for saved in parsed(reader.file("manifest.json")):
        config, names = parsed(reader.file(saved["Config"])), tuple(saved.get("RepoTags") or ())
        yield _Choice(names, platform_name(config), partial(image, config, saved["Layers"] or []))
