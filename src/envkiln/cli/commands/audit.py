import sys
from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from envkiln.base.formatting import counted
from envkiln.cli.common.options import complete_cell, layout_option, platform_option, with_project
from envkiln.cli.common.output import print_json, print_table, printable
from envkiln.cli.common.verbose import verbose_option

if TYPE_CHECKING:
    from envkiln.judge.audit.result import Audit
    from envkiln.project import Project

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


@click.command("audit")
@with_project
@click.argument("targets", nargs=-1, metavar="[IMAGE]...", shell_complete=complete_cell)
@layout_option
@platform_option
@click.option("--node", "nodes", metavar="NAME", multiple=True, help="Audit against only this node type of the fleet.")
@verbose_option("Also show notes, every affected file, and each library's GPU code.")
def command(project: "Project", as_json: bool, verbose: bool, **chosen: Any) -> None:
    """Read an image's files for faults, such as a missing library or a secret.

    It runs nothing in the image. IMAGE is a cell or a glob, oci:DIR[:NAME], an archive, or a registry reference. With
    no IMAGE, it audits every built cell. The exit status is 1 if it finds an error.
    """
    results = project.audit(**chosen)
    if not project.matrix.fleet and any(audit.kernels for _, _, audit in results):
        project.reporter.note("not checked against any GPU: there is no fleet.yaml beside the matrix")
    if not as_json:
        _print([(printable(f"{name} for {image.platform}"), audit) for name, image, audit in results], verbose)
    elif len(results) == 1:
        print_json(results[0][2].as_json())
    else:
        print_json([{"image": name, "platform": image.platform} | audit.as_json() for name, image, audit in results])
    sys.exit(any(audit.errors for _, _, audit in results))


def _print(audits: "list[tuple[str, Audit]]", verbose: bool) -> None:
    """Print one line for each image, and then the errors and warnings. With -v, also print notes and GPU code."""
    for title, audit in audits:
        counts = Counter[str](finding.severity for finding in audit.findings)
        totals = ", ".join(counted(counts[name], name) for name in _COLOURS)
        click.echo(f"{title}: {totals}{' (-v shows notes)' if counts['note'] and not verbose else ''}")
    for title, audit in sorted(audits, key=lambda pair: not pair[1].errors):
        findings = [finding for finding in audit.findings if verbose or finding.severity != "note"]
        if len(audits) > 1 and (findings or (verbose and audit.kernels)):
            click.secho(f"\n{title}", bold=True)
        for finding in findings:
            label = click.style(f"{finding.severity}[{finding.id}]", _COLOURS[finding.severity], bold=True)
            details = [finding.problem, *(f"also: {path}" for path in finding.others if verbose), f"fix: {finding.fix}"]
            click.echo("\n  ".join([f"\n{label} {printable(finding.path)}", *map(printable, details)]))
        if verbose and audit.kernels:
            click.echo("\nGPU code")
            print_table(
                (
                    "",
                    printable(path),
                    f"sm {' '.join(one.code_targets) or '-'}",
                    f"ptx {' '.join(one.ptx_targets) or '-'}",
                )
                for path, one in audit.kernels.items()
            )
