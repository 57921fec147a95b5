"""Merges the parts that apply to a cell into its spec."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envkiln.base.errors import InputError, shown
from envkiln.spec.compose import DEFAULT_OS, Composition
from envkiln.spec.document import Text
from envkiln.spec.merge_sources import merged_sources
from envkiln.spec.model import ABSENT, Account, Contents, File
from envkiln.spec.requirements import Requirements, read_requirements
from envkiln.spec.source import Check, Source, Step

DEFAULT_CHANNEL = "conda-forge"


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
        sources = (path for source in self.sources.values() for path in (source.path, source.overlay, *source.patches))
        return [path for path in (*(file.source for file in self.files.values()), *sources) if path]

    @property
    def local_paths(self) -> list[Path]:
        """The files and folders of this host that decide the image, beside the matrix and its features."""
        return [*(path.as_path() for path in self.named_paths), *self.pip.files, *self.dependencies_of.files]

    @property
    def pip_dependencies_of(self) -> list[Text]:
        return self.dependencies_of.wanted


def merge(parts: Composition) -> Spec:
    everything = parts.everything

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
        features=parts.features,
        feature_apt=joined("apt", parts.from_features),
        apt=joined("apt", parts.own),
        conda=joined("conda"),
        channels=tuple(dict.fromkeys([*joined("channels"), DEFAULT_CHANNEL])),
        conda_cli=last("conda_cli", True),
        pip=pip,
        dependencies_of=read_requirements(joined("pip_dependencies_of")),
        indexes=tuple(dict.fromkeys([*joined("indexes"), *pip.indexes])),
        from_pypi=joined("from_pypi"),
        env=updated("env"),
        prepend={
            name: tuple(dict.fromkeys(folder for part in reversed(everything) for folder in part.prepend.get(name, ())))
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
        raise InputError("`base_python` needs a `base`", hint="name the image", origin=parts.axes["python"].origin)
    return spec


def _require_existing(paths: Iterable[Text]) -> None:
    for path in paths:
        if not path.as_path().exists():
            hint = "paths are relative to the file that names them"
            raise InputError(f"{shown(path.as_path())} does not exist", hint=hint, origin=path.origin)
