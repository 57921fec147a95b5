"""The options and the output that `ci` and `ci runner-image` share."""

import functools
import sys
import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import envkiln
from envkiln.base.formatting import size_text
from envkiln.cli.common.options import Command, cache_from_option, gate_options, insecure_option, lazy_option
from envkiln.cli.common.output import print_json, print_table
from envkiln.cli.common.tuning import tune_for_packing

if TYPE_CHECKING:
    from envkiln.ship.ci.pipeline import CellOutcome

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
        for line in (line for outcome in outcomes for line in _problems(outcome)):
            click.echo(line, err=True)
        if not as_json:
            print_table(map(_row, outcomes))

    tune_for_packing()
    outcome, dry_run = project.ci(cells, tested=show, **options), options["dry_run"]
    if as_json:
        published = [one.as_json() | {"dry_run": dry_run} for one in outcome.published]
        print_json({"cells": [one.as_json() for one in outcome.cells], "published": published})
    else:
        print_table(
            (
                "would publish" if dry_run else "published",
                f"{one.upload.repository}:{one.upload.tags[0]}",
                one.upload.publication.digest,
                f"{size_text(sum(one.sent.values()))} {'to send' if dry_run else 'sent'}",
            )
            for one in outcome.published
        )
    if all(one.state == "unchanged" for one in outcome.cells):
        click.echo("no cell has changed", err=True)
    if outcome.failed:
        verdict = "failed, so nothing is published" if options["to"] else "failed"
        click.echo(f"{verdict}: {', '.join(outcome.failed)}", err=True)
        sys.exit(1)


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
