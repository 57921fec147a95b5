import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

import envkiln
from envkiln.base.errors import InputError, shown
from envkiln.base.formatting import counted
from envkiln.base.plugins import plugin_names
from envkiln.cli.common.options import advisories_option, with_cells
from envkiln.cli.common.output import print_json, print_table
from envkiln.cli.common.verbose import is_verbose

if TYPE_CHECKING:
    from envkiln.judge.fix.result import FixOutcome
    from envkiln.lock.locker import LockResult

_EVERYTHING = "*"
_MOST_CHANGES = 8
_IN_A_DRY_RUN = {"created": "would be created", "changed": "would change", "current": "current"}


@click.command("lock")
@with_cells
@click.option("--check", is_flag=True, help="Write nothing; fail if a lock is missing or stale.")
@click.option(
    "--update",
    metavar="[PACKAGE]",
    is_flag=False,
    flag_value=_EVERYTHING,
    multiple=True,
    help="Update one package, or all of them. Name any cells before this option.",
)
@click.option("--upgrade", is_flag=True, help="Move the locks to the newest edition, and keep their pins.")
@click.option("--fix", is_flag=True, help="Move vulnerable packages to the nearest versions that fix them.")
@advisories_option
@click.option("--dry-run", is_flag=True, help="Say what would change, and write no lock.")
@click.option("--all-changes", is_flag=True, help="List every change, not only those that matter most.")
@click.option(
    "--export",
    type=click.Choice(plugin_names("envkiln.ship.lock_export.formats")),
    help="Also print the cell's versions in a format for pip, uv or conda.",
)
@click.option("--to", metavar="PLACE", help="Write the export to this file or folder. Several cells need a folder.")
def command(
    project: "envkiln.Project",
    cells: "list[envkiln.Cell]",
    as_json: bool,
    check: bool,
    update: tuple[str, ...],
    upgrade: bool,
    fix: bool,
    advisories: Path | None,
    dry_run: bool,
    all_changes: bool,
    export: str | None,
    to: str | None,
) -> None:
    """Choose each cell's packages, and pin them by hash.

    An existing lock changes as little as possible. Commit the locks, so that every machine builds the same image.
    """
    writing = [
        flag for flag, given in {"update": update, "upgrade": upgrade, "fix": fix, "export": export}.items() if given
    ]
    if check and writing:
        hint = "give one of them" if export else f"to see what --{writing[0]} would do, give --dry-run and no --check"
        raise InputError(f"--check can't be combined with --{writing[0]}", hint=hint)
    if dry_run and check:
        raise InputError("--check can't be combined with --dry-run", hint="give one of them")
    if dry_run and export:
        raise InputError("--export needs a saved lock, and --dry-run saves none", hint="give one of them")
    if fix and (update or upgrade):
        raise InputError(f"--fix can't be combined with --{writing[0]}", hint="run one after the other")
    if advisories and not fix:
        raise InputError("--advisories is used only with --fix", hint="give --fix too")
    paths = _export_paths(cells, export, to)
    for notice in project.leftovers().notices():
        project.reporter.warn(notice)
    if check:
        _check(project, cells, as_json)
        return
    results: Sequence[tuple[LockResult, FixOutcome | None]]
    if fix:
        results = project.fix(cells, advisories=advisories, dry_run=dry_run)
    else:
        locked = project.lock(cells, update=_EVERYTHING in update or update, upgrade=upgrade, dry_run=dry_run)
        results = [(one, None) for one in locked]
    described = []
    for (result, fixed), path in zip(results, paths, strict=True):
        if not as_json:
            lines = _lines(project, result, fixed, update, dry_run=dry_run, all_changes=all_changes)
            click.echo("\n".join(lines), err=bool(export and not path))
        exported = {"export": _export(project, result.cell, export, path, as_json)} if export else {}
        details = _details(result) | ({"fix": fixed.as_json()} if fixed else {})
        described.append(_described(project, result.cell, _outcome(result)) | details | exported)
    if as_json:
        print_json(described)
        return
    # Every cell that moves to an edition has the same notes, so they are printed once.
    if upgrade_notes := dict.fromkeys(note for result, _ in results for note in result.upgrade_notes):
        lines = ["what the new edition changes in an image:", *(f"  note: {note}" for note in upgrade_notes)]
        click.echo("\n".join(lines), err=bool(export and not any(paths)))
    if dry_run:
        changed = sum(result.is_changed for result, _ in results)
        click.echo(f"{changed} of {counted(len(results), 'lock')} would change; nothing was written")


