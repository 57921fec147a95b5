"""Reads uv's indexes, constraints, overrides and other settings from a pyproject.toml or uv.toml."""

from dataclasses import replace

from envkiln.model.import_rules import ImportRules
from envkiln.spec.imported.lines.declared import Note
from envkiln.spec.imported.projects.dependency import normalized, parse_dependency
from envkiln.spec.imported.projects.pip_collector import PipCollector
from envkiln.spec.imported.projects.project_selection import ProjectSelection
from envkiln.spec.imported.projects.pythons import pythons_of
from envkiln.spec.imported.projects.settings_notes import note_index_strategy, take_cutoff, take_prereleases
from envkiln.spec.imported.projects.toml_values import TomlValue
from envkiln.spec.imported.uv.workspace import UvWorkspace
from envkiln.spec.language.document import Text


def take_uv_settings(
    workspace: UvWorkspace, own: TomlValue, root: ProjectSelection, lines: PipCollector, rules: ImportRules
) -> None:
    """Add a project's uv settings, such as indexes, constraints and overrides, to the import's results in `lines`.

    `own` is the project's pyproject.toml. `root` is the workspace's root project, whose `tool.uv.sources` apply to the
    constraints and overrides.
    """
    declared, settings, uv = lines.declared, workspace.settings, workspace.root["tool"]["uv"]
    _take_indexes(settings, own, lines)
    _take_options(settings, lines)
    take_cutoff(settings["exclude-newer"], declared, rules)
    note_index_strategy(settings["index-strategy"], declared)
    for key, into in (("constraint-dependencies", declared.constraints), ("override-dependencies", declared.overrides)):
        for text in _for_all_packages(uv[key], lines):
            for dependency, pythons in root.with_sources(parse_dependency(text)):
                lines.add_override(dependency, pythons, into)
    excluded = _for_all_packages(uv["exclude-dependencies"], lines)
    declared.excluded += (Text(normalized(name), name.origin) for name in excluded)
    environments = [marker.text() for marker in uv["environments"].one_or_many()]
    if environments and not any(pythons_of(marker, lines.platform) for marker in environments):
        declared.notes.append(Note(uv["environments"].origin, f"the project is not meant for {lines.platform}"))
    if settings.file != uv.file:
        settings.marks.tool = "uv"
        declared.documents.append(settings.marks)
    if uv.file != own.file:
        # The workspace root is a different project, and only its uv settings affect this one.
        declared.documents.append(replace(uv.marks, data={"tool": {"uv": uv.data}}))
        uv["dev-dependencies"].handled()


def check_conflicts(conflicts: TomlValue, project: str, extras: list[str], groups: list[str]) -> None:
    """Raise InputError if the chosen extras and groups conflict. `conflicts` comes from `tool.uv` or from uv.lock."""
    for conflict in conflicts.handled().elements():
        chosen = [
            f"the {kind} '{name}'"
            for item in conflict.elements()
            for kind, taken in (("extra", extras), ("group", groups))
            if item[kind] and (name := normalized(item[kind].text())) in taken
            if not item["package"] or normalized(item["package"].text()) == project
        ]
        if len(chosen) > 1:
            raise conflict.error(f"{' and '.join(chosen)} can't be installed together", "choose one of them")


def flat_indexes(settings: TomlValue) -> list[Text]:
    flat = [index["url"].text() for index in settings["index"].elements() if index["format"].text("") == "flat"]
    return [*flat, *settings["find-links"].texts()]


def _take_indexes(settings: TomlValue, own: TomlValue, lines: PipCollector) -> None:
    lines.flat.update(flat_indexes(settings), flat_indexes(own["tool"]["uv"]))
    for index in (*settings["index"].elements(), *own["tool"]["uv"]["index"].elements()):
        if index["explicit"].flag():
            index["url"].handled()  # It is read where a source names the index.
    general = [index for index in settings["index"].elements() if not index["explicit"].flag()]
    defaults = [index["url"] for index in general if index["default"].flag()] or [settings["index-url"]]
    lines.searched += (index["url"].text() for index in general if not index["default"].flag())
    lines.searched += [*settings["extra-index-url"].texts(), *(url.text() for url in defaults[:1] if url)]
    lines.searched += settings["find-links"].texts()
    # An index that is both explicit and the default leaves no index for the other projects.
    replacing = [*(index["url"] for index in settings["index"].elements() if index["default"].flag()), *defaults]
    lines.declared.replacing_index = replacing[0].text("") or lines.declared.replacing_index


def _take_options(settings: TomlValue, lines: PipCollector) -> None:
    if settings["no-index"].flag():
        lines.option("--no-index", Text("", settings["no-index"].origin))
    take_prereleases(settings["prerelease"], lines)
    for key, option in (("no-binary", "--no-binary"), ("no-build", "--only-binary")):
        if settings[key].flag():
            lines.option(option, Text(":all:", settings[key].origin))
        for name in settings[f"{key}-package"].texts():
            lines.option(option, Text(normalized(name), name.origin))


def _for_all_packages(listed: TomlValue, lines: PipCollector) -> list[Text]:
    for scoped in (item.handled() for item in listed.elements() if item.is_table):
        lines.declared.notes.append(
            Note(scoped.origin, f"an entry of {listed} is ignored, as it applies to one package only")
        )
    return [item.text() for item in listed.elements() if not item.is_table]
