"""Finds settings that don't do what their author meant: an unexpanded `$NAME`, a lost `chown`, or a lost patch."""

import json
import re
from collections.abc import Iterator
from typing import Any

from envkiln.base.formatting import and_more
from envkiln.base.references import references, refers_to_itself
from envkiln.image.own_records import own_records
from envkiln.install.shipped_bytecode import bytecode_path
from envkiln.judge.audit.evidence.view import View
from envkiln.model.editions import Edition, editions
from envkiln.model.findings import Finding
from envkiln.model.paths import RECORDS

IDS = ("unfilled-variable", "lost-owner", "lost-patch")

_UPGRADE = "run `envkiln lock --upgrade`"
_PATCHING = ("envkiln: files", "envkiln: run step")
_SERIES = re.compile(r"/lib/python(3\.\d+)/")
_SETS_AN_OWNER = re.compile(
    r"\b(?:ch(?:own|grp)(?:\s+-\S+)*+\s+(?!(?:root|0)(?:[:.](?:root|0))?\s)"
    r"|install\b[^\n;&|]*\s-[og]\s*+(?!(?:root|0)\s)"
    r"|useradd\b[^\n;&|]*\s(?:-\w*m|--create-home)\b"
    r"|adduser\b(?![^\n;&|]*--no-create-home)[^\n;&|]*\s--)"
)


def findings(view: View) -> Iterator[Finding]:
    edition, spec = _records(view)
    took_them_literally = edition and not edition.refuses_references
    labels = view.image.settings.get("Labels") or {}
    for kind, values in (("ENV", view.env), ("LABEL", labels)):
        for name, value in ((name, str(value)) for name, value in values.items()):
            is_cut_off = kind == "ENV" and refers_to_itself(name, value) and (took_them_literally or not edition)
            was_typed = took_them_literally and name in spec.get("env" if kind == "ENV" else "labels", values)
            if is_cut_off or (was_typed and references(value)):
                typed = f"${name}" if is_cut_off else references(value)[0]
                problem = f"it contains the literal text {typed}, which is not expanded when a container starts"
                fix = f"{_UPGRADE}, and follow the build's hint" if edition else "write out the value"
                # A value that is just `$NAME` may be meant literally, so it gets only a warning.
                is_doubtful = not is_cut_off and value == typed and "{" not in value
                yield Finding(
                    "unfilled-variable", "warning" if is_doubtful else "error", f"{kind} {name}", problem, fix
                )
    if edition and not edition.steps_keep_owners:
        for script in (script for script in _steps(spec) if _SETS_AN_OWNER.search(script)):
            line = next(filter(_SETS_AN_OWNER.search, script.splitlines()), script).strip()
            problem = f"a step sets an owner (`{line[:60]}`), which edition {edition.number} loses: root owns the files"
            yield Finding("lost-owner", "error", "layers", problem, _UPGRADE)
    if edition and not edition.own_layers and (modules := sorted(set(_behind_old_bytecode(view)))):
        problem = f"it was rewritten at the same size{and_more(modules)}, so Python still runs its old bytecode"
        # This is only a warning: a scan has no file hashes, and the layer may have changed only the file's mode.
        yield Finding("lost-patch", "warning", modules[0], problem, _UPGRADE, tuple(modules[1:]))


def _behind_old_bytecode(view: View) -> Iterator[str]:
    """Yield the modules that a later layer rewrote at the same size, without new bytecode.

    Every file has the same date, so only a new size tells Python that its bytecode is out of date.
    """
    for number, (origin, scan) in enumerate(zip(view.image.layer_origins, view.scans, strict=False)):
        modules = (path for path in scan if path.endswith(".py") and origin.startswith(_PATCHING))
        for path in modules:
            compiled = bytecode_path(path, series[1]) if (series := _SERIES.search(path)) else None
            earlier = next((lower for lower in reversed(view.scans[:number]) if compiled in lower), {})
            if (
                compiled
                and compiled not in scan
                and path in earlier
                and earlier[path].size == scan[path].size
                and view.tree.file(compiled)
            ):
                yield path


def _records(view: View) -> tuple[Edition | None, dict[str, Any]]:
    """Return the edition and the spec of an image that envkiln built."""
    try:
        records = {name: json.loads(text) for name, text in own_records(view.image).items()}
        return editions()[records[f"{RECORDS}/lock.json"].get("edition", 1)], dict(records[f"{RECORDS}/spec.json"])
    except (ValueError, KeyError, TypeError, AttributeError):
        return None, {}


def _steps(spec: dict[str, Any]) -> list[str]:
    return [*(_steps(spec["extends"]) if spec.get("extends") else ()), *map(str, spec.get("run", ()))]
