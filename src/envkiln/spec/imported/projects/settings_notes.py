"""Reads the settings that uv and pixi share, such as `exclude-newer`."""

import re
from datetime import datetime

from envkiln.model.import_rules import ImportRules
from envkiln.spec.imported.lines.declared import Declared, Note
from envkiln.spec.imported.projects.durations import as_a_period, seconds_in
from envkiln.spec.imported.projects.pip_collector import PipCollector
from envkiln.spec.imported.projects.toml_values import TomlValue
from envkiln.spec.language.document import Text
from envkiln.spec.language.period import is_a_period


def take_cutoff(value: TomlValue, declared: Declared, rules: ImportRules) -> None:
    if not value or value.data is False:
        return
    if not re.match(r"\d{4}-", day := value.scalar()):
        if rules.reads_periods:
            declared.exclude_newer = _period(value, day)
        else:
            declared.notes.append(
                Note(
                    value.origin,
                    f"{value} is ignored, since it is a period, not a date; `envkiln lock --upgrade` applies it",
                )
            )
        return
    try:
        datetime.fromisoformat(day)
    except ValueError:
        raise value.error(f"{str(day)!r} is not a date", "write it like 2023-06-30") from None
    declared.exclude_newer = Text(day.replace(" ", "T"), day.origin)


def _period(value: TomlValue, duration: Text) -> Text:
    if (seconds := seconds_in(duration)) is None:
        raise value.error(f"{str(duration)!r} is not a date or a period", 'write it like "2023-06-30" or "7 days"')
    if not is_a_period(period := as_a_period(seconds)):
        raise value.error(f"{str(duration)!r} is more than 9999 days", 'write a date, such as "2023-06-30"')
    return Text(period, duration.origin)


def note_index_strategy(value: TomlValue, declared: Declared) -> None:
    if value.text("first-index") != "first-index":
        declared.notes.append(
            Note(value.origin, f"{value} is ignored: a package comes from the first index that has it")
        )


def take_prereleases(value: TomlValue, lines: PipCollector) -> None:
    if (mode := value.text("")) == "allow":
        lines.option("--pre", Text("", mode.origin))
    elif mode in ("disallow", "explicit"):
        lines.declared.notes.append(Note(mode.origin, "a pre-release is still used if no final version fits"))
