import sys
from typing import TYPE_CHECKING

import click

from envkiln.cli.options import layout_option, with_cells
from envkiln.cli.output import print_json, print_table, size_text
from envkiln.errors import InputError

if TYPE_CHECKING:
    from envkiln.project import Project
    from envkiln.spec.cell import Cell


@click.command("build")
@with_cells
@layout_option
@click.option("--frozen", is_flag=True, help="Never write a lock; fail if one is missing or stale.")
@click.option("--relock-missing", is_flag=True, help="Pin anew the packages that no mirror has any more.")
@click.option("-j", "--jobs", type=click.IntRange(min=1), envvar="ENVKILN_JOBS", help="Cores to use; all by default.")
@click.option("--verify", metavar="DIGEST|RELEASE", help="Build without the layer cache, compare, and write nothing.")
def command(
    project: "Project",
    cells: "list[Cell]",
    as_json: bool,
    frozen: bool,
    relock_missing: bool,
    jobs: int | None,
    verify: str | None,
) -> None:
    """Build cells into an OCI layout, each under its name."""
    if verify is not None:
        if relock_missing:
            raise InputError("--verify builds from the lock as it is", hint="leave --relock-missing out")
        _verify(project, cells, verify, jobs, as_json)
        return
    images = project.build(cells, frozen=frozen, relock_missing=relock_missing, jobs=jobs)
    if as_json:
        print_json([built.as_json() for built in images])
        return
    print_table(
        (
            built.cell.name,
            built.cell.platform,
            built.image.digest,
            size_text(built.image.size),
            f"{sum(built.reused)} of {len(built.reused)} layers reused",
            "" if built.cell.spec.is_reproducible else "not reproducible",
        )
        for built in images
    )


def _verify(project: "Project", cells: "list[Cell]", against: str, jobs: int | None, as_json: bool) -> None:
    from envkiln.build.verify import verify

    verdicts = verify(project, cells, against, jobs)
    if as_json:
        print_json([verdict.as_json() for verdict in verdicts])
    else:
        print_table((each.cell.name, each.cell.platform, each.digest, each.difference or "same") for each in verdicts)
    sys.exit(any(verdict.difference for verdict in verdicts))
