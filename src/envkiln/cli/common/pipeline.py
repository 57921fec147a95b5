"""The options and the output that `publish`, `ci` and `ci runner-image` share."""

import functools
import sys
import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import envkiln
from envkiln.base.errors import shown
from envkiln.base.formatting import counted, listed, size_text
from envkiln.cli.common.options import Command, cache_from_option, gate_options, insecure_option, lazy_option
from envkiln.cli.common.output import print_json, print_table
from envkiln.cli.common.tuning import tune_for_packing

if TYPE_CHECKING:
    from envkiln.ship.ci.pipeline import CellOutcome
    from envkiln.ship.publish.publisher import Published

_OPTIONS = (
    click.option(
        "--to", metavar="REGISTRY/PREFIX", multiple=True, help="Where to publish the images; may be repeated."
    ),
    click.option("--version", help="Also set the tag CELL-VERSION, which never moves."),
    click.option(
        "--no-moving-tag", is_flag=True, help="Set only the version's tag, for registries with immutable tags."
    ),
    click.option("--dry-run", is_flag=True, help="Build and test, then only show what would be uploaded."),
    click.option("--sign", "key", metavar="KEY", help="Sign with cosign: a key file, env://VARIABLE or a KMS address."),
    lazy_option,
    cache_from_option,
    gate_options,
    insecure_option,
)


def publishing_options(command: Command) -> Command:
    return functools.reduce(lambda inner, option: option(inner), reversed(_OPTIONS), command)


def run_pipeline(
    project: "envkiln.Project", cells: "list[envkiln.Cell]", as_json: bool, junit: Path | None = None, **options: Any
) -> None:
    def show(outcomes: "Sequence[CellOutcome]") -> None:
        if junit:
            _write_junit(junit, outcomes)
        if not as_json:
            click.echo(_summary(outcomes))
            print_table(map(_row, outcomes))
        for line in (line for outcome in outcomes for line in _problems(outcome)):
            click.echo(line, err=True)

    tune_for_packing()
    outcome, dry_run = project.ci(cells, tested=show, **options), options["dry_run"]
    if as_json:
        published = [one.as_json() | {"dry_run": dry_run} for one in outcome.published]
        print_json({"cells": [one.as_json() for one in outcome.cells], "published": published})
    elif outcome.published:
        print_published(outcome.published, dry_run=dry_run, is_signed=bool(options["key"]), release=options["release"])
    if all(one.state == "unchanged" for one in outcome.cells):
        click.echo("no cell has changed, so nothing was built", err=True)
    if outcome.failed:
        verdict = "failed, so nothing is published" if options["to"] else "failed"
        click.echo(f"{verdict}: {listed(outcome.failed)}", err=True)
        sys.exit(1)


def print_published(results: "Sequence[Published]", *, dry_run: bool, is_signed: bool, release: Path) -> None:
    """Print each published image with its digest, every tag that points to it, and how much was uploaded."""
    cells = counted(len({one.upload.publication.name for one in results}), "cell")
    if dry_run:
        click.echo(f"would publish {cells}; this dry run pushed nothing")
    else:
        click.echo(f"{'published and signed' if is_signed else 'published'} {cells}, recorded in {shown(release)}")
    tagged, uploaded = ("would tag", "would upload") if dry_run else ("tagged", "uploaded")
    for one in results:
        upload, total = one.upload, counted(len(one.upload.publication.blob_sizes), "blob")
        sent = f"{size_text(sum(one.sent.values()))}, {len(one.sent)} of {total}"
        click.echo(upload.reference)
        tags = [(f"  {tagged}", f"{upload.repository}:{tag}") for tag in upload.tags]
        print_table([*tags, (f"  {uploaded}", sent if one.sent else "nothing; the registry already has every blob")])


def _summary(outcomes: "Sequence[CellOutcome]") -> str:
    states = ", ".join(f"{count} {state}" for state, count in Counter(one.state for one in outcomes).items())
    has_gaps = any(check.status == "not checked" for one in outcomes for check in one.checks)
    return f"{counted(len(outcomes), 'cell')}: {states}" + ("; some checks could not run" if has_gaps else "")


def _row(outcome: "CellOutcome") -> tuple[object, ...]:
    counts = Counter(check.status for check in outcome.checks)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    return outcome.cell.name, outcome.cell.platform, outcome.state, outcome.digest or "", tally and f"checks: {tally}"


def _problems(outcome: "CellOutcome") -> list[str]:
    """Return lines that describe the cell's error and each check that did not pass."""
    lines = [
        f"  {check.status}: {check.group}: {check.name}\n{textwrap.indent(check.message, '    ')}".rstrip()
        for check in outcome.checks
        if check.status != "passed"
    ]
    lines += [textwrap.indent(outcome.error, "  ")] if outcome.error else []
    return [f"{outcome.cell.name}  {outcome.cell.platform}", *lines] if lines else []


def _write_junit(path: Path, outcomes: "Sequence[CellOutcome]") -> None:
    from envkiln.base.atomic import write_atomically
    from envkiln.judge.testing.junit import junit_xml
    from envkiln.judge.testing.runner import CheckResult

    checks: list[CheckResult] = []
    for one in outcomes:
        checks += one.checks
        if one.error:
            name = "it builds and passes the gate"
            checks.append(CheckResult(one.cell.name, one.cell.platform.name, "ci", name, "failed", one.error, 0))
    write_atomically(path, junit_xml(checks))