def _lines(
    project: "envkiln.Project",
    locked: "LockResult",
    fixed: "FixOutcome | None",
    updated: Sequence[str],
    *,
    dry_run: bool,
    all_changes: bool,
) -> list[str]:
    from envkiln.lock.describing import LockLines
    from envkiln.lock.ranking import change_lines

    about = LockLines(locked, project.reporter, everything=is_verbose())
    lines = about.reasons()
    if dry_run and not locked.is_changed and locked.lock != locked.old:
        lines.append("its pins would stay, and only its notes would be rewritten")
    lines += change_lines(locked.ranked_changes, everything=all_changes or is_verbose(), most=_MOST_CHANGES)
    if fixed:
        cleared = [line for line in fixed.lines() if line.startswith("cleared:")]
        lines += about.first_few(cleared, "and {} more cleared")
        lines += (line for line in fixed.lines() if line not in cleared)
    if not (fixed and locked.old and not locked.reasons):
        lines += (locked.summary.headline(), *about.held_back(updated), *about.notes(locked.lock.notes))
    outcome = _IN_A_DRY_RUN[_outcome(locked)] if dry_run else _outcome(locked)
    return [f"{locked.cell.name}  {locked.cell.platform}  {outcome}", *(f"  {line}" for line in lines)]


def _details(result: "LockResult") -> dict[str, object]:
    from envkiln.lock.ranking import notable_as_json

    return {
        "changes": [change._asdict() for change in result.changes],
        "notable": notable_as_json(result.ranked_changes),
        "notes": result.notes,
        "reasons": result.reasons,
        "summary": result.summary.as_json(),
    }


def _export_paths(cells: "list[envkiln.Cell]", export: str | None, to: str | None) -> list[Path | None]:
    """Return the path of each cell's export. Call this before the slow solve, so that a bad option fails early."""
    if not export and to is not None:
        raise InputError("--to is used only with --export", hint="give --export FORMAT too")
    if not export:
        return [None] * len(cells)
    from envkiln.ship.lock_export.exporter import export_paths

    return export_paths(cells, export, to)


def _export(
    project: "envkiln.Project", cell: "envkiln.Cell", format: str, path: Path | None, as_json: bool
) -> dict[str, object]:
    exported = project.export_lock(cell, format, path)
    for warning in exported.warnings:
        project.reporter.warn(warning)
    if not as_json:
        click.echo(f"  wrote {shown(path)}\n" if path else exported.text, nl=False)
    return {"format": format, "path": path and shown(path), **exported._asdict()}


def _check(project: "envkiln.Project", cells: "list[envkiln.Cell]", as_json: bool) -> None:
    from envkiln.lock.staleness.reasons import brief_reasons

    locks = project.locks
    states = {cell: locks.state(cell) for cell in cells}
    reasons = {cell: locks.why_stale(cell) if state == "stale" else [] for cell, state in states.items()}
    if as_json:
        print_json([_described(project, cell, state) | {"reasons": reasons[cell]} for cell, state in states.items()])
    else:
        print_table((cell.name, cell.platform, state, brief_reasons(reasons[cell])) for cell, state in states.items())
        for cell, all_reasons in reasons.items():
            for reason in (reason for reason in all_reasons if reason not in brief_reasons(all_reasons)):
                project.reporter.detail(f"{cell.name} is stale because {reason}")
    if set(states.values()) != {"current"}:
        click.echo("hint: run `envkiln lock`, and commit the result", err=True)
        sys.exit(1)


def _outcome(result: "LockResult") -> str:
    return "created" if not result.old else "changed" if result.is_changed else "current"


def _described(project: "envkiln.Project", cell: "envkiln.Cell", state: str) -> dict[str, object]:
    path = shown(project.locks.path(cell))
    return {"cell": cell.name, "platform": cell.platform.name, "lock": path, "edition": cell.edition, "state": state}
