import json
import sys
import textwrap
from collections import Counter, defaultdict
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

import envkiln
from envkiln.base.errors import shown
from envkiln.base.formatting import counted
from envkiln.cli.common.options import layout_option, with_cells
from envkiln.cli.common.output import print_json, print_table
from envkiln.cli.common.verbose import is_verbose

if TYPE_CHECKING:
    from envkiln.judge.testing.runner import CheckResult

_WORST_FIRST = ("failed", "not checked", "waived", "passed")
_USUAL_WAIVER = timedelta(days=90)


@click.command("test")
@partial(with_cells, takes_images=True)
@layout_option
@click.option(
    "--profile",
    "profiles",
    metavar="NAME",
    multiple=True,
    help="Also run a platform's checks: determined, jupyterhub, kubeflow, ray, mpi-operator, sagemaker, kubernetes, "
    "openshift, gke, pyxis, apptainer, or your own.",
)
@click.option(
    "--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write the results to this JUnit file."
)
def command(
    project: "envkiln.Project",
    cells: "list[envkiln.Cell]",
    images: list[tuple[str, str | None]],
    as_json: bool,
    profiles: tuple[str, ...],
    junit: Path | None,
) -> None:
    """Run an image, to see that its packages and your checks work.

    It starts the image's command, imports and calls its packages, and runs the checks of its features and of your
    matrix. In place of a cell, you can give any image: oci:DIR[:NAME], an archive, or a registry reference. The exit
    status is 1 if a check fails.
    """
    from envkiln.base.atomic import write_atomically
    from envkiln.judge.testing.junit import junit_xml

    results = project.test(cells, profiles=profiles)
    for name, platform in images:
        results += project.test_image(name, platform=platform, profiles=profiles)
    if junit:
        write_atomically(junit, junit_xml(results))
    if as_json:
        print_json([result._asdict() for result in results])
    else:
        _print_results(results)
        _say_how_to_waive(results, project.path)
    sys.exit(any(result.status == "failed" for result in results))


def _print_results(results: "list[CheckResult]") -> None:
    """Print one line for each image, and then every check that did not fully pass. With -v, print every check."""
    from envkiln.judge.testing.deep import unchecked_parts

    by_image = defaultdict(list)
    for result in results:
        by_image[f"{result.cell} for {result.platform}"].append(result)
    print_table((f"{title}:", _tally(own)) for title, own in by_image.items())
    hidden = 0
    for title, own in by_image.items():
        lines = []
        for result in sorted(own, key=lambda result: _WORST_FIRST.index(result.status)):
            is_routine = result.status == "passed" and not is_verbose()
            message = unchecked_parts(result.message) if is_routine else result.message
            if is_routine and not message:
                hidden += 1
                continue
            status = "FAILED" if result.status == "failed" else result.status
            lines.append(f"  {status:13}{result.group}: {result.name}")
            lines += [textwrap.indent(message, " " * 17)] if message else []
        if lines:
            click.echo("\n".join(["", title, *lines]))
    if hidden:
        click.echo(f"\n-v shows {counted(hidden, 'passed check')}")


def _tally(results: "list[CheckResult]") -> str:
    counts = Counter(result.status for result in results)
    waived = f", {counts['waived']} waived" if counts["waived"] else ""
    return f"{counts['passed']} passed, {counts['failed']} failed, {counts['not checked']} not checked{waived}"


def _say_how_to_waive(results: "list[CheckResult]", matrix: Path) -> None:
    if failed := next((result for result in results if result.status == "failed"), None):
        path, expires = json.dumps(f"{failed.group}: {failed.name}", ensure_ascii=False), date.today() + _USUAL_WAIVER
        click.echo(
            f"hint: you can waive a harmless failure in {shown(matrix.with_name('audit.yaml'))}, like this:\n"
            f"  waivers: [{{id: failed-test, path: {path}, reason: WHY, expires: {expires}}}]",
            err=True,
        )
