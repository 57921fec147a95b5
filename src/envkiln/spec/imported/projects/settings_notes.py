"""What the settings of uv and pixi have in common."""

import re
from datetime import datetime

from envkiln.spec.imported.lines.declared import Declared, Note
from envkiln.spec.imported.projects.pip_collector import PipCollector
from envkiln.spec.imported.projects.toml_values import TomlValue
from envkiln.spec.language.document import Text


def take_cutoff(value: TomlValue, declared: Declared) -> None:
    if not value or value.data is False:
        return
    if not re.match(r"\d{4}-", day := value.scalar()):
        declared.notes.append(Note(value.origin, f"{value} is not used, since it is not a fixed date"))
        return
    try:
        datetime.fromisoformat(day)
    except ValueError:
        raise value.error(f"{str(day)!r} is not a date", "write it like 2023-06-30") from None
    declared.exclude_newer = Text(day.replace(" ", "T"), day.origin)


def note_index_strategy(value: TomlValue, declared: Declared) -> None:
    if value.text("first-index") != "first-index":
        declared.notes.append(Note(value.origin, f"{value} is not used: the first index that has a project decides"))


def take_prereleases(value: TomlValue, lines: PipCollector) -> None:
    if (mode := value.text("")) == "allow":
        lines.option("--pre", Text("", mode.origin))
    elif mode in ("disallow", "explicit"):
        lines.declared.notes.append(Note(mode.origin, "a prerelease is still taken where nothing else fits"))
