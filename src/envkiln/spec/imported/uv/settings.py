"""uv's indexes, constraints, overrides and other settings in a pyproject.toml."""

from envkiln.spec.imported.lines.declared import Note
from envkiln.spec.imported.projects.dependency import normalized, parse_dependency
from envkiln.spec.imported.projects.pip_collector import PipCollector
from envkiln.spec.imported.projects.project_selection import ProjectSelection
from envkiln.spec.imported.projects.pythons import pythons_of
from envkiln.spec.imported.projects.settings_notes import note_index_strategy, note_unused, take_cutoff
from envkiln.spec.imported.projects.toml_values import TomlValue
from envkiln.spec.imported.uv.workspace import UvWorkspace
from envkiln.spec.language.document import Text

_TAKEN = (
    *("sources", "no-sources", "workspace", "package", "conflicts", "dev-dependencies", "dependency-groups"),
    *("index", "index-url", "extra-index-url", "find-links", "no-index", "index-strategy", "environments"),
    *("constraint-dependencies", "override-dependencies", "exclude-dependencies", "exclude-newer", "prerelease"),
    *("no-binary", "no-binary-package", "no-build", "no-build-package"),
)
_WITHOUT_EFFECT = (
    *("default-groups", "required-version", "required-environments", "managed", "build-backend", "add-bounds"),
    *("cache-dir", "cache-keys", "no-cache", "link-mode", "compile-bytecode", "preview", "preview-features"),
    *("python-preference", "python-downloads", "native-tls", "system-certs", "allow-insecure-host", "offline"),
    *("concurrent-builds", "concurrent-downloads", "concurrent-installs", "publish-url", "trusted-publishing"),
    *("no-build-isolation", "no-build-isolation-package", "reinstall", "reinstall-package"),
)


def take_uv_settings(workspace: UvWorkspace, own: TomlValue, root: ProjectSelection, lines: PipCollector) -> None:
    """`own` is the project's document, and `root` gives the sources of the workspace's root."""
    declared, settings, uv = lines.declared, workspace.settings, workspace.root["tool"]["uv"]
    _take_indexes(settings, own, lines)
    _take_options(settings, lines)
    take_cutoff(settings["exclude-newer"], declared)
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
    for table in [uv] if settings.file == uv.file else [uv, settings]:
        note_unused(table, (*_TAKEN, *_WITHOUT_EFFECT), declared)


def check_conflicts(conflicts: TomlValue, project: str, extras: list[str], groups: list[str]) -> None:
    """uv.lock has the same list."""
    for conflict in conflicts.elements():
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
    general = [index for index in settings["index"].elements() if not index["explicit"].flag()]
    defaults = [index["url"] for index in general if index["default"].flag()] or [settings["index-url"]]
    lines.searched += (index["url"].text() for index in general if not index["default"].flag())
    lines.searched += [*settings["extra-index-url"].texts(), *(url.text() for url in defaults[:1] if url)]
    lines.searched += settings["find-links"].texts()


def _take_options(settings: TomlValue, lines: PipCollector) -> None:
    if settings["no-index"].flag():
        lines.option("--no-index", Text("", settings["no-index"].origin))
    if (prerelease := settings["prerelease"].text("")) == "allow":
        lines.option("--pre", Text("", prerelease.origin))
    elif prerelease == "disallow":
        lines.declared.notes.append(Note(prerelease.origin, "a prerelease is still taken where nothing else fits"))
    for key, option in (("no-binary", "--no-binary"), ("no-build", "--only-binary")):
        if settings[key].flag():
            lines.option(option, Text(":all:", settings[key].origin))
        for name in settings[f"{key}-package"].texts():
            lines.option(option, Text(normalized(name), name.origin))


def _for_all_packages(listed: TomlValue, lines: PipCollector) -> list[Text]:
    for scoped in (item for item in listed.elements() if item.is_table):
        lines.declared.notes.append(Note(scoped.origin, f"an entry of {listed} is for one package only, and not used"))
    return [item.text() for item in listed.elements() if not item.is_table]
