"""Works out the settings that a cell inherits from its parent.

Other settings are already part of the parent's layers and image configuration.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name

from envkiln.base.errors import Origin
from envkiln.model.lock import BASE_IMAGE
from envkiln.spec.language.document import Table, Text
from envkiln.spec.language.fields import validated
from envkiln.spec.language.model import ABSENT, Contents, Index
from envkiln.spec.language.requirements import Requirements, any_version, requirement_name
from envkiln.spec.merge import Spec
from envkiln.spec.parent import Parent, SpecRecord, shown_by_lock

_INHERITED = (
    *("os", "base_python", "apt", "conda", "channels", "conda_cli", "exclude_newer", "as_of", "from_pypi", "uses"),
    *("pip", "pip_dependencies_of", "pip_overrides", "pip_exclude", "sm", "checks", "bytecode", "compression"),
    "slim",
)
_CONDA_LINE = re.compile(r"(?:.*::)?([\w.-]+)(.*)", re.DOTALL)


def inherited_from(parent: Parent) -> Contents:
    """Return the settings that a cell inherits from a lock file or a published image."""
    shown = shown_by_lock(parent.lock)
    shown["from_pypi"] = [name for name in shown["from_pypi"] if parent.record.axes[name] != ABSENT]
    if not parent.has_layers:
        return _as_typed(_settings(parent.record) | shown, parent.named.origin)
    base = {"base": parent.named, "os": None} if parent.lock.os == BASE_IMAGE else {"base": ABSENT}
    return _as_typed(shown | _settings(parent.record) | base, parent.named.origin)


def inherited_from_a_cell(record: SpecRecord, spec: Spec, origin: Origin) -> Contents:
    """Return the settings that a cell inherits from a parent cell in the same matrix.

    Most come from `record`, the copy of the parent's spec that is stored in its image. That copy omits URLs, so `base`,
    `channels`, `indexes` and `checks` come from the parent's full `spec`.
    """
    addresses = {
        "base": spec.base or Text(ABSENT, origin),
        "channels": tuple(channel for channel in spec.channels if isinstance(channel, Text)),
        "indexes": tuple(Index.model_construct(url=url, only=spec.index_projects.get(url, ())) for url in spec.indexes),
        "checks": spec.checks,
    }
    contents = _as_typed(_settings(record) | ({"os": None} if spec.base else {}), origin)
    return contents.model_copy(update=addresses)


def _settings(record: SpecRecord) -> dict[str, Any]:
    return record.model_dump(mode="json", include=set(_INHERITED))


def _as_typed(settings: Mapping[str, object], origin: Origin) -> Contents:
    def typed(value: object) -> Any:
        if isinstance(value, Mapping):
            table = Table({Text(key, origin): typed(item) for key, item in value.items() if item not in (None, [])})
            table.origin = origin
            return table
        if isinstance(value, list):
            return list(map(typed, value))
        return Text(str(value).lower() if isinstance(value, bool) else str(value), origin)

    return validated(Contents, typed(settings))


def with_own_versions(spec: Spec, inherited: Contents, inherited_at: Origin) -> Spec:
    """Return the spec with the parent's version limits removed wherever the cell gives its own version or URL.

    For example, the cell's `numpy>=2` replaces an inherited `numpy<2`. A package that the cell requests is also removed
    from the inherited `pip_exclude`.
    """

    def own(lines: Iterable[Text]) -> list[Text]:
        return [line for line in lines if line.origin != inherited_at]

    addressed = {direct.name for direct in spec.pip.direct}
    chosen = versioned(own([*spec.conda, *spec.pip.wanted, *spec.pip_overrides])) | addressed
    named = {*map(requirement_name, own(spec.pip.wanted)), *addressed}

    def is_superseded(line: Text) -> bool:
        return line.origin == inherited_at and bool(chosen & versioned([line]))

    own_apt = {line.partition("=")[0] for line in own(spec.apt) if "=" in line}
    return replace(
        spec,
        apt=tuple(line for line in spec.apt if not (line.origin == inherited_at and _is_pinned(line, own_apt))),
        conda=tuple(
            Text(_CONDA_LINE.sub(r"\1", line), line.origin) if is_superseded(line) else line for line in spec.conda
        ),
        pip=replace(
            spec.pip,
            wanted=[Text(any_version(line), line.origin) if is_superseded(line) else line for line in spec.pip.wanted],
        ),
        pip_overrides=tuple(line for line in spec.pip_overrides if not is_superseded(line)),
        pip_exclude=tuple(name for name in spec.pip_exclude if not (name in named and name in inherited.pip_exclude)),
    )


def with_pip_options(spec: Spec, inherited: Contents, parent: Requirements) -> Spec:
    """Add the parent's pip options to the cell's. If the cell names its own index, `--no-index` is not inherited."""
    own, names_an_index = spec.pip, not {index.url for index in inherited.indexes}.issuperset(spec.indexes)
    pip = replace(
        own,
        uses_indexes=own.uses_indexes and (parent.uses_indexes or names_an_index),
        find_links=[*parent.find_links, *own.find_links],
        allows_prereleases=own.allows_prereleases or parent.allows_prereleases,
        no_binary=[*(name for name in parent.no_binary if name not in own.only_binary), *own.no_binary],
        only_binary=[*(name for name in parent.only_binary if name not in own.no_binary), *own.only_binary],
    )
    return replace(spec, pip=pip)


def as_inherited(record: dict[str, Any]) -> dict[str, Any]:
    """Reduce the spec that is stored in a published image to the keys that a cell needs in order to extend it.

    The result is saved beside the locks and committed to git, and the other keys may name private hosts.
    """
    kept = {key: value for key, value in record.items() if key in (*_INHERITED, *SpecRecord.model_fields)}
    kept["sources"] = {name: {"against": source.get("against", [])} for name, source in record["sources"].items()}
    return kept | ({"extends": as_inherited(record["extends"])} if "extends" in record else {})


def _is_pinned(apt_line: str, names: set[str]) -> bool:
    name, _, version = apt_line.partition("=")
    return bool(version) and name in names


def versioned(lines: Iterable[str]) -> set[str]:
    """Return the names of the packages for which these conda or pip lines specify a version."""
    found = (_CONDA_LINE.fullmatch(line.partition(";")[0]) for line in lines)
    return {canonicalize_name(one[1]) for one in found if one and re.search(r"[=<> ]\s*['\"]?\d", one[2])}
