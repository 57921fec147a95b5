"""Merges defaults, features, an environment and its `include` entries into the spec of one cell."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envkiln.errors import InputError, shown, suggest
from envkiln.platforms import PLATFORMS
from envkiln.spec.document import Text
from envkiln.spec.features import Features, Variables
from envkiln.spec.merge_sources import merged_sources
from envkiln.spec.model import ABSENT, Account, Contents, File
from envkiln.spec.requirements import Requirements, read_requirements
from envkiln.spec.source import Check, Source, Step

DEFAULT_CHANNEL = "conda-forge"
DEFAULT_OS = "debian-12"


@dataclass(frozen=True)
class Spec:
    """All that a cell asks for, with every default filled in."""

    os: str
    base: Text | None
    base_python: bool
    features: tuple[Text, ...]
    feature_apt: tuple[Text, ...]
    """Kept apart from `apt`, so that the cells with the same features share a layer."""
    apt: tuple[Text, ...]
    conda: tuple[Text, ...]
    channels: tuple[str, ...]
    conda_cli: bool
    pip: Requirements
    dependencies_of: Requirements
    indexes: tuple[Text, ...]
    from_pypi: tuple[Text, ...]
    env: Mapping[Text, Text]
    prepend: Mapping[Text, tuple[Text, ...]]
    files: Mapping[Text, File]
    accounts: Mapping[Text, Account]
    sources: Mapping[Text, Source]
    sm: tuple[Text, ...]
    run: tuple[Step, ...]
    checks: Mapping[Text, Check]
    labels: Mapping[Text, Text]
    workdir: Text | None
    user: Text | None
    command: tuple[str, ...]
    bytecode: bool
    compression: str

    @property
    def named_paths(self) -> list[Text]:
        sources = (path for each in self.sources.values() for path in (each.path, each.overlay, *each.patches))
        return [path for path in (*(file.source for file in self.files.values()), *sources) if path]

    @property
    def local_paths(self) -> list[Path]:
        """The files and folders of this host that decide the image, beside the matrix and its features."""
        return [*(path.as_path() for path in self.named_paths), *self.pip.files, *self.dependencies_of.files]

    @property
    def pip_dependencies_of(self) -> list[Text]:
        return self.dependencies_of.wanted

    @property
    def is_reproducible(self) -> bool:
        return not any(step.network for step in self.run)


def merge(parts: Sequence[Contents], axes: Variables, features: Features) -> Spec:
    own = [each for part in parts for each in _applicable(part, axes)]
    used = _use_features(own, {**axes, **_origins(own)}, features)
    from_features = [part for feature_parts in used.values() for part in feature_parts]
    everything = _without_blocks([*from_features, *own], axes)

    def last(key: str, default: Any = None) -> Any:
        given = (value for part in reversed(everything) if (value := getattr(part, key)) is not None)
        return next(given, default)

    def joined(key: str, among: Iterable[Contents] = everything) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(item for part in among for item in getattr(part, key)))

    def updated(key: str) -> dict[Any, Any]:
        return {name: value for part in everything for name, value in getattr(part, key).items()}

    pip = read_requirements(line for part in everything for line in part.pip)
    spec = Spec(
        os=last("os", DEFAULT_OS),
        base=None if last("base") == ABSENT else last("base"),
        base_python=last("base_python", False),
        features=tuple(used),
        feature_apt=joined("apt", from_features),
        apt=joined("apt", own),
        conda=joined("conda"),
        channels=tuple(dict.fromkeys([*joined("channels"), DEFAULT_CHANNEL])),
        conda_cli=last("conda_cli", True),
        pip=pip,
        dependencies_of=read_requirements(joined("pip_dependencies_of")),
        indexes=tuple(dict.fromkeys([*joined("indexes"), *pip.indexes])),
        from_pypi=joined("from_pypi"),
        env=updated("env"),
        prepend={
            name: tuple(dict.fromkeys(each for part in reversed(everything) for each in part.prepend.get(name, ())))
            for name in updated("prepend")
        },
        files=updated("files"),
        accounts=updated("accounts"),
        sources=merged_sources(part.sources for part in everything),
        sm=last("sm", ()),
        run=tuple(step for part in everything for step in part.run),
        checks=updated("checks"),
        labels=updated("labels"),
        workdir=last("workdir"),
        user=last("user"),
        command=last("command", ()),
        bytecode=last("bytecode", True),
        compression=last("compression", "gzip"),
    )
    _require_existing(spec.named_paths)
    if spec.base_python and not spec.base:
        raise InputError("`base_python` needs a `base`", hint="name the image", origin=axes["python"].origin)
    return spec


def _without_blocks(parts: list[Contents], axes: Variables) -> list[Contents]:
    if not any(step.block for part in parts for step in part.run):
        return parts
    from envkiln.render.blocks import with_blocks_expanded

    os = next((part.os for part in reversed(parts) if part.os), DEFAULT_OS)
    return [with_blocks_expanded(part, PLATFORMS[axes["platform"]], os) for part in parts]


def _origins(own: Sequence[Contents]) -> Variables:
    """Where the cell's frameworks come from, for features' conditions."""
    on_base = next((part.base_python for part in reversed(own) if part.base_python is not None), False)
    return {"frameworks_from": "base" if on_base else "pypi" if any(part.from_pypi for part in own) else "conda"}


def _require_existing(paths: Iterable[Text]) -> None:
    for path in paths:
        if not path.as_path().exists():
            hint = "paths are relative to the file that names them"
            raise InputError(f"{shown(path.as_path())} does not exist", hint=hint, origin=path.origin)


def _use_features(own: list[Contents], axes: Variables, features: Features) -> dict[Text, list[Contents]]:
    """The parts of each feature in use, after those of the features that it names."""
    chosen: dict[Text, dict[str, Any]] = {}
    for name, options in _uses(own):
        chosen.setdefault(name, {}).update(options)
    used: dict[Text, list[Contents]] = {}
    started: set[Text] = set()

    def use(name: Text, options: Variables) -> None:
        if name not in started:
            started.add(name)
            parts = list(_applicable(*features.load(name, {**options, **chosen.get(name, {})}, axes)))
            for needed, needed_options in _uses(parts):
                use(needed, needed_options)
            used[name] = parts

    for name in chosen:
        use(name, {})
    return used


def _uses(parts: Iterable[Contents]) -> Iterator[tuple[Text, Any]]:
    return (use for part in parts for feature in part.features for use in feature.items())


def _applicable(part: Contents, variables: Variables) -> Iterator[Contents]:
    yield part
    for branch in part.when:
        if _holds(branch.if_, variables) and not (branch.unless and _holds(branch.unless, variables)):
            yield from _applicable(branch, variables)


def _holds(condition: Mapping[Text, tuple[Text, ...]], variables: Variables) -> bool:
    for name in condition:
        if name not in variables:
            raise InputError(f"unknown variable '{name}'", hint=suggest(name, variables), origin=name.origin)
    return all(
        any(_matches(str(variables[name] or ABSENT), pattern) for pattern in patterns)
        for name, patterns in condition.items()
    )


def _matches(value: str, pattern: Text) -> bool:
    if not pattern.startswith(("<", ">")):
        return fnmatchcase(value, pattern)
    try:
        return value[0].isdigit() and SpecifierSet(pattern).contains(value)
    except InvalidSpecifier:
        hint = 'write it like ">=11,<12"'
        raise InputError(f"'{pattern}' is not a range of versions", hint=hint, origin=pattern.origin) from None
