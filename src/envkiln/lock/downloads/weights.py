"""Chooses the files of a model's repository, which often has the same weights in several formats and precisions."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

from envkiln.base.facts import read_facts
from envkiln.base.globs import is_among
from envkiln.base.grouping import grouped_by

Sizes = Mapping[str, int]
"""The size of each file in a repository, by path."""

_PIPELINE_INDEX = "model_index.json"
"""The file that marks a diffusers pipeline. A pipeline has a sub-folder for each of its models."""


@dataclass(frozen=True)
class _WeightFormat:
    files: str
    loaders: tuple[str, ...]


@dataclass(frozen=True)
class _WeightFacts:
    formats: dict[str, _WeightFormat]
    usual_names: str
    attachments: str
    shards: str
    export_folders: str
    second_copies: str
    variants: str
    preferred_variants: tuple[str, ...]
    preferred_gguf_variants: tuple[str, ...]
    not_for_loading: str
    settings: str
    largest_settings: int


class _WeightFile(NamedTuple):
    path: str
    size: int
    folder: str
    """The folder of the model that these weights belong to. For onnx/model.onnx this is the repository's root."""
    format: str
    name: str
    """The file name without its extension, shard number and variant."""
    variant: str


@cache
def _facts() -> _WeightFacts:
    return read_facts(Path(__file__).with_name("weights.yaml"), _WeightFacts)


def loadable_formats(packages: Collection[str]) -> tuple[str, ...]:
    formats = _facts().formats
    return tuple(name for name in formats if any(is_among(package, formats[name].loaders) for package in packages))


def by_default(files: Sizes, loadable: Sequence[str]) -> set[str]:
    """Return every file that a library may read, but only one format and one precision of each model's weights."""
    files = {path: size for path, size in files.items() if not re.search(_facts().not_for_loading, path, re.I)}
    weights, order = _weights_in(files), [*loadable, *_facts().formats]
    chosen = [one for model in _models_in(weights) for one in _one_format(model, order)]
    if _PIPELINE_INDEX in files and (parts := [one for one in chosen if one.folder]):
        # Weights in the root duplicate the whole pipeline in one file, and some folders only serve an exported copy.
        # Skip both.
        is_native = min(parts, key=lambda one: order.index(one.format)).format in ("safetensors", "pytorch")
        chosen = [one for one in parts if not is_native or one.format in ("safetensors", "pytorch")]
    groups = grouped_by(chosen, lambda one: (one.folder, one.name)).values()
    taken = {one.path for group in groups for one in _one_variant(group)}
    unused = {_export_folder(one.path) for one in weights} - {"", *map(_export_folder, taken)}
    return taken | {path for path in files.keys() - {one.path for one in weights} if _export_folder(path) not in unused}


def matching(files: Iterable[str], glob: str) -> set[str]:
    """Return the files that match a glob, or that are in a folder which matches it.

    As in huggingface_hub's `allow_patterns`, `*` also matches slashes.
    """
    glob = glob.removeprefix("./").rstrip("/")
    return {path for path in files if path == glob or fnmatchcase(path, glob) or fnmatchcase(path, f"{glob}/*")}


def with_settings(named: set[str], files: Sizes) -> set[str]:
    """Return the named files and what they need in order to load: shard indexes, data files, settings and the
    tokenizer.
    """
    facts, weights = _facts(), _weights_in(files)
    wanted = {one[2:] for one in weights if one.path in named}
    attached = {one.path for one in weights if one[2:] in wanted and re.search(facts.attachments, one.path, re.I)}
    near = {"", *(folder for path in named for folder in _folders_above(path))}
    of_weights = {one.path for one in weights} | {folder for one in weights for folder in _folders_above(one.path)}

    def comes_along(path: str) -> bool:
        folder = posixpath.dirname(path)
        # Include folders such as tokenizer/ and 1_Pooling/, but not folders with other weights.
        is_near = folder in near or ("/" not in folder and folder not in of_weights)
        is_setting = files[path] <= facts.largest_settings and re.search(facts.settings, path, re.I)
        return bool(is_near and is_setting and path not in of_weights)

    return named | attached | set(filter(comes_along, files))


