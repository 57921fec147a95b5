"""Reads what one pixi environment installs, from pixi.toml or pyproject.toml."""

import re
from collections.abc import Iterator

from envkiln.base.versions import numbers
from envkiln.model.import_rules import ImportRules
from envkiln.spec.imported.lines.declared import Declared, Note
from envkiln.spec.imported.local_projects import LocalProjects
from envkiln.spec.imported.pixi.dependencies import match_spec, pypi_dependency
from envkiln.spec.imported.pixi.environment import ManifestEnvironment
from envkiln.spec.imported.projects.dependency import Dependency, normalized
from envkiln.spec.imported.projects.pip_collector import PipCollector
from envkiln.spec.imported.projects.pythons import PythonSet, pythons_of
from envkiln.spec.imported.projects.settings_notes import note_index_strategy, take_cutoff, take_prereleases
from envkiln.spec.imported.projects.toml_values import TomlValue
from envkiln.spec.language.document import Text

_CONDA_TABLES = ("dependencies", "host-dependencies", "build-dependencies")


def take_pixi(environment: ManifestEnvironment, projects: LocalProjects, rules: ImportRules) -> None:
    lines, workspace = projects.lines, environment.workspace
    declared = lines.declared
    declared.channels += _channels(environment)
    declared.cuda, declared.is_conda_binding = _cuda(environment), True
    environment.pass_over_the_rest()
    for feature in environment.features:
        targets = environment.targets(feature)
        conda = _merged([target[key] for target in targets for key in _CONDA_TABLES])
        declared.conda += (match_spec(name, entry, workspace) for name, entry in conda)
        projects.add(_pypi(_merged([target["pypi-dependencies"] for target in targets]), lines))
        _take_activation([target["activation"] for target in targets], declared)
        if rules.applies_constraints:
            limits = _merged([target["constraints"] for target in targets])
            declared.conda_constraints += (match_spec(name, entry, workspace) for name, entry in limits)
    declared.conda = list(dict.fromkeys(declared.conda))
    _take_pypi_options([table["pypi-options"] for table in (*environment.features, workspace)], lines)
    cutoff = workspace["exclude-newer"]
    take_cutoff(cutoff["cutoff"] if cutoff.is_table else cutoff, declared, rules)
    if (priority := workspace["channel-priority"]).text("strict") != "strict":
        declared.notes.append(Note(priority.origin, f"{priority} is not used"))
    if workspace["platforms"].elements() and not environment.platform_entry:
        text = f"{environment.platform.conda_subdir} is not among the workspace's platforms"
        declared.notes.append(Note(workspace["platforms"].origin, text))


def _merged(tables: list[TomlValue]) -> list[tuple[Text, TomlValue]]:
    """Return the (name, value) entries of pixi's tables. A later entry replaces an earlier one of the same name.

    No key inside these tables will be reported to the user as ignored, so the caller must check each entry's keys.
    """
    entries = (pair for table in tables for pair in table.handled().entries())
    return list({name.lower(): (name, entry) for name, entry in entries}.values())


def _pypi(entries: list[tuple[Text, TomlValue]], lines: PipCollector) -> Iterator[tuple[Dependency, PythonSet]]:
    for name, entry in entries:
        dependency = pypi_dependency(name, entry)
        yield dependency, pythons_of(Text(dependency.marker, entry.origin), lines.platform)


def _channels(environment: ManifestEnvironment) -> list[Text]:
    def priority(channel: TomlValue) -> int:
        value = channel["priority"] if channel.is_table else None
        if value and not isinstance(value.data, int):
            raise value.error("a channel's priority must be a whole number", "write it in digits, without quotes")
        return int(value.handled().data) if value else 0

    workspace = environment.workspace["channels"]
    # A feature without channels uses the workspace's channels at its own priority. An environment's own table does not.
    features = [one for one in environment.features if one["channels"] or "environments" not in one.path[-2:-1]]
    lists = [feature["channels"] or workspace for feature in features] or [workspace]
    ordered = sorted((channel for listed in lists for channel in listed.elements()), key=priority, reverse=True)
    return list(dict.fromkeys((channel["channel"] if channel.is_table else channel).text() for channel in ordered))


def _cuda(environment: ManifestEnvironment) -> Text | None:
    values = [feature["system-requirements"]["cuda"] for feature in environment.features]
    if (entry := environment.platform_entry) and entry.is_table:
        values.append(entry["cuda"]["driver"] if entry["cuda"].is_table else entry["cuda"])
    for value in filter(None, values):
        if not re.fullmatch(r"\d{1,3}(\.\d{1,3}){0,2}", value.scalar()):
            raise value.error(f"{str(value.scalar())!r} is not a CUDA version", 'write it like "12.4"')
    return max((value.scalar() for value in values if value), key=numbers, default=None)


def _take_activation(tables: list[TomlValue], declared: Declared) -> None:
    for name, value in {name: value for table in tables for name, value in table["env"].handled().entries()}.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise value.error(f"{str(name)!r} is not a variable's name", "use letters, digits and _")
        if re.search(r"\$[\w{(]|`", value.scalar()):
            text = f"the variable {name} is not set, since only a shell can work out its value"
            declared.notes.append(Note(value.origin, text))
        else:
            declared.env.setdefault(name, Text(str(value.data), value.origin))


def _take_pypi_options(tables: list[TomlValue], lines: PipCollector) -> None:
    declared = lines.declared
    lines.searched += (url for options in tables for url in options["extra-index-urls"].texts())
    if default := next((options["index-url"].text() for options in tables if options["index-url"]), None):
        lines.searched.append(default)
        declared.replacing_index = default
    overrides = _merged([options["dependency-overrides"] for options in reversed(tables)])
    for dependency, pythons in _pypi(overrides, lines):
        lines.add_override(dependency, pythons, declared.overrides)
    for options in tables:
        for place in options["find-links"].elements():
            lines.find_links((place["path"] or place["url"]).text())
        for key, option in (("no-binary", "--no-binary"), ("no-build", "--only-binary")):
            if options[key].is_list:
                for name in options[key].texts():
                    lines.option(option, Text(normalized(name), name.origin))
            elif options[key].flag():
                lines.option(option, Text(":all:", options[key].origin))
        take_prereleases(options["prerelease-mode"], lines)
        note_index_strategy(options["index-strategy"], declared)
