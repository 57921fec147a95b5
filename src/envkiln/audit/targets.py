"""Opens images that other tools wrote: OCI layouts, and the archives of `docker save`, podman and skopeo."""

import json
import os
import posixpath
import re
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from envkiln.archives.entry import BadArchive, Span
from envkiln.audit.subject import Layer, Subject
from envkiln.errors import EnvkilnError, InputError, shown, suggest
from envkiln.oci.layout import NAME
from envkiln.platforms import host_platform

_SCHEMES = ("oci:", "oci-archive:", "docker-archive:")
_ARCHIVE = re.compile(r"\.(tar|tar\.gz|tgz)(:|$)")
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
_LARGEST_DOCUMENT = 16 << 20
_COMPRESSED = {b"\x1f\x8b": "gunzip", b"\x28\xb5": "unzstd", b"\xfd7": "unxz", b"BZ": "bunzip2"}

Files = Callable[[str], Span]
"""Finds a file of a layout or an archive by its name. Raises `BadArchive`."""


class _Choice(NamedTuple):
    names: tuple[str, ...]
    platform: str
    open: Callable[[], Subject]


def is_local(target: str) -> bool:
    """Whether a target means files on this host, and not a cell or a registry's image."""
    if target.startswith("docker://"):
        return False
    is_spelled_so = target.startswith((*_SCHEMES, "/", ".", "~")) or bool(_ARCHIVE.search(target))
    is_in_a_folder = "/" in target and os.path.isdir(target.partition("/")[0])
    return is_spelled_so or is_in_a_folder or os.path.isfile(target) or os.path.isfile(f"{target}/oci-layout")


def open_local(target: str, platform: str | None = None) -> Subject:
    """`[oci:|oci-archive:|docker-archive:]PATH[:NAME]`. Of several platforms, this host's is the default."""
    path, name = _split(target)
    with _explaining(path):
        files = _folder(path) if path.is_dir() else _archive(path)
        choices = list(_in_layout(files, _document(files, "index.json")) if _has(files, "index.json") else ())
        # Docker 25 and later write both, and give the full names only in manifest.json.
        if _has(files, "manifest.json") and not any(name in each.names or not name for each in choices):
            choices = list(_in_docker_archive(files))
        return _chosen(choices, path, name, platform).open()


def _split(target: str) -> tuple[Path, str]:
    """Both a path and a name may hold colons, so the path is the longest start that exists."""
    parts = (target.partition(":")[2] if target.startswith(_SCHEMES) else target).split(":")
    for count in range(len(parts), 0, -1):
        if parts[0] and (path := Path(":".join(parts[:count])).expanduser()).exists():
            return path, ":".join(parts[count:])
    raise InputError(f"there is no file or folder '{parts[0]}'", hint="give oci:DIR[:NAME], or the path of an archive")


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    hint = "copy or save the image again"
    try:
        yield
    except BadArchive as error:
        raise EnvkilnError(f"{shown(path)} {error}", hint=hint) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise EnvkilnError(
            f"{shown(path)} has a damaged index, manifest or configuration ({error!r})", hint=hint
        ) from None


def _chosen(choices: list[_Choice], path: Path, name: str, platform: str | None) -> _Choice:
    if not choices:
        raise InputError(f"{shown(path)} holds no image", hint="give an OCI layout, or what `docker save` wrote")
    names = {each for choice in choices for each in choice.names}
    if name and name not in names:
        raise InputError(f"{shown(path)} has no image '{name}'", hint=suggest(name, names))
    choices = [each for each in choices if not name or name in each.names]
    if not name and len({each.names for each in choices}) > 1:
        raise InputError(
            f"{shown(path)} holds several images", hint=f"add a colon and one of {', '.join(sorted(names))}"
        )
    wanted = [each for each in choices if each.platform == (platform or host_platform().name)]
    if platform and not wanted:
        offered = ", ".join(sorted({each.platform for each in choices}))
        raise InputError(f"{shown(path)} has no image for {platform}", hint=f"it has {offered}")
    return (wanted or choices)[0]


def _in_layout(files: Files, index: Any, names: tuple[str, ...] = ()) -> Iterator[_Choice]:
    for each in index["manifests"] or ():
        annotations = each.get("annotations") or {}
        own = names or tuple(annotations[key] for key in (NAME, "io.containerd.image.name") if key in annotations)
        # An index may list platforms that were not saved, and attestations.
        if names and not _has(files, _blob(each)):
            continue
        document = _document(files, _blob(each))
        if "manifests" in document:
            yield from _in_layout(files, document, own or ("",))
        elif (config := _document(files, _blob(document["config"]))).get("os") == "linux":
            yield _choice(files, own, config, [(_blob(layer), layer["digest"]) for layer in document["layers"] or ()])


def _in_docker_archive(files: Files) -> Iterator[_Choice]:
    for each in _document(files, "manifest.json"):
        layers = [(name, "") for name in each["Layers"] or ()]
        yield _choice(files, tuple(each.get("RepoTags") or ()), _document(files, each["Config"]), layers)


def _choice(files: Files, names: tuple[str, ...], config: Any, blobs: list[tuple[str, str]]) -> _Choice:
    def subject() -> Subject:
        pairs = zip(blobs, config["rootfs"]["diff_ids"] or (), strict=True)
        layers = tuple(Layer(files(name), _checked(diff_id), digest) for (name, digest), diff_id in pairs)
        return Subject.configured(config, layers)

    return _Choice(names, f"{config['os']}/{config['architecture']}", subject)


def _blob(descriptor: Any) -> str:
    return f"blobs/{_checked(descriptor['digest']).replace(':', '/')}"


def _checked(digest: str) -> str:
    if not _DIGEST.fullmatch(digest):
        raise BadArchive(f"names a blob by {digest!r}, which is not a digest")
    return digest


def _document(files: Files, name: str) -> Any:
    if (span := files(name)).size > _LARGEST_DOCUMENT:
        raise BadArchive(f"has a {name} that is too large to be a manifest")
    return json.loads(b"".join(span.chunks()))


def _has(files: Files, name: str) -> bool:
    try:
        files(name)
    except BadArchive:
        return False
    return True


def _folder(folder: Path) -> Files:
    def find(name: str) -> Span:
        if ".." in name.split("/") or not (path := folder / name.lstrip("/")).is_file():
            raise BadArchive(f"lacks {name}")
        return Span(path, path.stat().st_size)

    return find


def _archive(path: Path) -> Files:
    """Layers are read where they lie in it."""
    if not path.is_file():
        raise InputError(f"{shown(path)} is not a regular file", hint="save the archive to a file first")
    with path.open("rb") as file:
        if program := _COMPRESSED.get(file.read(2)):
            raise InputError(f"{shown(path)} is compressed as a whole", hint=f"run {program} on it first")
    try:
        with tarfile.open(path, "r:") as archive:
            members = {posixpath.normpath(member.name): member for member in archive}
    except tarfile.TarError as error:
        hint = "give what `docker save` or `skopeo copy` wrote; SIF and squashfs files can't be audited"
        raise InputError(f"{shown(path)} is not a whole tar archive ({error})", hint=hint) from None

    def find(name: str) -> Span:
        member = members.get(posixpath.normpath(name))
        # Docker stores a repeated layer once, and links to it.
        if member and (member.issym() or member.islnk()):
            folder = posixpath.dirname(member.name) if member.issym() else ""
            member = members.get(posixpath.normpath(posixpath.join(folder, member.linkname)))
        if not member or not member.isreg():
            raise BadArchive(f"lacks {name}")
        return Span(path, member.size, member.offset_data)

    return find
