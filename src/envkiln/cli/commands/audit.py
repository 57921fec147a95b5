import sys
from collections import Counter
from typing import TYPE_CHECKING

import click

from envkiln.cli.options import complete_cell, layout_option, platform_option, with_project
from envkiln.cli.output import print_json, print_table

if TYPE_CHECKING:
    from envkiln.audit import Audit
    from envkiln.project import Project

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


@click.command("audit")
@with_project
@click.argument("targets", nargs=-1, metavar="[IMAGE]...", shell_complete=complete_cell)
@layout_option
@platform_option
@click.option("--node", "nodes", metavar="NAME", multiple=True, help="Only this node type of the fleet.")
@click.option("-v", "--verbose", is_flag=True, help="Also show notes, every file, and each library's GPU code.")
def command(
    project: "Project",
    as_json: bool,
    targets: tuple[str, ...],
    platform: str | None,
    nodes: tuple[str, ...],
    verbose: bool,
) -> None:
    """Find what will fail on the cluster by reading an image's files. Nothing in it is run.

    IMAGE is a cell or a glob, oci:DIR[:NAME], an archive, or a registry reference. With none, every cell that is
    built. The exit status is 1 if there are errors.
    """
    from envkiln.audit import audit_image
    from envkiln.audit.choose import chosen_fleet, chosen_images
    from envkiln.audit.policy import policy_beside

    fleet, policy = chosen_fleet(project, nodes), policy_beside(project.matrix)
    results = [
        (name, subject, audit_image(subject, project.cache, project.reporter, fleet=fleet, policy=policy, name=name))
        for name, subject in chosen_images(project, targets, platform)
    ]
    if not fleet and any(audit.kernels for _, _, audit in results):
        project.reporter.note("not checked against any GPU: there is no fleet.yaml beside the matrix")
    if not as_json:
        for name, subject, audit in results:
            _print(f"{name} for {subject.platform}", audit, verbose)
    elif len(results) == 1:
        print_json(results[0][2].as_json())
    else:
        print_json(
            [{"image": name, "platform": subject.platform} | audit.as_json() for name, subject, audit in results]
        )
    sys.exit(any(audit.errors for _, _, audit in results))


def _print(title: str, audit: "Audit", verbose: bool) -> None:
    for each in audit.findings:
        if verbose or each.severity != "note":
            label = click.style(f"{each.severity}[{each.id}]", _COLOURS[each.severity], bold=True)
            details = [each.problem, *(f"also: {path}" for path in each.others if verbose), f"fix: {each.fix}"]
            click.echo("\n  ".join([f"{label} {_printable(each.path)}", *map(_printable, details)]) + "\n")
    if verbose:
        print_table(
            (_printable(path), f"sm {' '.join(each.code_targets) or '-'}", f"ptx {' '.join(each.ptx_targets) or '-'}")
            for path, each in audit.kernels.items()
        )
    counts = Counter[str](each.severity for each in audit.findings)
    totals = ", ".join(f"{counts[name]} {name}{'s' * (counts[name] != 1)}" for name in _COLOURS)
    click.echo(f"{title}: {totals}{' (-v shows notes)' if counts['note'] and not verbose else ''}")


def _printable(text: str) -> str:
    """Names come from the image, and must not steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
