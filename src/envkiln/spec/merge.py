"""Merges the blocks of keys that apply to a cell, from the matrix and from features, into the cell's spec."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from envkiln.base.errors import ErrorCollector, InputError, map_all
from envkiln.model.channels import DEFAULT_CHANNEL
from envkiln.model.import_rules import ImportRules
from envkiln.spec.certificates import read_certificates
from envkiln.spec.compose import DEFAULT_OS, Composition
from envkiln.spec.imported.translation import Translation
from envkiln.spec.language.document import Text
from envkiln.spec.language.hashes import hashes_in
from envkiln.spec.language.healthcheck import Healthcheck
from envkiln.spec.language.hub_model import HubModel
from envkiln.spec.language.model import ABSENT, Account, Contents, File
from envkiln.spec.language.period import is_a_period, start_of_period
from envkiln.spec.language.requirements import Requirements, named_requirement, read_requirements, requirement_name
from envkiln.spec.language.source import Check, Source, Step
from envkiln.spec.merge_sources import merged_sources
from envkiln.spec.single_values import check_single_values, require_existing


@dataclass(frozen=True)
class Spec:
    """Everything that a cell requests, with its features merged in and every default filled in."""

    os: str
    base: Text | None
    base_python: bool
    features: tuple[Text, ...]
    feature_apt: tuple[Text, ...]
    """The apt packages that features request.

    They are separate from `apt` so that cells with the same features share a layer.
    """
    apt: tuple[Text, ...]
    conda: tuple[Text, ...]
    conda_constraints: tuple[Text, ...]
    """Version limits for conda packages. They don't cause a package to be installed."""
    channels: tuple[str, ...]
    conda_cli: bool
    pip: Requirements
    dependencies_of: Requirements
    pip_overrides: tuple[Text, ...]
    pip_exclude: tuple[str, ...]
    exclude_newer: Text | None
    as_of: Text | None
    indexes: tuple[Text, ...]
    index_projects: Mapping[Text, tuple[Text, ...]]
    """The projects to look up on each index that has `only`."""
    replacing_index: Text | None
    """The index that replaces the default index, if any. The default is then searched only if `indexes` lists it."""
    from_pypi: tuple[Text, ...]
    env: Mapping[Text, Text]
    prepend: Mapping[Text, tuple[Text, ...]]
    files: Mapping[Text, File]
    downloads: Mapping[Text, File]
    """The entries under `files` that have a `url`. `files` has the others."""
    models: tuple[HubModel, ...]
    certificates: tuple[Text, ...]
    accounts: Mapping[Text, Account]
    sources: Mapping[Text, Source]
    pip_builds: Mapping[Text, Source]
    """The `sources` entries that name no code. They adjust how a pip requirement of the same name is built."""
    sm: tuple[Text, ...]
    run: tuple[Step, ...]
    checks: Mapping[Text, Check]
    uses: tuple[Text, ...]
    labels: Mapping[Text, Text]
    workdir: Text | None
    user: Text | None
    command: tuple[str, ...]
    entrypoint: tuple[Text, ...] | None
    """The entrypoint. An empty tuple removes the base image's entrypoint, and None keeps it."""
    ports: tuple[Text, ...]
    volumes: tuple[Text, ...]
    stop_signal: Text | None
    healthcheck: Healthcheck | None
    slim: bool
    bytecode: bool
    compression: Text | None
    user_files: tuple[Path, ...]
    """The files that `from` names, and the files that those include."""

    @property
    def has_a_period(self) -> bool:
        return is_a_period(self.exclude_newer)

    @property
    def cutoff_text(self) -> str:
        """Return the value of `exclude_newer` as it is worded after "newer than" in a note to the user.

        Locks store such notes, so a period such as `7 days` is not converted to a date, which would change daily.
        """
        return f"`exclude_newer: {self.exclude_newer}` allows" if self.has_a_period else str(self.exclude_newer)

    def cutoff(self, now: datetime) -> datetime | None:
        """Return the latest publication time that `exclude_newer` allows.

        A date includes its whole day, and a time without a zone is UTC.
        """
        if not self.exclude_newer:
            return None
        if self.has_a_period:
            return start_of_period(self.exclude_newer, now)
        moment = datetime.fromisoformat(self.exclude_newer + ("T23:59:59" if len(self.exclude_newer) == 10 else ""))
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    @property
    def named_paths(self) -> list[Text]:
        built = (*self.sources.values(), *self.pip_builds.values())
        sources = (path for source in built for path in (source.path, source.overlay, *source.patches))
        copied = (file.source for file in self.files.values())
        return [path for path in (*copied, *self.certificates, *sources) if path]

    @property
    def local_paths(self) -> list[Path]:
        """Return the local files and folders that affect the image, apart from the matrix and its features."""
        paths = [*self.named_paths, *(direct.place for direct in self.pip.direct if direct.is_local)]
        return [*(path.as_path() for path in paths), *self.pip.files, *self.dependencies_of.files, *self.user_files]

    @property
    def pip_dependencies_of(self) -> list[Text]:
        return self.dependencies_of.wanted


def merge(parts: Composition, rules: ImportRules, translations: Sequence[Translation] = ()) -> Spec:
    """Merge a cell's blocks of keys, from the matrix and its features, into its spec.

    Raise one InputError with all their mistakes. `translations` are the files that `from` imports. Their packages are
    in `parts` already, so they are passed only for settings that have no matrix key.
    """
    try:
        return _merged(parts, rules, translations)
    except InputError as error:
        (errors := ErrorCollector()).add(error)
        check_single_values(parts.everything, errors)
        for name, source in merged_sources(part.sources for part in parts.everything).items():
            if not _adjusts(source):
                with errors.collect():
                    source.require_complete(name)
        errors.raise_if_any()
        raise