def _weights_in(files: Sizes) -> list[_WeightFile]:
    found = [one for path, size in files.items() if (one := _as_weights(path, size))]
    elsewhere = {(one.folder, one.name) for one in found if one.format != "pytorch"}
    return [
        one
        for one in found
        if one.format != "pytorch"
        or re.fullmatch(_facts().usual_names, one.name, re.I)
        or (one.folder, one.name) in elsewhere
        or _export_folder(one.path)
    ]


def _as_weights(path: str, size: int) -> _WeightFile | None:
    facts = _facts()
    main = re.sub(facts.attachments, "", path, flags=re.I)
    # Try later formats first, because their patterns are narrower: openvino_model.bin is not a PyTorch file.
    kind = next((name for name in reversed(facts.formats) if re.search(facts.formats[name].files, main, re.I)), None)
    if not kind:
        return None
    variant = re.compile(rf"(?:^|[._-])({facts.variants})(?=[._-]|$)", re.I)
    *folders, file = path.split("/")
    stem = re.sub(facts.shards, "", posixpath.splitext(posixpath.basename(main))[0])
    words = {
        found[1].lower() for part in (*folders, re.sub(facts.shards, "", file)) for found in variant.finditer(part)
    }
    above = posixpath.dirname(_export_folder(path) or path).split("/")
    folder = "/".join(name for name in above if not variant.fullmatch(name))
    return _WeightFile(path, size, folder, kind, variant.sub("", stem).lower(), "+".join(sorted(words)))


def _export_folder(path: str) -> str:
    found = re.match(rf"(.*?/)??({_facts().export_folders})(?=/)", path, re.I)
    return found[0] if found else ""


def _folders_above(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield path


def _models_in(weights: Sequence[_WeightFile]) -> Iterator[list[_WeightFile]]:
    """Group weight files by the model that they belong to.

    A folder counts as one model if any weights in it have a standard name. Otherwise each name is a separate model.
    Safetensors with a non-standard name, such as an extra head, are always separate. If they weren't, they would be
    chosen instead of the model's own weights in another format.
    """

    def is_usual(one: _WeightFile) -> bool:
        return bool(re.fullmatch(_facts().usual_names, one.name) or _export_folder(one.path))

    for folder in grouped_by(weights, lambda one: one.folder).values():
        is_one = any(map(is_usual, folder))
        apart = {one.name for one in folder if not is_one or (one.format == "safetensors" and not is_usual(one))}
        yield from grouped_by((one for one in folder if one.name not in apart), lambda one: one.folder).values()
        yield from grouped_by((one for one in folder if one.name in apart), lambda one: one.name).values()


def _one_format(weights: Sequence[_WeightFile], order: Sequence[str]) -> list[_WeightFile]:
    """Return a model's weight files in the first format of `order` that it has, such as safetensors.

    Within that format, an exported or renamed copy of the weights is used only as a last resort.
    """

    def rank(one: _WeightFile) -> tuple[int, bool, bool]:
        is_second = bool(re.fullmatch(_facts().second_copies, one.name))
        return order.index(one.format), bool(_export_folder(one.path)), is_second

    best = min(map(rank, weights))
    return [one for one in weights if rank(one) == best]


def _one_variant(weights: Sequence[_WeightFile]) -> list[_WeightFile]:
    facts = _facts()
    preferred = ["", *(facts.preferred_gguf_variants if weights[0].format == "gguf" else ()), *facts.preferred_variants]

    def rank(group: Sequence[_WeightFile]) -> tuple[int, int, str]:
        variant = group[0].variant
        place = preferred.index(variant) if variant in preferred else len(preferred)
        return place, sum(one.size for one in group), variant

    return min(grouped_by(weights, lambda one: one.variant).values(), key=rank)