def _merged(parts: Composition, rules: ImportRules, translations: Sequence[Translation]) -> Spec:
    everything = parts.everything

    def last(key: str, default: Any = None) -> Any:
        given = (value for part in reversed(everything) if (value := getattr(part, key)) is not None)
        return next(given, default)

    def joined(key: str, among: Iterable[Contents] = everything) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(item for part in among for item in getattr(part, key)))

    def updated(key: str) -> dict[Any, Any]:
        return {name: value for part in everything for name, value in getattr(part, key).items()}

    pip = read_requirements((line for part in everything for line in part.pip), rules)
    pip.constraints += (named_requirement(line) for one in translations for line in one.constraints)
    for line in joined("pip_overrides") if rules.checks_every_hash else ():
        if hashes := hashes_in(line):
            pip.hashes.setdefault(named_requirement(line), []).extend(hashes)
    replacing = [pip.index_url, *(one.replacing_index for one in translations)] if rules.keeps_names_private else []
    indexes = [index for part in everything for index in part.indexes]
    sources = merged_sources(part.sources for part in everything)
    pip_builds = {name: source for name, source in sources.items() if (pip.wanted or pip.direct) and _adjusts(source)}
    for name in (name for name in sources if name not in pip_builds):
        sources[name].require_complete(name)
    spec = Spec(
        os=last("os", DEFAULT_OS),
        base=None if last("base") == ABSENT else last("base"),
        base_python=last("base_python", False),
        features=parts.features,
        feature_apt=joined("apt", parts.from_features),
        apt=joined("apt", parts.own),
        conda=joined("conda"),
        conda_constraints=tuple(line for one in translations for line in one.conda_constraints),
        channels=tuple(dict.fromkeys([*joined("channels"), DEFAULT_CHANNEL])),
        conda_cli=last("conda_cli", not last("slim")),
        pip=pip,
        dependencies_of=read_requirements(joined("pip_dependencies_of"), rules),
        pip_overrides=tuple(map(named_requirement, joined("pip_overrides"))),
        pip_exclude=tuple(sorted({requirement_name(named_requirement(line)) for line in joined("pip_exclude")})),
        exclude_newer=last("exclude_newer"),
        as_of=last("as_of"),
        indexes=tuple(dict.fromkeys([*(index.url for index in indexes), *pip.indexes])),
        index_projects={
            index.url: tuple(project for same in indexes if same.url == index.url for project in same.only)
            for index in indexes
            if index.only
        },
        replacing_index=next(filter(None, replacing), None),
        from_pypi=joined("from_pypi"),
        env=updated("env"),
        prepend={
            name: tuple(dict.fromkeys(folder for part in reversed(everything) for folder in part.prepend.get(name, ())))
            for name in updated("prepend")
        },
        files={path: file for path, file in updated("files").items() if not file.url},
        downloads={path: file for path, file in updated("files").items() if file.url},
        models=tuple({name: model for part in everything for name, model in _models_of(part).items()}.values()),
        certificates=joined("certificates"),
        accounts=updated("accounts"),
        sources={name: source for name, source in sources.items() if name not in pip_builds},
        pip_builds={Text(canonicalize_name(name), name.origin): source for name, source in pip_builds.items()},
        sm=last("sm", ()),
        run=tuple(step for part in everything for step in part.run),
        checks=updated("checks"),
        uses=tuple(sorted(joined("uses"))),
        labels=updated("labels"),
        workdir=last("workdir"),
        user=last("user"),
        command=last("command", ()),
        entrypoint=last("entrypoint"),
        ports=tuple(sorted(joined("ports"))),
        volumes=tuple(sorted(joined("volumes"))),
        stop_signal=last("stop_signal"),
        healthcheck=last("healthcheck"),
        slim=last("slim", False),
        bytecode=last("bytecode", True),
        compression=last("compression"),
        user_files=tuple(path for one in translations for path in one.file.paths),
    )
    map_all(require_existing, spec.named_paths)
    read_certificates(spec.certificates)  # Report a bad certificate file now, before the slow solve.
    for direct in spec.dependencies_of.direct:
        hint = "name a project from an index, or move the line to `pip`"
        raise InputError("`pip_dependencies_of` does not accept a URL or a path", hint=hint, origin=direct.place.origin)
    if spec.base_python and not spec.base:
        raise InputError(
            "`base_python` needs a `base`", hint="name the image in `base`", origin=parts.axes["python"].origin
        )
    return spec


def _adjusts(source: Source) -> bool:
    return not source.has_place and source.model_fields_set.isdisjoint(("builder", "script", "ref", "sha256", "only"))


def _models_of(part: Contents) -> dict[str, HubModel]:
    """Return the `models` entries of one block of matrix keys, by lower-case name.

    An image can have only one revision of a model, so raise InputError if the block lists a model twice with different
    settings.
    """
    models: dict[str, HubModel] = {}
    for model in part.models:
        if models.setdefault(model.repo.lower(), model) != model:
            hint = "an image has one revision of a model; name it once, with all of its files under `only`"
            raise InputError(f"`models` has {model.repo} twice", hint=hint, origin=model.repo.origin)
    return models
